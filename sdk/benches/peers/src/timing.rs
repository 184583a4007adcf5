//! Timing on a machine whose speed drifts: candidates take turns, and only those of one round are
//! compared. Work on one thread is timed by that thread's CPU clock, which other programs do not
//! advance.

use std::time::Duration;

use anyhow::Result;
use cpu_time::ThreadTime;

/// Odd, so that the median is one of the rounds.
pub const ROUNDS: usize = 11;
/// Long enough for the clock's cost and a cold cache not to show.
pub const SAMPLE_TIME: Duration = Duration::from_millis(30);

/// Does a batch of operations, and says how many.
pub type Batch<'a> = &'a mut dyn FnMut() -> usize;

/// The times of `N` candidates in each round, in nanoseconds.
pub struct Rounds<const N: usize>(Vec<[f64; N]>);

impl<const N: usize> Rounds<N> {
    /// Times one operation of each candidate.
    pub fn of(mut candidates: [Batch<'_>; N]) -> Self {
        let round = |_| candidates.each_mut().map(sample);
        Self((0..ROUNDS).map(round).collect())
    }

    /// For times that `round` takes by itself. A first round only warms up.
    pub fn repeat(mut round: impl FnMut() -> Result<[f64; N]>) -> Result<Self> {
        round()?;
        (0..ROUNDS)
            .map(|_| round())
            .collect::<Result<_>>()
            .map(Self)
    }

    /// The times of two candidates in the round in which their ratio was the median.
    pub fn pair(&self, a: usize, b: usize) -> [f64; 2] {
        let mut pairs: Vec<_> = self.0.iter().map(|round| [round[a], round[b]]).collect();
        pairs.sort_by(|[a, b], [c, d]| (a / b).total_cmp(&(c / d)));
        pairs[pairs.len() / 2]
    }

    /// Each candidate's median time.
    pub fn medians(&self) -> [f64; N] {
        std::array::from_fn(|at| median(self.0.iter().map(|round| round[at]).collect()))
    }
}

/// Times one operation of each of two candidates.
pub fn compare(candidates: [Batch<'_>; 2]) -> [f64; 2] {
    Rounds::of(candidates).pair(0, 1)
}

/// Repeats a batch for the time of one sample. Returns the nanoseconds for one operation.
pub fn sample(mut batch: impl FnMut() -> usize) -> f64 {
    let (start, mut operations) = (ThreadTime::now(), 0);
    while operations == 0 || start.elapsed() < SAMPLE_TIME {
        operations += batch();
    }
    nanos(start.elapsed()) / operations as f64
}

/// Runs a batch once. Returns the nanoseconds for one operation.
pub fn once(batch: impl FnOnce() -> usize) -> f64 {
    let start = ThreadTime::now();
    let operations = batch();
    nanos(start.elapsed()) / operations as f64
}

pub fn nanos(time: Duration) -> f64 {
    time.as_nanos() as f64
}

pub fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}
