//! The handle that an application holds, and its builder.

mod assemble;
mod background;
mod big_segments;
mod builder;
mod lifecycle;
mod overrides;
mod ready;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use tokio::sync::mpsc;

pub use self::builder::ClientBuilder;
pub use self::ready::NotReady;
use crate::config_error::ConfigError;
use crate::context::Context;
use crate::data_system::Command;
use crate::delivery::{DeliveryHandle, EventStats};
use crate::read::{Reader, secure_mode_hash};
use crate::runtime::Latch;
use crate::sdk_key::SdkKey;
use crate::sources::Files;
use crate::status::{Board, Origin, Outlook, Status, StatusChanges};

/// A handle to the SDK. Make one per environment and clone it; clones are cheap and share everything.
///
/// Reads are synchronous, never fail and never wait for an update. The methods that wait are
/// async, work on any executor, and have `_blocking` twins for programs with none.
///
/// Dropping the last handle stops the client without waiting. Call [`close`](Self::close) before
/// the process exits, so that the last events are delivered.
#[derive(Clone, Debug)]
pub struct Client {
    reader: Reader,
    control: Arc<Control>,
}

/// The lines to the background work. That work holds none of this, so it ends when this is dropped.
#[derive(Debug)]
struct Control {
    board: Arc<Board>,
    key: Arc<ArcSwap<SdkKey>>,
    commands: mpsc::UnboundedSender<Command>,
    delivery: Option<DeliveryHandle>,
    shutdown: Latch,
    finished: Latch,
    close_timeout: Duration,
}

impl Drop for Control {
    fn drop(&mut self) {
        self.shutdown.release();
    }
}

impl Client {
    /// Starts to configure a client for the environment with this SDK key.
    pub fn builder(sdk_key: impl AsRef<str>) -> ClientBuilder {
        ClientBuilder::new(SdkKey::parse(sdk_key.as_ref()))
    }

    /// Serves the flags of a JSON or YAML file, and reloads it on each save. It needs no key, uses
    /// no network and sends no events. [`Files`] shows the format.
    ///
    /// The flags can be read as soon as this returns.
    ///
    /// # Errors
    ///
    /// If the file is missing or bad. The message gives its name, the line and the cause.
    pub fn from_file(path: impl Into<PathBuf>) -> Result<Self, ConfigError> {
        ClientBuilder::for_files(Files::new(path))?.start()
    }

    /// How the data system is doing now, and how fresh the flags are. It never blocks.
    pub fn status(&self) -> Status {
        self.control.board.status()
    }

    /// The status now, and then after each change.
    pub fn status_changes(&self) -> StatusChanges {
        self.control.board.changes()
    }

    /// What has become of analytics events. All is zero if events are off.
    pub fn event_stats(&self) -> EventStats {
        self.control
            .delivery
            .as_ref()
            .map(DeliveryHandle::stats)
            .unwrap_or_default()
    }

    /// The hash that lets a browser SDK in secure mode evaluate flags for `context`.
    pub fn secure_mode_hash(&self, context: &Context) -> String {
        secure_mode_hash(self.control.key.load().expose(), context)
    }

    /// Ends every park and retry wait, of sources and of event delivery, and goes back to the
    /// first synchronizer. Call it when the cause of a failure has been fixed.
    ///
    /// A wait that a server asked for, with `Retry-After` or a directive, still holds.
    pub fn retry_now(&self) {
        self.expect_attempts();
        self.command(Command::RetryNow);
        self.control
            .delivery
            .iter()
            .for_each(DeliveryHandle::retry_now);
    }

    /// Changes the SDK key, and tries every source again with it at once.
    ///
    /// The key may be another environment's, so the flags held are served, but count as stale,
    /// until a full set arrives. Events not yet delivered are sent with the new key.
    ///
    /// # Errors
    ///
    /// If the key is empty or cannot be sent in a header. The old one then stays.
    pub fn set_sdk_key(&self, sdk_key: impl AsRef<str>) -> Result<(), ConfigError> {
        let key = SdkKey::parse(sdk_key.as_ref())?;
        // A secret store that is polled hands over the same key again and again.
        if *self.control.key.swap(Arc::new(key.clone())) == key {
            return Ok(());
        }
        self.expect_attempts();
        // At once, so that a `refresh` on the next line does not trust the old flags.
        self.control.board.update(|facts| {
            facts.is_for_old_key =
                matches!(facts.origin, Some(Origin::Source { .. } | Origin::Cache));
        });
        self.command(Command::ChangeKey(Arc::clone(&self.control.key)));
        if let Some(delivery) = &self.control.delivery {
            delivery.recorder.forget_contexts();
            delivery.retry_now();
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn reader(&self) -> &Reader {
        &self.reader
    }

    /// So that a `ready` on the next line does not give up on parks that are about to end.
    fn expect_attempts(&self) {
        self.control
            .board
            .update(|facts| facts.plan.outlook = Outlook::Trying);
    }

    fn command(&self, command: Command) {
        // It fails only when the client is closed or has no sources, and then there is nothing to do.
        let _ = self.control.commands.send(command);
    }
}
