//! The documented rules, as a judge of what can be seen from outside: attempts and the status.
//!
//! It shares no code or constant with the schedule. Where jitter decides, it accepts a window.

mod inputs;
mod verdicts;

use std::ops::Range;
use std::time::Duration;

use tokio::time::Instant;

use super::record::{Record, Window};
use crate::data_system::tests::rig::{Call, Cast, Fault, secs};

pub(super) struct Checker {
    now: Instant,
    records: Vec<Record>,
    synchronizers: Range<usize>,
    place: Place,
    open: Option<Open>,
    last_serial: u64,
    directed: Option<Window>,
    /// The first-result time may have doubled.
    is_patient: bool,
    is_hurried: bool,
    holds_data: bool,
    holds_remote_data: bool,
    has_succeeded: bool,
    is_initialised: bool,
    is_troubled: bool,
    /// A timer with jitter may have reported a failure in this step.
    may_be_troubled: bool,
    /// The source and HTTP status of a failure in this step.
    failure: Option<(&'static str, Option<u16>)>,
    current_at: Instant,
}

#[derive(Clone, Copy, Debug)]
enum Place {
    /// The initializers from this one on are to run.
    Round(usize),
    Between {
        from: usize,
        pause: Window,
    },
    Turn(Turn),
}

#[derive(Clone, Copy, Debug)]
struct Turn {
    slot: usize,
    has_attempted: bool,
    is_conclusive: bool,
    first_result: Option<Window>,
    fallback: Option<Window>,
    recovery: Option<Window>,
}

impl Turn {
    /// Whether it may be overdue, and whether it must be.
    fn overdue(&self, now: Instant) -> (bool, bool) {
        let (first, fallback) = (passed(self.first_result, now), passed(self.fallback, now));
        (first.0 || fallback.0, first.1 || fallback.1)
    }
}

/// Whether the time may have come, and whether it must have.
fn passed(window: Option<Window>, now: Instant) -> (bool, bool) {
    window.map_or((false, false), |window| {
        (window.opens <= now, window.closes <= now)
    })
}

#[derive(Clone, Copy, Debug)]
struct Open {
    call: Call,
    has_succeeded: bool,
    directive: Option<Option<Duration>>,
    /// When it is to be given up if nothing more comes, and as what.
    timeout: Option<(Instant, Fault)>,
    healthy_at: Option<Instant>,
    transfer_began: Option<Instant>,
}

impl Checker {
    pub(super) fn new(cast: &Cast, now: Instant) -> Self {
        let first = cast.initializers.len();
        Self {
            now,
            records: cast.parts().map(|part| Record::new(part, now)).collect(),
            synchronizers: first..first + cast.synchronizers.len(),
            place: Place::Round(0),
            open: None,
            last_serial: 0,
            directed: None,
            is_patient: false,
            is_hurried: false,
            holds_data: cast.has_cache,
            holds_remote_data: cast.has_cache,
            has_succeeded: false,
            is_initialised: false,
            is_troubled: false,
            may_be_troubled: false,
            failure: None,
            current_at: now,
        }
    }

    pub(super) fn first_synchronizer(&self) -> usize {
        self.synchronizers.start
    }

    pub(super) fn holds_data(&self) -> bool {
        self.holds_data
    }

    /// The next time by which something must have happened. A check then finds a missed wake-up.
    pub(super) fn next_due(&self) -> Option<Instant> {
        let windows = match self.place {
            Place::Round(_) => [None; 3],
            Place::Between { pause, .. } => [Some(pause), None, None],
            Place::Turn(turn) => [turn.first_result, turn.fallback, turn.recovery],
        };
        let windows = windows.into_iter().chain([self.directed]).flatten();
        let of_attempt = self
            .open
            .iter()
            .flat_map(|open| [open.timeout.map(|(time, _)| time), open.healthy_at]);
        let promises = self.records.iter().map(|record| record.promise);
        let exact = of_attempt.chain(promises).flatten();
        windows
            .map(|window| window.closes)
            .chain(exact)
            .filter(|time| *time > self.now)
            .min()
    }

    fn candidates(&self) -> Range<usize> {
        match self.directed {
            Some(_) => self.synchronizers.end..self.records.len(),
            None => self.synchronizers.clone(),
        }
    }

    fn is_initializer(&self, slot: usize) -> bool {
        slot < self.synchronizers.start
    }

    fn is_stream(&self, slot: usize) -> bool {
        self.records[slot].part.interval.is_none()
    }

    fn is_live(&self) -> bool {
        self.open
            .is_some_and(|open| open.has_succeeded && self.is_stream(open.call.slot))
    }

    fn first_result(&self, from: Instant) -> Window {
        Window::after(from, secs(10), secs(if self.is_patient { 120 } else { 10 }))
    }

    fn turn(&mut self) -> &mut Turn {
        match &mut self.place {
            Place::Turn(turn) => turn,
            place => panic!("no source is active: {place:?}"),
        }
    }

    /// Any attempt is to be dropped, and the first available candidate is to start at once.
    fn start_over(&mut self) {
        self.drop_attempt();
        self.is_initialised |= self.has_succeeded;
        self.place = Place::Between {
            from: 0,
            pause: Window::at(self.now),
        };
    }

    fn drop_attempt(&mut self) -> Option<Open> {
        if self.is_live() {
            self.current_at = self.open?.transfer_began.unwrap_or(self.now);
        }
        self.open.take()
    }
}
