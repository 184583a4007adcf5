//! The random choices and the words that a workload is made of.

use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

pub(super) const AREAS: &str = "billing search checkout mobile profile admin reports alerts";
pub(super) const TOPICS: &str = "banner cache export layout limits pricing redesign retry";
pub(super) const NAMES: &str = "ada bruno chen dara elif farid greta hugo imani jun kofi lena";
pub(super) const COUNTRIES: &str = "US GB DE FR JP BR IN CA AU NL SE ES IT MX KR SG PL ZA NZ IE";
pub(super) const PLANS: &str = "free starter team business enterprise";
pub(super) const GROUPS: &str = "beta staff admins support sales partners trial power";
pub(super) const REGIONS: &str = "us-east us-west eu-west eu-north ap-south";

/// The same seed gives the same choices on every machine.
pub(super) struct Random(Xoshiro256PlusPlus);

impl Random {
    pub(super) fn new(seed: u64) -> Self {
        Self(Xoshiro256PlusPlus::seed_from_u64(seed))
    }

    /// Both ends are included.
    pub(super) fn between(&mut self, low: usize, high: usize) -> usize {
        self.0.random_range(low..=high)
    }

    pub(super) fn chance(&mut self, probability: f64) -> bool {
        self.0.random_bool(probability)
    }

    /// A size from 1 to `high` that is mostly small and sometimes large.
    pub(super) fn skewed(&mut self, high: usize) -> usize {
        (high as f64).powf(self.0.random()).round() as usize
    }

    pub(super) fn one_of<'a, T>(&mut self, options: &'a [T]) -> &'a T {
        &options[self.between(0, options.len() - 1)]
    }

    /// Up to `count` of the options, none of them twice.
    pub(super) fn sample<T: Clone>(&mut self, options: &[T], count: usize) -> Vec<T> {
        options.sample(&mut self.0, count).cloned().collect()
    }

    pub(super) fn shuffle<T>(&mut self, items: &mut [T]) {
        items.shuffle(&mut self.0);
    }

    pub(super) fn word(&mut self, words: &'static str) -> &'static str {
        self.words(words, 1)[0]
    }

    pub(super) fn words(&mut self, words: &'static str, count: usize) -> Vec<&'static str> {
        self.sample(&Vec::from_iter(words.split(' ')), count)
    }

    /// From 1 to `most` words.
    pub(super) fn some(&mut self, words: &'static str, most: usize) -> Vec<&'static str> {
        let count = self.between(1, most);
        self.words(words, count)
    }

    pub(super) fn domain(&mut self) -> String {
        let words = *self.one_of(&[AREAS, TOPICS]);
        format!("{}.example", self.word(words))
    }

    pub(super) fn key(&mut self, kind: &str) -> String {
        format!("{kind}-{:010x}", self.0.random::<u64>() >> 24)
    }

    pub(super) fn salt(&mut self) -> String {
        format!("{:032x}", self.0.random::<u128>())
    }

    pub(super) fn id(&mut self) -> String {
        uuid::Uuid::from_u128(self.0.random()).to_string()
    }

    /// `count` shuffled labels, in as nearly the given shares as can be.
    pub(super) fn apportion<T: Copy>(&mut self, shares: &[(T, usize)], count: usize) -> Vec<T> {
        let wheel = shares.iter().flat_map(|&(label, share)| vec![label; share]);
        let wheel: Vec<_> = wheel.collect();
        let label = |at| wheel[(2 * at + 1) * wheel.len() / (2 * count)];
        let mut labels: Vec<_> = (0..count).map(label).collect();
        self.shuffle(&mut labels);
        labels
    }
}
