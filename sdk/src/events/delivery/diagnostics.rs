//! Diagnostic events, which tell the service how the SDK is set up and how it fares.

use std::env::consts::{ARCH, OS};
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep};
use uuid::Uuid;

use super::DeliveryHandle;
use super::dispatcher::Timing;
use super::sender::Sender;
use crate::duration::{millis, unix_millis};
use crate::events::RecorderSettings;
use crate::http::Service;
use crate::logging;
use crate::sources::{Pace, SharedParts, StreamLog};

const KEY_SUFFIX_LENGTH: usize = 6;
const RETRY_DELAY: Duration = Duration::from_secs(1);

/// What event delivery needs to know of the rest of the client.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Setup {
    pub(crate) is_on_demand: bool,
    /// Whether the first synchronizer streams or polls.
    pub(crate) pace: Option<Pace>,
    pub(crate) has_sources: bool,
    pub(crate) has_store: bool,
}

impl Setup {
    /// The settings in force, without any URL or credential.
    pub(super) fn describe(
        self,
        parts: &SharedParts,
        recorder: &RecorderSettings,
        timing: Timing,
        interval: Duration,
    ) -> Value {
        let SharedParts {
            endpoints,
            http_settings,
            timers,
            ..
        } = parts;
        let mut configuration = json!({
            "customBaseURI": endpoints.is_customised(Service::Poll),
            "customStreamURI": endpoints.is_customised(Service::Stream),
            "customEventsURI": endpoints.is_customised(Service::Events),
            "streamingDisabled": !matches!(self.pace, Some(Pace::Stream { .. })),
            "usingRelayDaemon": self.has_store && !self.has_sources,
            "usingProxy": http_settings.uses_proxy(endpoints),
            "allAttributesPrivate": recorder.all_attributes_private,
            "connectTimeoutMillis": millis(http_settings.connect_timeout),
            "socketTimeoutMillis": millis(timers.response_timeout),
            "eventsFlushIntervalMillis": millis(timing.flush),
            "userKeysFlushIntervalMillis": millis(timing.forget_contexts),
            "diagnosticRecordingIntervalMillis": millis(interval),
            "eventsCapacity": recorder.capacity,
            "userKeysCapacity": recorder.context_keys_capacity,
            "dataStoreType": if self.has_store { "custom" } else { "memory" },
        });
        if let Some(Pace::Poll { interval }) = self.pace {
            configuration["pollingIntervalMillis"] = millis(interval).into();
        }
        configuration
    }
}

#[derive(Debug)]
pub(crate) struct Diagnostics {
    sender: Sender,
    delivery: DeliveryHandle,
    stream_log: StreamLog,
    id: Uuid,
    init_event: Value,
    interval: Duration,
}

impl Diagnostics {
    pub(super) fn new(
        sender: Sender,
        delivery: DeliveryHandle,
        parts: &SharedParts,
        configuration: Value,
        interval: Duration,
    ) -> Self {
        let mut sdk = json!({"name": "flagkeel", "version": env!("CARGO_PKG_VERSION")});
        let identity = &parts.identity;
        for (member, text) in [
            ("wrapperName", &identity.wrapper_name),
            ("wrapperVersion", &identity.wrapper_version),
        ] {
            if !text.is_empty() {
                sdk[member] = text.as_str().into();
            }
        }
        let os_name = match OS {
            "linux" => "Linux",
            "macos" => "MacOS",
            "windows" => "Windows",
            other => other,
        };
        let platform = json!({"name": "Rust", "osName": os_name, "osArch": ARCH});
        let init_event = json!({"sdk": sdk, "platform": platform, "configuration": configuration});
        let stream_log = parts.stream_log.clone();
        Self {
            sender,
            delivery,
            stream_log,
            id: Uuid::new_v4(),
            init_event,
            interval,
        }
    }

    /// Never ends.
    pub(crate) async fn run(self) {
        let mut timer = interval_at(Instant::now() + self.interval, self.interval);
        timer.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (mut since, mut dropped, mut deduplicated) = (unix_millis(SystemTime::now()), 0, 0);
        self.send("diagnostic-init", since, self.init_event.clone())
            .await;
        loop {
            timer.tick().await;
            if self.is_held() {
                continue;
            }
            let now = unix_millis(SystemTime::now());
            let totals = (
                self.delivery.stats().dropped,
                self.delivery.recorder.deduplicated(),
            );
            let report = json!({
                "dataSinceDate": since,
                "droppedEvents": totals.0.saturating_sub(dropped),
                "deduplicatedUsers": totals.1.saturating_sub(deduplicated),
                "eventsInLastBatch": self.delivery.progress.borrow().last_batch_size,
                "streamInits": self.stream_log.take(),
            });
            (since, (dropped, deduplicated)) = (now, totals);
            self.send("diagnostic", now, report).await;
        }
    }

    /// Diagnostic events are not sent while the delivery of analytics waits after a failure.
    fn is_held(&self) -> bool {
        self.delivery.progress.borrow().held_until.is_some()
    }

    async fn send(&self, kind: &str, now: u64, mut event: Value) {
        let key = self.sender.key.load_full();
        let suffix = key
            .expose()
            .get(key.expose().len().saturating_sub(KEY_SUFFIX_LENGTH)..);
        event["kind"] = kind.into();
        event["creationDate"] = now.into();
        event["id"] = json!({"diagnosticId": self.id.to_string(), "sdkKeySuffix": suffix});
        let post = || self.sender.post_diagnostic(event.to_string().into_bytes());
        let Err(error) = post().await else { return };
        logging::debug!(%error, "a diagnostic event was not delivered");
        // A diagnostic event gets one retry, and none if the service refused it or asked for a
        // wait.
        if error
            .response
            .as_ref()
            .is_none_or(|response| response.status >= 500 && response.retry_after.is_none())
        {
            sleep(RETRY_DELAY).await;
            let _ = post().await;
        }
    }
}
