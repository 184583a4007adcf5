//! Delivery for browsers and phones.
//!
//! Each kind has a loop of its own, which never learns the SDK key. So neither its failures nor its
//! load can hold up another's events.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use arc_swap::ArcSwap;
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use uuid::Uuid;

use super::collector::Collector;
use super::dispatcher::{DispatchRules, Dispatcher};
use super::sender::Sender;
use super::{DeliveryHandle, DeliveryLoop, EventForwarder, FlushError};
use crate::error::{ConfigError, ensure};
use crate::events::{Recorder, RecorderSettings};
use crate::retry::Jitter;
use crate::runtime::Latch;
use crate::sdk_key::SdkKey;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Platform {
    Browser,
    Mobile,
}

/// Starts each kind's delivery when it is first asked for.
#[derive(Debug)]
pub(crate) struct FrontEnds {
    /// The sender is weak, or its connections would stay open after the close.
    sender: Weak<Sender>,
    rules: DispatchRules,
    starter: mpsc::UnboundedSender<DeliveryLoop>,
    started: Mutex<BTreeMap<Platform, Started>>,
}

#[derive(Debug)]
struct Started {
    credential: Arc<ArcSwap<SdkKey>>,
    handle: DeliveryHandle,
    forwarder: EventForwarder,
}

/// The loops that [`FrontEnds`] starts, for the client's background work to run.
#[derive(Debug)]
pub(crate) struct FrontEndLoops {
    loops: mpsc::UnboundedReceiver<DeliveryLoop>,
    _sender: Arc<Sender>,
}

impl FrontEnds {
    pub(super) fn new(sender: Sender, mut rules: DispatchRules) -> (Arc<Self>, FrontEndLoops) {
        // The timers are for recorded events, and these loops record none.
        rules.timing.has_timers = false;
        rules.key_refusals = Platform::REFUSALS;
        let (starter, loops) = mpsc::unbounded_channel();
        let _sender = Arc::new(sender);
        let front_ends = Self {
            sender: Arc::downgrade(&_sender),
            rules,
            starter,
            started: Mutex::default(),
        };
        (Arc::new(front_ends), FrontEndLoops { loops, _sender })
    }

    /// New events go under `credential`. Events that wait keep theirs until the service refuses it.
    pub(super) fn forwarder(
        &self,
        platform: Platform,
        credential: &str,
        capacity: usize,
    ) -> Result<EventForwarder, ConfigError> {
        let credential = SdkKey::parse(credential)?;
        let sender = self.sender.upgrade();
        let sender = sender.ok_or_else(|| ConfigError::new("the client is closed"))?;
        let mut started = self.started.lock();
        let started = (started.entry(platform))
            .or_insert_with(|| self.start(&sender, platform, &credential, capacity));
        let old = started.credential.load_full();
        if *old != credential {
            credential.replace(&old);
            started.handle.change_key(&started.credential, credential);
        }
        Ok(started.forwarder.clone().with_capacity(capacity))
    }

    fn start(
        &self,
        own: &Sender,
        platform: Platform,
        credential: &SdkKey,
        capacity: usize,
    ) -> Started {
        let key = Arc::new(ArcSwap::from_pointee(credential.clone()));
        let sender = Sender {
            key: Arc::clone(&key),
            first_payload_id: Uuid::new_v4(),
            platform: Some(platform),
            ..own.clone()
        };
        let recorder = Arc::new(Recorder::new(RecorderSettings::default()));
        let (delivery_loop, handle) = DeliveryLoop::new(
            Dispatcher::new(self.rules.clone(), credential.clone(), Jitter::random()),
            Collector::new(recorder, Arc::clone(&key)),
            sender,
        );
        // Sending fails only if the client is closed, which the forwarder then reports.
        drop(self.starter.send(delivery_loop));
        Started {
            credential: key,
            forwarder: EventForwarder::new(Some(handle.clone()), capacity).of_public_events(),
            handle,
        }
    }

    pub(super) fn retry_now(&self) {
        let started = self.started.lock();
        started.values().for_each(|it| it.handle.retry_now());
    }

    /// A platform that `next` does not forward for has its events delivered, as at any close.
    pub(super) fn set_successor(&self, next: &Self) {
        let parts = |(platform, it): (&Platform, &Started)| {
            (*platform, it.credential.load_full(), it.forwarder.clone())
        };
        let successors = Vec::from_iter(next.started.lock().iter().map(parts));
        for (platform, credential, successor) in successors {
            if let Some(started) = self.started.lock().get(&platform) {
                credential.replace(&started.credential.load());
                started.handle.set_successor(successor);
            }
        }
    }

    pub(super) fn final_outcome(&self) -> Result<(), FlushError> {
        let started = self.started.lock();
        let outcomes = started.values().map(|it| it.handle.final_outcome());
        outcomes.fold(Ok(()), Result::and)
    }
}

impl FrontEndLoops {
    pub(crate) async fn run(self, shutdown: &Latch, grace: Duration) {
        let loops = stream::unfold(self.loops, |mut loops| async {
            // A loop that was started just before the close has events to deliver too.
            tokio::select! {
                biased;
                started = loops.recv() => Some((started?, loops)),
                () = shutdown.released() => None,
            }
        });
        let run = |it: DeliveryLoop| it.run(shutdown, grace);
        loops.for_each_concurrent(None, run).await;
    }
}

impl Platform {
    /// The statuses by which the service refuses a client-side ID or a mobile key.
    pub(super) const REFUSALS: &[u16] = &[401, 403, 404];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Browser => "browser",
            Self::Mobile => "mobile",
        }
    }

    pub(super) fn credential_name(self) -> &'static str {
        match self {
            Self::Browser => "client-side ID",
            Self::Mobile => "mobile key",
        }
    }

    /// A credential must be fit for a path or a header without escaping.
    pub(super) fn check(self, credential: &str) -> Result<(), ConfigError> {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        ensure(
            credential.bytes().all(is_plain) && !credential.trim_matches('.').is_empty(),
            format_args!(
                "the {} must be one or more of A-Z a-z 0-9 . _ -; copy it again",
                self.credential_name()
            ),
        )
    }
}
