use std::time::SystemTime;

use serde_json::{Value, json};

use crate::client::CustomEvent;
use crate::context::Context;
use crate::duration::unix_millis;
use crate::events::RecorderSettings;
use crate::events::buffer::MAX_HELD_BYTES;
use crate::test_support::{Rig, flag, needing, user};

/// A rig with the flag `f`, to which the user `a` is already known.
fn rig_with(members: Value) -> Rig {
    let rig = Rig::new(json!({"flags": {"f": flag(members)}}));
    rig.recorder.identify(&user("a"));
    rig.recorder.drain();
    rig
}

#[test]
fn prerequisites_come_first_and_share_the_wish_for_a_reason() {
    let rig = Rig::new(json!({"flags": {
        "f": flag(json!({"trackEvents": true, "prerequisites": [{"key": "p", "variation": 0}]})),
        "p": flag(json!({"trackEvents": true, "version": 3, "on": false, "offVariation": null})),
    }}));
    rig.view(&user("a")).variation_detail("f", true);
    let context = json!({"kind": "user", "key": "a"});
    let expected = [
        json!({"kind": "index", "context": context}),
        json!({
            "kind": "feature", "context": context, "key": "p", "version": 3, "value": null,
            "default": null, "prereqOf": "f", "reason": {"kind": "OFF"},
        }),
        json!({
            "kind": "feature", "context": context, "key": "f", "version": 1, "variation": 1,
            "value": false, "default": true,
            "reason": {"kind": "PREREQUISITE_FAILED", "prerequisiteKey": "p"},
        }),
    ];
    assert_eq!(rig.events(), expected);
}

#[test]
fn only_an_experiment_adds_a_reason_that_was_not_asked_for() {
    let reasons = |members| {
        let rig = rig_with(members);
        rig.read("f", &user("a"), false);
        Value::from_iter(
            rig.events()
                .iter()
                .map(|event| event["reason"]["kind"].clone()),
        )
    };
    assert_eq!(reasons(json!({})), json!([]));
    assert_eq!(reasons(json!({"trackEvents": true})), json!([null]));
    assert_eq!(
        reasons(json!({"trackEventsFallthrough": true})),
        json!(["FALLTHROUGH"])
    );
    assert_eq!(
        reasons(json!({"trackEventsFallthrough": true, "on": false})),
        json!([])
    );
    assert_eq!(
        reasons(json!({"rules": [{"variation": 0, "trackEvents": true}]})),
        json!(["RULE_MATCH"])
    );
}

#[test]
fn a_read_of_the_wrong_type_is_still_tracked_and_reports_the_default() {
    let rig = rig_with(json!({"trackEventsFallthrough": true}));
    rig.read("f", &user("a"), 7);
    let [event] = &rig.events()[..] else { panic!() };
    assert_eq!((&event["value"], event.get("variation")), (&json!(7), None));
    assert_eq!(event["reason"]["errorKind"], "WRONG_TYPE");
}

#[test]
fn debugging_ends_by_whichever_clock_is_ahead() {
    let now = unix_millis(SystemTime::now());
    let hour = 3_600_000;
    for (until, server_time, events) in [
        (now + hour, now, 1),
        (now - hour, 0, 0),
        (now + hour, now + hour, 0),
    ] {
        let rig = rig_with(json!({"debugEventsUntilDate": until}));
        rig.recorder.set_server_time(server_time);
        rig.read("f", &user("a"), false);
        assert_eq!(rig.kinds(), vec!["debug"; events]);
    }
}

#[test]
fn sampling_thins_events_and_never_counts() {
    for (ratio, expected) in [(0, 0..1), (-1, 0..1), (4, 700..1300)] {
        let rig = rig_with(json!({"trackEvents": true, "samplingRatio": ratio}));
        (0..4000).for_each(|_| assert!(rig.read("f", &user("a"), false)));
        let drained = rig.recorder.drain();
        assert!(
            expected.contains(&drained.events.len()),
            "{}",
            drained.events.len()
        );
        assert!(
            drained
                .events
                .iter()
                .all(|event| event.get().contains(r#""samplingRatio":4"#))
        );
        assert_eq!(drained.summary.evaluations(), 4000);
    }
}

#[test]
fn a_custom_event_has_only_what_it_was_given() {
    let rig = rig_with(json!({}));
    let sale = || CustomEvent::new("sale");
    for (event, mut expected) in [
        (sale(), json!({})),
        (
            sale().data(false).metric(0.0),
            json!({"data": false, "metricValue": 0.0}),
        ),
        (sale().metric(f64::NAN), json!({})),
    ] {
        rig.reader.track(event, &user("a"));
        expected["kind"] = json!("custom");
        expected["key"] = json!("sale");
        expected["context"] = json!(user("a"));
        assert_eq!(rig.events(), [expected]);
    }
}

#[test]
fn a_full_buffer_drops_the_newest_and_goes_on_counting() {
    let settings = RecorderSettings {
        capacity: 2,
        ..RecorderSettings::default()
    };
    let rig = Rig::with(json!({"flags": {"f": needing(&[])}}), settings, Vec::new());
    for key in ["a", "b", "c", "d"] {
        rig.read("f", &user(key), false);
    }
    let drained = rig.recorder.drain();
    assert!(matches!(&drained.events[..], [_, second] if second.get().contains(r#""key":"b""#)));
    assert_eq!(
        (drained.summary.evaluations(), rig.recorder.dropped()),
        (4, 2)
    );

    (0..4).for_each(|_| rig.recorder.identify(&user("a")));
    assert_eq!((rig.events().len(), rig.recorder.dropped()), (2, 4));
}

#[test]
fn the_limit_on_bytes_counts_a_shared_context_once_in_memory_and_each_time_as_text() {
    let rig = rig_with(json!({}));
    rig.recorder.set_backlog(MAX_HELD_BYTES - 35_000);
    let large = || {
        Context::builder("a")
            .name("x".repeat(10_000))
            .build()
            .unwrap()
    };
    (0..5).for_each(|_| rig.recorder.identify(&large()));
    assert_eq!((rig.recorder.dropped(), rig.events().len()), (2, 3));

    let shared = large();
    (0..5).for_each(|_| rig.recorder.identify(&shared));
    assert_eq!(rig.recorder.dropped(), 2);
    assert_eq!((rig.events().len(), rig.recorder.dropped()), (3, 4));
}

#[test]
fn closing_keeps_what_was_recorded_and_takes_no_more() {
    let rig = rig_with(json!({}));
    rig.recorder.identify(&user("b"));
    rig.recorder.close();
    assert!(rig.read("f", &user("c"), false));
    rig.reader.track("late".into(), &user("c"));
    let drained = rig.recorder.drain();
    assert!(drained.events.len() == 1 && drained.summary.is_empty());
}
