//! What a poll of a browser or a phone has in it.

use flagkeel::reqwest::Method;
use sdk_test_harness::mock::{Data, MockService};
use serde_json::json;

use super::caller::Answer;
use super::front_sdk::{BROWSER, FDV2, Sdk, for_segment, hidden, visible};
use super::running::environment;
use super::{CREDENTIALS, MOBILE_KEY, Relay, wait_until};
use crate::support::{Folder, merged};

fn service() -> MockService {
    let needs = |keys: &[&str], variation| {
        let needed = keys
            .iter()
            .map(|key| json!({"key": key, "variation": variation}));
        json!({"prerequisites": Vec::from_iter(needed)})
    };
    let rollout =
        json!({"kind": "experiment", "variations": [{"variation": 0, "weight": 100_000}]});
    let tracked =
        json!({"trackEvents": true, "debugEventsUntilDate": 99, "samplingRatio": 5, "version": 7});
    let data = Data::new()
        .segment("secret-segment", json!({"included": ["ann"]}))
        .flag("secret-flag", hidden("secret-value"))
        .flag("ruled", visible(1, for_segment("secret-segment")))
        .flag("tracked", visible(json!({"a": [1]}), tracked))
        .flag(
            "trial",
            visible(1, json!({"fallthrough": {"rollout": rollout}})),
        )
        .flag("passes", visible(1, needs(&["secret-flag", "tracked"], 0)))
        .flag("fails", visible(1, needs(&["secret-flag", "tracked"], 1)))
        .flag(
            "off",
            visible(1, json!({"on": false, "offVariation": null})),
        )
        .value("phones", 1);
    MockService::with_data(data)
}

#[test]
fn a_result_has_what_sdks_need_and_nothing_hidden() {
    let mock = service();
    let mut relay = Relay::of(&mock, CREDENTIALS);
    let result = |value, variation, more: serde_json::Value| {
        let result =
            json!({"value": value, "variation": variation, "version": 1, "flagVersion": 1});
        merged(result, more)
    };
    let expected = json!({
        "fails": result(json!("other"), json!(1), json!({})),
        "off": result(json!(null), json!(null), json!({})),
        "passes": result(json!(1), json!(0), json!({"prerequisites": ["tracked"]})),
        "ruled": result(json!("other"), json!(1), json!({})),
        "tracked": result(json!({"a": [1]}), json!(0), json!({
            "version": 7, "flagVersion": 7, "trackEvents": true, "debugEventsUntilDate": 99, "samplingRatio": 5,
        })),
        "trial": result(json!(1), json!(0), json!({
            "trackEvents": true, "trackReason": true, "reason": {"kind": "FALLTHROUGH", "inExperiment": true},
        })),
    });
    assert_eq!(json!(BROWSER.poll(&relay).results), expected);
    assert_eq!(
        FDV2.poll(&relay).comparable(),
        BROWSER.poll(&relay).comparable()
    );

    let phone = Sdk {
        credential: MOBILE_KEY,
        with_reasons: true,
        ..BROWSER
    };
    let results = json!(phone.poll(&relay).results);
    assert_eq!(results["phones"]["value"], 1);
    assert_eq!(
        results["ruled"]["reason"],
        json!({"kind": "RULE_MATCH", "ruleIndex": 0, "ruleId": ""})
    );
    assert_eq!(
        results["fails"]["reason"],
        json!({"kind": "PREREQUISITE_FAILED", "prerequisiteKey": ""})
    );
    assert!(!results.to_string().contains("secret"), "{results}");

    BROWSER.stream(&relay).until("passes", 1);
    relay.terminate();
    assert_eq!(
        mock.event_count(),
        mock.events_of_kind("relayMetrics").len()
    );
}

#[test]
fn the_sdk_key_gets_every_flag() {
    let mock = service();
    let relay = Relay::of(&mock, "");
    // {"key":"ann"}
    let all = relay
        .get("/sdk/evalx/contexts/eyJrZXkiOiJhbm4ifQ==?withReasons=true")
        .json();
    assert_eq!(all["secret-flag"]["value"], "secret-value");
    assert_eq!(all["ruled"]["reason"]["ruleId"], "secret-rule");
    assert_eq!(
        all["passes"]["prerequisites"],
        json!(["secret-flag", "tracked"])
    );
    let report = |key| {
        let request = relay.with_key(
            key,
            Method::from_bytes(b"REPORT").unwrap(),
            "/sdk/evalx/user?withReasons=true",
        );
        Answer::to(request.body(r#"{"key":"ann"}"#))
    };
    assert_eq!(report(crate::support::KEY).json(), all);
    assert_eq!(report(MOBILE_KEY).status, 401);
    assert_eq!(relay.get("/sdk/evalx/contexts/e30").status, 400);
}

#[test]
fn a_caller_that_holds_the_results_is_told_so() {
    let mock = service();
    let relay = Relay::of(&mock, CREDENTIALS);
    let poll = |sdk: Sdk, basis, etag| {
        Answer::to(
            sdk.request(&relay, false, basis)
                .header("if-none-match", etag),
        )
    };
    let (first, state) = (poll(BROWSER, "", ""), FDV2.poll(&relay).state);
    assert_eq!(first.header("cache-control"), "private, no-cache");
    let intent = |sdk| {
        let body = poll(sdk, &state, "").json();
        body["events"][0]["data"]["payloads"][0]["intentCode"].clone()
    };

    mock.upsert_flag("secret-flag", hidden("another"));
    relay.catch_up_with(&mock);
    assert_eq!(poll(BROWSER, "", first.header("etag")).status, 304);
    assert_eq!(intent(FDV2), "none");
    assert_eq!(
        intent(Sdk {
            user: "bob",
            ..FDV2
        }),
        "xfer-full"
    );
    let mut stream = super::caller::Stream::to(FDV2.request(&relay, true, &state));
    assert_eq!(stream.transfer(), "none");

    mock.upsert_segment("secret-segment", json!({}));
    assert_eq!(stream.transfer(), "xfer-changes +ruled");
    assert_eq!(poll(BROWSER, "", first.header("etag")).status, 200);
    assert_eq!(intent(FDV2), "xfer-full");
}

#[test]
fn an_override_is_as_visible_as_the_flag_beneath_it_in_a_chain_too() {
    let (mock, folder) = (service(), Folder::new());
    folder.save(
        "overrides.yaml",
        "flagValues: {tracked: 8, secret-flag: 9, secret-stray: 9}",
    );
    let config = environment(&mock.url()) + CREDENTIALS + "overrides_file = 'overrides.yaml'";
    let first = Relay::in_folder(&folder, &config).ready();
    let second = Relay::configured(&(environment(&first.url) + CREDENTIALS)).ready();
    let phone = Sdk {
        credential: MOBILE_KEY,
        ..BROWSER
    };
    for (relay, sdk) in [
        (&first, BROWSER),
        (&first, phone),
        (&second, BROWSER),
        (&second, phone),
    ] {
        let results = json!(sdk.poll(relay).results);
        let expected = json!({"value": 8, "variation": null, "version": 7, "flagVersion": 7});
        assert_eq!(results["tracked"], expected, "{sdk:?}");
        assert!(!results.to_string().contains("secret"), "{results}");
    }
    folder.save("overrides.yaml", "{}");
    wait_until("the real value", || {
        phone.poll(&second).value("tracked").is_object()
    });
}

#[test]
fn an_override_stays_visible_over_a_flag_that_cannot_be_decoded() {
    let (mock, folder) = (service(), Folder::new());
    folder.save(
        "overrides.yaml",
        "flagValues: {tracked: 8, secret-a: 9, secret-b: 9}",
    );
    let availability = |is_open| json!({"usingEnvironmentId": is_open, "usingMobileKey": is_open});
    mock.upsert_flag(
        "tracked",
        json!({"rules": 7, "clientSideAvailability": availability(true)}),
    );
    mock.upsert_flag(
        "secret-a",
        json!({"rules": 7, "clientSideAvailability": availability(false)}),
    );
    mock.upsert_flag("secret-b", json!({"clientSideAvailability": 7}));
    let config = environment(&mock.url()) + CREDENTIALS + "overrides_file = 'overrides.yaml'";
    let first = Relay::in_folder(&folder, &config).ready();
    let second = Relay::configured(&(environment(&first.url) + CREDENTIALS)).ready();
    for relay in [&first, &second] {
        for credential in [BROWSER.credential, MOBILE_KEY] {
            let results = json!(
                Sdk {
                    credential,
                    ..BROWSER
                }
                .poll(relay)
                .results
            );
            assert_eq!(results["tracked"]["value"], 8);
            assert!(!results.to_string().contains("secret"), "{results}");
        }
    }
}

#[test]
fn a_files_undecodable_flag_lends_an_override_its_values_and_visibility_down_a_chain() {
    const FLAGS: &str = "
        unchecked: {flags: [gate, secret]}
        visibleTo: {browsers: [gate], phones: [gate]}
        flags:
          gate: {rules: 7, variations: [false, true]}
          secret: {rules: 7, variations: [1]}
          if-open: {on: true, variations: [false, true], offVariation: 0,
                    fallthrough: {variation: 1}, prerequisites: [{key: gate, variation: 1}]}";
    let overriding = "overrides_file = 'overrides.yaml'\n";
    for [above, below] in [[overriding, ""], ["", overriding]] {
        let folders = [(); 2].map(|()| Folder::new());
        for folder in &folders {
            folder.save("flags.yaml", FLAGS);
            folder.save("overrides.yaml", "flagValues: {gate: true, secret: 9}");
        }
        let files = "data_system.synchronizers = [{ files = { paths = ['flags.yaml'] } }]";
        let config = environment("http://127.0.0.1:1") + above + files;
        let first = Relay::in_folder(&folders[0], &config).ready();
        let config = environment(&first.url) + CREDENTIALS + below;
        let second = Relay::in_folder(&folders[1], &config).ready();
        let dependent = second.evaluate("if-open", json!({"targetingKey": "u"}));
        assert_eq!(dependent.json()["value"], true);
        let gate = second.get("/sdk/flags/gate").json();
        assert_eq!(gate["fallthrough"]["variation"], 1);
        assert_eq!(gate["clientSide"], true);
        for credential in [BROWSER.credential, MOBILE_KEY] {
            let sdk = Sdk {
                credential,
                ..BROWSER
            };
            let results = json!(sdk.poll(&second).results);
            assert_eq!(results["gate"]["value"], true);
            assert!(!results.to_string().contains("secret"), "{results}");
        }
    }
}

#[test]
fn an_override_of_an_undecodable_prerequisite_counts_by_its_value_in_a_chain_too() {
    let (mock, folder) = (service(), Folder::new());
    mock.upsert_flag("gate", json!({"rules": 7, "variations": [false, true]}));
    for (key, position) in [("if-closed", 0), ("if-open", 1)] {
        let needs = json!([{"key": "gate", "variation": position}]);
        mock.upsert_flag(
            key,
            json!({
                "on": true, "prerequisites": needs, "variations": [false, true],
                "offVariation": 0, "fallthrough": {"variation": 1},
            }),
        );
    }
    folder.save("overrides.yaml", "flagValues: {gate: true}");
    let config = environment(&mock.url()) + "overrides_file = 'overrides.yaml'";
    let first = Relay::in_folder(&folder, &config).ready();
    let second = Relay::configured(&environment(&first.url)).ready();
    for relay in [&first, &second] {
        let value = |key| relay.evaluate(key, json!({"targetingKey": "u"})).json()["value"].take();
        assert_eq!(["if-closed", "if-open"].map(value), [false, true]);
    }
}
