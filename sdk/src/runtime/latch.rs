//! A signal that is given once and stays given.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::sleep;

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

    /// A guard that releases the latch when it is dropped.
    pub(crate) fn release_on_drop(&self) -> ReleaseOnDrop {
        ReleaseOnDrop(self.clone())
    }

    /// Runs `work` until it ends or `grace` has passed since the latch was released.
    pub(crate) async fn with_grace<T>(
        &self,
        grace: Duration,
        work: impl Future<Output = T>,
    ) -> Option<T> {
        let out_of_time = async {
            self.released().await;
            sleep(grace).await;
        };
        tokio::select! {
            biased;
            output = work => Some(output),
            () = out_of_time => None,
        }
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

#[derive(Debug)]
pub(crate) struct ReleaseOnDrop(Latch);

impl Drop for ReleaseOnDrop {
    fn drop(&mut self) {
        self.0.release();
    }
}
