//! The configuration of a client in the test service.

use serde_json::{Value, json};

use super::check::TIMEOUT;
use crate::mock::MockService;

/// The SDK key that the scenarios use.
pub const SDK_KEY: &str = "sdk-key-of-the-harness";
/// The password of the proxy in the scenarios that have one.
pub const PROXY_PASSWORD: &str = "password-of-the-proxy";
pub(super) const POLL_INTERVAL_MS: u64 = 100;
/// For a timer that must not fire while a scenario runs.
pub(super) const NEVER_MS: u64 = 1_800_000;

/// Every component names its own URL, so that no SDK falls back on a real host.
#[derive(Clone)]
pub(super) struct Config(Value);

/// A synchronizer, or the FDv1 fallback.
pub(super) struct Source {
    kind: &'static str,
    settings: Value,
}

pub(super) fn streaming(mock: &MockService) -> Source {
    Source {
        kind: "streaming",
        settings: json!({"baseUri": mock.url(), "initialRetryDelayMs": 10}),
    }
}

pub(super) fn polling(mock: &MockService) -> Source {
    Source {
        kind: "polling",
        settings: json!({"baseUri": mock.url(), "pollIntervalMs": POLL_INTERVAL_MS}),
    }
}

impl Source {
    /// The first park lasts from half of this to all of it.
    pub(super) fn park_ms(self, millis: u64) -> Self {
        self.with("extendedInitialDelayMs", millis)
    }

    pub(super) fn with(mut self, name: &str, millis: u64) -> Self {
        self.settings[name] = millis.into();
        self
    }
}

impl Config {
    pub(super) fn new(synchronizers: impl IntoIterator<Item = Source>) -> Self {
        let synchronizers: Vec<_> = synchronizers
            .into_iter()
            .map(|source| json!({source.kind: source.settings}))
            .collect();
        Self(json!({
            "credential": SDK_KEY,
            "startWaitTimeMs": TIMEOUT.as_secs() * 1000,
            "dataSystem": {
                "initializers": [],
                "synchronizers": synchronizers,
                "storeMode": 0,
                "timing": {"minPollIntervalMs": POLL_INTERVAL_MS},
            },
        }))
    }

    pub(super) fn streaming(mock: &MockService) -> Self {
        Self::new([streaming(mock)])
    }

    pub(super) fn polling(mock: &MockService) -> Self {
        Self::new([polling(mock)])
    }

    /// Streams from the mock and sends it events, when flushed and not before.
    pub(super) fn with_events(mock: &MockService) -> Self {
        let events =
            json!({"baseUri": mock.url(), "flushIntervalMs": NEVER_MS, "enableDiagnostics": false});
        Self::streaming(mock).set("events", events)
    }

    pub(super) fn initializers(self, mocks: &[&MockService]) -> Self {
        let polls = mocks
            .iter()
            .map(|mock| json!({"polling": {"baseUri": mock.url()}}));
        self.set("dataSystem.initializers", polls.collect::<Value>())
    }

    pub(super) fn fdv1_fallback(self, source: Source) -> Self {
        self.set("dataSystem.fdv1Fallback", source.settings)
    }

    pub(super) fn timer(self, name: &str, millis: u64) -> Self {
        self.set(&format!("dataSystem.timing.{name}"), millis)
    }

    /// Returns the client at once, whether or not it has flags.
    pub(super) fn without_waiting(self) -> Self {
        self.set("initCanFail", true).set("startWaitTimeMs", 1)
    }

    /// Sets the member at a dotted path.
    pub(super) fn set(mut self, path: &str, value: impl Into<Value>) -> Self {
        *path
            .split('.')
            .fold(&mut self.0, |parent, name| &mut parent[name]) = value.into();
        self
    }

    pub(super) fn into_json(self) -> Value {
        self.0
    }
}
