use serde::Serialize;
use serde_json::{Value, json};

use crate::client::{AllFlags, AllFlagsOptions, EvalError};
use crate::test_support::{Rig, flag, matching, needing, serving, user};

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

#[test]
fn neither_way_of_writing_can_end_a_script_element() {
    const MARKUP: &str = "</script><!--&\u{2028}\u{2029}";
    let mut tracked = matching(json!({"attribute": "key", "op": "in", "values": ["a"]}));
    tracked["rules"][0]["id"] = MARKUP.into();
    for flags in [
        json!({"f": serving(json!(MARKUP))}),
        json!({"f": serving(json!({MARKUP: [MARKUP]}))}),
        json!({MARKUP: serving(json!(1))}),
        json!({"f": needing(&[MARKUP])}),
        json!({"f": tracked}),
    ] {
        let all = all(flags, AllFlagsOptions::new().with_reasons(true));
        let plain = json!(all);
        assert!(plain.to_string().contains(MARKUP));
        let pretty = serde_json::to_string_pretty(&all).unwrap();
        for text in [all.to_json(), serde_json::to_string(&all).unwrap(), pretty] {
            assert!(
                !text.contains(['<', '>', '&', '\u{2028}', '\u{2029}']),
                "{text}"
            );
            assert_eq!(text.parse::<Value>().unwrap(), plain);
        }
    }
}

#[test]
fn markup_stays_a_plain_value_when_flattened_or_in_another_format() {
    #[derive(Serialize)]
    struct Page {
        #[serde(flatten)]
        flags: AllFlags,
    }

    let flags = all(json!({"f": serving(json!("<b>"))}), AllFlagsOptions::new());
    let toml = toml::Value::try_from(&flags).unwrap();
    assert_eq!(toml["f"].as_str(), Some("<b>"));
    assert_eq!(json!(Page { flags })["f"], "<b>");
}

#[test]
fn the_json_for_a_page_has_no_server_only_flag() {
    let mut public = serving(json!("</script>"));
    public["clientSide"] = true.into();
    let rig = Rig::new(json!({"flags": {"public": public, "internal": serving(json!(1))}}));
    assert_eq!(
        rig.view(&user("a")).bootstrap_json(),
        r#"{"public":"\u003c/script\u003e","$flagsState":{"public":{"variation":0,"version":1}},"$valid":true}"#
    );
}

#[test]
fn the_flags_for_a_page_follow_each_change_and_no_other_flag_is_compiled() {
    let shown_if = |is_shown: bool| flag(json!({"clientSide": is_shown, "variations": [is_shown]}));
    let rig = Rig::new(json!({"flags": {"a": shown_if(true), "b": shown_if(false)}}));
    let shown = || {
        let options = AllFlagsOptions::new().client_side_only(true);
        let all = rig.view(&user("a")).all_flags(options);
        let mut keys = Vec::from_iter(all.iter().map(|(key, _)| key.to_owned()));
        keys.sort();
        keys
    };
    assert_eq!(shown(), ["a"]);
    let served = rig.reader.dataset().current();
    assert!(served.contents.texts_read().map(|it| it.key).eq(["a"]));

    rig.put_flag("b", shown_if(true));
    assert_eq!(shown(), ["a", "b"]);
    for hidden in [
        shown_if(false),
        json!({"deleted": true, "clientSide": true}),
        json!({"on": 1, "clientSide": true}),
    ] {
        rig.put_flag("a", hidden);
        assert_eq!(shown(), ["b"]);
        rig.put_flag("a", shown_if(true));
        assert_eq!(shown(), ["a", "b"]);
    }
}
