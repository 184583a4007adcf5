//! What each input obliges the data system to do.

use std::time::Duration;

use super::{Checker, Open, Place, passed};
use crate::data_system::tests::rig::{Call, Cue, Fault, Order, secs};
use crate::data_system::tests::simulation::record::{Window, parks};
use crate::sources::SourceKind;

const STALL: Duration = secs(60);

impl Checker {
    pub(crate) fn cue(&mut self, cue: Cue) {
        let (now, open) = (self.now, *self.open());
        let slot = open.call.slot;
        match cue {
            Cue::Data | Cue::Flood | Cue::Confirm => self.succeeded(slot, true),
            Cue::UnnamedData => self.succeeded(slot, false),
            Cue::Progress => {
                self.progressed(Duration::ZERO);
                self.open().transfer_began.get_or_insert(now);
            }
            Cue::NoTransfer => (self.open().timeout, self.open().transfer_began) = (None, None),
            Cue::Pause(pause) => {
                self.progressed(pause);
                self.hold(slot, Window::at(now + pause));
            }
            Cue::Directive(ttl) if slot == self.synchronizers.end => {
                self.directed = self.directed.map(|end| end.or_later(self.ttl(ttl)));
            }
            Cue::Directive(_) if self.records[slot].part.kind == SourceKind::Fdv1 => {}
            Cue::Directive(ttl) => {
                self.open().directive = Some(ttl);
                self.turn().first_result = Some(self.first_result(now));
            }
            Cue::Done if self.is_stream(slot) => self.failed(Fault::Terminal),
            Cue::Done if !open.has_succeeded => self.failed(Fault::Invalid),
            Cue::Done => {
                self.records[slot].polled();
                self.end_attempt();
            }
            Cue::Fail(fault) => self.failed(fault),
        }
    }

    pub(crate) fn order(&mut self, order: Order) {
        if order == Order::Refresh {
            return;
        }
        self.records
            .iter_mut()
            .for_each(|record| record.hurry(self.now));
        if order == Order::RetryNow {
            self.is_hurried = true;
            return;
        }
        self.records.iter_mut().for_each(|record| record.forgive());
        (self.directed, self.holds_data, self.is_troubled) = (None, false, true);
        match self.place {
            Place::Turn(turn) if self.is_initializer(turn.slot) => {
                self.drop_attempt();
                self.place = Place::Round(turn.slot);
            }
            _ => self.start_over(),
        }
    }

    /// Applies the timers that have run out. `seen` settles those that jitter leaves open.
    pub(super) fn expire(&mut self, seen: Option<Call>) {
        let now = self.now;
        if self.directed.take_if(|end| end.closes <= now).is_some() {
            match &mut self.place {
                Place::Between { from, .. } => *from = 0,
                _ => self.start_over(),
            }
        }
        if let Some(open) = self.open {
            if let Some((_, fault)) = open.timeout.filter(|(time, _)| *time <= now) {
                self.failed(fault);
            } else if self
                .open()
                .healthy_at
                .take_if(|time| *time <= now)
                .is_some()
            {
                self.records[open.call.slot].forgive();
            }
        }
        let Place::Turn(turn) = self.place else {
            return;
        };
        let (may_be_late, is_late) = passed(turn.first_result, now);
        self.is_patient |= may_be_late && !self.is_initializer(turn.slot);
        self.may_be_troubled = turn.overdue(now).0;
        self.is_troubled |= turn.overdue(now).1;
        if let Some(open) = self.open
            && (open.directive.is_some() || self.is_initializer(turn.slot))
            && (is_late || (may_be_late && seen != Some(open.call)))
        {
            self.is_troubled = true;
            self.end_attempt();
        }
    }

    fn open(&mut self) -> &mut Open {
        self.open.as_mut().expect("an attempt is under way")
    }

    fn progressed(&mut self, pause: Duration) {
        let slot = self.turn().slot;
        let from = self.records[slot].server_wait.opens.max(self.now + pause);
        self.open().timeout = Some((from + STALL, Fault::Silence(STALL)));
        let restarted = self.first_result(from);
        self.turn().first_result = self.turn().first_result.map(|_| restarted);
    }

    fn succeeded(&mut self, slot: usize, is_conclusive: bool) {
        let (now, is_stream) = (self.now, self.is_stream(slot));
        let open = self.open();
        if is_stream && !open.has_succeeded {
            open.healthy_at = Some(now + secs(60));
        }
        open.timeout = (!is_stream).then_some((now + STALL, Fault::Silence(STALL)));
        (open.has_succeeded, open.transfer_began) = (true, None);
        let is_directed = open.directive.is_some();
        let turn = self.turn();
        (turn.first_result, turn.fallback) = (None, None);
        turn.is_conclusive |= is_conclusive;
        (self.has_succeeded, self.holds_data, self.current_at) = (true, true, now);
        (self.is_troubled, self.is_patient) = (false, false);
        self.holds_remote_data = self.records[slot].part.kind != SourceKind::File;
        self.is_initialised |= is_conclusive || !self.is_initializer(slot);
        if is_stream && (is_directed || self.is_initializer(slot)) {
            self.end_attempt();
        }
    }

    fn failed(&mut self, fault: Fault) {
        let (now, open, was_live) = (self.now, *self.open(), self.is_live());
        let slot = open.call.slot;
        if fault != Fault::Goodbye {
            self.is_troubled = true;
            let status = match fault {
                Fault::Status(status) | Fault::Busy(status, _) => Some(status),
                _ => None,
            };
            // The lack of a fallback is reported after the failure, and so hides it.
            let is_hidden =
                open.directive.is_some() && self.records.len() == self.synchronizers.end;
            self.failure = (!is_hidden).then_some((open.call.name, status));
        }
        if let Fault::Busy(_, asked) = fault {
            self.hold(slot, Window::after(now, asked, asked * 3 / 2));
        }
        if open.directive.is_none() {
            self.records[slot].failed(now, fault);
        }
        self.turn()
            .fallback
            .get_or_insert(Window::after(now, secs(90), secs(120)));
        self.end_attempt();
        if let (Fault::Silence(time), true) = (fault, was_live) {
            self.current_at = self.current_at.min(now - time);
        }
        if parks(fault) && open.directive.is_none() && !self.is_initializer(slot) {
            let pause = Window::after(now, secs(1) / 2, secs(1));
            self.place = Place::Between {
                from: slot + 1,
                pause,
            };
            self.is_patient = true;
        }
    }

    fn end_attempt(&mut self) {
        let turn = *self.turn();
        if let Some(ttl) = self.drop_attempt().and_then(|open| open.directive) {
            self.directed = Some(self.ttl(ttl));
            self.is_troubled |= self.candidates().is_empty();
            self.start_over();
        } else if self.is_initializer(turn.slot) {
            let next = if turn.is_conclusive {
                self.synchronizers.start
            } else {
                turn.slot + 1
            };
            self.place = Place::Round(next);
        }
    }

    fn ttl(&self, ttl: Option<Duration>) -> Window {
        match ttl {
            Some(ttl) if ttl >= secs(1) && ttl <= secs(3600) => {
                Window::after(self.now, ttl, ttl * 5 / 4)
            }
            _ => Window::after(self.now, secs(1800), secs(3600)),
        }
    }

    fn hold(&mut self, slot: usize, until: Window) {
        let is_shared = self.records[slot].part.shares_endpoint;
        for (index, record) in self.records.iter_mut().enumerate() {
            if index == slot || (is_shared && record.part.shares_endpoint) {
                record.hold(until);
            }
        }
    }
}
