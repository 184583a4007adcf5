//! What the code under test has asked of its client.

use parking_lot::Mutex;
use serde_json::Value;

use crate::client::{Detail, EvaluationInfo, Hook, HookData, Reason, TrackInfo};
use crate::context::Context;

/// A read of one flag.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct FlagRead {
    /// The flag's key.
    pub key: String,
    /// Whom it was read for.
    pub context: Context,
    /// What the caller got, which may be its default.
    pub value: Value,
    /// Why.
    pub reason: Reason,
}

/// A call of [`Client::track`](crate::Client::track).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Tracked {
    /// The event's key.
    pub key: String,
    /// Whom it was about.
    pub context: Context,
    /// Its data, or null.
    pub data: Value,
    /// Its metric, if it had one.
    pub metric: Option<f64>,
}

#[derive(Debug, Default)]
pub(super) struct CallLog {
    pub(super) reads: Mutex<Vec<FlagRead>>,
    pub(super) tracked: Mutex<Vec<Tracked>>,
}

impl Hook for CallLog {
    fn after_evaluation(&self, info: &EvaluationInfo<'_>, _: HookData, detail: &Detail<&Value>) {
        self.reads.lock().push(FlagRead {
            key: info.flag_key().to_owned(),
            context: info.context().clone(),
            value: detail.value.clone(),
            reason: detail.reason.clone(),
        });
    }

    fn after_track(&self, info: &TrackInfo<'_>) {
        self.tracked.lock().push(Tracked {
            key: info.key().to_owned(),
            context: info.context().clone(),
            data: info.data().clone(),
            metric: info.metric(),
        });
    }
}
