//! Recent attempts to connect a stream, for diagnostic events.

use std::mem;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use serde::Serialize;

use crate::duration::{millis, unix_millis};

#[derive(Clone, Debug, Default)]
pub(crate) struct StreamLog(Arc<Mutex<Vec<StreamInit>>>);

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct StreamInit {
    timestamp: u64,
    failed: bool,
    duration_millis: u64,
}

impl StreamLog {
    /// Nobody empties the log while diagnostics are off.
    const CAPACITY: usize = 100;

    pub(super) fn record(&self, took: Duration, failed: bool) {
        let mut log = self.0.lock();
        if log.len() < Self::CAPACITY {
            let timestamp = unix_millis(SystemTime::now());
            log.push(StreamInit {
                timestamp,
                failed,
                duration_millis: millis(took),
            });
        }
    }

    pub(crate) fn take(&self) -> Vec<StreamInit> {
        mem::take(&mut self.0.lock())
    }
}
