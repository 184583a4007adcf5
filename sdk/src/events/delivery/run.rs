//! The loop that collects recorded events and delivers them, one request at a time.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at};

use super::DeliveryHandle;
use super::handle::{Asked, Progress};
use super::outbox::Outbox;
use super::sender::Sender;
use crate::duration::{rounded, unix_millis};
use crate::error::SourceError;
use crate::events::Recorder;
use crate::logging;
use crate::retry::{Action, Jitter, Retrier};
use crate::runtime::{Latch, blocking, until};

#[derive(Clone, Copy, Debug)]
pub(super) struct Timing {
    pub(super) flush: Duration,
    pub(super) forget_contexts: Duration,
    pub(super) has_timers: bool,
}

#[derive(Debug)]
pub(crate) struct DeliveryLoop {
    recorder: Arc<Recorder>,
    sender: Sender,
    retrier: Retrier,
    jitter: Jitter,
    timing: Timing,
    outbox: Outbox,
    requests: watch::Receiver<Asked>,
    seen: Asked,
    progress: watch::Sender<Progress>,
    wait: Option<Wait>,
    /// Set from a failure until the next success.
    last_error: Option<SourceError>,
    last_batch_size: usize,
}

#[derive(Clone, Copy, Debug)]
struct Wait {
    end: Instant,
    /// The part of it that the server asked for.
    server_end: Option<Instant>,
    is_park: bool,
}

impl DeliveryLoop {
    pub(super) fn new(
        recorder: Arc<Recorder>,
        sender: Sender,
        retrier: Retrier,
        jitter: Jitter,
        timing: Timing,
    ) -> (Self, DeliveryHandle) {
        let (requester, requests) = watch::channel(Asked::default());
        let (progress, observer) = watch::channel(Progress::default());
        let handle = DeliveryHandle::new(Arc::clone(&recorder), requester, observer);
        let delivery_loop = Self {
            recorder,
            sender,
            retrier,
            jitter,
            timing,
            outbox: Outbox::default(),
            requests,
            seen: Asked::default(),
            progress,
            wait: None,
            last_error: None,
            last_batch_size: 0,
        };
        (delivery_loop, handle)
    }

    /// Delivers until `shutdown`, and then makes a last attempt, which the caller ends after `grace`.
    pub(crate) async fn run(mut self, shutdown: &Latch, grace: Duration) {
        let Timing {
            flush,
            forget_contexts,
            has_timers,
        } = self.timing;
        let mut flush_timer = has_timers.then(|| every(flush));
        let mut forget_at = Instant::now() + forget_contexts;
        let mut is_due = false;
        loop {
            if is_due && self.outbox.has_room() {
                self.collect().await;
                is_due = false;
            }
            if forget_at <= Instant::now() {
                self.recorder.forget_contexts();
                forget_at = Instant::now() + forget_contexts;
            }
            self.publish();
            let has_batch = self.outbox.next().is_some();
            tokio::select! {
                biased;
                () = shutdown.released() => break,
                Ok(()) = self.requests.changed() => {
                    let latest = *self.requests.borrow_and_update();
                    is_due |= latest.flushes != self.seen.flushes;
                    if latest.retries != self.seen.retries {
                        self.end_own_wait();
                    }
                    self.seen = latest;
                }
                () = tick(&mut flush_timer) => is_due = true,
                () = until(has_timers.then_some(forget_at)) => {}
                () = sit_out(self.wait), if has_batch => drop(self.send_next().await),
            }
        }
        self.finish(Instant::now() + grace).await;
    }

    /// Gives each batch one attempt. Only a wait that the server asked for is sat out, and only if
    /// it ends in time.
    async fn finish(&mut self, deadline: Instant) {
        self.collect_last();
        self.end_own_wait();
        while let Some(batch) = self.outbox.next().map(|batch| batch.id)
            && self.wait.is_none_or(|wait| wait.end < deadline)
        {
            sit_out(self.wait).await;
            if self.send_next().await == Some(Action::Park) {
                break;
            }
            self.end_own_wait();
            if self.wait.is_none() {
                self.outbox.abandon(batch);
            }
        }
    }

    async fn collect(&mut self) {
        let recorder = Arc::clone(&self.recorder);
        let drained = blocking(move || recorder.drain()).await;
        self.last_batch_size = self.outbox.add(drained, self.seen.flushes);
    }

    /// On this thread: if closing were cut short meanwhile, the events would vanish uncounted.
    fn collect_last(&mut self) {
        self.recorder.close();
        self.outbox.add(self.recorder.drain(), u64::MAX);
    }

    /// Gives the action taken, if the attempt failed.
    async fn send_next(&mut self) -> Option<Action> {
        let batch = self.outbox.next()?;
        let result = match batch.to_json() {
            Ok(json) => self.sender.post_events(batch.id, json).await,
            Err(error) => Err(SourceError::invalid_data(error)),
        };
        let action = match result {
            Ok(server_time) => {
                server_time.inspect(|time| self.recorder.set_server_time(unix_millis(*time)));
                self.succeeded();
                None
            }
            Err(error) => Some(self.failed(error)),
        };
        // Only now: a batch on its first way out must not take room from events recorded meanwhile.
        self.recorder.set_backlog(self.outbox.waiting_events());
        action
    }

    fn succeeded(&mut self) {
        self.outbox.delivered();
        self.retrier.reset();
        self.wait = None;
        if self.last_error.take().is_some() {
            logging::info!("events are being delivered again");
        }
    }

    fn failed(&mut self, error: SourceError) -> Action {
        let now = Instant::now();
        let verdict = self.retrier.failed(error, &mut self.jitter);
        let (error, is_park) = (verdict.error, verdict.action == Action::Park);
        let server_end = verdict.server_wait.map(|wait| now + wait);
        self.wait = Some(Wait {
            end: now + verdict.wait,
            server_end,
            is_park,
        });
        if verdict.action == Action::ReducePageSize {
            self.outbox.too_large();
            return verdict.action;
        }
        self.outbox.failed(error.status_code());
        if is_park {
            logging::warn!(%error, "event delivery is parked for {}", rounded(verdict.wait));
        } else if self.last_error.is_none() {
            logging::warn!(%error, "event delivery failed; the events are kept");
        }
        self.last_error = Some(error);
        verdict.action
    }

    fn end_own_wait(&mut self) {
        let server_end = self.wait.and_then(|wait| wait.server_end);
        self.wait = server_end.map(|end| Wait {
            end,
            server_end,
            is_park: false,
        });
    }

    fn publish(&self) {
        let wait = self.wait.filter(|_| self.outbox.next().is_some());
        self.progress.send_replace(Progress {
            totals: self.outbox.totals,
            waiting_events: self.outbox.waiting_events(),
            seen_flush: self.seen.flushes,
            settled_flush: self.outbox.settled_flush(),
            held_until: wait.map(|wait| wait.end),
            is_parked: wait.is_some_and(|wait| wait.is_park),
            last_error: self.last_error.clone(),
            last_batch_size: self.last_batch_size,
        });
    }
}

/// However delivery ends, whatever it still holds is counted as lost.
impl Drop for DeliveryLoop {
    fn drop(&mut self) {
        self.collect_last();
        while let Some(batch) = self.outbox.next().map(|batch| batch.id) {
            self.outbox.abandon(batch);
        }
        self.publish();
    }
}

pub(super) fn every(period: Duration) -> Interval {
    let mut timer = interval_at(Instant::now() + period, period);
    timer.set_missed_tick_behavior(MissedTickBehavior::Delay);
    timer
}

async fn tick(timer: &mut Option<Interval>) {
    match timer {
        Some(timer) => drop(timer.tick().await),
        None => pending().await,
    }
}

async fn sit_out(wait: Option<Wait>) {
    if let Some(wait) = wait.filter(|wait| wait.end > Instant::now()) {
        until(Some(wait.end)).await;
    }
}
