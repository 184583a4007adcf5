//! A recorder, a dispatcher and the model service, joined as the loop joins them. It checks the
//! rules that hold at every moment.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use rand::SeedableRng;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::model_service::{ModelService, environment_of};
use crate::context::Context;
use crate::error::SourceError;
use crate::eval::{EvalError, Outcome};
use crate::events::delivery::collector::Collector;
use crate::events::delivery::dispatcher::batch::MAX_REQUEST_BYTES;
use crate::events::delivery::dispatcher::*;
use crate::events::{Evaluation, Recorder, RecorderSettings};
use crate::retry::{Action, Filter, RetryPolicy};

pub(super) const GRACE: Duration = Duration::from_millis(4750);
/// As the relay has it.
pub(super) const MAX_REQUESTS: usize = 1024;
pub(super) const FIRST_KEY: &str = "live/first";

pub(super) fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

struct DueAnswer {
    due: Instant,
    number: u64,
    batch: u64,
    is_forwarded: bool,
    result: Result<(), SourceError>,
}

pub(super) struct DeliveryRig {
    pub(super) dispatcher: Dispatcher,
    pub(super) service: ModelService,
    pub(super) now: Instant,
    pub(super) key: Arc<ArcSwap<SdkKey>>,
    /// Events and evaluations together.
    pub(super) recorded: u64,
    pub(super) requests: u64,
    pub(super) most_at_once: usize,
    pub(super) notices: u64,
    collector: Collector,
    context: Context,
    answers: Vec<DueAnswer>,
    server_wait_end: Instant,
    flushes: u64,
}

impl DeliveryRig {
    /// With the default timers.
    pub(super) fn new(seed: u64, capacity: usize) -> Self {
        let retry = Doubling::new(secs(1), secs(30));
        let policy = RetryPolicy::new().filter(Filter::new(Action::ReducePageSize).status([413]));
        let rules = DispatchRules {
            key_refusals: &[401],
            timing: Timing {
                flush: secs(5),
                forget_contexts: secs(300),
                has_timers: true,
            },
            capacity,
            retrier: Retrier::new(policy, retry, Doubling::new(secs(300), secs(3600))),
            split_waits: retry,
        };
        let recorder = Recorder::new(RecorderSettings {
            capacity,
            context_keys_capacity: 0,
            omit_anonymous_contexts: true,
            ..RecorderSettings::default()
        });
        let (first_key, now) = (SdkKey::parse(FIRST_KEY).unwrap(), Instant::now());
        let key = Arc::new(ArcSwap::from_pointee(first_key.clone()));
        let mut dispatcher = Dispatcher::new(rules, first_key, Jitter::seeded(seed));
        dispatcher.start(now);
        Self {
            dispatcher,
            service: ModelService::new(SeedableRng::seed_from_u64(seed)),
            now,
            collector: Collector::new(Arc::new(recorder), Arc::clone(&key)),
            key,
            recorded: 0,
            requests: 0,
            most_at_once: 0,
            notices: 0,
            context: Context::builder("u").anonymous(true).build().unwrap(),
            answers: Vec::new(),
            server_wait_end: now,
            flushes: 0,
        }
    }

    /// Records numbered custom events and evaluations, named for the environment and `word`.
    pub(super) fn record(&mut self, word: &str, events: u64, evaluations: u64) {
        for number in self.recorded..self.recorded + events {
            let recorder = &self.collector.recorder;
            recorder.custom(&self.context, &self.name(word), &number.into(), None);
        }
        self.recorded += events;
        (0..evaluations).for_each(|_| self.evaluate(word, &Value::Null));
    }

    pub(super) fn evaluate(&mut self, word: &str, default: &Value) {
        self.collector.recorder.evaluation(&Evaluation {
            key: &self.name(word),
            flag: None,
            context: &self.context,
            outcome: Outcome::error(EvalError::FlagNotFound),
            default: &|| default.clone(),
            is_override: false,
            with_reason: false,
            prerequisite_of: None,
        });
        self.recorded += 1;
    }

    /// Takes a batch of one numbered event from another SDK.
    pub(super) fn forward(&mut self, word: &str) {
        let events = json!([{"key": self.name(word), "data": self.recorded}]);
        let room = super::super::HeldBytes::default().claim(1, 1).unwrap();
        self.recorded += 1;
        self.tell(DeliveryInput::Forwarded(Forwarded {
            max_splits: None,
            key: SdkKey::clone(&self.key.load()),
            envelope: Envelope::new(HeaderMap::new(), room),
            json: events.to_string().into_bytes().into(),
            events: 1,
            max_requests: MAX_REQUESTS,
        }));
    }

    pub(super) fn flush(&mut self) {
        self.flushes += 1;
        self.tell(DeliveryInput::Flush(self.flushes));
    }

    pub(super) fn is_flushed(&self) -> bool {
        self.progress().settled_flush >= self.flushes
    }

    pub(super) fn change_key(&mut self, key: &str) {
        self.collector
            .change_key(&self.key, SdkKey::parse(key).unwrap());
        self.tell(DeliveryInput::KeyChanged);
    }

    /// The flag service says which environment the key in force opens.
    pub(super) fn learn_environment(&self) {
        let key = self.key.load();
        key.set_environment_id(environment_of(key.expose()));
    }

    pub(super) fn progress(&self) -> Progress {
        self.dispatcher.progress(self.now)
    }

    pub(super) fn dropped(&self) -> u64 {
        self.progress().totals.dropped + self.collector.recorder.dropped()
    }

    pub(super) fn tell(&mut self, input: DeliveryInput) {
        self.dispatcher.handle(self.now, input);
        self.take_steps();
    }

    pub(super) fn pass(&mut self, time: Duration) {
        let end = self.now + time;
        while !self.dispatcher.is_finished() {
            let answers = self.answers.iter().map(|answer| answer.due);
            let next = answers.chain(self.dispatcher.next_deadline(self.now)).min();
            self.now = next.unwrap().min(end);
            let due = self
                .answers
                .iter()
                .position(|answer| answer.due <= self.now);
            match due.map(|place| self.answers.remove(place)) {
                Some(answer) => self.hear(answer),
                None if next > Some(end) => return,
                None => self.take_steps(),
            }
        }
    }

    /// Closes, and checks that everything was delivered or counted as dropped.
    pub(super) fn close(&mut self) {
        self.tell(DeliveryInput::Close(GRACE));
        self.pass(GRACE);
        assert!(self.dispatcher.is_finished());
        let totals = self.progress().totals;
        let sent = totals.events_sent + totals.evaluations_sent;
        assert_eq!(sent + self.dropped(), self.recorded);
        // What was taken with no answer may have been given up, in whole or in part.
        let taken = self.service.events.len() as u64 + self.service.evaluations;
        let in_doubt: u64 = self.service.unacknowledged.values().sum();
        assert!(
            (sent..=sent + in_doubt).contains(&taken),
            "{sent} sent, {taken} taken"
        );
    }

    fn name(&self, word: &str) -> String {
        format!("{}/{word}", environment_of(self.key.load().expose()))
    }

    fn hear(&mut self, answer: DueAnswer) {
        let response = answer
            .result
            .as_ref()
            .err()
            .and_then(|error| error.response.as_ref());
        if let Some(wait) = response.and_then(|response| response.retry_after) {
            self.server_wait_end = self.server_wait_end.max(self.now + wait);
        }
        let totals = |rig: &Self| {
            let totals = rig.progress().totals;
            totals.events_sent + totals.evaluations_sent
        };
        let before = totals(self);
        let input = DeliveryInput::Answered(answer.number, answer.result);
        self.dispatcher.handle(self.now, input);
        let acknowledged = totals(self) - before;
        if let Some(taken) = self.service.unacknowledged.get_mut(&answer.batch) {
            *taken = taken.checked_sub(acknowledged).unwrap();
        }
        self.take_steps();
    }

    fn take_steps(&mut self) {
        for _ in 0..2 * MAX_REQUESTS {
            match self.dispatcher.next_step(self.now) {
                None => return,
                Some(DeliveryStep::Collect) => {
                    let input = DeliveryInput::Collected(self.collector.collect());
                    self.dispatcher.handle(self.now, input);
                }
                Some(DeliveryStep::Send(post)) => self.send(&post),
                Some(DeliveryStep::Log(_)) => self.notices += 1,
                Some(DeliveryStep::ForgetContexts) => {}
            }
        }
        panic!("the dispatcher does not settle");
    }

    fn send(&mut self, post: &Post) {
        assert!(
            self.now >= self.server_wait_end,
            "the server's wait was cut short"
        );
        let is_forwarded = post.sender_headers.is_some();
        let is_alone = || self.answers.iter().all(|answer| answer.is_forwarded);
        assert!(is_forwarded || is_alone() || self.dispatcher.is_closing());
        assert!(post.json.len() <= MAX_REQUEST_BYTES);
        self.requests += 1;
        let (result, latency) = self.service.answer(post);
        self.answers.push(DueAnswer {
            due: self.now + latency,
            number: post.number,
            batch: post.batch,
            is_forwarded,
            result,
        });
        self.most_at_once = self.most_at_once.max(self.answers.len());
    }
}
