//! The arithmetic of waiting.

use std::time::Duration;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

/// A wait that doubles with each step, up to a ceiling.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Doubling {
    pub(crate) first: Duration,
    pub(crate) ceiling: Duration,
}

impl Doubling {
    /// A first wait above the ceiling raises the ceiling.
    pub(crate) fn new(first: Duration, ceiling: Duration) -> Self {
        Self {
            first,
            ceiling: ceiling.max(first),
        }
    }

    pub(crate) fn after(self, doublings: u32) -> Duration {
        self.first
            .saturating_mul(2u32.saturating_pow(doublings))
            .min(self.ceiling)
    }
}

/// The randomness that keeps a fleet of clients out of step. A seed replays it.
#[derive(Clone, Debug)]
pub(crate) struct Jitter(Xoshiro256PlusPlus);

impl Jitter {
    pub(crate) fn seeded(seed: u64) -> Self {
        Self(SeedableRng::seed_from_u64(seed))
    }

    /// Processes that were forked from one would otherwise draw the same seed.
    pub(crate) fn random() -> Self {
        Self::seeded(rand::random::<u64>() ^ u64::from(std::process::id()))
    }

    /// Another source of jitter, which this one's seed decides.
    pub(crate) fn fork(&mut self) -> Self {
        Self::seeded(self.number())
    }

    pub(crate) fn number(&mut self) -> u64 {
        self.0.random()
    }

    pub(crate) fn up_to(&mut self, most: Duration) -> Duration {
        self.0.random_range(Duration::ZERO..=most)
    }

    /// Subtracting, unlike adding and then capping, keeps a fleet spread out at a ceiling too.
    pub(crate) fn up_to_half_off(&mut self, wait: Duration) -> Duration {
        wait - self.up_to(wait / 2)
    }

    pub(crate) fn up_to_a_quarter_off(&mut self, wait: Duration) -> Duration {
        wait - self.up_to(wait / 4)
    }

    /// A wait of at least `least` with up to `extra` more, where `ceiling` allows.
    ///
    /// Beyond the ceiling nobody gets the wait they were asked for, so the spread is taken off.
    pub(crate) fn lengthen(
        &mut self,
        least: Duration,
        extra: Duration,
        ceiling: Duration,
    ) -> Duration {
        match ceiling.checked_sub(least) {
            Some(room) => least + self.up_to(extra.min(room)),
            None => ceiling - self.up_to(extra.min(ceiling / 4)),
        }
    }
}
