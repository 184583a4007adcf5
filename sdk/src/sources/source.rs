//! The trait that every source implements.

use std::time::Duration;

use futures_util::future::BoxFuture;

use super::{Attempt, SourceError};
use crate::retry::RetryPolicy;

/// A source of flags. The same source can serve as an initializer and as a synchronizer.
///
/// ```
/// use std::time::Duration;
/// use flagkeel::sources::{Attempt, ChangeSet, ItemKind, Source, SourceError};
/// use serde_json::json;
///
/// struct Database;
///
/// impl Source for Database {
///     fn name(&self) -> &str {
///         "database"
///     }
///
///     fn poll_interval(&self) -> Option<Duration> {
///         Some(Duration::from_secs(10))
///     }
///
///     async fn run(&self, attempt: &Attempt) -> Result<(), SourceError> {
///         let flag = json!({"on": true, "variations": [25], "fallthrough": {"variation": 0}});
///         let mut flags = ChangeSet::full();
///         flags.put(ItemKind::Flag, "max-items", &flag);
///         attempt.deliver(flags).await;
///         Ok(())
///     }
/// }
///
/// # use flagkeel::{Client, Context, DataSystem, Events};
/// let flags = Client::builder("sdk-key")
///     .data_system(DataSystem::custom().synchronizer(Database))
///     .events(Events::off())
///     .start()?;
/// flags.ready_blocking(Duration::from_secs(30))?;
/// assert_eq!(flags.variation("max-items", &Context::builder("u-17").build()?, 10), 25);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait Source: Send + Sync + 'static {
    /// What the status and the log call this source.
    fn name(&self) -> &str;

    /// The time from the start of one attempt to the start of the next, if the source polls.
    ///
    /// With `None`, the default, it streams: one attempt is meant to go on for ever.
    fn poll_interval(&self) -> Option<Duration> {
        None
    }

    /// Whether a stream may report nothing for as long as it likes, as one that watches a local
    /// file may.
    ///
    /// With `false`, the default, a stream that has neither delivered nor confirmed for the
    /// [read timeout](crate::Timers::read_timeout) counts as dead, and is started again.
    fn may_be_silent(&self) -> bool {
        false
    }

    /// How to respond to this source's failures.
    fn retry_policy(&self) -> RetryPolicy {
        RetryPolicy::new()
    }

    /// Makes one attempt: one poll, or one connection of a stream.
    ///
    /// Do not retry or wait here; return the error. A poll returns `Ok` after it has delivered
    /// or confirmed. A stream that returns `Ok` is parked, as is any source that panics.
    ///
    /// The future runs on a tokio runtime and must not block. It is dropped, at any `.await`,
    /// when the client moves to another source or closes.
    fn run(&self, attempt: &Attempt) -> impl Future<Output = Result<(), SourceError>> + Send;
}

/// [`Source::run`], in a form that a trait object can have.
pub(crate) trait DynSource: Send + Sync {
    fn run_boxed<'a>(&'a self, attempt: &'a Attempt) -> BoxFuture<'a, Result<(), SourceError>>;
}

impl<S: Source> DynSource for S {
    fn run_boxed<'a>(&'a self, attempt: &'a Attempt) -> BoxFuture<'a, Result<(), SourceError>> {
        Box::pin(self.run(attempt))
    }
}
