//! Compares what is seen after a step with what the rules allow.

use std::time::Duration;

use super::{Checker, Open, Place, Turn, passed};
use crate::data_system::tests::rig::{Call, Fault, secs};
use crate::data_system::tests::simulation::record::Window;
use crate::sources::SourceKind;
use crate::status::{Outlook, SourceState, SourceStatus, State, Status};

/// What can be seen from outside. Slots count from the first initializer.
struct Seen {
    call: Option<Call>,
    /// The call, if it began in this step.
    new_call: Option<Call>,
    active: Option<usize>,
    sources: Vec<SourceStatus>,
}

impl Checker {
    pub(crate) fn check(&mut self, call: Option<Call>, status: &Status) {
        self.now = status.now;
        self.expire(call);
        let mut sources = status.synchronizers();
        sources.extend(status.fdv1_fallback());
        let active = sources
            .iter()
            .position(|source| source.state == SourceState::Active);
        let seen = Seen {
            call,
            new_call: call.filter(|call| self.open.is_none_or(|open| open.call != *call)),
            active: active.map(|place| place + self.synchronizers.start),
            sources,
        };
        if std::mem::take(&mut self.is_hurried) {
            self.check_retry_now(&seen);
        }
        self.check_round();
        self.check_move(&seen);
        self.check_attempt(&seen);
        self.check_sources(&seen, status);
        self.check_state(status);
    }

    fn is_available(&self, seen: &Seen, slot: usize) -> bool {
        seen.new_call.is_some_and(|call| call.slot == slot)
            || seen.sources[slot - self.synchronizers.start]
                .next_attempt_in
                .is_none()
    }

    /// The first available candidate from `from` on, wrapping round.
    fn next_available(&self, seen: &Seen, from: usize) -> Option<usize> {
        let available = self
            .candidates()
            .filter(|slot| self.is_available(seen, *slot));
        available.min_by_key(|slot| (*slot < from, *slot))
    }

    fn check_retry_now(&mut self, seen: &Seen) {
        let (Place::Turn(turn), Some(open)) = (self.place, self.open) else {
            return self.start_over();
        };
        if self.is_initializer(turn.slot) || open.directive.is_some() {
            return;
        }
        let is_behind = self
            .next_available(seen, 0)
            .is_some_and(|first| first < turn.slot);
        let (may_restart, must_restart) = turn.overdue(self.now);
        if is_behind || must_restart || (may_restart && seen.call != Some(open.call)) {
            self.start_over();
        }
    }

    fn check_round(&mut self) {
        let Place::Round(from) = self.place else {
            return;
        };
        let is_skipped = |slot: usize| {
            let record = &self.records[slot];
            record.server_wait.opens > self.now
                || (self.holds_remote_data && record.part.kind == SourceKind::File)
        };
        match (from..self.synchronizers.start).find(|slot| !is_skipped(*slot)) {
            Some(slot) => self.begin_turn(slot),
            None => self.start_over(),
        }
    }

    fn check_move(&mut self, seen: &Seen) {
        let (may_go_to, must_move) = match self.place {
            Place::Turn(turn) if self.is_initializer(turn.slot) => return,
            Place::Turn(turn) => self.moves_from(turn, seen),
            Place::Between { from, pause } => {
                let (next, (may, must)) = (
                    self.next_available(seen, from),
                    passed(Some(pause), self.now),
                );
                ([next.filter(|_| may), None], must && next.is_some())
            }
            Place::Round(_) => unreachable!("the round has been checked"),
        };
        if seen.active == self.active() {
            assert!(
                !must_move,
                "it should have moved to {may_go_to:?} from {:?}",
                self.place
            );
            return;
        }
        let next = seen
            .active
            .expect("the active source was stopped for no reason");
        assert!(
            may_go_to.contains(&Some(next)),
            "it moved to {next}, not {may_go_to:?}"
        );
        self.drop_attempt();
        self.begin_turn(next);
    }

    fn moves_from(&self, turn: Turn, seen: &Seen) -> ([Option<usize>; 2], bool) {
        if self.open.is_some_and(|open| open.directive.is_some()) {
            return ([None; 2], false);
        }
        let ahead = self
            .next_available(seen, 0)
            .filter(|slot| *slot < turn.slot);
        let other = self
            .next_available(seen, turn.slot + 1)
            .filter(|slot| *slot != turn.slot);
        let (may_recover, must_recover) = passed(turn.recovery, self.now);
        let (may_give_up, must_give_up) = turn.overdue(self.now);
        (
            [ahead.filter(|_| may_recover), other.filter(|_| may_give_up)],
            (must_recover && ahead.is_some()) || (must_give_up && other.is_some()),
        )
    }

    fn active(&self) -> Option<usize> {
        match self.place {
            Place::Turn(turn) => Some(turn.slot),
            _ => None,
        }
    }

    fn begin_turn(&mut self, slot: usize) {
        let recovers = slot > self.synchronizers.start && slot < self.synchronizers.end;
        self.place = Place::Turn(Turn {
            slot,
            has_attempted: false,
            is_conclusive: false,
            first_result: Some(self.first_result(self.now)),
            fallback: None,
            recovery: recovers.then(|| Window::after(self.now, secs(225), secs(300))),
        });
    }

    fn check_attempt(&mut self, seen: &Seen) {
        if let Some(open) = self.open {
            return assert_eq!(seen.call, Some(open.call), "an attempt was cut short");
        }
        let due = self
            .active()
            .filter(|slot| self.is_initializer(*slot) || self.is_available(seen, *slot));
        assert_eq!(
            seen.call.map(|call| call.slot),
            due,
            "the wrong source runs"
        );
        let Some(call) = seen.call else { return };
        assert!(
            call.serial > self.last_serial,
            "an attempt outlived its end"
        );
        self.last_serial = call.serial;
        let is_first = !std::mem::replace(&mut self.turn().has_attempted, true);
        let may_stagger = is_first && call.slot != self.synchronizers.start;
        self.records[call.slot].began(self.now, call, may_stagger);
        let timeout = (
            self.now + call.response_timeout + secs(60),
            Fault::SlowResponse,
        );
        self.open = Some(Open {
            call,
            has_succeeded: false,
            directive: None,
            timeout: (!self.is_stream(call.slot)).then_some(timeout),
            healthy_at: None,
            transfer_began: None,
        });
    }

    fn check_sources(&mut self, seen: &Seen, status: &Status) {
        let (first, active) = (self.synchronizers.start, self.active());
        for (slot, shown) in (first..).zip(&seen.sources) {
            self.records[slot].check(self.now, shown, active == Some(slot));
        }
        let end = status.directed_for().map(|time| self.now + time);
        assert_eq!(
            end.is_some(),
            self.directed.is_some(),
            "a directive is misreported"
        );
        assert!(
            end.zip(self.directed)
                .is_none_or(|(end, ttl)| ttl.contains(end)),
            "wrong TTL"
        );
        self.directed = end.map(Window::at);

        // What makes `ready` give up early.
        let mut candidates = self.candidates().map(|slot| &seen.sources[slot - first]);
        let unparks = candidates
            .clone()
            .filter_map(|source| source.next_attempt_in);
        let until = unparks.map(|time| self.now + time).chain(end).min();
        let is_held =
            active.is_none() && candidates.all(|source| source.state == SourceState::Parked);
        let outlook = until
            .filter(|_| is_held)
            .map_or(Outlook::Trying, Outlook::HeldUntil);
        assert_eq!(status.facts.plan.outlook, outlook);
        self.is_troubled |= is_held;
    }

    fn check_state(&mut self, status: &Status) {
        let may_be_troubled = std::mem::take(&mut self.may_be_troubled);
        self.is_troubled |= may_be_troubled && status.state() == State::Interrupted;
        let state = match (self.is_initialised, self.is_troubled) {
            (false, _) => State::Initializing,
            (true, false) => State::Valid,
            (true, true) => State::Interrupted,
        };
        assert_eq!(status.state(), state);
        let age = if self.is_live() {
            Duration::ZERO
        } else {
            self.now - self.current_at
        };
        assert_eq!(status.stale_for(), age, "the staleness is untrue");
        if let Some(failure) = self.failure.take() {
            let shown = status
                .last_error()
                .map(|last| (&*last.source, last.error.status_code()));
            assert_eq!(shown, Some(failure));
        }
        assert!(
            self.open.is_some() || self.next_due().is_some(),
            "nothing will ever run again"
        );
    }
}
