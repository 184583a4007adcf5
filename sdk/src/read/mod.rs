//! Reading flags, and telling the SDK what the application did.

mod all_flags;
mod convert;
mod detail;
mod flag;
mod hooks;
mod reader;
mod secure_mode;
#[cfg(test)]
pub(crate) mod testing;
#[cfg(test)]
mod tests;
mod track;
mod view;
mod watch;

pub use crate::eval::{BigSegmentsStatus, EvalError, Reason, ReasonKind};
pub use all_flags::{AllFlags, AllFlagsOptions};
pub use detail::Detail;
pub use flag::Flag;
pub use hooks::{EvaluationInfo, Hook, HookData, TrackInfo};
pub(crate) use reader::{Reader, ReaderParts, Request};
pub(crate) use secure_mode::secure_mode_hash;
pub use track::CustomEvent;
pub use view::ContextView;
pub use watch::{FlagChanges, ValueChange, Watch};
