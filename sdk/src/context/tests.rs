use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::test_support::{context, json_of, seeded, user};

fn org(key: &str) -> Context {
    Context::builder(key).kind("org").build().unwrap()
}

#[test]
fn the_last_value_set_wins_and_null_removes() {
    let built = Context::builder("a")
        .set("plan", "free")
        .set("age", 30)
        .set("plan", "pro")
        .set("age", None::<u8>)
        .set("kind", "org")
        .set("key", "b")
        .set("anonymous", true);
    let expected = json!({"kind": "org", "key": "b", "anonymous": true, "plan": "pro"});
    assert_eq!(json!(built.build().unwrap()), expected);
}

#[test]
fn build_names_the_mistake() {
    let start = || Context::builder("a");
    for (builder, message) in [
        (Context::builder(""), "needs a key"),
        (start().kind("multi"), "\"multi\" is not a context kind"),
        (start().kind("my org"), "\"my org\" is not a context kind"),
        (start().set("name", 3), "\"name\" must be a string"),
        (start().set("anonymous", "yes"), "must be true or false"),
        (start().set("_meta", 1), "cannot be named \"_meta\""),
        (start().mark_private("/a/"), "not an attribute reference"),
    ] {
        let error = builder.build().unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn multi_contexts_flatten_and_refuse_repeats() {
    let device = Context::builder("d").kind("device").build().unwrap();
    let pair = Context::multi([user("a"), org("o")]).unwrap();
    let all = Context::multi([pair.clone(), device]).unwrap();
    assert_eq!(all.kinds().collect::<Vec<_>>(), ["device", "org", "user"]);
    assert_eq!(Context::multi([org("o")]).unwrap(), org("o"));
    assert!(Context::multi([pair, org("other")]).is_err());
    assert!(Context::multi([]).is_err());
}

#[test]
fn canonical_keys_escape_all_but_a_lone_user() {
    assert_eq!(user("a:b%").canonical_key(), "a:b%");
    assert_eq!(org("a:b%3A").canonical_key(), "org:a%3Ab%253A");
    let both = Context::multi([user("u:1"), org("o")]).unwrap();
    assert_eq!(both.canonical_key(), "org:o:user:u%3A1");
}

#[test]
fn equality_ignores_order_and_the_spelling_of_numbers() {
    let start = || Context::builder("a");
    let one = start()
        .set("x", json!({"n": 1}))
        .private("/y", 2)
        .mark_private("z");
    let two = start()
        .mark_private("z")
        .set("/y", 2.0)
        .set("x", json!({"n": 1.0}));
    let one = one.build().unwrap();
    assert_eq!(one, two.clone().mark_private("/~1y").build().unwrap());
    assert_ne!(one, two.build().unwrap());
}

#[test]
fn the_older_user_form_becomes_a_user() {
    let old = json!({
        "key": "", "email": "e", "plan": "dropped", "secondary": "s", "anonymous": null,
        "custom": {"tier": 3, "key": "ignored", "name": "ignored", "gone": null},
        "privateAttributeNames": ["/ssn"],
    });
    let new = json!({
        "kind": "user", "key": "", "email": "e", "tier": 3,
        "_meta": {"privateAttributes": ["/~1ssn"]},
    });
    assert_eq!(json!(context(old)), new);
}

#[test]
fn a_list_in_an_odd_form_hides_all_that_it_may_mean() {
    for mut json in [
        json!({"custom": {"pin": 1}, "_meta": ["pin"]}),
        json!({"custom": {"pin": 1}, "_meta": {"privateAttributes": {"pin": true}}}),
        json!({"custom": {"pin": 1}, "privateAttributeNames": ["custom"]}),
        json!({"kind": "user", "pin": 1, "privateAttributeNames": {"pin": true}}),
        json!({"kind": "user", "pin": 1, "privateAttributes": true}),
    ] {
        json["key"] = "a".into();
        let private = json!(context(json.clone()))["_meta"]["privateAttributes"].take();
        assert!(
            private.as_array().unwrap().contains(&"pin".into()),
            "{json}"
        );
    }
}

#[test]
fn invalid_json_forms_are_refused() {
    for json in [
        json!([]),
        json!({}),
        json!({"key": null}),
        json!({"key": "a", "email": 1}),
        json!({"key": "a", "custom": 1}),
        json!({"kind": null, "key": "a"}),
        json!({"kind": "", "key": "a"}),
        json!({"kind": "user", "key": ""}),
        json!({"kind": "user", "key": "a", "anonymous": null}),
        json!({"kind": "user", "key": "a", "_meta": {"privateAttributes": [1]}}),
        json!({"kind": "multi"}),
        json!({"kind": "multi", "org": "o"}),
        json!({"kind": "multi", "": {"key": "a"}}),
    ] {
        assert!(
            serde_json::from_value::<Context>(json.clone()).is_err(),
            "{json}"
        );
    }
}

#[test]
fn references_decode_in_one_pass() {
    assert_eq!(AttributeRef::new("a/~b").path(), ["a/~b"]);
    assert_eq!(AttributeRef::new("/a~1b/~01").path(), ["a/b", "~1"]);
    for invalid in ["", "/", "//", "/a//b", "/a/", "/a~", "/a~2"] {
        assert!(!AttributeRef::new(invalid).is_valid(), "{invalid}");
    }
}

#[test]
fn debug_output_holds_no_attribute_values() {
    let builder = Context::builder("a")
        .private("email", "secret")
        .name("secret");
    let text = format!("{builder:?} {:?}", builder.clone().build());
    assert!(text.contains("email") && !text.contains("secret"), "{text}");
}

const WORDS: &[&str] = &[
    "kind",
    "key",
    "name",
    "anonymous",
    "_meta",
    "privateAttributes",
    "custom",
    "multi",
    "user",
    "org",
    "",
    "/a~",
    "plan",
];

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_literal_name_refers_to_itself(name in "[a/~01é]{1,8}") {
        let reference = AttributeRef::literal(&name);
        prop_assert_eq!(reference.path(), [name.as_str()]);
        prop_assert_eq!(AttributeRef::new(reference.as_str()), reference);
    }

    #[test]
    fn whatever_is_read_survives_a_round_trip(
        kind in prop::option::of(prop::sample::select(WORDS)),
        members in prop::collection::vec((prop::sample::select(WORDS), json_of(WORDS)), 0..3),
    ) {
        let required = [("key", json!("k"))].into_iter().chain(kind.map(|kind| ("kind", json!(kind))));
        if let Ok(read) = serde_json::from_value::<Context>(Value::from_iter(required.chain(members)))
            // Only the older form allows an empty key, and it is never written.
            && read.key("user") != Some("")
        {
            let both = Context::multi([read.clone(), Context::builder("z").kind("z").build()?])?;
            for original in [read, both] {
                let text = serde_json::to_string(&original)?;
                prop_assert_eq!(serde_json::from_str::<Context>(&text)?, original);
            }
        }
    }
}

#[test]
fn a_repeated_name_keeps_its_last_value_in_every_form() {
    let expected = Context::builder("u").set("plan", json!({"tier": 2}));
    let expected = expected.build().unwrap();
    let repeats = r#""plan": "free", "plan": {"tier": 1}, "plan": {"tier": 0, "tier": 2}"#;
    for text in [
        format!(r#"{{"kind": 1, "key": 1, {repeats}, "kind": "user", "key": "u"}}"#),
        format!(r#"{{"user": 1, "user": {{"key": "u", {repeats}}}, "kind": "multi"}}"#),
        format!(r#"{{"key": "u", "custom": {{"a": 1}}, "custom": {{{repeats}}}}}"#),
    ] {
        assert_eq!(serde_json::from_str::<Context>(&text).unwrap(), expected);
    }
    let sent = format!(r#"{{"targetingKey": "u", {repeats}}}"#);
    let sent: OpenFeatureContext = serde_json::from_str(&sent).unwrap();
    assert_eq!(Context::try_from(sent).unwrap(), expected);
}

#[test]
fn any_json_is_an_open_feature_context_until_it_is_converted() {
    let convert =
        |text| Context::try_from(serde_json::from_str::<OpenFeatureContext>(text).unwrap());
    for text in ["1", "1.5", "true", r#""u""#, "[{}]"] {
        let error = convert(text).unwrap_err();
        assert_eq!(error.to_string(), "a context must be an object");
    }
    assert!(convert("null").unwrap_err().is_missing_key());
}

#[test]
fn a_context_holds_no_replaced_value_and_no_spare_room() {
    let held = |context: Context| {
        let (bytes, others) = context.members()[0].attributes.held();
        (bytes, others.len())
    };
    let edit = |context: Context, n: u32| {
        let builder = context.to_builder("user").set("text", n.to_string());
        builder.set("number", n).build().unwrap()
    };
    let edited = (0..1000).fold(user("u"), edit);
    assert_eq!(edited.attribute("user", "text"), Some(&json!("999")));
    assert!(matches!(held(edited), (..300, 1)));

    let long = Context::builder("u")
        .set("a", "x".repeat(4000))
        .set("b", "y");
    assert!(matches!(held(long.build().unwrap()), (4000..4100, 0)));
    let ignored = json!({"kind": "user", "key": "u", "": [["unused"]]});
    assert_eq!(held(context(ignored)), (0, 0));
}
