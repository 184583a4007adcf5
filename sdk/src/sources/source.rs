//! The trait that every source implements, and the attempt through which it reports.

use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::mpsc;

use super::{ChangeSet, SourceError};
use crate::dataset::{Basis, Validator};
use crate::http::RelayAges;
use crate::retry::{Retrier, RetryPolicy};
use crate::sdk_key::SdkKey;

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

/// What a [`Source`](super::Source) knows, and how it reports, during one attempt.
///
/// In a test, use a [`TestAttempt`](crate::testing::TestAttempt).
#[derive(Debug)]
pub struct Attempt {
    pub(crate) reports: mpsc::Sender<Report>,
    pub(crate) basis: Basis,
    pub(crate) key: SdkKey,
    pub(crate) response_timeout: Duration,
    pub(crate) retrier: Retrier,
}

#[derive(Debug)]
pub(crate) enum Report {
    /// This many more bytes of a transfer have arrived.
    Progress(usize),
    /// No transfer is under way.
    NoTransfer,
    Data(ChangeSet),
    /// One FDv1 change, which counts only if its version is above the one held.
    Patch {
        changes: ChangeSet,
        version: u64,
    },
    /// The data held is current.
    Current,
    /// This names the data held, now that a poll's body has been applied.
    Validator(Validator),
    Environment(String),
    /// The server is there. A flagkeel relay also says how old its own flags are.
    Heartbeat(Option<RelayAges>),
    /// The service directs the client to FDv1, for this long if it says.
    Directive(Option<Duration>),
    /// The service asked for a wait that the attempt sits out by itself.
    Pause(Duration),
    Ended(Result<(), SourceError>),
}

impl Attempt {
    /// The selector that this source last [set](ChangeSet::set_selector), if the client still held
    /// that data when the attempt began.
    ///
    /// Without one, deliver a [full](ChangeSet::full) set first.
    pub fn selector(&self) -> Option<&str> {
        self.basis.selector.as_deref()
    }

    /// Hands over new data. A partial set fails the attempt unless the flags held came from this
    /// source.
    ///
    /// Sets are applied in the order of these calls, and no versions are compared.
    pub async fn deliver(&self, changes: ChangeSet) {
        self.report(Report::Data(changes)).await;
    }

    /// Says that the data held is current, which is also how a quiet stream shows that it is alive.
    /// It fails the attempt unless the flags held came from this source.
    pub async fn confirm(&self) {
        self.report(Report::Current).await;
    }

    /// Says that part of a long transfer has arrived, so that the client does not give up on it.
    ///
    /// From then on more progress, or the delivery, is due within the stalled-transfer time.
    pub async fn progress(&self) {
        self.received(usize::MAX).await;
    }

    /// The same attempt, for a source whose reports are looked at on their way.
    pub(super) fn reporting_to(&self, reports: mpsc::Sender<Report>) -> Self {
        Self {
            reports,
            basis: self.basis.clone(),
            key: self.key.clone(),
            response_timeout: self.response_timeout,
            retrier: self.retrier.clone(),
        }
    }

    pub(crate) async fn received(&self, bytes: usize) {
        self.report(Report::Progress(bytes)).await;
    }

    pub(crate) async fn report(&self, report: Report) {
        // The receiver is dropped together with the attempt's future, so nobody is left to tell.
        let _ = self.reports.send(report).await;
    }
}
