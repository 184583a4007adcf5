//! A hook that reports each stage to the suite.

use std::collections::HashMap;
use std::panic;

use flagkeel::{Detail, EvaluationInfo, Hook, HookData, TrackInfo};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::runtime::Handle;
use tokio::task::block_in_place;

use crate::callback::Caller;

const BEFORE_EVALUATION: &str = "beforeEvaluation";
const AFTER_EVALUATION: &str = "afterEvaluation";
const AFTER_TRACK: &str = "afterTrack";

type SeriesData = Map<String, Value>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct HookConfig {
    name: String,
    callback_uri: String,
    /// What each stage passes on.
    data: Option<HashMap<String, Option<SeriesData>>>,
    /// The stages that fail, each with its message.
    errors: Option<HashMap<String, Option<String>>>,
}

pub(crate) struct ReportingHook {
    config: HookConfig,
    caller: Caller,
    runtime: Handle,
}

impl ReportingHook {
    pub(crate) fn new(config: HookConfig, caller: Caller) -> Self {
        Self {
            config,
            caller,
            runtime: Handle::current(),
        }
    }

    /// Waits for the suite to take the report, since it checks the order of stages.
    fn run(&self, stage: &str, mut report: Value) {
        if let Some(message) = for_stage(&self.config.errors, stage) {
            // A hook fails by panicking. This kind of panic prints nothing.
            panic::resume_unwind(Box::new(message));
        }
        report["stage"] = stage.into();
        let call = self.caller.notify(&self.config.callback_uri, report);
        block_in_place(|| self.runtime.block_on(call));
    }
}

impl Hook for ReportingHook {
    fn name(&self) -> &str {
        &self.config.name
    }

    fn before_evaluation(&self, info: &EvaluationInfo<'_>) -> HookData {
        self.run(BEFORE_EVALUATION, evaluation(info, SeriesData::new()));
        for_stage(&self.config.data, BEFORE_EVALUATION)
            .map_or_else(HookData::default, HookData::new)
    }

    fn after_evaluation(&self, info: &EvaluationInfo<'_>, data: HookData, detail: &Detail<&Value>) {
        let mut report = evaluation(info, data.take().unwrap_or_default());
        report["evaluationDetail"] = json!(detail);
        self.run(AFTER_EVALUATION, report);
    }

    fn after_track(&self, info: &TrackInfo<'_>) {
        let series = json!({
            "key": info.key(),
            "context": info.context(),
            "data": info.data(),
            "metricValue": info.metric(),
            "environmentId": info.environment_id(),
        });
        self.run(AFTER_TRACK, json!({"trackSeriesContext": series}));
    }
}

fn for_stage<T: Clone>(stages: &Option<HashMap<String, Option<T>>>, stage: &str) -> Option<T> {
    stages.as_ref()?.get(stage)?.clone()
}

fn evaluation(info: &EvaluationInfo<'_>, data: SeriesData) -> Value {
    json!({
        "evaluationSeriesContext": {
            "flagKey": info.flag_key(),
            "context": info.context(),
            "defaultValue": info.default_value(),
            "method": info.method(),
            "environmentId": info.environment_id(),
        },
        "evaluationSeriesData": data,
    })
}
