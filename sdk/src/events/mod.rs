//! Analytics: recording what the application did, and delivering it.

mod buffer;
mod event;
mod recorder;
mod redact;
mod seen;
mod summary;
#[cfg(test)]
mod tests;

pub(crate) use event::{Evaluation, is_sampled};
pub(crate) use recorder::{Drained, Recorder, RecorderSettings};
pub(crate) use summary::Summary;
