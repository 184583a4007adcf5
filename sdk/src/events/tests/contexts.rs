use std::collections::VecDeque;

use proptest::prelude::*;
use serde_json::{Value, json};

use crate::context::{AttributeRef, Context};
use crate::events::RecorderSettings;
use crate::events::seen::Seen;
use crate::migration::{Operation, Origin, Stage, Tracker};
use crate::test_support::{Rig, context, flag, seeded, user};

fn rig(change: impl FnOnce(&mut RecorderSettings)) -> Rig {
    let mut settings = RecorderSettings::default();
    change(&mut settings);
    let noisy = flag(json!({"trackEvents": true, "debugEventsUntilDate": 1_u64 << 50}));
    Rig::with(json!({"flags": {"noisy": noisy}}), settings, Vec::new())
}

/// Records an `index`, `feature`, `debug`, `identify`, `custom` and `migration_op` event.
fn one_of_each_kind(rig: &Rig, who: &Context) -> Vec<Value> {
    rig.read("noisy", who, false);
    rig.recorder.identify(who);
    rig.reader.track("sale".into(), who);
    let (_, tracker) = Tracker::start(&rig.reader, "move", who, Stage::Off);
    tracker.invoked(Origin::Old);
    tracker.finish(Operation::Read);
    rig.events()
}

fn user_and_anonymous_device(device: &str) -> Context {
    let device = json!({"key": device, "anonymous": true, "os": "ios"});
    context(json!({"kind": "multi", "user": {"key": "a", "name": "Ada"}, "device": device}))
}

#[test]
fn either_spelling_of_private_attributes_holds_in_every_form_of_a_context() {
    for spelling in [
        json!({"_meta": {"privateAttributes": ["email", "name"]}}),
        json!({"privateAttributeNames": ["email", "name"]}),
        json!({"privateAttributes": ["email", "name"]}),
        json!({"_meta": {"privateAttributeNames": ["email", "name"]}}),
        json!({"_meta": {"privateAttributes": ["/email"]}, "privateAttributeNames": ["name"]}),
    ] {
        let with = |mut fields: Value| {
            let spelling = spelling.as_object().unwrap().clone();
            fields.as_object_mut().unwrap().extend(spelling);
            fields
        };
        let member = json!({"key": "k", "email": "MARKER", "name": "MARKER", "country": "NO"});
        let mut of_a_kind = member.clone();
        of_a_kind["kind"] = "org".into();
        let open_feature =
            |fields| Context::from_open_feature(serde_json::from_value(fields).unwrap());
        let all = [
            context(with(member.clone())),
            context(with(of_a_kind)),
            context(json!({"kind": "multi", "org": with(member.clone())})),
            open_feature(with(member.clone())).unwrap(),
            open_feature(with(json!({"kind": "multi", "org": member}))).unwrap(),
        ];
        for who in all {
            let events = json!(one_of_each_kind(&rig(|_| {}), &who)).to_string();
            assert!(
                !events.contains("MARKER") && events.contains("NO"),
                "{events}"
            );
        }
    }
}

#[test]
fn an_entry_that_can_be_read_in_several_ways_hides_what_each_names() {
    for fields in [
        json!({"kind": "user", "a": {"b": "MARKER", "c": "Oslo"}, "privateAttributeNames": ["/a/b"]}),
        json!({"kind": "user", "/a/b": "MARKER", "c": "Oslo", "privateAttributes": ["/a/b"]}),
        json!({"kind": "user", "custom": {"z": "MARKER", "c": "Oslo"}, "privateAttributeNames": ["z"]}),
        json!({"custom": {"a": {"b": "MARKER", "c": "Oslo"}}, "privateAttributeNames": ["/a/b"]}),
        json!({"custom": {"z": "MARKER", "c": "Oslo"}, "_meta": {"privateAttributes": ["/custom/z"]}}),
    ] {
        let mut fields = fields.as_object().unwrap().clone();
        fields.insert("key".into(), "k".into());
        for who in [
            context(fields.clone().into()),
            Context::from_open_feature(fields).unwrap(),
        ] {
            let rig = rig(|_| {});
            rig.recorder.identify(&who);
            let event = rig.events()[0].to_string();
            assert!(
                !event.contains("MARKER") && event.contains("Oslo"),
                "{event}"
            );
        }
    }
}

#[test]
fn no_kind_of_event_holds_a_private_value() {
    let member = json!({
        "key": "k", "name": "MARKER", "own": "MARKER", "home": {"street": "MARKER", "city": "Oslo"},
        "_meta": {"privateAttributes": ["own", "/home/street"]},
    });
    let who = context(json!({"kind": "multi", "user": member, "org": member}));
    for all_private in [false, true] {
        let rig = rig(|settings| {
            settings.all_attributes_private = all_private;
            settings.private_attributes = vec!["name".into()];
        });
        let events = one_of_each_kind(&rig, &who);
        assert_eq!(events.len(), 6);
        for event in events.iter().map(Value::to_string) {
            assert!(
                !event.contains("MARKER") && !event.contains("privateAttributes"),
                "{event}"
            );
            assert_eq!(event.contains("Oslo"), !all_private);
        }
    }
}

#[test]
fn only_what_was_removed_is_listed_and_only_once() {
    let private = [
        "/a/b", "a", "/c/d/e", "/c/d", "/c/d", "/list/0", "/~1ssn", "key", "absent", "//",
    ];
    let rig = rig(|settings| settings.private_attributes = private.map(AttributeRef::new).into());
    rig.recorder.identify(&context(json!({
        "kind": "multi",
        "user": {"key": "u", "a": {"b": 1}, "c": {"d": {"e": 1}}, "list": [1], "/ssn": 1, "x": 1},
        "org": {"key": "o", "x": 1, "_meta": {"privateAttributes": ["/x"]}},
    })));
    let expected = json!({
        "kind": "multi",
        "user": {"key": "u", "c": {}, "list": [1], "x": 1, "_meta": {"redactedAttributes": ["a", "/c/d", "/~1ssn"]}},
        "org": {"key": "o", "_meta": {"redactedAttributes": ["x"]}},
    });
    assert_eq!(rig.events()[0]["context"], expected);
}

#[test]
fn each_kind_of_event_treats_anonymous_members_its_own_way() {
    let who = user_and_anonymous_device("d");
    let whole = json!(who);
    let mut stripped = whole.clone();
    stripped["device"] =
        json!({"key": "d", "anonymous": true, "_meta": {"redactedAttributes": ["os"]}});
    let without = json!({"kind": "user", "key": "a", "name": "Ada"});
    for (omit, described) in [(false, &whole), (true, &without)] {
        let events = one_of_each_kind(
            &rig(|settings| settings.omit_anonymous_contexts = omit),
            &who,
        );
        let contexts: Vec<_> = events.iter().map(|event| &event["context"]).collect();
        assert_eq!(
            contexts,
            [
                described, &stripped, &whole, described, &stripped, &stripped
            ]
        );
    }
}

#[test]
fn omitted_members_play_no_part_in_what_is_new() {
    let rig = rig(|settings| settings.omit_anonymous_contexts = true);
    let nobody = Context::builder("x").anonymous(true).build().unwrap();
    rig.recorder.identify(&nobody);
    for who in [
        nobody,
        user_and_anonymous_device("1"),
        user_and_anonymous_device("2"),
        user("a"),
    ] {
        rig.read("plain", &who, false);
    }
    assert_eq!(rig.kinds(), ["index"]);
}

#[test]
fn a_context_is_described_once_until_it_is_forgotten() {
    let rig = rig(|_| {});
    rig.recorder.identify(&user("a"));
    let renamed = Context::builder("a").name("Ada").build().unwrap();
    let org = context(json!({"kind": "org", "key": "a"}));
    for who in [&renamed, &org, &user_and_anonymous_device("d"), &org] {
        rig.read("plain", who, false);
    }
    assert_eq!(rig.kinds(), ["identify", "index", "index"]);
    rig.read("plain", &org, false);
    assert_eq!((rig.events().len(), rig.recorder.deduplicated()), (0, 3));
    rig.recorder.forget_contexts();
    rig.read("plain", &org, false);
    assert_eq!(rig.kinds(), ["index"]);
}

#[test]
fn a_context_in_use_outlasts_one_that_is_not() {
    for (capacity, expected) in [(2, "abcb"), (0, "abacab")] {
        let rig = rig(|settings| settings.context_keys_capacity = capacity);
        for key in ["a", "b", "a", "c", "a", "b"] {
            rig.read("plain", &user(key), false);
        }
        let events = rig.events();
        let described: String = events
            .iter()
            .filter_map(|event| event["context"]["key"].as_str())
            .collect();
        assert_eq!(described, expected);
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_table_of_seen_contexts_acts_like_a_plain_queue_of_second_chances(
        // Few home slots, at both ends of the table, so that probes collide and wrap round.
        visits in prop::collection::vec((-3..3_i64, 0..4_u64), 0..200),
    ) {
        let seen = Seen::new(8);
        let mut model = VecDeque::<(u64, bool)>::new();
        for (home, rest) in visits {
            let identity = (home as u64) << 32 | rest << 2;
            let held = model.iter_mut().find(|(held, _)| *held == identity);
            let is_new = held.map(|(_, used)| *used = true).is_none();
            if is_new {
                while model.len() == 8 && let Some((oldest, true)) = model.pop_front() {
                    model.push_back((oldest, false));
                }
                model.push_back((identity, false));
            }
            prop_assert_eq!(seen.insert(identity), is_new);
        }
    }
}
