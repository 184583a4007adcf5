use std::collections::BTreeSet;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::Origin::{New, Old};
use super::migrator::Runner;
use super::*;
use crate::test_support::{Rig, flag, serving, user};

const SERIAL: Runner = Runner {
    read_order: ReadOrder::Serial,
    track_latency: false,
    track_errors: true,
};

/// Two systems that answer with their own names, and the flag `move` that chooses between them.
struct Systems {
    rig: Rig,
    failing: Option<Origin>,
    /// `o` or `n` when a call starts, and `.` when it ends.
    calls: Mutex<String>,
}

impl Systems {
    fn new(flag: Value) -> Self {
        Self {
            rig: Rig::new(json!({"flags": {"move": flag}})),
            failing: None,
            calls: Mutex::default(),
        }
    }

    fn at(stage: &str) -> Self {
        Self::new(serving(json!(stage)))
    }

    fn start(&self) -> (Stage, Tracker) {
        Tracker::start(&self.rig.reader, "move", &user("a"), Stage::Off)
    }

    async fn call(&self, origin: Origin) -> Result<Origin, Origin> {
        self.calls
            .lock()
            .push(if origin == Old { 'o' } else { 'n' });
        tokio::task::yield_now().await;
        self.calls.lock().push('.');
        if self.failing == Some(origin) {
            Err(origin)
        } else {
            Ok(origin)
        }
    }

    async fn read(&self, runner: Runner) -> Result<Origin, Origin> {
        let in_order = |old: &Origin, new: &Origin| (*old, *new) == (Old, New);
        runner
            .read(
                self.start(),
                || self.call(Old),
                || self.call(New),
                Some(in_order),
            )
            .await
    }

    async fn write(&self) -> Written<Origin, Origin> {
        SERIAL
            .write(self.start(), || self.call(Old), || self.call(New))
            .await
    }

    fn take_calls(&self) -> String {
        std::mem::take(&mut self.calls.lock())
    }

    /// The last `migration_op` event, or null.
    fn event(&self) -> Value {
        let mut events = self.rig.events().into_iter();
        events
            .rfind(|event| event["kind"] == "migration_op")
            .unwrap_or_default()
    }
}

#[tokio::test]
async fn each_stage_calls_its_systems_in_order() {
    for (stage, answer, reads, writes) in [
        ("off", Old, "o.", "o."),
        ("dualwrite", Old, "o.", "o.n."),
        ("shadow", Old, "o.n.", "o.n."),
        ("live", New, "n.o.", "n.o."),
        ("rampdown", New, "n.", "n.o."),
        ("complete", New, "n.", "n."),
    ] {
        let systems = Systems::at(stage);
        assert_eq!(
            (systems.read(SERIAL).await, &*systems.take_calls()),
            (Ok(answer), reads)
        );
        assert_eq!(
            (systems.write().await.authoritative, &*systems.take_calls()),
            (Ok(answer), writes)
        );
    }
}

#[tokio::test]
async fn reads_overlap_or_take_either_order_as_asked() {
    let systems = Systems::at("live");
    for (read_order, expected) in [
        (ReadOrder::Concurrent, &["no.."][..]),
        (ReadOrder::Random, &["n.o.", "o.n."]),
    ] {
        let mut orders = BTreeSet::new();
        for _ in 0..64 {
            assert_eq!(
                systems
                    .read(Runner {
                        read_order,
                        ..SERIAL
                    })
                    .await,
                Ok(New)
            );
            orders.insert(systems.take_calls());
        }
        assert_eq!(Vec::from_iter(orders), expected);
    }
}

#[tokio::test]
async fn a_failed_authoritative_write_skips_the_other() {
    let mut systems = Systems::at("live");
    for (failing, authoritative, other) in [(New, Err(New), None), (Old, Ok(New), Some(Err(Old)))] {
        systems.failing = Some(failing);
        assert_eq!(
            systems.write().await,
            Written {
                authoritative,
                other
            }
        );
    }
}

#[tokio::test]
async fn the_event_says_what_happened() {
    let mut systems = Systems::at("live");
    assert_eq!(systems.read(SERIAL).await, Ok(New));
    let invoked = json!({"key": "invoked", "values": {"old": true, "new": true}});
    let expected = json!({
        "kind": "migration_op", "operation": "read", "context": {"kind": "user", "key": "a"},
        "evaluation": {
            "key": "move", "value": "live", "default": "off", "variation": 0, "version": 1,
            "reason": {"kind": "FALLTHROUGH"},
        },
        "measurements": [invoked, {"key": "consistent", "value": true}],
    });
    assert_eq!(systems.event(), expected);

    systems.failing = Some(New);
    assert_eq!(systems.read(SERIAL).await, Err(New));
    assert_eq!(
        systems.event()["measurements"],
        json!([invoked, {"key": "error", "values": {"new": true}}])
    );

    let timed = Runner {
        track_latency: true,
        track_errors: false,
        ..SERIAL
    };
    assert_eq!(systems.read(timed).await, Err(New));
    let measurements = systems.event()["measurements"].take();
    assert!(measurements[1]["values"]["old"].is_number() && measurements[2].is_null());
}

#[test]
fn a_value_that_is_no_stage_gives_the_default() {
    for value in [json!("LIVE"), json!(true), json!({"live": null})] {
        let systems = Systems::new(serving(value));
        let (stage, tracker) = systems.start();
        tracker.invoked(Old);
        tracker.finish(Operation::Write);
        let reason = json!({"kind": "ERROR", "errorKind": "WRONG_TYPE"});
        let expected = json!({"key": "move", "value": "off", "default": "off", "version": 1, "reason": reason});
        assert_eq!(
            (stage, &systems.event()["evaluation"]),
            (Stage::Off, &expected)
        );
    }
}

#[tokio::test]
async fn ratios_of_zero_stop_the_comparison_and_the_event() {
    let unchecked = Systems::new(flag(
        json!({"variations": ["live"], "migration": {"checkRatio": 0}}),
    ));
    unchecked.start().1.consistency(|| unreachable!());
    let unsampled = Systems::new(flag(json!({"variations": ["live"], "samplingRatio": 0})));
    assert_eq!(
        (unsampled.read(SERIAL).await, unsampled.event()),
        (Ok(New), Value::Null)
    );
}

#[test]
fn contradictory_measurements_send_no_event() {
    let systems = Systems::at("live");
    let mistakes: [fn(&Tracker); 3] = [
        |tracker| tracker.error(New),
        |tracker| tracker.latency(New, Duration::ZERO),
        |tracker| tracker.consistency(|| true),
    ];
    for mistake in mistakes {
        let (_, tracker) = systems.start();
        tracker.invoked(Old);
        mistake(&tracker);
        tracker.finish(Operation::Read);
    }
    systems.start().1.finish(Operation::Read);
    assert_eq!(systems.event(), Value::Null);
}
