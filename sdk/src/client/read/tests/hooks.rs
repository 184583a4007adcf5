use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::client::{
    AllFlagsOptions, CustomEvent, Detail, EvaluationInfo, Hook, HookData, TrackInfo,
};
use crate::events::RecorderSettings;
use crate::test_support::{Rig, needing, user};

type Log = Arc<Mutex<Vec<Value>>>;

/// Logs each stage, and then panics in it if its name says so.
struct Logger(&'static str, Log);

impl Logger {
    fn log(&self, stage: &str, seen: Value) {
        self.1.lock().push(json!([self.0, stage, seen]));
        assert_ne!(self.0, "panics");
    }
}

impl Hook for Logger {
    fn before_evaluation(&self, info: &EvaluationInfo<'_>) -> HookData {
        let (key, user) = (info.flag_key(), info.context().key("user"));
        self.log(
            "before",
            json!([
                info.method(),
                key,
                user,
                info.default_value(),
                info.environment_id()
            ]),
        );
        HookData::new(self.0)
    }

    fn after_evaluation(&self, _: &EvaluationInfo<'_>, data: HookData, detail: &Detail<&Value>) {
        self.log(
            "after",
            json!([data.take::<&str>(), detail.value, detail.reason.error()]),
        );
    }

    fn after_track(&self, info: &TrackInfo<'_>) {
        self.log(
            "track",
            json!([
                info.key(),
                info.data(),
                info.metric(),
                info.environment_id()
            ]),
        );
    }
}

fn rig_with(names: &[&'static str]) -> (Rig, Log) {
    let log = Log::default();
    let hooks = names
        .iter()
        .map(|name| Arc::new(Logger(name, Arc::clone(&log))) as Arc<dyn Hook>);
    let data = json!({"flags": {"f": needing(&["p"]), "p": needing(&[])}});
    (
        Rig::with(data, RecorderSettings::default(), hooks.collect()),
        log,
    )
}

#[test]
fn stages_nest_and_a_panic_harms_nothing_else() {
    let (rig, log) = rig_with(&["first", "panics", "last"]);
    assert!(rig.read("f", &user("a"), false));
    let before = json!(["variation", "f", "a", false, null]);
    let expected = [
        json!(["first", "before", before]),
        json!(["panics", "before", before]),
        json!(["last", "before", before]),
        json!(["last", "after", ["last", true, null]]),
        json!(["panics", "after", [null, true, null]]),
        json!(["first", "after", ["first", true, null]]),
    ];
    assert_eq!(*log.lock(), expected);
}

#[test]
fn hooks_see_the_result_after_the_type_check() {
    let (rig, log) = rig_with(&["only"]);
    rig.reader.set_environment_id("env");
    let view = rig.view(&user("a"));
    view.all_flags(AllFlagsOptions::new());
    assert_eq!(view.variation_detail("f", "grey").value, "grey");
    let expected = [
        json!([
            "only",
            "before",
            ["variation_detail", "f", "a", "grey", "env"]
        ]),
        json!(["only", "after", ["only", "grey", "WRONG_TYPE"]]),
    ];
    assert_eq!(*log.lock(), expected);
}

#[test]
fn track_hooks_run_in_order() {
    let (rig, log) = rig_with(&["panics", "last"]);
    rig.reader.set_environment_id("env");
    rig.reader
        .track(CustomEvent::new("sale").data("k9").metric(2.5), &user("a"));
    let seen = json!(["sale", "k9", 2.5, "env"]);
    assert_eq!(
        *log.lock(),
        [
            json!(["panics", "track", seen]),
            json!(["last", "track", seen])
        ]
    );
    assert_eq!(rig.kinds(), ["index", "custom"]);
}
