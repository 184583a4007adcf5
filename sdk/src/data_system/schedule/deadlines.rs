//! Every time that the schedule waits for, in one table.

use tokio::time::Instant;

/// Deadlines that are due at the same time are acted on in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Deadline {
    /// This source's park ends. A source is parked for exactly as long as it has this deadline.
    Unpark(usize),
    /// This source's retry wait or poll interval ends.
    OwnWait(usize),
    /// The wait that the server asked of this source ends. Nothing cuts it short.
    ServerWait(usize),
    /// The fallback to FDv1 that the service directed ends.
    Fdv1Ttl,
    /// The next source may start, after a park.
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

    /// The active source has brought no success. It also bounds the wait for a directive's data.
    FirstResult,
    /// The failover deadline: the active source has kept failing, so another may take over.
    Fallback,
    /// A source that is earlier in the list than the active one may take over again.
    Recovery,
}

impl Deadline {
    /// Whether the client chose the wait, and so may cut it short.
    pub(super) fn is_chosen_by_client(self) -> bool {
        use Deadline::{OwnWait, PauseAfterPark, Unpark};
        matches!(self, Unpark(_) | OwnWait(_) | PauseAfterPark)
    }

    pub(super) fn is_met_by_success(self) -> bool {
        use Deadline::{Answer, Fallback, FirstResult, Lag, Stall};
        matches!(self, Answer | Stall | Lag | FirstResult | Fallback)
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
        let later = self.get(deadline).map_or(time, |old| old.max(time));
        self.set(deadline, later);
    }

    pub(super) fn clear(&mut self, deadline: Deadline) {
        self.clear_all(|name| name == deadline);
    }

    pub(super) fn clear_all(&mut self, which: impl Fn(Deadline) -> bool) {
        self.0.retain(|(name, _)| !which(*name));
    }

    /// Ends the parks and the other waits of sources that are over.
    pub(super) fn clear_expired_waits(&mut self, now: Instant) {
        use Deadline::{OwnWait, ServerWait, Unpark};
        let is_wait = |name| matches!(name, Unpark(_) | OwnWait(_) | ServerWait(_));
        self.0.retain(|&(name, time)| time > now || !is_wait(name));
    }

    /// Removes and returns one of the deadlines that have passed.
    pub(super) fn take_due(&mut self, now: Instant) -> Option<Deadline> {
        let due = self.0.iter().filter(|(_, time)| *time <= now);
        let first = due.map(|(name, _)| *name).min();
        first.inspect(|name| self.clear(*name))
    }

    pub(super) fn earliest(&self) -> Option<Instant> {
        self.0.iter().map(|(_, time)| *time).min()
    }

    /// Parks a source until `until`, or for as long as it has to wait anyway.
    pub(super) fn park(&mut self, index: usize, until: Instant) {
        let end = self.waits_until(index).map_or(until, |end| end.max(until));
        self.clear(Deadline::OwnWait(index));
        self.set(Deadline::Unpark(index), end);
    }

    /// A source that is parked stays parked until the server's wait is over too.
    pub(super) fn obey_server(&mut self, index: usize, until: Instant) {
        self.extend(Deadline::ServerWait(index), until);
        if self.is_parked(index) {
            self.extend(Deadline::Unpark(index), until);
        }
    }

    pub(super) fn is_parked(&self, index: usize) -> bool {
        self.has(Deadline::Unpark(index))
    }

    /// When a source becomes available, if it is not yet.
    pub(super) fn waits_until(&self, index: usize) -> Option<Instant> {
        let waits = [Deadline::Unpark, Deadline::OwnWait, Deadline::ServerWait];
        waits.iter().filter_map(|wait| self.get(wait(index))).max()
    }

    pub(super) fn is_available(&self, index: usize) -> bool {
        self.waits_until(index).is_none()
    }
}
