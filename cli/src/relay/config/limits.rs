//! How much callers may ask of the relay.

use std::num::NonZeroU32;
use std::thread;
use std::time::Duration;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
const LONGEST_WAIT: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table of limits")]
pub(in crate::relay) struct Limits {
    #[serde(deserialize_with = "amount")]
    pub(in crate::relay) connections: usize,
    #[serde(deserialize_with = "amount")]
    pub(in crate::relay) header_bytes: usize,
    /// The size of a batch of events, once it is decompressed.
    #[serde(deserialize_with = "amount")]
    pub(in crate::relay) body_bytes: usize,
    /// The size of an OFREP request.
    #[serde(deserialize_with = "amount")]
    pub(in crate::relay) context_bytes: usize,
    /// For each environment.
    #[serde(deserialize_with = "amount")]
    pub(in crate::relay) held_event_bytes: usize,
    #[serde(deserialize_with = "amount")]
    pub(in crate::relay) history_updates: usize,
    #[serde(deserialize_with = "amount")]
    pub(in crate::relay) history_bytes: usize,
    /// Until a request's headers are complete, from the connection's start or its last response.
    #[serde(deserialize_with = "wait")]
    pub(in crate::relay) idle_timeout: Duration,
    /// For a request's body, and for a TLS handshake.
    #[serde(deserialize_with = "wait")]
    pub(in crate::relay) request_timeout: Duration,
    /// How long a reader may take nothing of what waits for it.
    #[serde(deserialize_with = "wait")]
    pub(in crate::relay) send_timeout: Duration,
    /// How many of `connections` are for callers that have shown no SDK key. `None` stands for
    /// half.
    #[serde(deserialize_with = "some_amount")]
    pub(in crate::relay) public_connections: Option<usize>,
    /// For the work of public callers, in all environments together.
    #[serde(deserialize_with = "amount")]
    pub(in crate::relay) public_threads: usize,
    #[serde(deserialize_with = "amount")]
    pub(in crate::relay) public_context_bytes: usize,
    /// The size of a public caller's batch of events, once it is decompressed.
    #[serde(deserialize_with = "amount")]
    pub(in crate::relay) public_body_bytes: usize,
    /// For each environment, apart from `held_event_bytes`.
    #[serde(deserialize_with = "amount")]
    pub(in crate::relay) public_held_event_bytes: usize,
    /// For each environment.
    #[serde(deserialize_with = "amount")]
    pub(in crate::relay) public_unread_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            connections: 50_000,
            header_bytes: 32 * KIB,
            body_bytes: 16 * MIB,
            context_bytes: MIB,
            held_event_bytes: 256 * MIB,
            history_updates: 1000,
            history_bytes: 64 * MIB,
            // Longer than the minute for which load balancers tend to keep an idle connection.
            idle_timeout: Duration::from_secs(75),
            request_timeout: Duration::from_secs(30),
            send_timeout: Duration::from_secs(60),
            public_connections: None,
            public_threads: thread::available_parallelism().map_or(1, |it| (it.get() / 2).max(1)),
            public_context_bytes: 16 * KIB,
            public_body_bytes: MIB,
            public_held_event_bytes: 64 * MIB,
            public_unread_bytes: 32 * MIB,
        }
    }
}

impl Limits {
    /// For each limit, its name in the file and whether `other` has another value for it.
    pub(super) fn compare(&self, other: &Self) -> [(&'static str, bool); 16] {
        macro_rules! compare {
            ($($limit:ident),+) => {{
                // It fails to compile if a limit is left out.
                let Self { $($limit),+ } = *other;
                [$((concat!("limits.", stringify!($limit)), self.$limit != $limit)),+]
            }};
        }
        compare!(
            connections,
            header_bytes,
            body_bytes,
            context_bytes,
            held_event_bytes,
            history_updates,
            history_bytes,
            idle_timeout,
            request_timeout,
            send_timeout,
            public_connections,
            public_threads,
            public_context_bytes,
            public_body_bytes,
            public_held_event_bytes,
            public_unread_bytes
        )
    }
}

pub(in crate::relay) fn drain_delay(text: &str) -> Result<Duration, &'static str> {
    let delay = humantime::parse_duration(text).ok();
    let delay = delay.filter(|delay| *delay <= LONGEST_WAIT);
    delay.ok_or("expected a time from \"0s\" to \"24h\", such as \"10s\"")
}

pub(super) fn delay<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    drain_delay(&String::deserialize(deserializer).unwrap_or_default()).map_err(D::Error::custom)
}

fn amount<'de, D: Deserializer<'de>>(deserializer: D) -> Result<usize, D::Error> {
    NonZeroU32::deserialize(deserializer).map(|amount| amount.get() as usize)
}

fn some_amount<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<usize>, D::Error> {
    amount(deserializer).map(Some)
}

fn wait<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let text = String::deserialize(deserializer).ok();
    let wait = text.and_then(|text| humantime::parse_duration(&text).ok());
    wait.filter(|wait| (Duration::from_millis(1)..=LONGEST_WAIT).contains(wait))
        .ok_or_else(|| D::Error::custom("expected a time from \"1ms\" to \"24h\", such as \"30s\""))
}
