//! Sharing out work among a few threads that last only as long as it does.

use std::thread::{self, Builder};

use parking_lot::Mutex;

/// How many inputs a thread takes at a time. Their costs differ too much for equal shares.
const BATCH: usize = 8;

/// Applies `work` to each input, on this thread and up to `helpers` more. The order is kept.
pub(super) fn map<T: Send, U: Send>(
    inputs: Vec<T>,
    helpers: usize,
    work: impl Fn(T) -> U + Sync,
) -> impl Iterator<Item = U> {
    let mut jobs: Vec<_> = inputs
        .into_iter()
        .map(|input| (Some(input), None))
        .collect();
    let batches = Mutex::new(jobs.chunks_mut(BATCH));
    let next_batch = || batches.lock().next();
    let drain = || {
        while let Some(batch) = next_batch() {
            for (input, output) in batch {
                *output = input.take().map(&work);
            }
        }
    };
    thread::scope(|scope| {
        for _ in 0..helpers {
            // If a thread cannot be started, the others do its share.
            let _ = Builder::new()
                .name("flagkeel".into())
                .spawn_scoped(scope, drain);
        }
        drain();
    });
    jobs.into_iter().filter_map(|(_, output)| output)
}
