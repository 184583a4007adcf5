//! The application's code around a source.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::mpsc;

use super::{
    AnySource, Attempt, ChangeSet, DynSource, Pace, PreparedSource, Report, Source, SourceError,
    SourceSpec,
};
use crate::callback::Callback;
use crate::retry::RetryPolicy;

/// Code around any source, built in or not: to measure its attempts, hold them back, or refuse
/// what it delivers.
///
/// The source keeps its name, timers, retry policy and selectors.
///
/// ```
/// use flagkeel::DataSystem;
/// use flagkeel::sources::{ChangeSet, SourceError, Streaming, Wrapper};
///
/// struct NeverEmpty;
///
/// impl Wrapper for NeverEmpty {
///     fn check(&self, changes: &ChangeSet) -> Result<(), SourceError> {
///         if changes.is_full() && changes.items().next().is_none() {
///             return Err(SourceError::invalid_data("the service sent no flags at all"));
///         }
///         Ok(())
///     }
/// }
///
/// let sources = DataSystem::custom().synchronizer(NeverEmpty.around(Streaming::new()));
/// ```
pub trait Wrapper: Send + Sync + 'static {
    /// Makes one attempt by calling `inner.run(attempt)`, under the rules of [`Source::run`].
    fn run(
        &self,
        inner: &impl Source,
        attempt: &Attempt,
    ) -> impl Future<Output = Result<(), SourceError>> + Send {
        inner.run(attempt)
    }

    /// Sees each set that the source delivers, before it is applied.
    ///
    /// # Errors
    ///
    /// To refuse the set. The attempt fails with that error, and the flags held are still served.
    fn check(&self, changes: &ChangeSet) -> Result<(), SourceError> {
        let _ = changes;
        Ok(())
    }

    /// Wraps `source`, which may itself be wrapped.
    fn around(self, source: impl Into<AnySource>) -> AnySource
    where
        Self: Sized,
    {
        let wrapper = Arc::new(self);
        let wrap = move |PreparedSource { source, spec }| {
            let checked = CheckedSource {
                wrapper: Arc::clone(&wrapper),
                source,
                spec: spec.clone(),
            };
            PreparedSource {
                source: Callback(Arc::new(WrappedSource(checked))),
                spec,
            }
        };
        source.into().wrapped(Callback(Arc::new(wrap)))
    }
}

/// Puts a wrapper round a source once that has been built.
pub(super) type Wrap = dyn Fn(PreparedSource) -> PreparedSource + Send + Sync;

/// The wrapper and its source, as the data system runs them.
struct WrappedSource<W>(CheckedSource<W>);

impl<W: Wrapper> DynSource for WrappedSource<W> {
    fn run_boxed<'a>(&'a self, attempt: &'a Attempt) -> BoxFuture<'a, Result<(), SourceError>> {
        Box::pin(self.0.wrapper.run(&self.0, attempt))
    }
}

/// What the wrapper runs: the source, with its reports led past the wrapper's check.
struct CheckedSource<W> {
    wrapper: Arc<W>,
    source: Callback<dyn DynSource>,
    spec: SourceSpec,
}

impl<W: Wrapper> Source for CheckedSource<W> {
    fn name(&self) -> &str {
        &self.spec.supplier.name
    }

    fn poll_interval(&self) -> Option<Duration> {
        match self.spec.pace {
            Pace::Poll { interval } => Some(interval),
            Pace::Stream { .. } => None,
        }
    }

    fn may_be_silent(&self) -> bool {
        self.poll_interval().is_none() && self.spec.read_timeout.is_none()
    }

    fn retry_policy(&self) -> RetryPolicy {
        self.spec.retrier.policy().clone()
    }

    async fn run(&self, attempt: &Attempt) -> Result<(), SourceError> {
        let (sender, mut reports) = mpsc::channel(1);
        let inner = attempt.reporting_to(sender);
        // The source's end drops the sender, so the reports before an error are still passed on.
        let running = async move { self.source.run_boxed(&inner).await };
        let passing_on = async {
            while let Some(report) = reports.recv().await {
                if let Report::Data(changes) | Report::Patch { changes, .. } = &report {
                    self.wrapper.check(changes)?;
                }
                attempt.report(report).await;
            }
            Ok(())
        };
        let (outcome, ()) = tokio::try_join!(running.map(Ok::<_, SourceError>), passing_on)?;
        outcome
    }
}
