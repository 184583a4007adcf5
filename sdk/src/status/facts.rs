//! What a status is made from. Nothing here changes merely because time passes.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::time::Instant;

use super::{LastError, Origin, SourceState, State, Undecodable};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Facts {
    pub(crate) state: State,
    pub(super) since: SystemTime,
    pub(crate) is_initialised: bool,
    /// The SDK key has changed since the last success.
    pub(crate) is_for_old_key: bool,
    pub(crate) last_error: Option<LastError>,
    pub(crate) origin: Option<Origin>,
    pub(crate) freshness: Freshness,
    pub(crate) plan: Plan,
    pub(crate) undecodable: Arc<[Undecodable]>,
}

impl Facts {
    pub(super) fn at_start(now: Instant) -> Self {
        Self {
            state: State::Initializing,
            since: SystemTime::now(),
            is_initialised: false,
            is_for_old_key: false,
            last_error: None,
            origin: None,
            freshness: Freshness::as_of(now),
            plan: Plan::default(),
            undecodable: Arc::new([]),
        }
    }

    /// For a client with no sources, whose state no schedule keeps.
    pub(crate) fn become_ready(&mut self) {
        self.is_initialised = true;
        self.enter(State::Valid);
    }

    pub(crate) fn enter(&mut self, state: State) {
        if self.state != state {
            (self.state, self.since) = (state, SystemTime::now());
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Freshness {
    /// Any change would arrive at once.
    Live,
    /// The flags were `age` old at `at`. A cache file can be older than the monotonic clock.
    Aging {
        at: Instant,
        wall_clock: SystemTime,
        age: Duration,
    },
}

impl Freshness {
    pub(crate) fn as_of(at: Instant) -> Self {
        Self::aged(at, Duration::ZERO)
    }

    pub(crate) fn aged(at: Instant, age: Duration) -> Self {
        Self::Aging {
            at,
            wall_clock: SystemTime::now(),
            age,
        }
    }

    pub(crate) fn age(self, now: Instant) -> Duration {
        match self {
            Self::Live => Duration::ZERO,
            Self::Aging { at, age, .. } => age.saturating_add(now.saturating_duration_since(at)),
        }
    }

    /// The monotonic clock may stand still while a serverless function is frozen.
    pub(crate) fn age_by_either_clock(self, now: Instant) -> Duration {
        match self {
            Self::Live => Duration::ZERO,
            Self::Aging { wall_clock, .. } => {
                self.age(now).max(wall_clock.elapsed().unwrap_or_default())
            }
        }
    }
}

/// What the schedule has in mind.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Plan {
    pub(crate) synchronizers: Vec<SourcePlan>,
    pub(crate) fdv1_fallback: Option<SourcePlan>,
    pub(crate) directed_until: Option<Instant>,
    pub(crate) outlook: Outlook,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SourcePlan {
    pub(crate) name: Arc<str>,
    pub(crate) state: SourceState,
    pub(crate) next_attempt: Option<Instant>,
    pub(crate) park_count: u32,
}

/// Whether waiting for flags can be of any use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Outlook {
    #[default]
    Trying,
    /// Every source is parked, or held back by a directive, until then.
    HeldUntil(Instant),
    /// Nothing will run unless the application asks.
    Idle,
}
