//! How the client is doing, and how fresh its flags are.
//!
//! It is derived from the dataset and from what the schedule and the stores report. None of them
//! reads it back.

mod changes;
mod event;
mod facts;
mod health_json;
mod log;
mod publisher;
mod store_status;

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::Serialize;

pub use self::changes::StatusChanges;
use self::event::Inputs;
pub(crate) use self::event::{Mode, StatusEvent};
use self::facts::Facts;
pub(crate) use self::publisher::Publisher;
pub use self::store_status::StoreStatus;
use crate::data_system::{SourcePlan, SourceState};
use crate::dataset::{Dataset, Fingerprints, Freshness, Origin, Undecodable};
use crate::error::SourceError;
use crate::model::{ItemKind, Snapshot};
use crate::runtime::Moment;

/// The data system at one moment. It serializes to JSON that suits a health endpoint, and is quick:
/// while more than 32 KiB of flags are yet to be hashed in the background, its fingerprint is null.
///
/// It keeps the flags of that moment in memory, so ask for a new one each time.
#[derive(Clone)]
pub struct Status {
    pub(crate) facts: Arc<Facts>,
    pub(crate) now: Moment,
    flags: Arc<Snapshot>,
    heard: Option<Freshness>,
    last_change: Option<SystemTime>,
    fingerprints: Arc<Fingerprints>,
}

impl Status {
    fn new(facts: Arc<Facts>, now: Moment, dataset: &Dataset) -> Self {
        let served = dataset.load();
        Self {
            facts,
            now,
            flags: Arc::clone(&served.snapshot),
            heard: served.provenance.heard(),
            last_change: dataset.history.last_change(),
            fingerprints: Arc::clone(&dataset.fingerprints),
        }
    }

    /// Whether updates are flowing.
    pub fn state(&self) -> State {
        self.facts.state
    }

    /// When the [state](Self::state) began.
    pub fn since(&self) -> SystemTime {
        self.facts.since
    }

    /// Whether there are flags to serve, fresh or not. This is the check for a readiness probe.
    pub fn has_data(&self) -> bool {
        self.facts.origin.is_some()
    }

    /// Who supplies the flags being served: the source that last delivered or confirmed them, or
    /// else the cache file or the store.
    pub fn origin(&self) -> Option<&Origin> {
        self.facts.origin.as_ref()
    }

    /// Sixteen hexadecimal digits that are equal in all processes that hold the same flags and
    /// segments, by whatever route they came. [Overrides](Self::overrides) do not count.
    ///
    /// The first call reads through all the flags, and a later one only those that have changed.
    ///
    /// It is `None` while there are no flags.
    pub fn fingerprint(&self) -> Option<String> {
        self.fingerprints.of(&self.flags).map(hex)
    }

    /// For the JSON and the metrics. It leaves long work to the background, and is `None` meanwhile.
    pub(crate) fn fingerprint_if_known(&self) -> Option<String> {
        match self.facts.has_background_work {
            true => self.fingerprints.if_known(&self.flags).map(hex),
            false => self.fingerprint(),
        }
    }

    /// The same for what the overrides say, or `None` if there are none. Processes that agree in both
    /// fingerprints give the same values.
    ///
    /// A relay rewrites its overrides for other SDKs, so its clients agree with each other in this,
    /// and not with the relay.
    pub fn overrides_fingerprint(&self) -> Option<String> {
        let (overrides, mut no_limit) = (self.flags.overrides.as_ref()?, usize::MAX);
        overrides.sum_of_hashes(&mut no_limit).map(hex)
    }

    /// How many flags the [fingerprint](Self::fingerprint) covers. Segments are not counted.
    pub fn flag_count(&self) -> usize {
        self.flags.contents.count(ItemKind::Flag)
    }

    /// The keys of the flags that are [overridden](crate::Client::set_override), here or at a relay,
    /// in order.
    pub fn overrides(&self) -> Vec<&str> {
        self.overridden(ItemKind::Flag)
    }

    /// The keys of the segments that are [overridden](crate::ClientBuilder::overrides_file), in
    /// order.
    pub fn segment_overrides(&self) -> Vec<&str> {
        self.overridden(ItemKind::Segment)
    }

    fn overridden(&self, kind: ItemKind) -> Vec<&str> {
        let mut keys = Vec::from_iter(self.flags.overrides_of(kind).map(|item| item.key));
        keys.sort_unstable();
        keys
    }

    /// How the persistent store is doing, if there is one.
    pub fn store(&self) -> Option<StoreStatus> {
        self.facts.store
    }

    /// How long ago the flags were last known to be current.
    ///
    /// It is zero on a healthy stream, however quiet, and the time since the last successful poll
    /// when polling. With no flags at all, or only those of a flag file kept as a last resort, it is
    /// the time since the client started. Flags of unknown age count as dating from 1970.
    pub fn stale_for(&self) -> Duration {
        self.facts.freshness.age(self.now)
    }

    /// How long ago the flag service was last heard on these flags, if that is known. A stream is
    /// heard with each change and each heartbeat, so this shows one that has died without a word.
    pub fn silent_for(&self) -> Option<Duration> {
        self.heard.map(|heard| heard.age(self.now))
    }

    /// The time of the latest entry in the [history](crate::Client::history), to the millisecond.
    pub fn last_change(&self) -> Option<SystemTime> {
        self.last_change
    }

    /// The latest failure. It stays after recovery.
    pub fn last_error(&self) -> Option<&LastError> {
        self.facts.last_error.as_ref()
    }

    /// The synchronizers, in their order.
    pub fn synchronizers(&self) -> Vec<SourceStatus> {
        self.facts
            .plan
            .synchronizers
            .iter()
            .map(|plan| self.source(plan))
            .collect()
    }

    /// The source for a directed FDv1 fallback, unless there is none or it is a synchronizer.
    pub fn fdv1_fallback(&self) -> Option<SourceStatus> {
        self.facts
            .plan
            .fdv1_fallback
            .as_ref()
            .map(|plan| self.source(plan))
    }

    /// How much longer the service directs the client to FDv1, if it does.
    pub fn directed_for(&self) -> Option<Duration> {
        self.facts
            .plan
            .directed_until?
            .checked_duration_since(self.now.instant)
    }

    /// The flags and segments that arrived but could not be decoded. Evaluating one, or anything
    /// that reaches one, gives the caller's default.
    pub fn undecodable(&self) -> &[Undecodable] {
        &self.facts.undecodable
    }

    fn source(&self, plan: &SourcePlan) -> SourceStatus {
        // On demand, nothing wakes up to publish the end of a wait.
        let next_attempt = plan.next_attempt.filter(|time| *time > self.now.instant);
        SourceStatus {
            name: Arc::clone(&plan.name),
            state: match (plan.state, next_attempt) {
                (SourceState::Waiting | SourceState::Parked, None) => SourceState::Available,
                (state, _) => state,
            },
            next_attempt_in: next_attempt.map(|time| time - self.now.instant),
            park_count: plan.park_count,
        }
    }
}

fn hex(fingerprint: u64) -> String {
    format!("{fingerprint:016x}")
}

/// One line, such as `interrupted, stale for 42s; last error: streaming: HTTP 503 ...`.
impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.state())?;
        match (self.has_data(), self.stale_for()) {
            (false, _) => f.write_str(", no flags")?,
            (true, Duration::ZERO) => {}
            (true, age) => write!(f, ", stale for {}", crate::duration::rounded(age))?,
        }
        match self.last_error().filter(|_| self.state() != State::Valid) {
            Some(error) => write!(f, "; last error: {error}"),
            None => Ok(()),
        }
    }
}

impl fmt::Debug for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Status")
            .field("state", &self.state())
            .field("origin", &self.origin())
            .field("stale_for", &self.stale_for())
            .field("last_error", &self.last_error())
            .field("synchronizers", &self.synchronizers())
            .field("directed_for", &self.directed_for())
            .finish_non_exhaustive()
    }
}

/// Whether updates are flowing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum State {
    /// No source has succeeded yet. Flags from a cache file, a store or a flag file may be served
    /// meanwhile.
    Initializing,
    /// The last thing that a source reported was a success.
    Valid,
    /// A source has failed, or none may run. The client keeps trying, and serves the flags it has.
    Interrupted,
    /// Updates have stopped for good: the client is closed, the runtime it was given is gone, or
    /// this process is a fork of the one that started it.
    Off,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Initializing => "initializing",
            Self::Valid => "valid",
            Self::Interrupted => "interrupted",
            Self::Off => "off",
        })
    }
}

/// A failure, with where and when it happened.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct LastError {
    /// The name of the source, or `cache`, `store`, `overrides` or `client`.
    pub source: Arc<str>,
    /// What went wrong.
    pub error: SourceError,
    /// When.
    pub time: SystemTime,
}

impl fmt::Display for LastError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.source, self.error)
    }
}

/// How one synchronizer is doing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SourceStatus {
    /// Its name, such as `streaming`. A repeated name gets its place in the list: `streaming #3`.
    pub name: Arc<str>,
    /// Whether it runs, or could.
    pub state: SourceState,
    /// How long until it may make its next attempt, if it has to wait.
    pub next_attempt_in: Option<Duration>,
    /// How often it has been parked since it was last healthy.
    pub park_count: u32,
}
