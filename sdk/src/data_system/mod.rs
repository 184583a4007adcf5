//! Keeping flags current: which source runs when, and carrying what it brings to the dataset.

mod activity;
mod driver;
mod schedule;
mod settings;
mod source_list;
#[cfg(test)]
mod tests;

pub use self::activity::SourceState;
pub(crate) use self::activity::{Activity, Incident, Outlook, Plan, SourcePlan};
pub(crate) use self::driver::{ActivitySink, Command, Driver};
pub use self::settings::DataSystem;
pub(crate) use self::source_list::SourceList;
