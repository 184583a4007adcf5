//! Chance, from a seed.

use std::time::Duration;

use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

pub(super) struct Random(Xoshiro256PlusPlus);

impl Random {
    pub(super) fn new(seed: u64) -> Self {
        Self(SeedableRng::seed_from_u64(seed))
    }

    pub(super) fn seed(&mut self) -> u64 {
        self.0.random()
    }

    pub(super) fn percent(&mut self, chance: u32) -> bool {
        self.0.random_ratio(chance, 100)
    }

    pub(super) fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.0).unwrap()
    }

    /// As many of `choices` as one of `counts` says, in any order.
    pub(super) fn some_of<T: Copy>(&mut self, choices: &[T], counts: &[usize]) -> Vec<T> {
        let mut chosen = choices.to_vec();
        chosen.shuffle(&mut self.0);
        chosen.truncate(self.pick(counts));
        chosen
    }

    /// Whole milliseconds, up to one of these numbers of seconds.
    pub(super) fn time(&mut self, scales: &[u64]) -> Duration {
        let most = self.pick(scales) * 1000;
        Duration::from_millis(self.0.random_range(0..=most))
    }
}
