//! The FDv2 protocol on a stream.

use serde_json::{Value, json};

use super::{EXTENSIONS, FLAG, healthy_mock, scenarios};
use crate::mock::{Changes, Data, Endpoint, Fault, MockService};
use crate::runner::check::{Check, equal, open_streams, request_count, requests};
use crate::runner::client::DEFAULT;
use crate::runner::config::{Config, SDK_KEY};
use crate::runner::service::Sdk;

scenarios! {
    "streaming":
    updates_and_deletions_arrive [],
    versions_are_not_compared [],
    a_reconnect_resumes_by_delta [],
    a_full_transfer_replaces_everything [],
    the_initializer_hands_over_its_selector [],
    unknown_events_change_nothing [],
    an_error_event_voids_its_transfer [],
    goodbye_leads_to_a_reconnect [EXTENSIONS],
    garbage_leaves_the_flags_and_shows_in_the_status [EXTENSIONS],
    three_invalid_transfers_lead_to_a_full_one [EXTENSIONS],
    one_bad_flag_spoils_only_itself [EXTENSIONS],
    a_bad_segment_is_not_a_miss [EXTENSIONS],
}

fn updates_and_deletions_arrive(sdk: &Sdk<'_>) -> Check {
    let mock = healthy_mock();
    mock.set_key(Some(SDK_KEY));
    let client = sdk.start(Config::streaming(&mock))?;
    client.serves(FLAG, 1)?;
    mock.set_value(FLAG, 2);
    client.sees(FLAG, 2)?;
    mock.delete_flag(FLAG);
    client.sees(FLAG, DEFAULT)?;
    request_count(&mock, Endpoint::Stream, 1)
}

fn versions_are_not_compared(sdk: &Sdk<'_>) -> Check {
    let mock = healthy_mock();
    mock.set_value(FLAG, "at version 2");
    let client = sdk.start(Config::streaming(&mock))?;
    mock.set_data(Data::new().value(FLAG, "at version 1"));
    client.sees(FLAG, "at version 1")
}

fn a_reconnect_resumes_by_delta(sdk: &Sdk<'_>) -> Check {
    let mock = healthy_mock();
    let client = sdk.start(Config::streaming(&mock))?;
    let held = mock.selector();
    mock.silence_streams();
    mock.set_value("missed", true);
    mock.drop_streams();
    client.sees("missed", true)?;
    client.serves(FLAG, 1)?;
    let [first, second] = requests(&mock, Endpoint::Stream)?;
    equal(
        "the two requests' bases",
        [first.basis(), second.basis()],
        [None, Some(held)],
    )
}

fn a_full_transfer_replaces_everything(sdk: &Sdk<'_>) -> Check {
    let mock = healthy_mock();
    let client = sdk.start(Config::streaming(&mock))?;
    mock.silence_streams();
    mock.set_data(Data::new().value("new", true));
    mock.forget_history();
    mock.drop_streams();
    client.sees("new", true)?;
    client.cannot_evaluate(FLAG, "FLAG_NOT_FOUND")
}

fn the_initializer_hands_over_its_selector(sdk: &Sdk<'_>) -> Check {
    let mock = healthy_mock();
    let client = sdk.start(Config::streaming(&mock).initializers(&[&mock]))?;
    let [stream] = requests(&mock, Endpoint::Stream)?;
    equal("the stream's basis", stream.basis(), Some(mock.selector()))?;
    mock.set_value("later", true);
    client.sees("later", true)?;
    client.serves(FLAG, 1)
}

fn unknown_events_change_nothing(sdk: &Sdk<'_>) -> Check {
    let mock = healthy_mock();
    let client = sdk.start(Config::streaming(&mock))?;
    mock.push_event("from-the-future", "not even JSON");
    mock.push_event(
        "put-object",
        json!({"kind": "gadget", "key": FLAG, "version": 9, "object": {}}),
    );
    mock.set_value("later", true);
    client.sees("later", true)?;
    client.serves(FLAG, 1)?;
    request_count(&mock, Endpoint::Stream, 1)
}

fn an_error_event_voids_its_transfer(sdk: &Sdk<'_>) -> Check {
    let mock = healthy_mock();
    let client = sdk.start(Config::streaming(&mock))?;
    mock.push_event(
        "delete-object",
        json!({"kind": "flag", "key": FLAG, "version": 2}),
    );
    mock.push_event(
        "error",
        json!({"payloadId": "mock", "reason": "never mind"}),
    );
    mock.set_value("later", true);
    client.sees("later", true)?;
    client.serves(FLAG, 1)
}

fn goodbye_leads_to_a_reconnect(sdk: &Sdk<'_>) -> Check {
    let mock = healthy_mock();
    let client = sdk.start(Config::streaming(&mock))?;
    mock.push_goodbye(None);
    requests::<2>(&mock, Endpoint::Stream)?;
    open_streams(&mock, 1)?;
    mock.set_value(FLAG, 2);
    client.sees(FLAG, 2)?;
    client.comes_to_report(&json!({"/state": "VALID", "/lastError": null}))
}

fn garbage_leaves_the_flags_and_shows_in_the_status(sdk: &Sdk<'_>) -> Check {
    let mock = healthy_mock();
    let client = sdk.start(Config::streaming(&mock))?;
    mock.fault(Endpoint::Stream, Fault::garbage());
    mock.drop_streams();
    client.comes_to_report(&json!({"/state": "INTERRUPTED", "/lastError/kind": "INVALID_DATA"}))?;
    client.serves(FLAG, 1)?;
    mock.heal_all();
    client.comes_to_report(&json!({"/state": "VALID", "/lastError/kind": "INVALID_DATA"}))
}

fn three_invalid_transfers_lead_to_a_full_one(sdk: &Sdk<'_>) -> Check {
    let mock = healthy_mock();
    let client = sdk.start(Config::streaming(&mock))?;
    mock.fault(Endpoint::Stream, Fault::garbage().times(3));
    mock.drop_streams();
    let has_basis =
        requests::<5>(&mock, Endpoint::Stream)?.map(|request| request.basis().is_some());
    equal(
        "which requests have a basis",
        has_basis,
        [false, true, true, true, false],
    )?;
    client.serves(FLAG, 1)
}

fn undecodable() -> Value {
    json!({"on": true, "rules": "not a list"})
}

fn one_bad_flag_spoils_only_itself(sdk: &Sdk<'_>) -> Check {
    let mock = healthy_mock();
    let client = sdk.start(Config::streaming(&mock))?;
    mock.apply(Changes::new().flag("bad", undecodable()).value(FLAG, 2));
    client.sees(FLAG, 2)?;
    client.cannot_evaluate("bad", "MALFORMED_FLAG")?;
    client.comes_to_report(&json!({"/state": "VALID", "/undecodable/0/key": "bad"}))?;

    mock.set_value("bad", "mended");
    client.sees("bad", "mended")?;
    client.comes_to_report(&json!({"/undecodable": []}))
}

fn a_bad_segment_is_not_a_miss(sdk: &Sdk<'_>) -> Check {
    let unless_blocked = json!({
        "on": true,
        "variations": ["denied", "allowed"],
        "fallthrough": {"variation": 0},
        "rules": [{"variation": 1, "clauses": [{"op": "segmentMatch", "values": ["blocked"], "negate": true}]}],
    });
    let mock = MockService::with_data(
        Data::new()
            .flag(FLAG, unless_blocked)
            .segment("blocked", undecodable()),
    );
    let client = sdk.start(Config::streaming(&mock))?;
    client.cannot_evaluate(FLAG, "MALFORMED_FLAG")?;
    client.reports(&json!({"/undecodable/0/kind": "segment", "/undecodable/0/key": "blocked"}))
}
