//! The judge. It knows the service's true history and what the application saw, and nothing of how
//! the client decides.

use std::time::Duration;

use tokio::time::Instant;

use super::history::{FLAGS, value_in};
use super::service::{MAX_LATENCY, Records};
use crate::sdk_key::SdkKey;
use crate::{Origin, State, Status};

/// What the first flag gave, and the status straight afterwards. A service's flags give the number
/// of their state, and a flag file's a number below zero.
pub(super) struct Observation {
    pub(super) value: Option<i64>,
    pub(super) environment: Option<u64>,
    pub(super) is_last_resort: bool,
    /// The SDK key that the flags were fetched with.
    pub(super) key: SdkKey,
    pub(super) status: Status,
}

/// What one process has been seen to serve.
#[derive(Debug, Default)]
pub(super) struct Oracle {
    /// The client has no sources, and so only the word of a store that another SDK writes.
    pub(super) has_no_sources: bool,
    /// How far the clock may have been set back since the cache file or a record was dated.
    pub(super) clock_error: Duration,
    /// The last value, its environment, and whether it was a last resort.
    last: Option<(i64, Option<u64>, bool)>,
    last_key: Option<SdkKey>,
    /// The last environment and state that are known to have come from a source.
    pub(super) last_live: Option<(Option<u64>, i64)>,
}

/// Asserts that flags which were read together are all of one state.
#[track_caller]
pub(super) fn assert_whole(values: [Option<i64>; 4], overridden: Option<i64>) {
    let mut expected = match values[0] {
        Some(state @ 1..) => FLAGS.map(|key| value_in(state, key)),
        file_or_none => [file_or_none; 4],
    };
    expected[2] = overridden.or(expected[2]);
    assert_eq!(values, expected, "the flags are not those of one moment");
}

/// `values` without a deleted flag that a store still has. A writer that has lost its source raises
/// the versions in another SDK's store, and may delete nothing from it.
pub(super) fn without_leftover(mut values: [Option<i64>; 4]) -> [Option<i64>; 4] {
    let is_deleted = values[0].is_some_and(|state| value_in(state, FLAGS[3]).is_none());
    if is_deleted && values[3] < values[0] {
        values[3] = None;
    }
    values
}

impl Oracle {
    pub(super) fn judge(&mut self, seen: &Observation, service: &Records) {
        assert!(service.violations.is_empty(), "{:?}", service.violations);
        let origin = seen.status.origin();
        assert_eq!(
            seen.status.has_data(),
            seen.value.is_some(),
            "the status is wrong about flags"
        );
        let Some(value) = seen.value else {
            return assert!(self.last.is_none(), "the last good flags are gone");
        };
        assert!(
            value <= service.history.current(),
            "the service never had state {value}"
        );
        // Nothing says that a new key is of the same environment, if the old one's was never named.
        let last_key = self.last_key.replace(seen.key.clone());
        let is_new_start =
            last_key.is_some_and(|key| key != seen.key && key.environment_id().is_none());
        if let Some((before @ 1.., environment, false)) = self.last.filter(|_| !is_new_start) {
            assert!(
                (seen.environment, value) >= (environment, before),
                "the flags went from {before} of {environment:?} back to {value} of {:?}",
                seen.environment
            );
        }
        if value > 0 && !(self.has_no_sources && origin == Some(&Origin::Store)) {
            check_staleness(value, &seen.status, service, self.clock_error);
        }
        if value > 0 && !seen.is_last_resort && matches!(origin, Some(Origin::Source { .. })) {
            self.last_live = Some((seen.environment, value));
        }
        self.last = Some((value, seen.environment, seen.is_last_resort));
    }
}

/// Asserts that a flag file, kept as a last resort, does not pass for fresh flags.
pub(super) fn assert_not_fresh(status: &Status, started: Instant) {
    assert_ne!(
        status.state(),
        State::Valid,
        "a last resort is called valid"
    );
    assert!(
        status.stale_for() >= started.elapsed(),
        "a last resort is called fresh"
    );
}

fn check_staleness(state: i64, status: &Status, service: &Records, clock_error: Duration) {
    let Some(ended) = service.history.end_of(state) else {
        return;
    };
    // Nobody can tell a dead stream from a quiet one before the read timeout. Once that has passed
    // the client knows better, though what it left in a cache file or a store may not.
    let is_left_behind = matches!(status.origin(), Some(Origin::Cache | Origin::Store));
    let dead_streams = service
        .dead_streams
        .iter()
        .filter(|stream| stream.state == state);
    let seemed_current = dead_streams.filter_map(|stream| {
        let given_up = stream.last_byte + stream.read_timeout;
        let closed = stream.closed.unwrap_or_else(Instant::now);
        let is_excused =
            closed < given_up + MAX_LATENCY && (stream.closed.is_none() || closed < given_up);
        (is_excused || is_left_behind).then(|| closed.min(given_up))
    });
    let truth = seemed_current.fold(ended, Instant::max).elapsed();
    let margin = MAX_LATENCY + clock_error * u32::from(is_left_behind);
    assert!(
        status.stale_for() + margin >= truth,
        "state {state} has been out of date for {truth:?}, but the status says {status}"
    );
}
