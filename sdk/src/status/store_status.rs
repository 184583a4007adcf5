//! How the persistent store is doing.

use serde::Serialize;

use crate::stores::StoreReport;

/// How the persistent store is doing. Each failure lasts until the same thing has succeeded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct StoreStatus {
    /// The client needs flags from the store, and cannot read them. It does not need them while a
    /// source's are fresh.
    pub reads_failing: bool,
    /// The client cannot write to the store, which is falling behind.
    pub writes_failing: bool,
}

impl StoreStatus {
    pub(super) fn apply(&mut self, report: &StoreReport) {
        match report {
            StoreReport::Readable | StoreReport::Empty(_) => self.reads_failing = false,
            StoreReport::Unreadable(_) => self.reads_failing = true,
            StoreReport::Writable => self.writes_failing = false,
            StoreReport::Unwritable(_) => self.writes_failing = true,
            StoreReport::Unchanged | StoreReport::CacheFailed(_) => {}
        }
    }
}
