//! Random casts, and random things for one attempt to do.

use std::collections::VecDeque;
use std::time::Duration;

use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

use crate::data_system::tests::rig::*;

/// Cues, each with the time since the one before. After the last, the attempt hangs.
pub(super) type Script = VecDeque<(Duration, Cue)>;

pub(super) struct Dice(Xoshiro256PlusPlus);

impl Dice {
    pub(super) fn new(seed: u64) -> Self {
        // Not the numbers that the schedule's jitter gets from this seed.
        Self(SeedableRng::seed_from_u64(!seed))
    }

    pub(super) fn percent(&mut self, chance: u32) -> bool {
        self.0.random_ratio(chance, 100)
    }

    pub(super) fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.0).unwrap()
    }

    /// Whole milliseconds, up to one of these numbers of seconds.
    pub(super) fn time(&mut self, scales: &[u64]) -> Duration {
        let most = self.pick(scales) * 1000;
        Duration::from_millis(self.0.random_range(0..=most))
    }

    fn fault(&mut self) -> Fault {
        let asked = secs(self.pick(&[1, 20, 200, 1800]));
        match self.0.random_range(0..20) {
            0..6 => Fault::Network,
            6..9 => Fault::Invalid,
            9..12 => Fault::Status(self.pick(&[400, 408, 429, 500, 503])),
            12 => Fault::Status(self.pick(&[401, 403, 404])),
            13 => self.pick(&[Fault::Terminal, Fault::Panic]),
            14 | 15 => Fault::Busy(self.pick(&[429, 503, 403]), asked),
            16 | 17 => Fault::SlowResponse,
            _ => Fault::Goodbye,
        }
    }

    /// An attempt that may do anything, and gets as far as a success in `health` of 100 tries.
    pub(super) fn stormy(&mut self, part: Part, health: u32) -> Script {
        let mut cues = Vec::new();
        let is_poll = part.interval.is_some();
        while self.percent(if cues.is_empty() { 25 } else { 50 }) {
            let ttl = self.pick(&[None, Some(0), Some(1), Some(60), Some(300), Some(3601)]);
            cues.push(match self.0.random_range(0..10) {
                0 => Cue::Directive(ttl.map(secs)),
                1 if is_poll => Cue::Pause(self.time(&[5, 200])),
                1 | 2 if !is_poll => Cue::NoTransfer,
                _ => Cue::Progress,
            });
        }
        let succeeds = self.percent(health);
        if succeeds {
            for _ in 0..self.pick(&[1, 1, 1, 3]) {
                let usual = self.pick(&[Cue::Data, Cue::Confirm, Cue::UnnamedData]);
                cues.push(if self.percent(2) { Cue::Flood } else { usual });
            }
            cues.shuffle(&mut self.0);
        }
        let mut script = Script::new();
        for cue in cues {
            script.push_back((self.time(&[0, 1, 1, 1, 15, 90]), cue));
        }
        script.extend(match self.0.random_range(0..20) {
            0 | 1 => None,
            2 if !is_poll => Some((secs(300), Cue::Fail(Fault::Silence(secs(300))))),
            3 if self.percent(30) => Some((self.time(&[1]), Cue::Done)),
            4.. if succeeds && is_poll => Some((self.time(&[0, 1]), Cue::Done)),
            _ if succeeds => Some((self.time(&[1, 100, 1000]), Cue::Fail(self.fault()))),
            _ => Some((self.time(&[0, 1, 15]), Cue::Fail(self.fault()))),
        });
        script
    }
}

/// An attempt at a service that works, and answers after `latency`.
pub(super) fn calm(part: Part, call: Call, latency: Duration) -> Script {
    match part.interval {
        _ if latency > call.response_timeout => {
            [(call.response_timeout, Cue::Fail(Fault::SlowResponse))].into()
        }
        Some(_) => [(latency, Cue::Data), (Duration::ZERO, Cue::Done)].into(),
        None => [(latency, Cue::Data)].into(),
    }
}

pub(super) fn cast(seed: u64) -> Cast {
    let mut dice = Dice::new(seed.rotate_left(17));
    let rare_poll = Part {
        name: "rare poll",
        interval: Some(secs(400)),
        ..POLL
    };
    let old_relay = Part {
        name: "old relay",
        ..FDV1_STREAM
    };
    let first_stream = Part {
        name: "first stream",
        ..STREAM
    };
    let mut synchronizers = vec![STREAM, POLL, RELAY, rare_poll, old_relay];
    if dice.percent(60) {
        synchronizers.shuffle(&mut dice.0);
    }
    synchronizers.truncate(dice.pick(&[1, 2, 2, 2, 3, 4]));
    let mut initializers = vec![FIRST_POLL, FILE, first_stream];
    initializers.shuffle(&mut dice.0);
    initializers.truncate(dice.pick(&[0, 1, 2, 3]));
    Cast {
        initializers,
        synchronizers,
        fallback: dice.pick(&[None, Some(FDV1), Some(FDV1), Some(FDV1_STREAM)]),
        has_cache: dice.percent(25),
    }
}
