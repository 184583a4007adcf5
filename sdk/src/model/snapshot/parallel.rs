//! Sharing out work among a few threads that last only as long as it does.

use std::thread::{self, Builder};

use parking_lot::Mutex;

/// How many inputs a thread takes at a time. Their costs differ too much for equal shares.
const BATCH: usize = 8;

/// Applies `work` to each input, on this thread and up to `helpers` more. The order is kept.
pub(super) fn map<T: Sync, U: Default + Send>(
    inputs: &[T],
    helpers: usize,
    work: impl Fn(&T) -> U + Sync,
) -> Vec<U> {
    let mut outputs: Vec<_> = inputs.iter().map(|_| U::default()).collect();
    let batches = Mutex::new(inputs.chunks(BATCH).zip(outputs.chunks_mut(BATCH)));
    let next_batch = || batches.lock().next();
    let drain = || {
        while let Some((inputs, outputs)) = next_batch() {
            for (input, output) in inputs.iter().zip(outputs) {
                *output = work(input);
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
    outputs
}
