//! The handle that an application holds, and its builder.

mod background;
mod builder;
mod goals;
mod key_file;
mod overrides_file;
pub(crate) mod read;
mod ready;
mod settings;
#[cfg(test)]
mod simulation;
mod surface;

use std::sync::{Arc, Weak};
use std::time::Duration;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc};

pub use self::builder::ClientBuilder;
#[cfg(test)]
pub(crate) use self::builder::Simulated;
use self::goals::GoalService;
pub use self::read::{
    AllFlags, AllFlagsOptions, BigSegmentsStatus, ContextView, CustomEvent, Detail, EvalError,
    EvaluationInfo, Explanation, Flag, FlagChanges, FlagResult, Hook, HookData, Reason, ReasonKind,
    SdkKind, TrackInfo, ValueChange, VisibleFlags, VisibleResults, Watch,
};
use self::read::{Reader, ReaderParts};
pub use self::ready::NotReady;
pub use self::settings::Settings;
use crate::context::Privacy;
use crate::data_system::Command;
use crate::events::DeliveryHandle;
use crate::runtime::Latch;
use crate::sdk_key::{FormerKeys, SdkKey};
use crate::status::{Publisher, StatusEvent};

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

/// The handle's links to the background work. That work holds none, so it ends when this is
/// dropped.
#[derive(Debug)]
struct Control {
    status: Arc<Publisher>,
    key: Arc<ArcSwap<SdkKey>>,
    former_keys: Mutex<FormerKeys>,
    /// Wakes the writer of the cache file.
    key_changes: Arc<Notify>,
    commands: mpsc::UnboundedSender<Command>,
    delivery: Option<DeliveryHandle>,
    /// Weak, so that the service's connections end with the background work, which owns it.
    goals: Weak<GoalService>,
    privacy: Privacy,
    shutdown: Latch,
    finished: Latch,
    close_timeout: Duration,
}

impl Control {
    /// How long `flush` and `close` wait. After a fork there is nobody to wait for.
    fn time_limit(&self) -> Duration {
        match self.status.is_inherited() {
            true => Duration::ZERO,
            false => self.close_timeout,
        }
    }

    /// With `is_rotation` the key is the same environment's, even if no key stays in use.
    fn set_keys(&self, key: SdkKey, accepted: &[SdkKey], is_rotation: bool) {
        let old = SdkKey::clone(&self.key.load());
        // A secret store that is polled hands over the same key again and again.
        if old == key {
            let was_refused = old.check_environment().is_err();
            let loses_stand_in = old.stand_in().is_some_and(|it| !accepted.contains(&it));
            if let Some(delivery) = self.delivery.as_ref().filter(|_| loses_stand_in) {
                delivery.change_key(&self.key, old.clone());
            }
            old.accept(accepted);
            if was_refused && old.check_environment().is_ok() {
                self.restart(Command::KeyChanged);
            }
            return;
        }
        let key = self.former_keys.lock().exchange(old.clone(), key);
        key.accept(accepted);
        if is_rotation || key.shares_key_with(&old) {
            key.replace(&old);
        }
        match &self.delivery {
            Some(delivery) => delivery.change_key(&self.key, key),
            None => self.key.store(Arc::new(key)),
        }
        self.key_changes.notify_one();
        self.restart(Command::KeyChanged);
    }

    /// The status is told first, so that a `ready` or `refresh` straight after sees the restart.
    fn restart(&self, command: Command) {
        self.status.report(StatusEvent::RestartAsked);
        self.command(command);
    }

    fn command(&self, command: Command) {
        // Sending fails only if the client is closed or has no sources, and then nothing is to do.
        let _ = self.commands.send(command);
    }
}

impl Drop for Control {
    fn drop(&mut self) {
        self.shutdown.release();
    }
}

impl Client {
    #[inline]
    pub(crate) fn reader(&self) -> &Reader {
        &self.reader
    }

    /// The state alone, which costs less than a whole status.
    #[cfg(feature = "open-feature")]
    pub(crate) fn state(&self) -> crate::status::State {
        self.control.status.state()
    }
}
