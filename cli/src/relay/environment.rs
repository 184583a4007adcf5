//! One environment: its client, and what is published to its callers.

use std::sync::Arc;
use std::{io, thread};

use flagkeel::{Client, EventForwarder};
use subtle::ConstantTimeEq;
use tokio::runtime::{self, Handle};
use tokio::sync::{Semaphore, watch};

use super::body_budget::BodyBudget;
use super::config::{Limits, Upstream};
use super::flags::{Bulletin, Encoder, Follower, Loans};
use super::key_order::KeyOrder;
use super::tally::Usage;
use crate::output::Failure;

pub(super) struct Environment {
    pub(super) name: String,
    key: Option<String>,
    pub(super) client: Client,
    pub(super) forwarder: EventForwarder,
    pub(super) bodies: BodyBudget,
    pub(super) bulletin: watch::Sender<Bulletin>,
    pub(super) encoder: Encoder,
    pub(super) loans: Arc<Loans>,
    /// Those of OFREP's answers for all flags.
    pub(super) answer_loans: Arc<Loans>,
    /// A permit for each thread that may be making a large answer.
    pub(super) answer_turns: Semaphore,
    pub(super) usage: Usage,
    pub(super) key_order: KeyOrder,
}

impl Environment {
    /// Flags from a file are published by the time that this returns.
    pub(super) fn start(
        upstream: Upstream,
        limits: &Limits,
        event_requests: usize,
    ) -> Result<Arc<Self>, Failure> {
        let (name, key) = (upstream.name.clone(), upstream.key.clone());
        let client = upstream.start()?;
        let loans = Arc::new(Loans::of_flags(&name, limits));
        let (follower, bulletin) = Follower::new(&name, &client, *limits);
        let runtime = follow_apart(follower).map_err(Failure::failed)?;
        Ok(Arc::new(Self {
            answer_loans: Arc::new(Loans::of_answers(&name, limits)),
            name,
            key,
            forwarder: client
                .event_forwarder(limits.held_event_bytes)
                .max_requests(event_requests),
            bodies: BodyBudget::new(),
            client,
            encoder: Encoder::new(bulletin.subscribe(), Arc::clone(&loans), runtime),
            bulletin,
            loans,
            answer_turns: Semaphore::new(Handle::current().metrics().num_workers()),
            usage: Usage::default(),
            key_order: KeyOrder::default(),
        }))
    }

    pub(super) fn opens_with(&self, given: &[u8]) -> bool {
        let is_given = |key: &String| key.as_bytes().ct_eq(given).into();
        self.key.as_ref().is_none_or(is_given)
    }

    pub(super) fn has_flags(&self) -> bool {
        self.bulletin.borrow().revision.is_some()
    }

    pub(super) fn dropped_readers(&self) -> u64 {
        self.loans.dropped_readers.get() + self.answer_loans.dropped_readers.get()
    }

    pub(super) fn end_streams(&self) {
        self.bulletin.send_modify(|it| it.is_closing = true);
    }

    /// Delivers the events that are held and writes the cache file, within the close timeout.
    pub(super) async fn close(&self) {
        if let Err(why) = self.client.close().await {
            tracing::warn!(environment = self.name, "{why}");
        }
    }
}

/// Comparing and encoding a large set takes long, so each environment has a thread for either. They
/// last as long as the process.
fn follow_apart(follower: Follower) -> io::Result<Handle> {
    let runtime = runtime::Builder::new_current_thread()
        .enable_time()
        .max_blocking_threads(1)
        .thread_name("relay-encoder")
        .build()?;
    let handle = runtime.handle().clone();
    let thread = thread::Builder::new().name("relay-follower".into());
    thread.spawn(move || runtime.block_on(follower.run()))?;
    Ok(handle)
}
