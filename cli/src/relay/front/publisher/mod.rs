//! The task that keeps one audience's streams up to date.
//!
//! It evaluates on the public threads, in short turns, and wakes a few streams at a time. So other
//! callers and other environments go between.

use std::mem;
use std::sync::{Arc, Weak};
use std::task::Waker;
use std::time::{Duration, Instant};

use flagkeel::{FlagChanges, VisibleFlags, VisibleResults};
use futures_util::FutureExt;
use futures_util::future::join_all;
use tokio::sync::{mpsc, watch};
use tokio::task::yield_now;
use tokio::time::interval;
use tracing::Instrument;

use super::mailbox::{Full, Subscriber, Wants};
use super::record::{Layout, Record, Round, Trigger};
use super::wire::HEARTBEAT;
use crate::relay::counters::Count;
use crate::relay::environment::Environment;
use crate::relay::flags::{Published, ReaderBudget};
use crate::relay::public::PublicThreads;

/// Each tick sees to the streams whose time has come, so that they do not all wake at once.
const TICK: Duration = Duration::from_secs(1);
/// Between a stream's heartbeats, and between lookups of its big segments.
const HEARTBEAT_TICKS: u64 = 20;
/// Between the pings for big segments. Each makes a caller poll, most often for nothing.
const LOOKUP_PING_TICKS: u64 = 15 * HEARTBEAT_TICKS;
const TIME_SLICE: Duration = Duration::from_millis(5);
/// How many streams start at once.
const BATCH: usize = 256;
/// About how many keys are looked up in the big segment store at once.
const LOOKUPS: usize = 256;
/// How many streams are woken before other tasks may run.
const WAKES: usize = 32;

pub(super) struct Publisher {
    layout: Layout,
    /// The streams that have had their first results.
    members: Vec<Member>,
    /// The streams that wait for their first results.
    newcomers: Vec<Member>,
    ticks: u64,
    joined: u64,
    threads: PublicThreads,
    budget: Arc<ReaderBudget>,
    evaluations: Arc<Count>,
}

/// Dropping it unsubscribes the stream.
struct Member {
    subscriber: Weak<Subscriber>,
    record: Record,
    /// It decides at which ticks the stream is seen to.
    number: u64,
}

impl Publisher {
    pub(super) fn start(
        environment: &Environment,
        flags: VisibleFlags,
    ) -> mpsc::Sender<Arc<Subscriber>> {
        let (sender, arrivals) = mpsc::channel(BATCH);
        let publisher = Self::new(
            flags,
            environment.public_threads.clone(),
            Arc::clone(&environment.public_budget),
            Arc::clone(&environment.front.stream_evaluations),
        );
        let changes = environment.client.flag_changes();
        let run = publisher.run(arrivals, changes, environment.published.subscribe());
        tokio::spawn(run.instrument(environment.span.clone()));
        sender
    }

    fn new(
        flags: VisibleFlags,
        threads: PublicThreads,
        budget: Arc<ReaderBudget>,
        evaluations: Arc<Count>,
    ) -> Self {
        Self {
            layout: Layout::new(flags),
            members: Vec::new(),
            newcomers: Vec::new(),
            ticks: 0,
            joined: 0,
            threads,
            budget,
            evaluations,
        }
    }

    async fn run(
        mut self,
        mut arrivals: mpsc::Receiver<Arc<Subscriber>>,
        mut changes: FlagChanges,
        mut published: watch::Receiver<Published>,
    ) {
        let (mut ticks, mut arrived) = (interval(TICK), Vec::new());
        while !published.borrow().is_closing {
            let mut is_tick = false;
            tokio::select! {
                Some(_) = changes.changed() => {}
                // A removed credential is announced here too.
                Ok(()) = published.changed() => self.drop_unauthorized(),
                _ = ticks.tick() => is_tick = true,
                count = arrivals.recv_many(&mut arrived, BATCH) => if count == 0 {
                    break;
                },
            }
            while let Some(Some(_)) = changes.changed().now_or_never() {}
            arrived.drain(..).for_each(|it| self.admit(&it));
            if self.catch_up().await.is_none() || (is_tick && self.tick().await.is_none()) {
                break;
            }
        }
        arrivals.close();
        while let Some(subscriber) = arrivals.recv().await {
            self.admit(&subscriber);
        }
    }

    fn admit(&mut self, subscriber: &Arc<Subscriber>) {
        self.joined += 1;
        self.newcomers.push(Member {
            subscriber: Arc::downgrade(subscriber),
            record: Record::default(),
            number: self.joined,
        });
    }

    fn drop_unauthorized(&mut self) {
        self.members.retain(|it| it.if_authorized().is_some());
        self.newcomers.retain(|it| it.if_authorized().is_some());
    }

    /// Sends members what has changed, and newcomers everything. `None` if the relay is stopping.
    async fn catch_up(&mut self) -> Option<()> {
        if !self.layout.flags.is_current() {
            let mut layout = self.layout.clone();
            let round;
            (round, self.layout) = self
                .threads
                .run(move || (layout.catch_up(), layout))
                .await?;
            if let Some(round) = round {
                let members = mem::take(&mut self.members);
                self.serve(round, members).await?;
            }
        }
        if self.layout.flags.is_valid() && !self.newcomers.is_empty() {
            let newcomers = mem::take(&mut self.newcomers);
            self.serve(self.layout.start(), newcomers).await?;
        }
        Some(())
    }

    async fn tick(&mut self) -> Option<()> {
        self.ticks += 1;
        let ticks = self.ticks;
        let is_due = |member: &Member, every| (member.number + ticks).is_multiple_of(every);
        let mut readers = Vec::new();
        for members in [&mut self.members, &mut self.newcomers] {
            members.retain(|member| {
                let beat = || member.if_authorized()?.post(HEARTBEAT, &self.budget).ok();
                !is_due(member, HEARTBEAT_TICKS) || beat().map(|it| readers.extend(it)).is_some()
            });
        }
        wake(readers).await;
        if let Some(round) = self.layout.lookup() {
            let due = self.members.extract_if(.., |member| {
                let has_context = || {
                    member
                        .if_authorized()
                        .is_some_and(|it| it.context().is_some())
                };
                is_due(member, LOOKUP_PING_TICKS)
                    || (is_due(member, HEARTBEAT_TICKS) && has_context())
            });
            let due = due.collect();
            self.serve(round, due).await?;
        }
        Some(())
    }

    /// Sends a round to the `waiting` streams. Those still subscribed afterwards become members.
    async fn serve(&mut self, round: Round, mut waiting: Vec<Member>) -> Option<()> {
        let needs_lookups = round.flags.needing_lookups().next().is_some();
        let mut worker = Worker {
            round,
            budget: Arc::clone(&self.budget),
            evaluations: Arc::clone(&self.evaluations),
            looked_up: Vec::new(),
        };
        while !waiting.is_empty() {
            if needs_lookups && worker.looked_up.is_empty() {
                worker.look_up(&waiting).await;
            }
            let mut served = mem::take(&mut self.members);
            let run_slice = move || {
                (
                    worker.run_slice(&mut waiting, &mut served),
                    worker,
                    waiting,
                    served,
                )
            };
            let readers;
            (readers, worker, waiting, self.members) = self.threads.run(run_slice).await?;
            wake(readers).await;
        }
        Some(())
    }
}

/// One round, as it goes from turn to turn.
struct Worker {
    round: Round,
    budget: Arc<ReaderBudget>,
    evaluations: Arc<Count>,
    /// The lookups for the last of the waiting streams, if the round needs big segments.
    looked_up: Vec<Option<VisibleResults>>,
}

impl Worker {
    async fn look_up(&mut self, waiting: &[Member]) {
        let (flags, mut keys) = (&self.round.flags, 0);
        let has_room = |member: &&Member| {
            let count = || Some(member.if_authorized()?.context()?.kinds().count());
            let before = keys;
            keys += count().unwrap_or(1);
            before < LOOKUPS
        };
        let count = waiting.iter().rev().take_while(has_room).count();
        let lookups = waiting[waiting.len() - count..]
            .iter()
            .map(|member| async move {
                Some(
                    flags
                        .for_context_async(member.if_authorized()?.context()?)
                        .await,
                )
            });
        self.looked_up = join_all(lookups).await;
    }

    /// Serves from the end of `waiting`, and gives the readers to wake.
    fn run_slice(&mut self, waiting: &mut Vec<Member>, served: &mut Vec<Member>) -> Vec<Waker> {
        let (began, mut events, mut readers) = (Instant::now(), Vec::new(), Vec::new());
        while let Some(mut member) = waiting.pop() {
            let is_last_looked_up = self.looked_up.len() == 1;
            let results = self.looked_up.pop().flatten();
            if let Ok(reader) = self.serve(&mut member, results, &mut events) {
                readers.extend(reader);
                served.push(member);
            }
            if is_last_looked_up || began.elapsed() >= TIME_SLICE {
                break;
            }
        }
        readers
    }

    fn serve(
        &self,
        member: &mut Member,
        results: Option<VisibleResults>,
        events: &mut Vec<u8>,
    ) -> Result<Option<Waker>, Full> {
        let (round, subscriber) = (&self.round, member.if_authorized().ok_or(Full)?);
        let (context, options) = match &subscriber.wants {
            Wants::Notice(event) => return subscriber.post(event, &self.budget),
            Wants::Results(context, options) => (context, *options),
        };
        let basis = match round.trigger {
            Trigger::Start if !self.budget.has_room() => return Err(Full),
            Trigger::Start => subscriber.take_basis(),
            Trigger::Change | Trigger::Lookup => None,
        };
        let results = results.unwrap_or_else(|| round.flags.for_context(context));
        round.write(events, &results, &mut member.record, options, basis);
        self.evaluations.add(round.flag_count() as u64);
        match events.is_empty() {
            true => Ok(None),
            false => subscriber.post(events, &self.budget),
        }
    }
}

async fn wake(readers: Vec<Waker>) {
    for some in readers.chunks(WAKES) {
        some.iter().for_each(Waker::wake_by_ref);
        yield_now().await;
    }
}

impl Member {
    /// `None` if its connection or its credential has gone.
    fn if_authorized(&self) -> Option<Arc<Subscriber>> {
        let subscriber = self.subscriber.upgrade();
        subscriber.filter(|it| !it.credential.is_removed())
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        if let Some(reader) = self.subscriber.upgrade().and_then(|it| it.unsubscribe()) {
            reader.wake();
        }
    }
}

#[cfg(test)]
mod tests;
