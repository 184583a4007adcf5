//! One environment: its client, and what is published to its callers.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use std::{io, thread};

use flagkeel::{Client, EventForwarder, EventStats, FlushError, State};
use futures_util::StreamExt;
use futures_util::future::select;
use tokio::runtime::{self, Handle};
use tokio::sync::{Mutex, OwnedMutexGuard, Semaphore, oneshot, watch};
use tokio::time::timeout;
use tracing::Span;

use super::body_budget::BodyBudget;
use super::config::Limits;
use super::counters::Usage;
use super::flags::{BareItems, Encoder, Follower, Published, ReaderBudget};
use super::front::Front;
use super::goals::Goals;
use super::key_order::KeyOrder;
use super::public::{PublicLookups, PublicThreads};
use super::public_events::PublicForwarders;
use super::usage_report::UsageReport;
use crate::output::counted;

/// How long a stop in the middle of a rotation waits for upstream.
const LAST_PROOF: Duration = Duration::from_secs(1);

pub(super) struct Environment {
    pub(super) name: String,
    pub(super) span: Span,
    pub(super) client: Client,
    pub(super) forwarder: EventForwarder,
    pub(super) public_forwarders: PublicForwarders,
    pub(super) bodies: BodyBudget,
    pub(super) published: watch::Sender<Published>,
    pub(super) encoder: Encoder,
    pub(super) bare_items: Arc<Mutex<BareItems>>,
    pub(super) budget: Arc<ReaderBudget>,
    /// The budget for OFREP's answers for all flags.
    pub(super) answer_budget: Arc<ReaderBudget>,
    /// A permit for each thread that may be making a large answer.
    pub(super) answer_permits: Semaphore,
    /// Where all work for browsers and phones is done.
    pub(super) public_threads: PublicThreads,
    pub(super) public_lookups: PublicLookups,
    /// The budget for public answers and streams. Wait for room before making a large one.
    pub(super) public_budget: Arc<ReaderBudget>,
    pub(super) goals: Goals,
    pub(super) front: Front,
    pub(super) usage: Usage,
    pub(super) usage_report: UsageReport,
    pub(super) key_order: KeyOrder,
    /// Locked while the environment that this one replaces has events to hand over.
    handover: Arc<Mutex<()>>,
    takes_events: AtomicBool,
    /// Dropping it ends the follower.
    _follower: oneshot::Sender<()>,
}

impl Environment {
    /// The flags that the client has already are published by the time that this returns.
    pub(super) fn start(
        name: String,
        span: Span,
        client: Client,
        limits: &Limits,
        public_threads: PublicThreads,
        event_requests: usize,
    ) -> io::Result<Arc<Self>> {
        let budget = Arc::new(ReaderBudget::of_flags(&span, limits));
        let (follower, published) = span.in_scope(|| Follower::new(&client, *limits));
        let (_follower, stop) = oneshot::channel();
        let runtime = follow_apart(follower, span.clone(), stop)?;
        Ok(Arc::new(Self {
            answer_budget: Arc::new(ReaderBudget::of_answers(&span, limits)),
            public_budget: Arc::new(ReaderBudget::of_public_answers(&span, limits)),
            public_threads,
            public_lookups: PublicLookups::new(),
            front: Front::new(&client),
            name,
            span,
            forwarder: client
                .event_forwarder(limits.held_event_bytes)
                .max_requests(event_requests),
            public_forwarders: PublicForwarders::new(limits, event_requests),
            usage_report: UsageReport::start(client.event_forwarder(0)),
            bodies: BodyBudget::new(),
            client,
            encoder: Encoder::new(published.subscribe(), Arc::clone(&budget), runtime),
            published,
            bare_items: Arc::default(),
            budget,
            answer_permits: Semaphore::new(Handle::current().metrics().num_workers()),
            goals: Goals::default(),
            usage: Usage::default(),
            key_order: KeyOrder::default(),
            handover: Arc::default(),
            takes_events: AtomicBool::new(true),
            _follower,
        }))
    }

    pub(super) fn is_key_refused(&self) -> bool {
        let status = self.client.status();
        let code = status.last_error().and_then(|it| it.error.status_code());
        matches!(code, Some(401 | 403))
    }

    pub(super) fn has_flags(&self) -> bool {
        self.published.borrow().revision.is_some()
    }

    pub(super) fn dropped_readers(&self) -> u64 {
        let all = [&self.budget, &self.answer_budget, &self.public_budget];
        all.iter().map(|it| it.dropped_readers.get()).sum()
    }

    pub(super) fn takes_events(&self) -> bool {
        self.takes_events.load(Relaxed)
    }

    pub(super) fn end_streams(&self) {
        self.usage_report.note_last_streams();
        self.published.send_modify(|it| it.is_closing = true);
    }

    /// Has each stream look again, such as at whether its key still holds.
    pub(super) fn wake_streams(&self) {
        self.published.send_modify(|_| {});
    }

    /// Gives upstream a last chance to name the key's environment. Until it has, held events can
    /// only go with the old key, which may be revoked. The sources stop at the close.
    pub(super) async fn prove_key(&self) {
        if self.client.event_stats().awaiting_delivery > 0 {
            let statuses = self.client.status_changes();
            self.client.retry_now();
            let is_valid = statuses.any(async |it| it.state() == State::Valid);
            let _ = timeout(LAST_PROOF, is_valid).await;
        }
    }

    /// Makes this environment the one that takes another's events. It stays open until it has them.
    pub(super) fn as_successor(&self) -> Option<Successor> {
        Some(Successor::Environment {
            forwarder: self.forwarder.clone(),
            _handover: Arc::clone(&self.handover).try_lock_owned().ok()?,
        })
    }

    /// Delivers the events that are held or hands them over, and writes the cache file, within the
    /// close timeout. It says what that lost, which leaves out what was dropped earlier.
    pub(super) async fn close(&self, successor: Option<Successor>) -> Option<String> {
        self.usage_report.send_last().await;
        drop(self.handover.lock().await);
        let dropped_before: u64 = self.event_stats().map(|it| it.dropped).sum();
        let closed = match &successor {
            Some(Successor::Environment { forwarder, .. }) => {
                self.client.close_into(forwarder).await
            }
            Some(Successor::Key(key)) => self.close_under(key).await,
            None => self.client.close().await,
        };
        if let Err(why) = closed {
            tracing::warn!(parent: &self.span, "{why}");
        }
        let undelivered = self
            .event_stats()
            .map(|it| it.dropped + it.awaiting_delivery);
        let lost = undelivered.sum::<u64>() - dropped_before;
        (lost > 0).then(|| format!("{} of `{}`", counted(lost as usize, "event"), self.name))
    }

    fn event_stats(&self) -> impl Iterator<Item = EventStats> {
        let public = self.public_forwarders.all().into_iter();
        public
            .map(|it| it.stats())
            .chain([self.client.event_stats()])
    }

    async fn close_under(&self, key: &str) -> Result<(), FlushError> {
        // A batch that is still arriving was sent with the old key.
        self.takes_events.store(false, Relaxed);
        if self.client.set_sdk_key(key).is_ok() {
            // The sources stop at the close, and it is they that hear the key's environment.
            let _ = self.client.flush().await;
        }
        self.client.close().await
    }
}

/// The receiver of a closing environment's events.
pub(super) enum Successor {
    Environment {
        forwarder: EventForwarder,
        _handover: OwnedMutexGuard<()>,
    },
    /// A new key takes them, if upstream refuses the old one and says that both open one
    /// environment.
    Key(String),
}

/// Comparing and encoding a large set takes long, so each environment has a thread for either.
fn follow_apart(follower: Follower, span: Span, stop: oneshot::Receiver<()>) -> io::Result<Handle> {
    let runtime = runtime::Builder::new_current_thread()
        .enable_time()
        .max_blocking_threads(1)
        .thread_name("relay-encoder")
        .build()?;
    let handle = runtime.handle().clone();
    thread::Builder::new()
        .name("relay-follower".into())
        .spawn(move || {
            let _span = span.entered();
            runtime.block_on(select(Box::pin(follower.run()), stop));
        })?;
    Ok(handle)
}
