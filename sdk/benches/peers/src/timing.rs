//! Timing on a machine whose speed drifts: candidates take turns, and medians are compared.

use std::time::{Duration, Instant};

use anyhow::Result;

/// Odd, so that the median is one of the samples.
pub const ROUNDS: usize = 11;
/// Long enough for the clock's cost and a cold cache not to show.
pub const SAMPLE_TIME: Duration = Duration::from_millis(60);

/// Does a batch of operations, and says how many.
pub type Batch<'a> = &'a mut dyn FnMut() -> usize;

/// Each candidate's median time for one operation, in nanoseconds.
pub fn compare<const N: usize>(mut candidates: [Batch<'_>; N]) -> [f64; N] {
    let rounds = [(); ROUNDS].map(|()| candidates.each_mut().map(sample));
    medians(&rounds)
}

/// The medians of figures that `round` takes by itself. A first round only warms up.
pub fn repeat<const N: usize>(mut round: impl FnMut() -> Result<[f64; N]>) -> Result<[f64; N]> {
    round()?;
    let rounds: Vec<_> = (0..ROUNDS).map(|_| round()).collect::<Result<_>>()?;
    Ok(medians(&rounds))
}

/// Repeats a batch for the time of one sample. Returns the nanoseconds for one operation.
pub fn sample(mut batch: impl FnMut() -> usize) -> f64 {
    let (start, mut operations) = (Instant::now(), 0);
    while operations == 0 || start.elapsed() < SAMPLE_TIME {
        operations += batch();
    }
    nanos(start.elapsed()) / operations as f64
}

pub fn nanos(time: Duration) -> f64 {
    time.as_nanos() as f64
}

pub fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

fn medians<const N: usize>(rounds: &[[f64; N]]) -> [f64; N] {
    std::array::from_fn(|at| median(rounds.iter().map(|round| round[at]).collect()))
}
