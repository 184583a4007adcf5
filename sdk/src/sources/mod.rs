//! Where flags come from.
//!
//! List sources in a [`DataSystem`](crate::DataSystem), as initializers or as synchronizers. A
//! source only makes attempts and reports what they bring; waiting, parking and failing over are
//! the data system's job. To write your own, implement [`Source`]. To put code of your own around
//! any source, implement [`Wrapper`].

mod any_source;
mod fdv1;
mod fdv2;
mod files;
mod json;
mod paged;
mod polling;
mod prepare;
#[cfg(test)]
mod protocol_fixtures;
mod service;
mod source;
mod stream_log;
mod streaming;
mod wrapper;

pub use self::any_source::AnySource;
pub(crate) use self::fdv2::is_selector;
pub use self::files::{Document, Files, Finding};
pub(crate) use self::files::{FileSet, constant_flag};
pub use self::paged::{Page, Paged, Pagination, Paginator};
pub use self::polling::{Fdv1Polling, Polling};
pub(crate) use self::prepare::{Pace, PreparedSource, SharedParts, SourceSpec};
pub use self::source::{Attempt, Source};
pub(crate) use self::source::{DynSource, Report};
pub(crate) use self::stream_log::StreamLog;
pub use self::streaming::{Fdv1Streaming, Streaming};
pub use self::wrapper::Wrapper;
use crate::error::{FailureDetail, one_line};
pub use crate::error::{SourceError, SourceErrorKind};
pub use crate::model::{ChangeSet, ItemKind};
