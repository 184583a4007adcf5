//! Every time that the schedule waits for, in one table.

use tokio::time::Instant;

/// Of several that are due at once, the first here is acted on first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Deadline {
    /// This source's retry wait, park or poll interval ends.
    OwnWait(usize),
    /// The wait that the server asked of this source ends. Nothing cuts it short.
    ServerWait(usize),
    /// The directed fallback ends.
    Fdv1Ttl,
    /// The pause after a park ends.
    PauseAfterPark,

    /// The attempt has brought no success, or a poll no sign of life.
    Answer,
    /// The transfer under way has brought too little.
    Stall,
    /// A custom stream has reported nothing.
    Silence,
    /// The transfer under way is taking long enough for the flags to count as behind it.
    Lag,
    /// The stream has been healthy for the reset threshold.
    Healthy,

    /// The turn has brought no success. It also bounds the wait for a directive's data.
    FirstResult,
    /// The source has gone on failing since its first error.
    Fallback,
    /// A better source is to be tried again.
    Recovery,
}

impl Deadline {
    pub(super) fn is_a_wait(self) -> bool {
        matches!(self, Self::OwnWait(_) | Self::ServerWait(_))
    }

    pub(super) fn is_of_attempt(self) -> bool {
        (Self::Answer..=Self::Healthy).contains(&self)
    }

    pub(super) fn is_of_active_source(self) -> bool {
        self >= Self::Answer
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Deadlines(Vec<(Deadline, Instant)>);

impl Deadlines {
    pub(super) fn get(&self, deadline: Deadline) -> Option<Instant> {
        let found = self.0.iter().find(|(name, _)| *name == deadline);
        found.map(|(_, time)| *time)
    }

    pub(super) fn has(&self, deadline: Deadline) -> bool {
        self.get(deadline).is_some()
    }

    pub(super) fn set(&mut self, deadline: Deadline, time: Instant) {
        self.clear(deadline);
        self.0.push((deadline, time));
    }

    /// Sets it, unless it is already set for later.
    pub(super) fn extend(&mut self, deadline: Deadline, time: Instant) {
        self.set(
            deadline,
            self.get(deadline).map_or(time, |old| old.max(time)),
        );
    }

    pub(super) fn clear(&mut self, deadline: Deadline) {
        self.clear_all(|name| name == deadline);
    }

    pub(super) fn clear_all(&mut self, which: impl Fn(Deadline) -> bool) {
        self.0.retain(|(name, _)| !which(*name));
    }

    /// Removes and returns one of the chosen deadlines that has passed.
    pub(super) fn take_due(
        &mut self,
        now: Instant,
        which: impl Fn(Deadline) -> bool,
    ) -> Option<Deadline> {
        let due = self
            .0
            .iter()
            .filter(|(name, time)| *time <= now && which(*name));
        due.map(|(name, _)| *name)
            .min()
            .inspect(|name| self.clear(*name))
    }

    pub(super) fn earliest(&self) -> Option<Instant> {
        self.0.iter().map(|(_, time)| *time).min()
    }
}
