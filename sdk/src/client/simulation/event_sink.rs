//! What has reached the events service.

use std::collections::HashSet;

use reqwest::Request;
use serde_json::Value;

#[derive(Debug, Default)]
pub(super) struct EventSink {
    payload_ids: HashSet<Vec<u8>>,
    /// The number that the application gave each custom event.
    pub(super) tracked: HashSet<u64>,
    pub(super) evaluations: u64,
}

impl EventSink {
    /// As the service does, it drops a second copy by its payload ID.
    pub(super) fn take(&mut self, request: &Request) {
        let id = request.headers()["x-launchdarkly-payload-id"].as_bytes();
        if !self.payload_ids.insert(id.to_owned()) {
            return;
        }
        let body = request.body().and_then(|body| body.as_bytes()).unwrap();
        for event in serde_json::from_slice::<Vec<Value>>(body).unwrap() {
            self.tracked.extend(event["data"].as_u64());
            let flags = event["features"]
                .as_object()
                .into_iter()
                .flat_map(|all| all.values());
            let counters = flags.flat_map(|flag| flag["counters"].as_array().unwrap());
            self.evaluations += counters
                .map(|it| it["count"].as_u64().unwrap())
                .sum::<u64>();
        }
    }
}
