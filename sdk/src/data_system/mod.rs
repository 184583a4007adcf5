//! Keeping flags current: which source runs when, what it may commit, and what the status says.

mod driver;
mod health;
mod ledger;
mod running;
mod schedule;
mod settings;
#[cfg(test)]
mod tests;

pub(crate) use self::driver::{Command, Driver};
pub(crate) use self::ledger::Ledger;
pub use self::settings::DataSystem;
pub(crate) use self::settings::Sources;
