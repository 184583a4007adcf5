//! The commands of the night shift's page, against the incident that it describes.

use sdk_test_harness::mock::{Data, MockService};
use serde_json::{Value, json};

use super::{Relay, wait_until};
use crate::support::{Folder, KEY, Run, shell};

const PAGE: &str = include_str!("../../../../docs/night-shift.md");

fn cart(percent: u32) -> Value {
    let shares = json!([
        {"variation": 1, "weight": percent * 1000},
        {"variation": 0, "weight": (100 - percent) * 1000},
    ]);
    json!({
        "on": true, "variations": [false, true], "offVariation": 0,
        "rules": [{"variation": 1, "clauses": [{"op": "segmentMatch", "values": ["beta"]}]}],
        "fallthrough": {"rollout": {"contextKind": "org", "variations": shares}},
    })
}

fn beta(orgs: &[&str]) -> Value {
    json!({"includedContexts": [{"contextKind": "org", "values": orgs}]})
}

/// The text with a name in place of each time and fingerprint.
fn without_particulars(text: &str) -> String {
    let pieces = text.trim_end().split_inclusive([' ', '"', '\n']);
    let plain = pieces.map(|piece| match piece.trim_end_matches([' ', '"']) {
        time if humantime::parse_rfc3339(time).is_ok() => "TIME ",
        hash if hash.len() == 16 && u64::from_str_radix(hash, 16).is_ok() => "HASH\"",
        _ => piece,
    });
    plain.collect()
}

#[test]
fn the_pages_commands_lead_to_the_cause_and_show_what_it_says() {
    let data = Data::new().flag("new-cart", cart(5)).value("limit", 1);
    let mock = MockService::with_data(data.segment("beta", beta(&["initech"])));
    let folder = Folder::new();
    let overrides = folder.path("overrides.yaml");
    let relay = Relay::of(&mock, &format!("overrides_file = {overrides:?}"));
    mock.upsert_flag("new-cart", cart(10));
    mock.upsert_segment("beta", beta(&["initech", "acme"]));
    mock.set_value("limit", 2);
    relay.catch_up_with(&mock);

    let blocks = PAGE.split("```console\n$ ").skip(1);
    let blocks = blocks.map(|rest| rest.split_once("```").unwrap().0);
    let exchanges = Vec::from_iter(blocks.flat_map(|block| block.split("\n$ ")));
    assert!(exchanges.len() >= 6);
    for exchange in exchanges {
        let (line, shown) = exchange.split_once('\n').unwrap();
        let mut shell = shell();
        shell.args(["-c", line]);
        shell.envs([("NO_COLOR", "1"), ("no_proxy", "127.0.0.1")]);
        shell.envs([("RELAY", &*relay.url), ("FLAGKEEL_SDK_KEY", KEY)]);
        let run = Run::of(shell.env("OVERRIDES", &overrides).current_dir(&folder.0));
        assert_eq!(
            (run.code, without_particulars(&run.out), &*run.err),
            (0, without_particulars(shown), ""),
            "{line}"
        );
        if overrides.exists() {
            wait_until("the override", || {
                relay.get("/sdk/poll").text().contains("flagkeelOriginal")
                    && relay.get("/changes").text().contains("override began")
            });
        }
    }
}
