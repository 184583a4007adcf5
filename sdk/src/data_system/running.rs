//! An attempt under way.

use std::future::pending;

use futures_util::future::{BoxFuture, Fuse, FutureExt};
use tokio::sync::mpsc;

use super::schedule::AttemptId;
use crate::callback::Callback;
use crate::contain;
use crate::logging;
use crate::sdk_key::SdkKey;
use crate::sources::{Attempt, DynSource, Report, SourceError};

/// The attempt's future is polled here and not spawned, so dropping this stops the source at
/// once, and two sources can never overlap.
pub(super) struct Running {
    pub(super) id: AttemptId,
    /// The key that it asks with, which the application may have changed since.
    pub(super) key: SdkKey,
    future: Fuse<BoxFuture<'static, ()>>,
    reports: mpsc::Receiver<Report>,
}

impl Running {
    pub(super) fn start(
        id: AttemptId,
        source: Callback<dyn DynSource>,
        attempt: impl FnOnce(mpsc::Sender<Report>) -> Attempt,
    ) -> Self {
        // With room for one report, a source cannot run ahead of the dataset.
        let (sender, reports) = mpsc::channel(1);
        let attempt = attempt(sender);
        let key = attempt.key.clone();
        let future = async move {
            let result = contain::future(async { source.run_boxed(&attempt).await }).await;
            let result = result.unwrap_or_else(|panic| Err(SourceError::terminal(panic)));
            attempt.report(Report::Ended(result)).await;
        };
        Self {
            id,
            key,
            future: future.boxed().fuse(),
            reports,
        }
    }

    /// Cancelling this loses nothing: the attempt goes on from where it was at the next call.
    pub(super) async fn next_report(&mut self) -> Report {
        loop {
            tokio::select! {
                biased;
                report = self.reports.recv() => match report {
                    Some(report) => return report,
                    None => pending().await,
                },
                () = &mut self.future => {}
            }
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // Dropping a custom source's future runs the application's code.
        if let Err(cause) = contain::call(|| self.future = Fuse::terminated()) {
            logging::error!(?cause, "a source failed while it was being stopped");
        }
    }
}
