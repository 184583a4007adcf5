use std::collections::HashMap;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde_json::Value;

use super::*;
use crate::context::Context;
use crate::eval::{EvalError, Outcome};
use crate::events::{Evaluation, Recorder, RecorderSettings};

const CAPACITY: usize = 50;

/// A recorder and an outbox, joined as the delivery_loop joins them.
struct Rig {
    recorder: Recorder,
    outbox: Outbox,
    recorded: u64,
    bodies: HashMap<Uuid, String>,
}

impl Rig {
    fn new() -> Self {
        let recorder = Recorder::new(RecorderSettings {
            capacity: CAPACITY,
            omit_anonymous_contexts: true,
            ..RecorderSettings::default()
        });
        Self {
            recorder,
            outbox: Outbox::default(),
            recorded: 0,
            bodies: HashMap::new(),
        }
    }

    /// Records custom events and evaluations, all called `key`, and collects them if there is room.
    fn record(&mut self, key: &str, events: u64, evaluations: u64) {
        let context = Context::builder("u").anonymous(true).build().unwrap();
        (0..events).for_each(|_| self.recorder.custom(&context, key, &Value::Null, None));
        let evaluation = Evaluation {
            key,
            flag: None,
            context: &context,
            outcome: Outcome::error(EvalError::FlagNotFound),
            default: &|| Value::Null,
            with_reason: false,
            prerequisite_of: None,
        };
        (0..evaluations).for_each(|_| self.recorder.evaluation(&evaluation));
        self.recorded += events + evaluations;
        if self.outbox.has_room() {
            let flush = self.outbox.collected_flush + 1;
            self.outbox.add(self.recorder.drain(), flush);
        }
    }

    /// Sends the next batch, if there is one, to a service that gives a status for its body.
    fn send(&mut self, service: impl FnOnce(&str) -> u16) {
        let Some(batch) = self.outbox.next() else {
            return;
        };
        let body = String::from_utf8(batch.to_json().unwrap()).unwrap();
        assert_eq!(self.bodies.entry(batch.id).or_insert(body.clone()), &body);
        match service(&body) {
            202 => self.outbox.delivered(),
            413 => self.outbox.too_large(),
            status => self.outbox.failed(Some(status)),
        }
        self.recorder.set_backlog(self.outbox.waiting_events());
    }

    /// Runs until nothing waits, and gives the events and evaluations sent and the outbox's drops.
    fn settle(&mut self, service: impl Fn(&str) -> u16) -> (u64, u64, u64) {
        for _ in 0..1000 {
            self.record("", 0, 0);
            self.send(&service);
        }
        let Totals {
            events_sent,
            evaluations_sent,
            dropped,
        } = self.outbox.totals;
        let lost = dropped + self.recorder.dropped();
        assert_eq!(events_sent + evaluations_sent + lost, self.recorded);
        (events_sent, evaluations_sent, dropped)
    }
}

fn refusing(word: &'static str, status: u16) -> impl Fn(&str) -> u16 {
    move |body| if body.contains(word) { status } else { 202 }
}

#[test]
fn a_long_outage_takes_bounded_room_and_loses_no_count() {
    let mut rig = Rig::new();
    for round in 0..5000 {
        rig.record(&format!("flag-{}", round % 7), 3, 2);
        // Now and then one request gets through, which must not turn the outbox against the rest.
        rig.send(|_| if round % 500 == 499 { 202 } else { 503 });
        assert!(rig.outbox.batches.len() <= MAX_WAITING_BATCHES);
        assert!(rig.outbox.waiting_events() <= 2 * CAPACITY);
    }
    let (events, evaluations, dropped) = rig.settle(|_| 202);
    assert!(events >= CAPACITY as u64);
    assert_eq!((evaluations, dropped), (10_000, 0));
}

#[test]
fn a_service_that_fails_at_random_loses_no_count() {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
    for failure_rate in [0.3, 0.6, 0.9] {
        let mut rig = Rig::new();
        for _ in 0..3000 {
            rig.record("flag", 1, 1);
            rig.send(|_| {
                if random.random_bool(failure_rate) {
                    503
                } else {
                    202
                }
            });
        }
        assert_eq!(rig.settle(|_| 202).1, 3000);
    }
}

#[test]
fn a_batch_lets_newer_ones_pass_after_five_failures() {
    let mut rig = Rig::new();
    rig.record("bad", 1, 0);
    for _ in 0..5 {
        rig.record("good", 1, 0);
        assert_eq!(rig.outbox.batches.len(), 1);
        rig.send(refusing("bad", 500));
    }
    rig.record("good", 1, 0);
    rig.send(refusing("bad", 500));
    assert_eq!(rig.outbox.totals.events_sent, 6);
    assert_eq!(rig.outbox.settled_flush(), 0);
    assert_eq!(rig.settle(|_| 202), (7, 0, 0));
    assert_eq!(rig.outbox.settled_flush(), rig.outbox.collected_flush);
}

#[test]
fn a_bad_batch_that_fills_the_capacity_does_not_keep_it() {
    let mut rig = Rig::new();
    rig.record("bad", CAPACITY as u64, 1);
    for _ in 0..20 {
        rig.record("good", 0, 1);
        (0..2).for_each(|_| rig.send(refusing("custom", 500)));
    }
    rig.record("good", 1, 0);
    assert_eq!(rig.settle(|_| 202), (1, 21, CAPACITY as u64));
}

#[test]
fn a_batch_refused_twice_is_dropped_and_its_summary_tried_alone() {
    for (word, expected) in [("custom", (0, 4, 3)), ("key", (0, 0, 7))] {
        let mut rig = Rig::new();
        rig.record("key", 3, 4);
        rig.send(refusing(word, 400));
        assert_eq!(rig.outbox.totals.dropped, 0);
        assert_eq!(rig.settle(refusing(word, 400)), expected);
        assert_eq!(rig.bodies.len(), 2);
    }
}

#[test]
fn only_what_is_too_large_by_itself_is_dropped() {
    let mut rig = Rig::new();
    // While this one waits, the rest gather into one batch.
    rig.record("first", 1, 0);
    rig.record("huge", 1, 5);
    (0..20).for_each(|flag| rig.record(&format!("small-{flag}"), 2, 1));
    assert_eq!(rig.settle(refusing("huge", 413)), (41, 20, 6));
    assert!(rig.bodies.len() < 30, "{} requests", rig.bodies.len());
}
