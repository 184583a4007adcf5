use serde_json::{Value, json};

use crate::client::read::fixtures::{Rig, flag, needing, serving, user};
use crate::client::{AllFlags, AllFlagsOptions, EvalError};

fn all(flags: Value, options: AllFlagsOptions) -> AllFlags {
    let rig = Rig::new(json!({"flags": flags}));
    let all = rig.view(&user("a")).all_flags(options);
    let recorded = rig.recorder.drain();
    assert!(recorded.events.is_empty() && recorded.summary.is_empty());
    all
}

#[test]
fn every_flag_appears_with_what_a_browser_needs() {
    let flags = json!({
        "top": needing(&["middle", "off", "tracked"]),
        "middle": needing(&["tracked", "missing"]),
        "off": flag(json!({"on": false, "offVariation": null, "debugEventsUntilDate": 5})),
        "tracked": flag(json!({"trackEventsFallthrough": true})),
        "broken": {"version": 2, "on": 1},
        "deleted": {"deleted": true},
    });
    let all = all(flags, AllFlagsOptions::new());
    let tracked = json!({"variation": 0, "version": 1, "reason": {"kind": "FALLTHROUGH"}, "trackEvents": true, "trackReason": true});
    let expected = json!({
        "top": false, "middle": false, "off": null, "tracked": true, "broken": null,
        "$valid": true,
        "$flagsState": {
            "top": {"variation": 1, "version": 1, "prerequisites": ["middle"]},
            "middle": {"variation": 1, "version": 1, "prerequisites": ["tracked"]},
            "off": {"version": 1, "debugEventsUntilDate": 5},
            "tracked": tracked,
            "broken": {"version": 2},
        },
    });
    assert_eq!(json!(all), expected);
    assert_eq!(all.get("tracked").unwrap().value, true);
    assert_eq!(
        all.get("broken").unwrap().reason.error(),
        Some(EvalError::MalformedFlag)
    );
    assert!(all.get("deleted").is_none());
}

#[test]
fn the_text_is_what_serializing_gives() {
    let flags = json!({
        "quoted \"\n": serving(json!({"a": [1, 2.5, "\"é\n"], "b": {}})),
        "text": serving(json!("</")),
        "whole": serving(json!([5.0])),
        "large": serving(json!({"n": 1e18})),
        "$valid": serving(json!([])),
        "top": needing(&["text"]),
        "broken": {"on": 1},
    });
    for with_reasons in [false, true] {
        let all = all(
            flags.clone(),
            AllFlagsOptions::new().with_reasons(with_reasons),
        );
        assert_eq!(all.to_json(), serde_json::to_string(&all).unwrap());
        assert_eq!(json!(all)["quoted \"\n"]["a"][1], 2.5);
    }
}

#[test]
fn client_side_only_hides_the_other_flags() {
    let flags = json!({
        "new": {"clientSideAvailability": {"usingEnvironmentId": true}},
        "old": {"clientSide": true},
        "overruled": {"clientSide": true, "clientSideAvailability": {"usingMobileKey": true}},
        "broken": {"clientSide": true, "on": 1},
    });
    let all = all(flags, AllFlagsOptions::new().client_side_only(true));
    let mut keys: Vec<_> = all.iter().map(|(key, _)| key).collect();
    keys.sort_unstable();
    assert_eq!(keys, ["new", "old"]);
    assert!(all.get("overruled").is_none());
}

#[test]
fn details_can_be_kept_for_tracked_and_debugged_flags_alone() {
    let flags = json!({
        "tracked": flag(json!({"trackEvents": true})),
        "debugged": flag(json!({"debugEventsUntilDate": 1_u64 << 50})),
        "over": flag(json!({"debugEventsUntilDate": 1})),
    });
    let options = AllFlagsOptions::new()
        .with_reasons(true)
        .details_only_for_tracked_flags(true);
    let state = json!(all(flags, options))["$flagsState"].take();
    for key in ["tracked", "debugged"] {
        assert_eq!(
            (&state[key]["version"], &state[key]["reason"]["kind"]),
            (&json!(1), &json!("FALLTHROUGH"))
        );
    }
    assert_eq!(
        state["over"],
        json!({"variation": 0, "debugEventsUntilDate": 1})
    );
}

#[test]
fn before_there_are_flags_the_state_is_not_valid() {
    let all = Rig::new(Value::Null)
        .view(&user("a"))
        .all_flags(AllFlagsOptions::new());
    assert_eq!(json!(all), json!({"$valid": false, "$flagsState": {}}));
    assert_eq!(all.to_json(), r#"{"$flagsState":{},"$valid":false}"#);
}
