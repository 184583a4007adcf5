//! The judge. It knows the service's true history and what the application saw, and nothing of how
//! the client decides.

use std::time::Duration;

use tokio::time::Instant;

use super::history::{FLAGS, value_in};
use super::secs;
use super::service::{MAX_LATENCY, Records};
use crate::{Origin, State, Status};

/// No stream may pass for healthy after this long without a byte.
const READ_TIMEOUT: Duration = secs(300);

/// What the first flag gave, and the status straight afterwards. A service's flags give the number
/// of their state, and a flag file's a number below zero.
pub(super) struct Sighting {
    pub(super) value: Option<i64>,
    pub(super) status: Status,
}

/// What one process has been seen to serve.
#[derive(Debug, Default)]
pub(super) struct Oracle {
    /// Whether a writer has said how old the store's flags are. Other SDKs do not.
    pub(super) is_store_dated: bool,
    last: Option<(i64, Option<Origin>)>,
    /// The last state that is known to have come from a source.
    pub(super) last_live: Option<i64>,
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

/// The same for a reader whose store has lost the flags, which has only those that it had read.
#[track_caller]
pub(super) fn assert_whole_where_known(mut values: [Option<i64>; 4], overridden: Option<i64>) {
    if let Some(state) = values[0] {
        for (value, key) in values.iter_mut().zip(FLAGS) {
            *value = value.or(value_in(state, key));
        }
    }
    assert_whole(values, overridden);
}

impl Oracle {
    /// `is_from_view` says that all flags were asked for. A store that has failed may have given
    /// only single ones.
    pub(super) fn judge(&mut self, seen: &Sighting, is_from_view: bool, service: &Records) {
        assert!(service.complaints.is_empty(), "{:?}", service.complaints);
        let origin = seen.status.origin();
        let Some(value) = seen.value else {
            let was_read_alone = is_from_view && origin == Some(&Origin::Store);
            assert!(
                self.last.is_none() || was_read_alone,
                "the last good flags are gone"
            );
            return;
        };
        assert!(
            value <= service.history.current(),
            "the service never had state {value}"
        );
        assert!(
            seen.status.has_data(),
            "the status denies that there are flags"
        );
        self.check_direction(value, origin);
        if value > 0 && (self.is_store_dated || origin != Some(&Origin::Store)) {
            check_staleness(value, &seen.status, service);
        }
        if value > 0 && matches!(origin, Some(Origin::Source { .. })) {
            self.last_live = Some(value);
        }
        self.last = Some((value, origin.cloned()));
    }

    fn check_direction(&self, value: i64, origin: Option<&Origin>) {
        let Some((before, earlier_origin)) = &self.last else {
            return;
        };
        let is_from_source = matches!(origin, Some(Origin::Source { .. }));
        assert!(
            self.last_live.is_none() || is_from_source,
            "{origin:?} replaced a source's flags"
        );
        // The manual ranks a store above the cache file, whichever is the newer.
        let is_promotion = *earlier_origin == Some(Origin::Cache) && origin == Some(&Origin::Store);
        assert!(
            *before < 0 || value >= *before || is_promotion,
            "the flags went from {before} back to {value}"
        );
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

fn check_staleness(state: i64, status: &Status, service: &Records) {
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
        let given_up = stream.last_byte + READ_TIMEOUT;
        let closed = stream.closed.unwrap_or_else(Instant::now);
        let is_excused =
            closed < given_up + MAX_LATENCY && (stream.closed.is_none() || closed < given_up);
        (is_excused || is_left_behind).then(|| closed.min(given_up))
    });
    let truth = seemed_current.fold(ended, Instant::max).elapsed();
    assert!(
        status.stale_for() + MAX_LATENCY >= truth,
        "state {state} has been out of date for {truth:?}, but the status says {status}"
    );
}
