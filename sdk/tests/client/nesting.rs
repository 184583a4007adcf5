//! Values that are nested too deeply for any stack, each given to a client in a process of its own.

use flagkeel::sources::{Attempt, ChangeSet, ItemKind, Source, SourceError};
use flagkeel::testing::TestFlags;
use flagkeel::{Client, Context, CustomEvent, DataSystem, EvalError, Events};
use sdk_test_harness::mock::{Data, MockService};
use serde_json::{Value, json};

use crate::child::{is_child, rerun_capped};
use crate::support::{PATIENCE, builder, ready, user};

const CAP_MIB: usize = 192;
const LIMIT: usize = 127;
const ABYSS: usize = 30_000;

/// Lists and objects by turns, `depth` in all.
fn nested(depth: usize) -> Value {
    (0..depth).fold(json!(1), |inner, level| match level % 2 {
        0 => Value::Array(vec![inner]),
        _ => Value::from_iter([("in", inner)]),
    })
}

fn sending_events() -> (MockService, Client) {
    let mock = MockService::with_data(Data::new().value("sound", 1));
    let client = ready(builder(&mock).events(Events::new()).close_timeout(PATIENCE));
    (mock, client)
}

#[test]
fn build_refuses_an_attribute_past_the_limit() {
    if !is_child() {
        return rerun_capped(CAP_MIB);
    }
    for (name, depth) in [("tree", LIMIT + 1), ("tree", ABYSS), ("key", ABYSS)] {
        let builder = Context::builder("u").private(name, nested(depth));
        let message = builder.clone().build().unwrap_err().to_string();
        assert!(
            message.contains(name) && message.contains("127"),
            "{message}"
        );
    }
    let json = json!({"kind": "user", "key": "u", "tree": nested(LIMIT + 1)});
    assert!(serde_json::from_value::<Context>(json).is_err());

    let deepest = Context::builder("u").set("tree", nested(LIMIT));
    assert_eq!(
        deepest.build().unwrap().attribute("user", "tree"),
        Some(&nested(LIMIT))
    );
}

#[test]
fn an_event_is_sent_without_data_past_the_limit() {
    if !is_child() {
        return rerun_capped(CAP_MIB);
    }
    let (mock, client) = sending_events();
    client.track(
        CustomEvent::new("sale").data(nested(ABYSS)).metric(2.5),
        &user(),
    );
    client.close_blocking().unwrap();
    let events = mock.events();
    let sale = events.iter().find(|event| event["key"] == "sale").unwrap();
    assert_eq!(
        (&sale["data"], &sale["metricValue"]),
        (&Value::Null, &json!(2.5))
    );
}

#[test]
fn a_default_past_the_limit_is_returned_and_reported_as_null() {
    if !is_child() {
        return rerun_capped(CAP_MIB);
    }
    // Dropping it would overflow this test's own stack.
    let default: &Value = Box::leak(Box::new(nested(ABYSS)));
    let (mock, client) = sending_events();
    let view = client.for_context(&user());
    assert!(std::ptr::eq(view.json("lent", default), default));
    let given = client.variation("owned", &user(), nested(ABYSS));
    assert!(Box::leak(Box::new(given)).is_object());
    client.close_blocking().unwrap();
    let events = mock.events();
    let summary = events
        .iter()
        .find(|event| event["kind"] == "summary")
        .unwrap();
    for key in ["lent", "owned"] {
        let flag = &summary["features"][key];
        assert_eq!(
            (&flag["default"], &flag["counters"][0]["count"]),
            (&Value::Null, &json!(1))
        );
    }
}

#[test]
fn an_override_or_a_test_flag_past_the_limit_is_malformed() {
    if !is_child() {
        return rerun_capped(CAP_MIB);
    }
    let flags = TestFlags::new();
    let client = flags.client();
    client.set_override("deepest", nested(LIMIT));
    assert_eq!(
        client.variation("deepest", &user(), Value::Null),
        nested(LIMIT)
    );
    client.set_override("override", nested(ABYSS));
    flags
        .set("for-all", nested(ABYSS))
        .set_for("for-one", &user(), nested(ABYSS));
    for key in ["override", "for-all", "for-one"] {
        let detail = client.variation_detail(key, &user(), Value::Null);
        assert_eq!(
            detail.reason.error(),
            Some(EvalError::MalformedFlag),
            "{key}"
        );
    }
}

#[test]
fn a_custom_sources_flag_past_the_limit_is_malformed() {
    struct Deep;

    impl Source for Deep {
        fn name(&self) -> &str {
            "deep"
        }

        async fn run(&self, attempt: &Attempt) -> Result<(), SourceError> {
            let flag = Value::from_iter([("variations", nested(ABYSS))]);
            let mut flags = ChangeSet::full();
            flags.put(ItemKind::Flag, "f", Box::leak(Box::new(flag)));
            attempt.deliver(flags).await;
            std::future::pending().await
        }
    }

    if !is_child() {
        return rerun_capped(CAP_MIB);
    }
    let mock = MockService::start();
    let client = ready(builder(&mock).data_system(DataSystem::custom().synchronizer(Deep)));
    let detail = client.variation_detail("f", &user(), 0);
    assert_eq!(detail.reason.error(), Some(EvalError::MalformedFlag));
}

#[cfg(feature = "open-feature")]
#[test]
fn an_open_feature_field_past_the_limit_is_an_invalid_context() {
    use std::any::Any;
    use std::sync::Arc;

    use open_feature::provider::FeatureProvider;
    use open_feature::{EvaluationContext, EvaluationContextFieldValue, EvaluationErrorCode};

    fn holding(field: impl Any + Send + Sync) -> EvaluationContext {
        let field = EvaluationContextFieldValue::Struct(Arc::new(field));
        EvaluationContext::default()
            .with_targeting_key("u")
            .with_custom_field("tree", field)
    }

    if !is_child() {
        return rerun_capped(CAP_MIB);
    }
    let provider = flagkeel::open_feature::Provider::new(TestFlags::new().set("f", true).client());
    let read = |context| {
        let context = Box::leak(Box::new(context));
        let result = pollster::block_on(provider.resolve_bool_value("f", context));
        result
            .map(|details| details.value)
            .map_err(|error| error.code)
    };
    assert_eq!(read(holding(nested(LIMIT))), Ok(true));
    let list = |inner, _| open_feature::Value::Array(vec![inner]);
    for context in [
        holding(nested(LIMIT + 1)),
        holding(nested(ABYSS)),
        holding((0..ABYSS).fold(true.into(), list)),
        (0..ABYSS).fold(EvaluationContext::default(), |inner, _| holding(inner)),
    ] {
        assert_eq!(read(context), Err(EvaluationErrorCode::InvalidContext));
    }
}
