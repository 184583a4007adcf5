//! Listeners for changes of a flag's definition and of its value.

use serde_json::{Value, json};

use super::{Callbacks, FLAG, healthy_mock, one_flag, scenarios};
use crate::mock::MockService;
use crate::runner::check::{Check, equal, throughout};
use crate::runner::client::{Client, DEFAULT, user};
use crate::runner::config::Config;
use crate::runner::service::Sdk;

const CHANGES: &str = "flag-change-listeners";
const VALUES: &str = "flag-value-change-listeners";

scenarios! {
    "listeners":
    changes_and_deletions_are_heard [CHANGES],
    a_change_reaches_flags_through_segments_and_prerequisites [CHANGES],
    an_unregistered_listener_hears_nothing [CHANGES],
    a_value_listener_hears_only_of_new_values [VALUES],
}

fn listen(client: &Client<'_>, id: &str) -> Check<Callbacks> {
    let calls = Callbacks::start();
    client.command(
        "registerFlagChangeListener",
        json!({"listenerId": id, "callbackUri": calls.url()}),
    )?;
    Ok(calls)
}

fn changes_and_deletions_are_heard(sdk: &Sdk<'_>) -> Check {
    let mock = healthy_mock();
    let client = sdk.start(Config::streaming(&mock))?;
    let calls = listen(&client, "listener")?;
    mock.set_value("added", true);
    equal(
        "the listener's ID",
        &calls.with("flagKey", "added")?["listenerId"],
        "listener",
    )?;
    mock.delete_flag(FLAG);
    calls.with("flagKey", FLAG).map(drop)
}

fn a_change_reaches_flags_through_segments_and_prerequisites(sdk: &Sdk<'_>) -> Check {
    let flag = |name: &str, dependency: Value| json!({"on": true, "variations": [false, true], "fallthrough": {"variation": 0}, name: [dependency]});
    let in_segment = json!({"variation": 1, "clauses": [{"attribute": "key", "op": "segmentMatch", "values": ["beta"]}]});
    let data = one_flag()
        .segment("beta", json!({}))
        .flag("direct", flag("rules", in_segment))
        .flag(
            "indirect",
            flag("prerequisites", json!({"key": "direct", "variation": 1})),
        );
    let mock = MockService::with_data(data);
    let client = sdk.start(Config::streaming(&mock))?;
    let calls = listen(&client, "listener")?;
    mock.upsert_segment("beta", json!({"included": ["user-1"]}));
    calls.with("flagKey", "direct")?;
    calls.with("flagKey", "indirect")?;
    throughout(200, || {
        equal("the number of calls", calls.received().len(), 2)
    })
}

fn an_unregistered_listener_hears_nothing(sdk: &Sdk<'_>) -> Check {
    let mock = healthy_mock();
    let client = sdk.start(Config::streaming(&mock))?;
    let (gone, staying) = (listen(&client, "gone")?, listen(&client, "staying")?);
    client.command("unregisterListener", json!({"listenerId": "gone"}))?;
    mock.set_value(FLAG, 2);
    staying.with("flagKey", FLAG)?;
    throughout(200, || {
        equal("the number of calls", gone.received().len(), 0)
    })
}

fn a_value_listener_hears_only_of_new_values(sdk: &Sdk<'_>) -> Check {
    let (mock, calls) = (healthy_mock(), Callbacks::start());
    let client = sdk.start(Config::streaming(&mock))?;
    let listener = json!({
        "listenerId": "listener", "flagKey": FLAG, "context": user(), "defaultValue": DEFAULT, "callbackUri": calls.url(),
    });
    client.command("registerFlagValueChangeListener", listener)?;
    mock.set_value(FLAG, 1);
    mock.set_value(FLAG, 2);
    equal(
        "the old value",
        &calls.with("newValue", 2)?["oldValue"],
        &json!(1),
    )?;
    mock.delete_flag(FLAG);
    calls.with("newValue", DEFAULT)?;
    equal("the number of calls", calls.received().len(), 2)
}
