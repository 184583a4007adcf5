//! The handle through which an application makes migrated reads and writes.

use super::runner::Runner;
use super::{ReadOrder, Stage, Tracker, Written};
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
