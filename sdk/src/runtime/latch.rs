//! A signal that is given once and stays given.

use tokio::sync::watch;

/// Any number of tasks can wait for the latch, before or after its release, on any executor.
#[derive(Clone, Debug, Default)]
pub(crate) struct Latch(watch::Sender<bool>);

impl Latch {
    pub(crate) fn release(&self) {
        self.0.send_replace(true);
    }

    pub(crate) fn is_released(&self) -> bool {
        *self.0.borrow()
    }

    pub(crate) async fn released(&self) {
        // The wait fails only when every sender is gone, and `self` is one.
        let _ = self.0.subscribe().wait_for(|released| *released).await;
    }

    /// Runs `work` until it ends or the latch is released.
    pub(crate) async fn unless_released<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            () = self.released() => None,
            output = work => Some(output),
        }
    }
}
