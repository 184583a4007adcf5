//! Analytics: recording what the application did, and delivering it.

mod buffer;
mod delivery;
#[cfg(feature = "metrics")]
mod read_totals;
mod recorded;
mod recorder;
mod redact;
mod seen;
mod summary;
mod tallies;
#[cfg(test)]
mod tests;
mod weight;

pub(crate) use delivery::{DeliveryHandle, Diagnostics, Pipeline, Platform, Setup};
pub use delivery::{EventForwarder, ForwardError};
pub use delivery::{EventStats, Events, FlushError};
pub(crate) use recorded::{Evaluation, is_sampled};
pub(crate) use recorder::{Drained, Recorder, RecorderSettings};
pub(crate) use summary::Summary;
