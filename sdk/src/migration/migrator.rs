//! Running each read or write against the systems that its stage calls for.

use std::time::Instant;

use futures_util::future::{Either, join};

use super::{Operation, Origin, Stage, Tracker};
use crate::client::Client;
use crate::context::Context;

/// Runs each read and write against the old system, the new one or both, as a flag says, and
/// reports the calls, their latency and their errors.
///
/// Each operation takes one closure for each system, and calls only those that the stage needs.
///
/// ```
/// use flagkeel::migration::{Migrator, Stage};
/// use flagkeel::{Client, Context};
/// # async fn from_mysql(id: u64) -> std::io::Result<String> { Ok(id.to_string()) }
/// # async fn from_postgres(id: u64) -> std::io::Result<String> { Ok(id.to_string()) }
///
/// async fn order(client: &Client, user: &Context, id: u64) -> std::io::Result<String> {
///     let orders = Migrator::new(client, "orders-db", Stage::Off);
///     orders.read_compared(user, || from_mysql(id), || from_postgres(id), String::eq).await
/// }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Migrator {
    client: Client,
    key: String,
    default: Stage,
    runner: Runner,
}

impl Migrator {
    /// Makes a migrator for the flag with this key. `default` is the stage if it cannot be read.
    pub fn new(client: &Client, key: impl Into<String>, default: Stage) -> Self {
        Self {
            client: client.clone(),
            key: key.into(),
            default,
            runner: Runner {
                read_order: ReadOrder::default(),
                track_latency: true,
                track_errors: true,
            },
        }
    }

    /// Sets the order of a read's two calls. The default is both at once.
    pub fn read_order(mut self, order: ReadOrder) -> Self {
        self.runner.read_order = order;
        self
    }

    /// Sets whether each call's latency is reported. It is by default.
    pub fn track_latency(mut self, on: bool) -> Self {
        self.runner.track_latency = on;
        self
    }

    /// Sets whether failed calls are reported. They are by default.
    pub fn track_errors(mut self, on: bool) -> Self {
        self.runner.track_errors = on;
        self
    }

    /// Reads, and returns the authoritative system's result. If the stage reads from both systems,
    /// this waits for both.
    ///
    /// # Errors
    ///
    /// The authoritative system's. The other's is only reported.
    pub async fn read<T, E, Old, New>(
        &self,
        context: &Context,
        old: impl FnOnce() -> Old,
        new: impl FnOnce() -> New,
    ) -> Result<T, E>
    where
        Old: Future<Output = Result<T, E>>,
        New: Future<Output = Result<T, E>>,
    {
        self.runner
            .read(self.start(context), old, new, None::<fn(&T, &T) -> bool>)
            .await
    }

    /// Like [`read`](Self::read), and also reports whether the systems agree when both succeed.
    /// `agree` gets the old system's value and then the new one's.
    ///
    /// # Errors
    ///
    /// The authoritative system's. The other's is only reported.
    pub async fn read_compared<T, E, Old, New>(
        &self,
        context: &Context,
        old: impl FnOnce() -> Old,
        new: impl FnOnce() -> New,
        agree: impl FnOnce(&T, &T) -> bool,
    ) -> Result<T, E>
    where
        Old: Future<Output = Result<T, E>>,
        New: Future<Output = Result<T, E>>,
    {
        self.runner
            .read(self.start(context), old, new, Some(agree))
            .await
    }

    /// Writes to the authoritative system and then, if that succeeded and the stage says so, to
    /// the other.
    pub async fn write<T, E, Old, New>(
        &self,
        context: &Context,
        old: impl FnOnce() -> Old,
        new: impl FnOnce() -> New,
    ) -> Written<T, E>
    where
        Old: Future<Output = Result<T, E>>,
        New: Future<Output = Result<T, E>>,
    {
        self.runner.write(self.start(context), old, new).await
    }

    fn start(&self, context: &Context) -> (Stage, Tracker) {
        self.client
            .migration_variation(&self.key, context, self.default)
    }
}

/// The order of a read's two calls, at a stage that reads from both systems.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ReadOrder {
    /// Both at once, on the caller's task.
    #[default]
    Concurrent,
    /// The authoritative system first.
    Serial,
    /// One after the other, either one first.
    Random,
}

/// The results of a migrated write.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use = "a write may have failed"]
#[non_exhaustive]
pub struct Written<T, E> {
    /// The result from the system whose answer counts.
    pub authoritative: Result<T, E>,
    /// The result from the other system. `None` if the stage leaves it out or the first write failed.
    pub other: Option<Result<T, E>>,
}

/// How operations are run and measured.
#[derive(Clone, Copy, Debug)]
pub(super) struct Runner {
    pub(super) read_order: ReadOrder,
    pub(super) track_latency: bool,
    pub(super) track_errors: bool,
}

impl Runner {
    pub(super) async fn write<T, E, Old, New>(
        &self,
        (stage, tracker): (Stage, Tracker),
        old: impl FnOnce() -> Old,
        new: impl FnOnce() -> New,
    ) -> Written<T, E>
    where
        Old: Future<Output = Result<T, E>>,
        New: Future<Output = Result<T, E>>,
    {
        let written = {
            let (first, second) = self.calls(&tracker, stage.authoritative(), old, new);
            let authoritative = first.await;
            let goes_on = authoritative.is_ok() && stage.uses_both(Operation::Write);
            let other = if goes_on { Some(second.await) } else { None };
            Written {
                authoritative,
                other,
            }
        };
        tracker.finish(Operation::Write);
        written
    }

    pub(super) async fn read<T, E, Old, New>(
        &self,
        (stage, tracker): (Stage, Tracker),
        old: impl FnOnce() -> Old,
        new: impl FnOnce() -> New,
        agree: Option<impl FnOnce(&T, &T) -> bool>,
    ) -> Result<T, E>
    where
        Old: Future<Output = Result<T, E>>,
        New: Future<Output = Result<T, E>>,
    {
        let result = {
            let (authoritative, other) = self.calls(&tracker, stage.authoritative(), old, new);
            if stage.uses_both(Operation::Read) {
                let (result, other) = self.read_order.run(authoritative, other).await;
                if let (Ok(value), Ok(other), Some(agree)) = (&result, &other, agree) {
                    tracker.consistency(|| match stage.authoritative() {
                        Origin::Old => agree(value, other),
                        Origin::New => agree(other, value),
                    });
                }
                result
            } else {
                authoritative.await
            }
        };
        tracker.finish(Operation::Read);
        result
    }

    /// The authoritative call and the other. Neither does anything until it is awaited.
    fn calls<T, E, Old, New>(
        &self,
        tracker: &Tracker,
        authoritative: Origin,
        old: impl FnOnce() -> Old,
        new: impl FnOnce() -> New,
    ) -> (
        impl Future<Output = Result<T, E>>,
        impl Future<Output = Result<T, E>>,
    )
    where
        Old: Future<Output = Result<T, E>>,
        New: Future<Output = Result<T, E>>,
    {
        let old = Either::Left(self.measure(tracker, Origin::Old, old));
        let new = Either::Right(self.measure(tracker, Origin::New, new));
        match authoritative {
            Origin::Old => (old, new),
            Origin::New => (new, old),
        }
    }

    async fn measure<T, E, Call>(
        &self,
        tracker: &Tracker,
        origin: Origin,
        call: impl FnOnce() -> Call,
    ) -> Result<T, E>
    where
        Call: Future<Output = Result<T, E>>,
    {
        tracker.invoked(origin);
        let start = Instant::now();
        let result = call().await;
        if self.track_latency {
            tracker.latency(origin, start.elapsed());
        }
        if self.track_errors && result.is_err() {
            tracker.error(origin);
        }
        result
    }
}

impl ReadOrder {
    async fn run<T>(
        self,
        authoritative: impl Future<Output = T>,
        other: impl Future<Output = T>,
    ) -> (T, T) {
        match self {
            Self::Concurrent => join(authoritative, other).await,
            Self::Random if rand::random() => {
                let other = other.await;
                (authoritative.await, other)
            }
            Self::Serial | Self::Random => (authoritative.await, other.await),
        }
    }
}
