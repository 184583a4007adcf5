//! An attempt with no data system behind it.

use std::future::poll_fn;
use std::ops::Deref;
use std::task::{Poll, ready};

use parking_lot::Mutex;
use tokio::sync::{Semaphore, mpsc};

use crate::dataset::Basis;
use crate::model::ChangeSet;
use crate::retry::timers::Timers;
use crate::retry::{Doubling, Retrier, RetryPolicy};
use crate::sdk_key::SdkKey;
use crate::sources::{Attempt, Report};

/// An [`Attempt`] that keeps what a source reports. It works on any executor.
///
/// ```
/// use flagkeel::sources::{Attempt, Source, SourceError};
/// use flagkeel::testing::{Delivery, TestAttempt};
///
/// struct Unchanging;
///
/// impl Source for Unchanging {
///     fn name(&self) -> &str {
///         "unchanging"
///     }
///
///     async fn run(&self, attempt: &Attempt) -> Result<(), SourceError> {
///         attempt.selector().ok_or(SourceError::invalid_data("nothing to confirm"))?;
///         attempt.confirm().await;
///         Ok(())
///     }
/// }
///
/// # pollster::block_on(async {
/// let attempt = TestAttempt::new().with_selector("revision-7");
/// Unchanging.run(&attempt).await?;
/// assert!(matches!(attempt.take_deliveries()[..], [Delivery::Confirmation]));
/// # Ok::<(), SourceError>(()) }).unwrap();
/// ```
#[derive(Debug)]
pub struct TestAttempt {
    attempt: Attempt,
    reports: Mutex<mpsc::Receiver<Report>>,
}

/// A success that a source has reported.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Delivery {
    /// It called [`Attempt::deliver`].
    Changes(ChangeSet),
    /// It called [`Attempt::confirm`].
    Confirmation,
}

impl Default for TestAttempt {
    fn default() -> Self {
        // Nobody reads while a poll runs, so it must never wait for room.
        let (sender, reports) = mpsc::channel(Semaphore::MAX_PERMITS);
        let timers = Timers::default();
        let waits = Doubling::new(timers.retry_delay, timers.max_retry_delay);
        let attempt = Attempt {
            reports: sender,
            basis: Basis::default(),
            key: SdkKey::none(),
            response_timeout: timers.response_timeout,
            retrier: Retrier::new(RetryPolicy::new(), waits, waits),
        };
        Self {
            attempt,
            reports: Mutex::new(reports),
        }
    }
}

impl TestAttempt {
    /// The attempt of a client that holds nothing from the source.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes it the attempt of a client that holds the flags which `selector` names.
    #[must_use]
    pub fn with_selector(mut self, selector: impl Into<String>) -> Self {
        self.attempt.basis.selector = Some(selector.into());
        self
    }

    /// Takes the deliveries made so far, in order.
    pub fn take_deliveries(&self) -> Vec<Delivery> {
        let mut reports = self.reports.lock();
        let made = std::iter::from_fn(|| reports.try_recv().ok());
        made.filter_map(delivery).collect()
    }

    /// Waits for the next delivery, and takes it. A stream never returns, so run it beside this.
    pub async fn next_delivery(&self) -> Delivery {
        poll_fn(|context| {
            let mut reports = self.reports.lock();
            loop {
                // The attempt holds a sender, so the channel never closes.
                if let Some(next) = ready!(reports.poll_recv(context)).and_then(delivery) {
                    return Poll::Ready(next);
                }
            }
        })
        .await
    }
}

impl Deref for TestAttempt {
    type Target = Attempt;

    fn deref(&self) -> &Attempt {
        &self.attempt
    }
}

fn delivery(report: Report) -> Option<Delivery> {
    match report {
        Report::Data(changes) => Some(Delivery::Changes(changes)),
        Report::Current => Some(Delivery::Confirmation),
        _ => None,
    }
}
