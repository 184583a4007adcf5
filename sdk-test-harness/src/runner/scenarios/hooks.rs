//! Evaluation and track hooks.

use serde_json::{Value, json};

use super::{Callbacks, FLAG, healthy_mock, scenarios};
use crate::mock::MockService;
use crate::runner::check::{Check, equal};
use crate::runner::client::{DEFAULT, user};
use crate::runner::config::Config;
use crate::runner::service::Sdk;

const EVALUATION_HOOKS: &str = "evaluation-hooks";

scenarios! {
    "hooks":
    both_stages_see_the_evaluation [EVALUATION_HOOKS],
    data_passes_from_before_to_after [EVALUATION_HOOKS],
    a_failing_hook_disturbs_neither_the_result_nor_other_hooks [EVALUATION_HOOKS],
    the_environment_id_is_passed_on [EVALUATION_HOOKS, "hook-environment-id"],
    tracking_is_seen ["track-hooks"],
}

fn hook(name: &str, calls: &Callbacks) -> Value {
    json!({"name": name, "callbackUri": calls.url()})
}

/// Evaluates the flag once with these hooks, and returns the `afterEvaluation` call to `calls`.
fn after_evaluation(sdk: &Sdk<'_>, hooks: &[Value], calls: &Callbacks) -> Check<Value> {
    let mock = healthy_mock();
    let client = sdk.start(Config::streaming(&mock).set("hooks.hooks", hooks))?;
    client.serves(FLAG, 1)?;
    calls.with("stage", "afterEvaluation")
}

fn both_stages_see_the_evaluation(sdk: &Sdk<'_>) -> Check {
    let calls = Callbacks::start();
    let after = after_evaluation(sdk, &[hook("watcher", &calls)], &calls)?;
    for call in [&calls.with("stage", "beforeEvaluation")?, &after] {
        let series = &call["evaluationSeriesContext"];
        let found = [
            &series["flagKey"],
            &series["context"]["key"],
            &series["defaultValue"],
        ];
        equal(
            "the flag key, context key and default",
            found,
            [FLAG, "user-1", DEFAULT],
        )?;
    }
    let detail = &after["evaluationDetail"];
    equal("the value", &detail["value"], &json!(1))?;
    equal("the reason", &detail["reason"]["kind"], "FALLTHROUGH")
}

fn data_passes_from_before_to_after(sdk: &Sdk<'_>) -> Check {
    let calls = Callbacks::start();
    let mut hook = hook("carrier", &calls);
    hook["data"] = json!({"beforeEvaluation": {"span": 17}});
    let after = after_evaluation(sdk, &[hook], &calls)?;
    equal(
        "the series data",
        &after["evaluationSeriesData"],
        &json!({"span": 17}),
    )
}

fn a_failing_hook_disturbs_neither_the_result_nor_other_hooks(sdk: &Sdk<'_>) -> Check {
    let (calls, unheard) = (Callbacks::start(), Callbacks::start());
    let mut failing = hook("failing", &unheard);
    failing["errors"] = json!({"beforeEvaluation": "broken", "afterEvaluation": "broken"});
    let after = after_evaluation(
        sdk,
        &[failing.clone(), hook("sound", &calls), failing],
        &calls,
    )?;
    equal("the value", &after["evaluationDetail"]["value"], &json!(1))
}

fn the_environment_id_is_passed_on(sdk: &Sdk<'_>) -> Check {
    let calls = Callbacks::start();
    let after = after_evaluation(sdk, &[hook("watcher", &calls)], &calls)?;
    equal(
        "the environment ID",
        &after["evaluationSeriesContext"]["environmentId"],
        MockService::ENVIRONMENT_ID,
    )
}

fn tracking_is_seen(sdk: &Sdk<'_>) -> Check {
    let (mock, calls) = (healthy_mock(), Callbacks::start());
    let client =
        sdk.start(Config::with_events(&mock).set("hooks.hooks", [hook("watcher", &calls)]))?;
    let event = json!({"eventKey": "purchase", "context": user(), "data": {"sku": "k9"}, "omitNullData": false, "metricValue": 19.5});
    client.command("customEvent", event)?;
    let series = &calls.with("stage", "afterTrack")?["trackSeriesContext"];
    let found = json!([series["key"], series["data"], series["metricValue"]]);
    equal(
        "the key, data and metric",
        found,
        json!(["purchase", {"sku": "k9"}, 19.5]),
    )
}
