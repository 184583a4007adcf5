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
use reqwest::Url;
use tokio::sync::mpsc;
use uuid::Uuid;

use super::dispatcher::{DispatchRules, Dispatcher};
use super::intake::Intake;
use super::sender::{Address, Credential, Sender};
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
    /// Weak, or its connections would stay open after the close.
    sender: Weak<Sender>,
    base_url: Url,
    rules: DispatchRules,
    starter: mpsc::UnboundedSender<DeliveryLoop>,
    started: Mutex<BTreeMap<Platform, Started>>,
}

#[derive(Debug)]
struct Started {
    address: Arc<ArcSwap<Address>>,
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
    pub(super) fn new(
        sender: Sender,
        base_url: Url,
        mut rules: DispatchRules,
    ) -> (Arc<Self>, FrontEndLoops) {
        // The timers are for recorded events, and these loops record none.
        rules.timing.has_timers = false;
        let (starter, loops) = mpsc::unbounded_channel();
        let _sender = Arc::new(sender);
        let front_ends = Self {
            sender: Arc::downgrade(&_sender),
            base_url,
            rules,
            starter,
            started: Mutex::default(),
        };
        (Arc::new(front_ends), FrontEndLoops { loops, _sender })
    }

    /// From now on all of the platform's events go under `credential`, those that wait too.
    pub(super) fn forwarder(
        &self,
        platform: Platform,
        credential: &str,
        capacity: usize,
    ) -> Result<EventForwarder, ConfigError> {
        let address = Arc::new(platform.address(&self.base_url, credential)?);
        let sender = self.sender.upgrade();
        let sender = sender.ok_or_else(|| ConfigError::new("the client is closed"))?;
        let mut started = self.started.lock();
        let started = (started.entry(platform))
            .or_insert_with(|| self.start(&sender, platform, &address, capacity));
        if **started.address.load() != *address {
            started.address.store(address);
            started.handle.retry_now();
        }
        Ok(started.forwarder.clone().with_capacity(capacity))
    }

    fn start(
        &self,
        own: &Sender,
        platform: Platform,
        address: &Arc<Address>,
        capacity: usize,
    ) -> Started {
        let (address, no_key) = (Arc::new(ArcSwap::new(Arc::clone(address))), SdkKey::none());
        let key = Arc::new(ArcSwap::from_pointee(no_key.clone()));
        let sender = Sender {
            address: Arc::clone(&address),
            key: Arc::clone(&key),
            first_payload_id: Uuid::new_v4(),
            platform: Some(platform),
            ..own.clone()
        };
        let recorder = Arc::new(Recorder::new(RecorderSettings::default()));
        let (delivery_loop, handle) = DeliveryLoop::new(
            Dispatcher::new(self.rules.clone(), no_key, Jitter::random()),
            Intake::new(recorder, key),
            sender,
        );
        // It fails only if the client is closed, which the forwarder then says.
        drop(self.starter.send(delivery_loop));
        Started {
            address,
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
        let forwarder = |(platform, it): (&Platform, &Started)| (*platform, it.forwarder.clone());
        let successors = Vec::from_iter(next.started.lock().iter().map(forwarder));
        for (platform, successor) in successors {
            if let Some(started) = self.started.lock().get(&platform) {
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
            // One that was started just before the close has events to deliver too.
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

    /// It must stand in a path or a header as it is.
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

    fn address(self, base: &Url, credential: &str) -> Result<Address, ConfigError> {
        Ok(match self {
            Self::Browser => Address::new(
                base,
                &format!("/events/bulk/{credential}"),
                &format!("/events/diagnostic/{credential}"),
                Credential::InPath,
            ),
            Self::Mobile => Address::new(
                base,
                "/mobile",
                "/mobile/events/diagnostic",
                Credential::MobileKey(SdkKey::parse(credential)?),
            ),
        })
    }
}
