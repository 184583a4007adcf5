//! The status as JSON. Times are Unix milliseconds.

use std::time::Duration;

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::{LastError, SourceStatus, Status};
use crate::duration::{millis, unix_millis};

impl Serialize for Status {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let after = |wait: Duration| unix_millis(self.now.date).saturating_add(millis(wait));
        let source = |source: SourceStatus| {
            json!({
                "name": source.name,
                "state": source.state,
                "nextAttemptMs": source.next_attempt_in.map(after),
                "parkCount": source.park_count,
            })
        };
        let last_error = |LastError {
                              source,
                              error,
                              time,
                          }: &LastError| {
            json!({
                "kind": error.kind(),
                "source": source,
                "statusCode": error.status_code(),
                "message": error.to_string(),
                "timeMs": unix_millis(*time),
            })
        };
        json!({
            "state": self.state(),
            "sinceMs": unix_millis(self.since()),
            "hasData": self.has_data(),
            "origin": self.origin(),
            "fingerprint": self.fingerprint_if_known(),
            "flagCount": self.flag_count(),
            "overrides": self.overrides(),
            "segmentOverrides": self.segment_overrides(),
            "overridesFingerprint": self.overrides_fingerprint(),
            "store": self.store(),
            "staleForMs": millis(self.stale_for()),
            "lastChangeMs": self.last_change().map(unix_millis),
            "lastError": self.last_error().map(last_error),
            "synchronizers": self.synchronizers().into_iter().map(source).collect::<Value>(),
            "fdv1Fallback": self.fdv1_fallback().map(source),
            "directedUntilMs": self.directed_for().map(after),
            "undecodable": self.undecodable(),
        })
        .serialize(serializer)
    }
}
