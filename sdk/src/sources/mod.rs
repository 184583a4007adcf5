//! Where flags come from.
//!
//! List sources in a [`DataSystem`](crate::DataSystem), as initializers or as synchronizers. A
//! source only makes attempts and reports what they bring; waiting, parking and failing over are
//! the data system's job. To write your own, implement [`Source`].

mod any_source;
mod attempt;
mod blueprint;
mod error;
mod fdv1;
mod fdv2;
mod files;
mod json;
mod paged;
mod polling;
mod service;
mod source;
mod stream_log;
mod streaming;
#[cfg(test)]
mod testing;

pub use self::any_source::AnySource;
pub use self::attempt::Attempt;
pub(crate) use self::attempt::{Basis, Report, Validator};
pub(crate) use self::blueprint::{Blueprint, Pace, Provenance, SourceSpec, Workshop};
pub(crate) use self::error::{Circumstance, one_line, with_causes};
pub use self::error::{SourceError, SourceErrorKind};
pub use self::files::Files;
pub(crate) use self::files::{FileSet, constant_flag};
pub use self::paged::{Page, Paged, Pagination, Paginator};
pub use self::polling::{Fdv1Polling, Polling};
pub(crate) use self::source::DynSource;
pub use self::source::Source;
pub(crate) use self::stream_log::StreamLog;
pub use self::streaming::{Fdv1Streaming, Streaming};
pub use crate::change_set::{ChangeSet, ItemKind};
