//! Plays scripts to a subject, has each step checked, and checks that the client recovers.

use std::fmt;
use std::time::Duration;

use tokio::time::Instant;

use super::checker::Checker;
use super::script::{self, Dice, Script};
use crate::data_system::tests::rig::*;
use crate::status::{SourceState, State};

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tally {
    pub(super) time: Duration,
    pub(super) steps: u64,
    attempts: u64,
    recoveries: u64,
}

impl Tally {
    pub(super) fn add(&mut self, other: Self) {
        self.time += other.time;
        self.steps += other.steps;
        self.attempts += other.attempts;
        self.recoveries += other.recoveries;
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            time,
            steps,
            attempts,
            recoveries,
        } = self;
        let hours = time.as_secs() / 3600;
        write!(
            f,
            "{hours} hours, {steps} steps, {attempts} attempts, {recoveries} recoveries"
        )
    }
}

#[derive(Clone, Copy)]
enum Weather {
    /// For each source, how many attempts in 100 succeed.
    Storm([u32; 8]),
    Calm {
        latency: Duration,
    },
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Cue(Cue),
    Order(Order),
    Wait(Instant),
    Jump(Duration),
}

pub(super) struct World<'a> {
    subject: &'a mut dyn Subject,
    checker: Checker,
    parts: Vec<Part>,
    dice: Dice,
    weather: Weather,
    call: Option<Call>,
    script: Script,
    last_cue: Instant,
    start: Instant,
    tally: Tally,
    is_traced: bool,
}

impl<'a> World<'a> {
    pub(super) fn new(
        cast: &Cast,
        subject: &'a mut dyn Subject,
        seed: u64,
        is_traced: bool,
    ) -> Self {
        if is_traced {
            println!("{cast:#?}");
        }
        let start = subject.now();
        let mut world = Self {
            subject,
            checker: Checker::new(cast, start),
            parts: cast.parts().collect(),
            dice: Dice::new(seed),
            weather: Weather::Storm([50; 8]),
            call: None,
            script: Script::new(),
            last_cue: start,
            start,
            tally: Tally::default(),
            is_traced,
        };
        world.observe();
        world
    }

    pub(super) fn tally(&self) -> Tally {
        Tally {
            time: self.subject.now() - self.start,
            ..self.tally
        }
    }

    pub(super) fn storm(&mut self) {
        self.weather = Weather::Storm([(); 8].map(|()| self.dice.pick(&[0, 0, 30, 90])));
        let end = self.subject.now() + self.dice.time(&[20, 600, 7200, 14400]);
        while self.subject.now() < end {
            let next_surprise = end.min(self.subject.now() + self.dice.time(&[15, 300, 7200]));
            self.run_until(next_surprise, |_| false);
            let jump = Step::Jump(self.dice.time(&[2, 100, 100, 2000]));
            let order = self.dice.pick(&[
                Order::RetryNow,
                Order::RetryNow,
                Order::ChangeKey,
                Order::Refresh,
            ]);
            let surprise = self.dice.pick(&[jump, Step::Order(order)]);
            if self.dice.percent(60) {
                self.take(surprise);
            }
        }
    }

    /// Once faults stop, the client must be current within the longest wait then pending, and
    /// back on its first synchronizer one recovery time later.
    pub(super) fn storm_and_calm(&mut self) {
        self.storm();
        let is_slow = self.dice.percent(10);
        let latency = if is_slow {
            secs(25)
        } else {
            self.dice.time(&[1])
        };
        self.weather = Weather::Calm { latency };
        if self.call.is_some() {
            self.take(Step::Cue(Cue::Fail(Fault::Network)));
        }
        let (began, status) = (self.subject.now(), self.subject.status());
        let sources = status
            .synchronizers()
            .into_iter()
            .chain(status.fdv1_fallback());
        let waits = sources.filter_map(|source| source.next_attempt_in);
        let longest = waits.chain(status.directed_for()).max().unwrap_or_default();
        // The failover delay and an answer; a slow service also needs the timeouts to double.
        let current_by = began + longest + if is_slow { secs(3600) } else { secs(3) };
        let is_current = |world: &Self| {
            let status = world.subject.status();
            status.state() == State::Valid && status.stale_for() <= status.now - began
        };
        assert!(
            self.run_until(current_by, is_current),
            "the client is not current in time"
        );
        if !is_slow {
            let is_home = |world: &Self| {
                world.subject.synchronizer(0).state == SourceState::Active && is_current(world)
            };
            // Its poll may have been cut short by a failover, and then its interval has to pass.
            let first = self.parts[self.checker.first_synchronizer()];
            let home_by = current_by + secs(300).max(first.interval.unwrap_or_default()) + secs(3);
            assert!(
                self.run_until(home_by, is_home),
                "the first synchronizer is not back in time"
            );
            let rest = self.subject.now() + self.dice.time(&[30, 200]);
            self.run_until(rest, |_| false);
        }
        self.tally.recoveries += 1;
        // A healthy stream has no more cues, so the next storm has to end it.
        if let Some(call) = self.call.filter(|_| self.script.is_empty()) {
            self.last_cue = self.subject.now();
            self.script = self.dice.stormy(self.parts[call.slot], 50);
        }
    }

    fn run_until(&mut self, end: Instant, is_done: impl Fn(&Self) -> bool) -> bool {
        while !is_done(self) {
            let now = self.subject.now();
            match self
                .script
                .front()
                .map(|(delay, cue)| (self.last_cue + *delay, *cue))
            {
                Some((due, cue)) if due <= now => {
                    self.script.pop_front();
                    self.last_cue = now;
                    let is_baseless = cue == Cue::Confirm && !self.checker.holds_data();
                    self.take(Step::Cue(if is_baseless { Cue::Data } else { cue }));
                }
                _ if now >= end => return false,
                next => {
                    let dues = next
                        .map(|(due, _)| due)
                        .into_iter()
                        .chain(self.checker.next_due());
                    self.take(Step::Wait(dues.fold(end, Instant::min)));
                }
            }
        }
        true
    }

    fn take(&mut self, step: Step) {
        match step {
            Step::Cue(cue) => {
                self.checker.cue(cue);
                self.subject.cue(cue);
            }
            Step::Order(order) => {
                self.checker.order(order);
                self.subject.order(order);
            }
            Step::Wait(limit) => self.subject.wait(limit),
            Step::Jump(by) => self.subject.jump(by),
        }
        if self.is_traced {
            let time = self.subject.now() - self.start;
            let step = if let Step::Wait(_) = step {
                "Wait".into()
            } else {
                format!("{step:?}")
            };
            println!(
                "{time:.3?} {step} -> {:?} {:?}",
                self.subject.running(),
                self.subject.status()
            );
        }
        self.observe();
    }

    fn observe(&mut self) {
        let call = self.subject.call();
        self.checker.check(call, &self.subject.status());
        self.tally.steps += 1;
        if std::mem::replace(&mut self.call, call) == call {
            return;
        }
        self.last_cue = self.subject.now();
        self.tally.attempts += u64::from(call.is_some());
        self.script = match (call, self.weather) {
            (None, _) => Script::new(),
            (Some(call), Weather::Storm(health)) => {
                self.dice.stormy(self.parts[call.slot], health[call.slot])
            }
            (Some(call), Weather::Calm { latency }) => {
                script::calm(self.parts[call.slot], call, latency)
            }
        };
    }
}
