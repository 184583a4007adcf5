//! Measuring one migrated operation, for its analytics event.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::convert::Mismatch;
use super::{Detail, Operation, Origin, Reader, Request, Stage};
use crate::context::Context;
use crate::events::{Recorder, is_sampled};
use crate::logging;

/// About what a read and its measurements hold, apart from the key.
const OPERATION_BYTES: usize = 512;

/// Gathers the measurements of one migrated read or write. Threads can share it by reference.
///
/// Nothing is sent until [`finish`](Self::finish).
#[derive(Debug)]
#[must_use = "call `finish` to report the operation"]
pub struct Tracker {
    recorder: Option<Arc<Recorder>>,
    context: Context,
    read: StageRead,
    measurements: Mutex<Measurements>,
}

/// The read of the flag that gave the stage.
#[derive(Debug)]
struct StageRead {
    key: String,
    default: Stage,
    detail: Detail<Stage>,
    sampling_ratio: u64,
    check_ratio: u64,
}

#[derive(Debug, Default)]
struct Measurements {
    invoked: BTreeMap<Origin, bool>,
    errors: BTreeMap<Origin, bool>,
    latency_ms: BTreeMap<Origin, f64>,
    consistent: Option<bool>,
}

impl Tracker {
    pub(crate) fn start(
        reader: &Reader,
        key: &str,
        context: &Context,
        default: Stage,
    ) -> (Stage, Self) {
        let snapshot = reader.snapshot();
        let request = Request::new("migration_variation", key, context);
        // Serde would also take an object with one member for an enum.
        let to_stage = |json: &Value| match Stage::deserialize(json) {
            Ok(stage) if json.is_string() => Ok(stage),
            _ => Err((|json| format!("{json} is not the name of a stage")) as Mismatch<'_>),
        };
        let (stage, answer) =
            reader.read(&snapshot, request, &|| json!(default), to_stage, |answer| {
                answer
            });
        let stage = stage.unwrap_or(default);
        let analytics = answer.flag().map(|flag| &flag.analytics);
        let read = StageRead {
            key: key.to_owned(),
            default,
            detail: answer.detail(stage),
            sampling_ratio: analytics.map_or(1, |analytics| analytics.sampling_ratio),
            check_ratio: analytics.map_or(1, |analytics| analytics.check_ratio),
        };
        let tracker = Self {
            recorder: reader.recorder().cloned(),
            context: context.clone(),
            read,
            measurements: Mutex::default(),
        };
        (stage, tracker)
    }

    /// Notes that a system was called.
    pub fn invoked(&self, origin: Origin) {
        self.measurements.lock().invoked.insert(origin, true);
    }

    /// Notes how long a system took.
    pub fn latency(&self, origin: Origin, elapsed: Duration) {
        let millis = elapsed.as_micros() as f64 / 1000.0;
        self.measurements.lock().latency_ms.insert(origin, millis);
    }

    /// Notes that a system failed.
    pub fn error(&self, origin: Origin) {
        self.measurements.lock().errors.insert(origin, true);
    }

    /// Notes whether the two systems agreed. The flag's check ratio says how often `agree` is
    /// really called.
    pub fn consistency(&self, agree: impl FnOnce() -> bool) {
        if is_sampled(self.read.check_ratio) {
            let consistent = agree();
            self.measurements.lock().consistent = Some(consistent);
        }
    }

    /// Records the operation's event.
    ///
    /// Measurements that contradict each other are logged instead: nothing invoked, a latency or an
    /// error for a system that was not invoked, or consistency without both.
    pub fn finish(self, operation: Operation) {
        let (read, measurements) = (self.read, self.measurements.into_inner());
        let fault = if read.key.is_empty() {
            Some("the flag key is empty")
        } else {
            measurements.fault()
        };
        if let Some(fault) = fault {
            logging::error!(key = ?read.key, fault, "a migration operation cannot be reported");
        } else if let Some(recorder) = &self.recorder
            && is_sampled(read.sampling_ratio)
        {
            let weight = OPERATION_BYTES + read.key.len();
            let event = move || read.event(operation, &measurements);
            recorder.migration_op(&self.context, weight, event);
        }
    }
}

impl StageRead {
    fn event(&self, operation: Operation, measurements: &Measurements) -> Value {
        without_nulls(json!({
            "operation": operation,
            "samplingRatio": unless_one(self.sampling_ratio),
            "evaluation": without_nulls(json!({
                "key": self.key,
                "value": self.detail.value,
                "default": self.default,
                "variation": self.detail.service_index(),
                "version": self.detail.flag_version,
                "reason": self.detail.reason,
            })),
            "measurements": measurements.list(self.check_ratio),
        }))
    }
}

impl Measurements {
    fn fault(&self) -> Option<&'static str> {
        let mut measured = self.latency_ms.keys().chain(self.errors.keys());
        if self.invoked.is_empty() {
            Some("neither system was invoked")
        } else if !measured.all(|origin| self.invoked.contains_key(origin)) {
            Some("a system has a latency or an error but was not invoked")
        } else if self.consistent.is_some() && self.invoked.len() < 2 {
            Some("consistency was checked but only one system was invoked")
        } else {
            None
        }
    }

    fn list(&self, check_ratio: u64) -> Vec<Value> {
        let mut list = vec![json!({"key": "invoked", "values": self.invoked})];
        if let Some(value) = self.consistent {
            let ratio = unless_one(check_ratio);
            list.push(without_nulls(
                json!({"key": "consistent", "value": value, "samplingRatio": ratio}),
            ));
        }
        if !self.latency_ms.is_empty() {
            list.push(json!({"key": "latency_ms", "values": self.latency_ms}));
        }
        if !self.errors.is_empty() {
            list.push(json!({"key": "error", "values": self.errors}));
        }
        list
    }
}

fn unless_one(ratio: u64) -> Option<u64> {
    (ratio != 1).then_some(ratio)
}

fn without_nulls(mut json: Value) -> Value {
    if let Some(object) = json.as_object_mut() {
        object.retain(|_, member| !member.is_null());
    }
    json
}
