//! Moving reads and writes from an old system to a new one, a stage at a time, under a flag.
//!
//! A [`Migrator`] runs each operation against the right systems and reports how it went. To do
//! that yourself, take the [`Stage`] and a [`Tracker`] from
//! [`Client::migration_variation`](crate::Client::migration_variation).

mod migrator;
#[cfg(test)]
mod tests;

pub use migrator::Migrator;
pub use migrator::{ReadOrder, Written};

pub use crate::client::read::{Operation, Origin, Stage, Tracker};
