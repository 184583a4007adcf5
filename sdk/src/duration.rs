//! Durations as settings: read as people write them, checked, and shown.

use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::de::{self, Deserializer, Visitor};

/// Stands in for "never". Longer settings are cut to it, so that no time arithmetic overflows.
pub(crate) const FOREVER: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// Shows a wait to the millisecond if it is short, and to the second if not.
pub(crate) fn rounded(wait: Duration) -> impl fmt::Display {
    humantime::format_duration(match wait.as_secs() {
        0..10 => Duration::new(wait.as_secs(), wait.subsec_millis() * 1_000_000),
        seconds => Duration::from_secs(seconds),
    })
}

/// A finite, positive number of seconds as a wait.
pub(crate) fn from_seconds(seconds: f64) -> Option<Duration> {
    (seconds.is_finite() && seconds > 0.0)
        .then(|| Duration::from_secs_f64(seconds.min(FOREVER.as_secs_f64())))
}

pub(crate) fn millis(duration: Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}

pub(crate) fn unix_millis(time: SystemTime) -> u64 {
    millis(time.duration_since(UNIX_EPOCH).unwrap_or_default())
}

/// Reads "30s" or "5m" into a `Duration` or an `Option` of one.
pub(crate) fn deserialize<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: From<Duration>,
{
    deserializer.deserialize_any(WithUnit).map(T::from)
}

struct WithUnit;

impl Visitor<'_> for WithUnit {
    type Value = Duration;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#"a duration with its unit, such as "500ms", "30s" or "5m""#)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Duration, E> {
        // To humantime "5M" is five months, which no timer here is meant to be.
        humantime::parse_duration(&text.trim().to_ascii_lowercase())
            .map_err(|_| E::invalid_value(de::Unexpected::Str(text), &self))
    }
}
