//! Reading flags, and telling the SDK what the application did.

mod all_flags;
mod answer;
mod bootstrap;
mod convert;
mod defaults;
mod detail;
mod explanation;
mod flag_result;
mod guarded_hook;
mod hooks;
mod reader;
mod secure_mode;
mod stage;
#[cfg(test)]
mod tests;
mod track;
mod tracker;
mod typed_flag;
mod typed_reads;
mod view;
mod visible_flags;
mod watch;

pub use crate::eval::{BigSegmentsStatus, EvalError, Reason, ReasonKind};
pub use all_flags::{AllFlags, AllFlagsOptions};
pub use detail::Detail;
pub use explanation::Explanation;
pub use flag_result::FlagResult;
pub use hooks::{EvaluationInfo, Hook, HookData, TrackInfo};
pub(crate) use reader::{Reader, ReaderParts, Request};
pub(crate) use secure_mode::secure_mode_hash;
pub use stage::{Operation, Origin, Stage};
pub use track::CustomEvent;
pub use tracker::Tracker;
pub use typed_flag::Flag;
pub use view::ContextView;
pub use visible_flags::{SdkKind, VisibleFlags, VisibleResults};
pub use watch::{FlagChanges, ValueChange, Watch};
