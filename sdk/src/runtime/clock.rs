//! The time as the background work sees it.

use std::time::{Duration, SystemTime};

use tokio::runtime::Handle;
use tokio::time::Instant;

/// The clock can be read from any thread. A test's runtime may have paused it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Clock {
    runtime: Option<Handle>,
    /// With this, the date follows the runtime's clock and not the system's.
    epoch: Option<Moment>,
}

/// One time on both clocks. Only the date means anything to another process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Moment {
    pub(crate) instant: Instant,
    pub(crate) date: SystemTime,
}

impl Clock {
    pub(crate) fn of(runtime: Handle) -> Self {
        Self {
            runtime: Some(runtime),
            epoch: None,
        }
    }

    pub(crate) fn dated_from(self, epoch: Option<Moment>) -> Self {
        Self { epoch, ..self }
    }

    pub(crate) fn now(&self) -> Instant {
        let _entered = self.runtime.as_ref().map(Handle::enter);
        Instant::now()
    }

    pub(crate) fn moment(&self) -> Moment {
        let instant = self.now();
        let by_epoch = |epoch: Moment| epoch.date + (instant - epoch.instant);
        Moment {
            instant,
            date: self.epoch.map_or_else(SystemTime::now, by_epoch),
        }
    }
}

impl Moment {
    /// The moment at which the monotonic clock read `instant`, which is no later than this one.
    pub(crate) fn back_to(self, instant: Instant) -> Self {
        let date = self.date.checked_sub(self.instant - instant);
        Self {
            instant,
            date: date.unwrap_or(self.date),
        }
    }

    /// How long before this moment `date` was, or zero.
    pub(crate) fn since(self, date: SystemTime) -> Duration {
        self.date.duration_since(date).unwrap_or_default()
    }
}
