//! What the schedule reports to the status. Nothing here changes merely because time passes.

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use tokio::time::Instant;

use crate::error::SourceError;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Activity {
    pub(crate) is_ready: bool,
    /// Something has gone wrong, or the key has changed, since the last success.
    pub(crate) is_failing: bool,
    pub(crate) plan: Plan,
    /// How many calls of `retry_now` and changes of key the schedule has acted on.
    pub(crate) restarts: u64,
}

/// A failure for the status and the log.
#[derive(Clone, Debug)]
pub(crate) struct Incident {
    pub(crate) source: Arc<str>,
    pub(crate) error: SourceError,
    pub(crate) parked_for: Option<Duration>,
}

/// Each source's state, and when it runs next.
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

/// Whether a synchronizer runs, or could.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum SourceState {
    /// It is the one in use, during an attempt or between two.
    Active,
    /// It could take over at once.
    Available,
    /// It is sitting out a retry wait, a poll interval or a wait that the server asked for.
    Waiting,
    /// It is sitting out a park, after an unexpected failure.
    Parked,
}
