//! The schedule and the status, with no runtime, sources or data.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::{Call, Cast, Cue, Order, Part, Subject};
use crate::data_system::health::{Health, News};
use crate::data_system::schedule::{AttemptId, Schedule, Success};
use crate::retry::Jitter;
use crate::retry::timers::Timers;
use crate::runtime::Clock;
use crate::status::{Board, Freshness, Status};

pub(crate) struct Bare {
    schedule: Schedule,
    health: Health,
    board: Arc<Board>,
    parts: Vec<Part>,
    now: Instant,
    deadline: Option<Instant>,
    running: Option<AttemptId>,
    call: Option<Call>,
    attempts: u64,
}

impl Bare {
    pub(crate) fn new(cast: &Cast, seed: u64) -> Self {
        let board = Arc::new(Board::new(Clock::default()));
        let now = board.now();
        board.update(|facts| facts.freshness = Freshness::as_of(now));
        let jitter = Jitter::seeded(seed);
        let mut bare = Self {
            schedule: Schedule::new(cast.roster(), Timers::new(), cast.has_cache, jitter),
            health: Health::new(Arc::clone(&board)),
            board,
            parts: cast.parts().collect(),
            now,
            deadline: None,
            running: None,
            call: None,
            attempts: 0,
        };
        bare.settle();
        bare
    }

    fn settle(&mut self) {
        self.schedule.advance(self.now);
        self.health.publish(&mut self.schedule, self.now);
        if self.running != self.schedule.running() {
            self.running = self.schedule.running();
            self.attempts += 1;
            self.call = self.running.map(|attempt| Call {
                slot: attempt.slot,
                name: self.parts[attempt.slot].name,
                serial: self.attempts,
                response_timeout: self.schedule.response_timeout(attempt),
            });
            self.health.transfer_dropped();
        }
        self.deadline = self.schedule.next_deadline(self.now);
        assert!(
            self.deadline.is_none_or(|time| time > self.now),
            "the loop would spin"
        );
    }

    fn succeed(&mut self, success: Success) {
        self.schedule.succeeded(self.now, success);
        self.health.note(News::Confirmed);
    }
}

impl Subject for Bare {
    fn now(&self) -> Instant {
        self.now
    }

    fn call(&self) -> Option<Call> {
        self.call
    }

    fn status(&self) -> Status {
        let mut status = self.board.status();
        status.now = self.now;
        status
    }

    fn cue(&mut self, cue: Cue) {
        assert!(self.running.is_some(), "no source is there to take {cue:?}");
        let now = self.now;
        match cue {
            Cue::Data | Cue::Flood | Cue::Confirm => self.succeed(Success::Conclusive),
            Cue::UnnamedData => self.succeed(Success::Provisional),
            Cue::Progress => {
                self.schedule.progressed(now, Duration::ZERO);
                self.health.transfer_progressed(now);
            }
            Cue::NoTransfer => {
                self.schedule.transfer_dropped();
                self.health.transfer_dropped();
            }
            Cue::Pause(pause) => self.schedule.paused(now, pause),
            Cue::Directive(ttl) => self.schedule.directed(now, ttl),
            Cue::Done => self.schedule.ended(now, Ok(())),
            Cue::Fail(fault) => self.schedule.ended(now, Err(fault.error())),
        }
        self.settle();
    }

    fn order(&mut self, order: Order) {
        match order {
            Order::RetryNow => self.schedule.retry_now(self.now),
            Order::Refresh => self.schedule.refresh(self.now),
            Order::ChangeKey => {
                self.schedule.key_changed(self.now);
                self.health.note(News::KeyChanged);
            }
        }
        self.settle();
    }

    fn wait(&mut self, limit: Instant) {
        self.jump(self.deadline.map_or(limit, |time| time.min(limit)) - self.now);
    }

    fn jump(&mut self, by: Duration) {
        self.now += by;
        // Like the real loop, it stays asleep unless it has asked to be woken.
        if self.deadline.is_some_and(|time| time <= self.now) {
            self.settle();
        }
    }
}
