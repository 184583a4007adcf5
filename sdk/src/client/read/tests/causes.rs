use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::client::EvalError;
use crate::client::read::Tracker;
use crate::context::Privacy;
use crate::test_support::{Rig, flag, in_segments, matching, needing, serving, user};

#[derive(Default, Serialize, Deserialize)]
struct Limits {
    burst: u32,
}

#[test]
fn a_value_that_does_not_fit_has_serdes_cause_and_its_path() {
    for (value, cause) in [
        (json!([{"brust": 5}]), "[0]: missing field `burst`"),
        (
            json!([{"burst": 1}, {"burst": "5"}]),
            r#"[1].burst: invalid type: string "5", expected u32"#,
        ),
        (
            json!(true),
            "invalid type: boolean `true`, expected a sequence",
        ),
    ] {
        let view = Rig::new(json!({"flags": {"f": serving(value)}})).view(&user("a"));
        // The second read is past the warning.
        for _ in 0..2 {
            let detail = view.variation_detail("f", Vec::<Limits>::new());
            assert_eq!(detail.cause.as_deref(), Some(cause));
        }
    }
}

#[test]
fn a_cause_quotes_only_the_start_of_a_long_value() {
    let rig = Rig::new(json!({"flags": {"f": serving(json!("é".repeat(9999)))}}));
    let cause = rig.view(&user("a")).variation_detail("f", 0).cause;
    assert_eq!(cause.unwrap().chars().count(), 400);
}

#[test]
fn a_malformed_flag_has_the_way_to_its_fault_in_the_detail_and_the_explanation() {
    let flags = json!({
        "outer": needing(&["inner"]),
        "inner": matching(in_segments(&["s"])),
        "short": flag(json!({"fallthrough": {"variation": 2}})),
        "needs-short": needing(&["short"]),
    });
    let looping = json!({"rules": [{"clauses": [in_segments(&["s"])]}]});
    let rig = Rig::new(json!({"flags": flags, "segments": {"s": looping}}));
    let cycle =
        r#"prerequisite "inner": rule 0: segment "s": rule 0: segment "s": it depends on itself"#;
    for (key, cause) in [
        ("outer", Some(cycle)),
        (
            "short",
            Some("the variation to give is not among the flag's 2"),
        ),
        ("needs-short", None),
    ] {
        let detail = rig.view(&user("a")).variation_detail(key, false);
        let explanation = rig.reader.explain(key, &user("a"), &Privacy::default());
        assert_eq!(detail.cause.as_deref(), cause);
        assert_eq!(explanation.detail().cause.as_deref(), cause);
    }
}

#[test]
fn failed_reads_of_every_thread_are_counted_by_error() {
    let flags = json!({"good": needing(&[]), "loop": needing(&["loop"]), "off": {"on": false}});
    let rig = Rig::new(json!({"flags": flags}));
    let read = || {
        for key in ["good", "off", "loop", "typo", "typo"] {
            rig.read(key, &user("a"), false);
        }
        rig.read("good", &user("a"), 7);
        drop(Tracker::start(
            &rig.reader,
            "good",
            &user("a"),
            crate::migration::Stage::Off,
        ));
        rig.view(&user("a")).variation("good", "");
    };
    std::thread::scope(|scope| drop([scope.spawn(read), scope.spawn(read)]));
    let errors = [
        EvalError::ClientNotReady,
        EvalError::MalformedFlag,
        EvalError::FlagNotFound,
        EvalError::WrongType,
    ];
    assert_eq!(
        errors.map(|it| rig.reader.defaults().count(it)),
        [0, 2, 4, 6]
    );
}
