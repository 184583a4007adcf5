//! Keeping flags outside the process, so that it can start while the service is down.

mod archive;
mod cache;

pub(crate) use self::archive::{Archive, Items, Unstored};
pub(crate) use self::cache::CacheFile;
