//! The loop that carries out the dispatcher's steps, and tells it what happens.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::watch;
use tokio::time::Instant;

use super::collector::Collector;
use super::dispatcher::{DeliveryInput, DeliveryStep, Dispatcher, Notice, Progress};
use super::forwarder::{EventForwarder, ForwardReceiver, ForwardSender};
use super::handle::RequestCounts;
use super::sender::Sender;
use super::{DeliveryHandle, Platform};
use crate::duration::{rounded, unix_millis};
use crate::error::SourceError;
use crate::logging;
use crate::runtime::{Latch, compute, until};

const MAX_SINGLE_TRY_REQUESTS: usize = 16;

#[derive(Debug)]
pub(crate) struct DeliveryLoop {
    dispatcher: Dispatcher,
    collector: Arc<Collector>,
    forward_receiver: ForwardReceiver,
    sender: Sender,
    requests: watch::Receiver<RequestCounts>,
    seen: RequestCounts,
    progress: watch::Sender<Progress>,
    successor: Arc<OnceLock<EventForwarder>>,
}

impl DeliveryLoop {
    pub(super) fn new(
        dispatcher: Dispatcher,
        collector: Collector,
        sender: Sender,
    ) -> (Self, DeliveryHandle) {
        let collector = Arc::new(collector);
        let (requester, requests) = watch::channel(RequestCounts::default());
        let (progress, observer) = watch::channel(Progress::default());
        let (forward_sender, forward_receiver) = ForwardSender::new(Arc::clone(&collector));
        let handle =
            DeliveryHandle::new(Arc::clone(&collector), forward_sender, requester, observer);
        let delivery_loop = Self {
            dispatcher,
            collector,
            forward_receiver,
            sender,
            requests,
            seen: RequestCounts::default(),
            progress,
            successor: Arc::clone(&handle.successor),
        };
        (delivery_loop, handle)
    }

    /// Delivers until `shutdown`, and then for up to `grace`.
    pub(crate) async fn run(mut self, shutdown: &Latch, grace: Duration) {
        let sender = self.sender.clone();
        let mut posts = FuturesUnordered::new();
        let mut single_tries = FuturesUnordered::new();
        self.dispatcher.start(Instant::now());
        loop {
            let mut now = Instant::now();
            while let Some(step) = self.dispatcher.next_step(now) {
                match step {
                    DeliveryStep::Collect => self.collect().await,
                    DeliveryStep::Send(post) => {
                        posts.push(async { (post.number, sender.post_events(post).await) });
                    }
                    DeliveryStep::ForgetContexts => self.collector.recorder.forget_contexts(),
                    DeliveryStep::Log(notice) => log(&notice, sender.platform),
                }
                now = Instant::now();
            }
            if self.dispatcher.is_finished() {
                return;
            }
            self.publish(now);
            let has_room = single_tries.len() < MAX_SINGLE_TRY_REQUESTS;
            tokio::select! {
                biased;
                () = shutdown.released(), if !self.dispatcher.is_closing() => match self.successor.get() {
                    Some(_) => return,
                    None => self.close(grace),
                },
                Some((number, result)) = posts.next() => self.answered(number, result),
                Ok(()) = self.requests.changed() => self.asked(),
                Some(_) = single_tries.next() => {}
                Some(post) = self.forward_receiver.single_tries.recv(), if has_room => {
                    if !self.dispatcher.is_paused(Instant::now()) {
                        single_tries.push(sender.post_once(post));
                    }
                }
                Some(batch) = self.forward_receiver.batches.recv() => {
                    self.handle(DeliveryInput::Forwarded(batch));
                    self.take_forwarded();
                }
                () = until(self.dispatcher.next_deadline(now)) => {}
            }
        }
    }

    fn handle(&mut self, input: DeliveryInput) {
        self.dispatcher.handle(Instant::now(), input);
    }

    fn take_forwarded(&mut self) {
        while let Ok(batch) = self.forward_receiver.batches.try_recv() {
            self.handle(DeliveryInput::Forwarded(batch));
        }
    }

    fn asked(&mut self) {
        let latest = *self.requests.borrow_and_update();
        // A flush waits for all that was forwarded before it.
        self.take_forwarded();
        if latest.keys != self.seen.keys {
            self.handle(DeliveryInput::KeyChanged);
        }
        if latest.retries != self.seen.retries {
            self.handle(DeliveryInput::RetryNow);
        }
        if latest.flushes != self.seen.flushes {
            self.handle(DeliveryInput::Flush(latest.flushes));
        }
        self.seen = latest;
    }

    fn answered(&mut self, number: u64, result: Result<Option<SystemTime>, SourceError>) {
        if let Ok(Some(time)) = result {
            self.collector.recorder.set_server_time(unix_millis(time));
        }
        self.handle(DeliveryInput::Answered(number, result.map(drop)));
    }

    fn close(&mut self, grace: Duration) {
        self.collector.recorder.close();
        self.forward_receiver.batches.close();
        self.forward_receiver.single_tries.close();
        self.take_forwarded();
        self.handle(DeliveryInput::Close(grace));
    }

    async fn collect(&mut self) {
        let collector = Arc::clone(&self.collector);
        // If closing were cut short while another thread had the events, they would go uncounted.
        let collections = if self.dispatcher.is_closing() {
            collector.collect()
        } else {
            compute(collector.size(), move || collector.collect()).await
        };
        self.handle(DeliveryInput::Collected(collections));
    }

    fn publish(&self, now: Instant) {
        let progress = self.dispatcher.progress(now);
        self.collector.recorder.set_backlog(progress.held_bytes);
        self.progress.send_replace(progress);
    }
}

/// However delivery ends, whatever it still holds goes to its successor or is counted as lost.
impl Drop for DeliveryLoop {
    fn drop(&mut self) {
        self.close(Duration::ZERO);
        self.handle(DeliveryInput::Collected(self.collector.collect()));
        if let Some(successor) = self.successor.get() {
            self.dispatcher.hand_over(|key, senders, id, json| {
                let headers = self.sender.batch_headers(senders, id);
                successor.take_over(key, &headers, json).is_ok()
            });
        }
        self.handle(DeliveryInput::Stopped);
        let now = Instant::now();
        while let Some(step) = self.dispatcher.next_step(now) {
            if let DeliveryStep::Log(notice) = step {
                log(&notice, self.sender.platform);
            }
        }
        self.publish(now);
    }
}

fn log(notice: &Notice, platform: Option<Platform>) {
    let platform = platform.map(Platform::name);
    match notice {
        Notice::Failing(error) => {
            logging::warn!(platform, %error, "event delivery failed; the events are kept");
        }
        Notice::Parked(error, wait) => {
            logging::warn!(platform, %error, "event delivery is parked for {}", rounded(*wait));
        }
        Notice::Recovered => logging::info!(platform, "events are being delivered again"),
        Notice::Lost(why, count) => logging::warn!(platform, count, "events are dropped: {why}"),
    }
}
