//! What the SDK gives an application for its own tests.

use std::time::Duration;

use flagkeel::retry::{Action, Backoff, Failure, Filter};
use flagkeel::sources::{ChangeSet, ItemKind};
use flagkeel::testing::{Delivery, TestAttempt, TestFlags};
use flagkeel::{AllFlagsOptions, Context, EvalError, Flag, ReasonKind};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::support::{number, user};

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
struct Limits {
    burst: u8,
}

const LIMITS: Flag<Limits> = Flag::new("limits", Limits::default);

#[test]
fn a_typed_flag_is_set_with_its_own_type_and_a_key_with_any_json() {
    let (flags, ada) = (TestFlags::new(), Context::user("ada").unwrap());
    flags
        .set(&LIMITS, Limits { burst: 1 })
        .set_for(&LIMITS, &ada, Limits { burst: 2 })
        .set(&String::from("limit"), 3);
    let client = flags.client();
    assert_eq!(
        [&user(), &ada].map(|it| client.get(&LIMITS, it).burst),
        [1, 2]
    );
    assert_eq!(number(&client, "limit"), 3);
}

#[test]
fn a_value_for_one_context_leaves_the_others_their_default_and_no_error() {
    let (flags, ada) = (TestFlags::new(), Context::user("ada").unwrap());
    let client = flags.set_for("limit", &ada, 2).client();
    let detail = client.variation_detail("limit", &user(), -1);
    assert_eq!((detail.value, detail.variation_index), (-1, None));
    assert!(matches!(detail.reason.kind, ReasonKind::Fallthrough { .. }));
    let all = client.all_flags(&user(), AllFlagsOptions::new());
    assert_eq!(all.iter().collect::<Vec<_>>(), [("limit", &Value::Null)]);
}

#[test]
fn reads_are_listed_in_order_with_what_the_caller_got() {
    let (flags, ada) = (TestFlags::new(), Context::user("ada").unwrap());
    let client = flags.set("limit", 1).set("limits", "text").client();
    number(&client, "limit");
    number(&client, "limti");
    client.for_context(&ada).get(&LIMITS);
    let reads = flags.reads().into_iter();
    let reads: Vec<_> = reads
        .map(|read| (read.key, read.context, read.value, read.reason.error()))
        .collect();
    let (not_found, wrong_type) = (EvalError::FlagNotFound, EvalError::WrongType);
    let expected = [
        ("limit".into(), user(), json!(1), None),
        ("limti".into(), user(), json!(-1), Some(not_found)),
        ("limits".into(), ada, json!({"burst": 0}), Some(wrong_type)),
    ];
    assert_eq!(reads, expected);
}

#[test]
fn a_strategy_or_filter_says_what_it_makes_of_a_failure_or_why_it_cannot() {
    let failure = Failure::response(429, &[("X-Wait", "7")], r#"{"code": "busy"}"#)
        .with_attempt_count(3)
        .with_config("step", 10);
    let sum = Backoff::from_fn(|failure| {
        let wait: u64 = failure.header("x-wait")?.parse().ok()?;
        let steps = failure.config()["step"].as_u64()? * u64::from(failure.attempt_count());
        (failure.json()["code"] == "busy").then(|| Duration::from_secs(wait + steps))
    });
    assert_eq!(sum.wait_after(&failure), Ok(Some(Duration::from_secs(37))));
    assert_eq!(sum.wait_after(&Failure::no_response()), Ok(None));

    let filter = || Filter::new(Action::Park);
    assert_eq!(filter().status([429]).matches(&failure), Ok(true));
    assert_eq!(filter().body_contains("idle").matches(&failure), Ok(false));
    for (error, cause) in [
        (filter().matches(&failure), "no condition"),
        (filter().when(|_| panic!("boom")).matches(&failure), "boom"),
        #[cfg(feature = "expressions")]
        (
            filter().when_expression("respons.code").matches(&failure),
            "respons",
        ),
        #[cfg(feature = "expressions")]
        (
            Backoff::expression("config.stpe")
                .wait_after(&failure)
                .map(|_| true),
            "stpe",
        ),
    ] {
        let error = error.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn an_attempt_keeps_any_number_of_deliveries_in_order_with_no_runtime() {
    let attempt = TestAttempt::new().with_selector("r0");
    assert_eq!(attempt.selector(), Some("r0"));
    let flag = |value| json!({"on": false, "offVariation": 0, "variations": [value]});
    pollster::block_on(async {
        attempt.progress().await;
        attempt.confirm().await;
        for revision in 1..=100 {
            let mut changes = ChangeSet::partial();
            changes.put(ItemKind::Flag, "limit", &flag(revision));
            changes.delete(ItemKind::Flag, "old", 2);
            changes.set_selector(format!("r{revision}"));
            attempt.deliver(changes).await;
        }
        assert!(matches!(
            attempt.next_delivery().await,
            Delivery::Confirmation
        ));
    });
    let deliveries = attempt.take_deliveries();
    let (100, Some(Delivery::Changes(last))) = (deliveries.len(), deliveries.last()) else {
        panic!("{deliveries:?}");
    };
    assert_eq!((last.is_full(), last.selector()), (false, Some("r100")));
    let json = flag(100).to_string();
    let expected = [
        (ItemKind::Flag, "limit", Some(&*json)),
        (ItemKind::Flag, "old", None),
    ];
    assert_eq!(last.items().collect::<Vec<_>>(), expected);
    assert!(attempt.take_deliveries().is_empty());

    let flags = TestFlags::new();
    let client = flags.set("old", 1).apply(last.clone()).client();
    assert_eq!(
        (number(&client, "limit"), number(&client, "old")),
        (100, -1)
    );
    flags.set_for("old", &Context::user("ada").unwrap(), 2);
    assert_eq!(number(&client, "old"), -1);
}
