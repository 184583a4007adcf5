//! The results that browsers and phones get, and who is told of which change.
//!
//! A poll evaluates every visible flag. A stream has a [`mailbox`], which its audience's
//! [`publisher`] fills: for each change it evaluates only the flags that depend on it, and sends
//! only the results that differ from the stream's [`record`].

mod mailbox;
mod publisher;
mod record;
mod wire;

use std::sync::{Arc, OnceLock};

use flagkeel::{Client, SdkKind, VisibleFlags};
use parking_lot::Mutex;
use tokio::sync::mpsc;

pub(super) use self::mailbox::{Delivery, Subscriber, Wants};
use self::publisher::Publisher;
pub(super) use self::wire::{HEARTBEAT, PING, ResultOptions, poll_body, state_in};
use super::counters::Count;
use super::directory::Audience;
use super::environment::Environment;

/// What one environment has for those who ask for results.
pub(super) struct Front {
    browsers: AudienceState,
    phones: AudienceState,
    /// For callers with the SDK key.
    pub(super) all_flags: Latest,
    /// Flags that were evaluated for streams.
    pub(super) stream_evaluations: Arc<Count>,
}

struct AudienceState {
    flags: Latest,
    /// The publisher starts with the first stream.
    publisher: OnceLock<mpsc::Sender<Arc<Subscriber>>>,
}

/// The flags as the last poll found them.
#[derive(Clone)]
pub(super) struct Latest(Arc<Mutex<VisibleFlags>>);

impl Front {
    pub(super) fn new(client: &Client) -> Self {
        let latest = |kind| Latest(Arc::new(Mutex::new(client.visible_flags(kind))));
        let state_of = |kind| AudienceState {
            flags: latest(kind),
            publisher: OnceLock::new(),
        };
        Self {
            browsers: state_of(SdkKind::Browser),
            phones: state_of(SdkKind::Mobile),
            all_flags: latest(SdkKind::Server),
            stream_evaluations: Arc::default(),
        }
    }

    pub(super) fn flags_of(&self, audience: Audience) -> &Latest {
        &self.state_of(audience).flags
    }

    fn state_of(&self, audience: Audience) -> &AudienceState {
        match audience {
            Audience::Browser => &self.browsers,
            Audience::Phone => &self.phones,
        }
    }
}

/// Has the subscriber sent all that it wants, and then each change. `None` if streams are ending.
pub(super) async fn subscribe(
    environment: &Environment,
    audience: Audience,
    subscriber: &Arc<Subscriber>,
) -> Option<()> {
    let state = environment.front.state_of(audience);
    let start = || Publisher::start(environment, state.flags.last());
    let publisher = state.publisher.get_or_init(start);
    publisher.send(Arc::clone(subscriber)).await.ok()
}

impl Latest {
    pub(super) fn if_current(&self) -> Option<VisibleFlags> {
        Some(self.last()).filter(VisibleFlags::is_current)
    }

    /// This can be slow, so it holds no lock meanwhile.
    pub(super) fn catch_up(&self) -> VisibleFlags {
        let mut flags = self.last();
        flags.catch_up();
        self.0.lock().clone_from(&flags);
        flags
    }

    fn last(&self) -> VisibleFlags {
        self.0.lock().clone()
    }
}
