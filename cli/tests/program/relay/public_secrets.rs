//! Nothing hidden reaches a public caller, and no context reaches the log or the metrics.

use sdk_test_harness::mock::{Data, MockService};
use serde_json::json;

use super::caller::{Answer, Stream};
use super::public_caller::{flag, in_path};
use super::running::environment;
use super::{CLIENT_ID, CREDENTIALS, MOBILE_KEY, Relay, wait_until};
use crate::support::{Folder, KEY, merged};

/// It is in everything hidden.
const MARKER: &str = "hush";
/// It is in every part of the context.
const PERSON: &str = "someone";

/// Each `round` gives the visible flags other values, and the hidden ones too.
fn data(round: u32) -> Data {
    let hidden = flag(format!("hush-value-{round}"), false, false);
    let visible = |more| {
        let values = json!({"variations": [round, "hush-other-value"], "offVariation": 0});
        merged(
            merged(flag(0, true, true), values),
            merged(json!({"salt": "hush-salt"}), more),
        )
    };
    let in_segment = json!([{"attribute": "", "op": "segmentMatch", "values": ["hush-segment"]}]);
    let never = json!([{"attribute": "hush-attribute", "op": "in", "values": ["hush-operand"]}]);
    let rules = json!([
        {"id": "hush-rule-1", "variation": 1, "clauses": never},
        {"id": "hush-rule-2", "variation": 0, "clauses": in_segment, "trackEvents": true},
    ]);
    let needs = |key, variation| json!({"prerequisites": [{"key": key, "variation": variation}]});
    Data::new()
        .segment(
            "hush-segment",
            json!({"included": ["hush-member", PERSON], "salt": "hush"}),
        )
        .flag("hush-flag", hidden.clone())
        .flag("hush-overridden", hidden.clone())
        .flag(
            "hush-broken",
            merged(hidden.clone(), json!({"variations": []})),
        )
        .flag(&format!("hush-passing-{round}"), hidden)
        .raw_flag(
            "hush-undecodable",
            r#"{"version": 1, "on": "hush", "clientSideAvailability": {}}"#,
        )
        .flag("ruled", visible(json!({"rules": rules})))
        .flag(
            "targeted",
            visible(json!({"targets": [{"variation": 1, "values": ["hush-target"]}]})),
        )
        .flag("passing", visible(needs("hush-flag", 0)))
        .flag("failing", visible(needs("hush-flag", 1)))
        .flag("orphaned", visible(needs("hush-missing", 0)))
        .flag("spoilt", visible(needs("hush-broken", 0)))
        .flag("swayed", visible(needs("hush-overridden", 0)))
        .flag(
            "overridden",
            visible(json!({"variations": ["hush-beneath"]})),
        )
}

fn whole(answer: &Answer) -> String {
    format!("{:?}\n{}\n", answer.headers, answer.text())
}

#[test]
fn a_marker_in_everything_hidden_is_in_no_public_answer() {
    let (mock, folder) = (MockService::with_data(data(7001)), Folder::new());
    let overrides =
        json!({"hush-overridden": "hush-override", "hush-new": "hush", "overridden": "shown"});
    folder.save(
        "overrides.json",
        json!({"flagValues": overrides}).to_string(),
    );
    let config = format!(
        "{}{CREDENTIALS}overrides_file = 'overrides.json'",
        environment(&mock.url())
    );
    let relay = Relay::in_folder(&folder, &config).ready();
    assert!(
        relay
            .get("/sdk/latest-all")
            .text()
            .contains("hush-override\"")
    );
    let user = json!({"kind": "user", "key": PERSON, "someone-email": "someone@example.com"});
    let bad_user = json!({"kind": "someone!", "key": PERSON, "anonymous": PERSON});

    let (mut seen, mut streams, mut refusals) = (String::new(), Vec::new(), String::new());
    for credential in [CLIENT_ID, MOBILE_KEY] {
        for query in ["", "withReasons=true"] {
            for (request, is_stream) in relay.evaluations(credential, &user, query) {
                if is_stream {
                    streams.push(Stream::to(request));
                    continue;
                }
                let answer = Answer::to(request);
                assert!(answer.text().contains("7001") && answer.text().contains("shown"));
                seen += &whole(&answer);
            }
        }
        for key in [
            "ruled",
            "failing",
            "orphaned",
            "spoilt",
            "swayed",
            "overridden",
        ] {
            seen += &whole(&relay.ofrep_as(credential, &format!("/{key}")));
        }
        for key in [
            "hush-flag",
            "hush-overridden",
            "hush-new",
            "hush-broken",
            "hush-undecodable",
        ] {
            let answer = relay.ofrep_as(credential, &format!("/{key}"));
            assert_eq!(answer.status, 404);
            seen += &whole(&answer).replace(key, "");
        }
    }
    for context in [in_path(&user), in_path(&bad_user), PERSON.into()] {
        for start in [
            "GET /sdk/evalx/other/users",
            "PUT /eval/page-id",
            "GET /meval",
            "GET /none",
        ] {
            refusals += &whole(&Answer::to(relay.by_page(&format!("{start}/{context}"))));
        }
    }
    for context in [in_path(&bad_user), PERSON.into()] {
        refusals += &whole(&Answer::to(
            relay.by_page(&format!("GET /eval/page-id/{context}")),
        ));
    }
    for line in [
        "GET /sdk/goals/page-id",
        "POST /events/bulk/page-id",
        "GET /a/page-id.gif",
    ] {
        seen += &whole(&Answer::to(relay.by_page(line)));
    }

    let mut read_up_to = |stream: &mut Stream, text: &str| loop {
        let block = stream.block().unwrap();
        seen += &block;
        if block.contains(text) {
            break;
        }
    };
    streams.iter_mut().for_each(|it| read_up_to(it, "7001"));
    mock.set_data(data(7002));
    streams.iter_mut().for_each(|it| read_up_to(it, "7002"));
    mock.delete_flag("hush-flag");
    mock.upsert_flag("targeted", flag("hush-now-hidden", false, false));
    wait_until("the change", || {
        relay.ofrep_as(CLIENT_ID, "/targeted").status == 404
    });
    mock.upsert_flag("last", flag(7003, true, true));
    streams.iter_mut().for_each(|it| read_up_to(it, "7003"));
    let figures = whole(&relay.get("/status")) + &whole(&relay.get("/metrics"));
    let mut relay = relay;
    relay.terminate();
    for mut stream in streams {
        seen += &format!("{:?}", stream.response.headers());
        seen.extend(std::iter::from_fn(|| stream.block()));
    }

    let assert_lacks = |text: &str, secret: &str| {
        let line = text.lines().find(|line| line.contains(secret));
        assert_eq!(line, None, "{secret}");
    };
    for secret in [MARKER, KEY] {
        for text in [&seen, &refusals, &figures] {
            assert_lacks(text, secret);
        }
    }
    // The operator's log names flags that change or are broken, but holds no value and no rule.
    let log = relay.log();
    for secret in [
        "hush-value",
        "hush-rule",
        "hush-operand",
        "hush-member",
        "hush-salt",
        KEY,
    ] {
        assert_lacks(&log, secret);
    }
    for context in [PERSON, &in_path(&user), &in_path(&bad_user)] {
        for text in [&log, &refusals, &figures] {
            assert_lacks(text, context);
        }
    }
}
