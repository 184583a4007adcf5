use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::client::read::secure_mode_hash;
use crate::client::{ContextView, Detail, EvalError, Flag, Reader};
use crate::sdk_key::SdkKey;
use crate::test_support::{Rig, context, flag, matching, serving, user};

/// Reads this value as a `T`, or gives `None` if it is of the wrong type.
fn read<T: DeserializeOwned + Serialize + Default>(value: Value) -> Option<T> {
    let rig = Rig::new(json!({"flags": {"f": serving(value)}}));
    let detail = rig.view(&user("a")).variation_detail("f", T::default());
    let wrong = detail.reason.error() == Some(EvalError::WrongType);
    assert_eq!(
        (detail.variation_index.is_none(), detail.flag_version),
        (wrong, Some(1))
    );
    (!wrong).then_some(detail.value)
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
struct Limits {
    burst: u32,
    rate: f64,
}

#[test]
fn an_integer_takes_any_number_in_its_range() {
    assert_eq!(read(json!(-2.7)), Some(-2_i64));
    assert_eq!(read(json!(255.9)), Some(Some(255_u8)));
    assert_eq!(read(json!(1e19)), Some(10_000_000_000_000_000_000_u64));
    assert_eq!(read(json!(u64::MAX)), Some(u64::MAX));
    assert_eq!(read(json!(3)), Some(3.0_f64));
    assert_eq!(read(json!(2.5)), Some(2.5_f64));
    assert_eq!(read::<u8>(json!(256)), None);
    assert_eq!(read::<u32>(json!(-1.5)), None);
    assert_eq!(read::<i64>(json!(1e300)), None);
}

#[test]
fn types_never_convert_into_one_another() {
    assert_eq!(read::<bool>(json!("true")), None);
    assert_eq!(read::<i64>(json!("1")), None);
    assert_eq!(read::<String>(json!(1.5)), None);
    assert_eq!(read::<bool>(json!(null)), None);
    assert_eq!(read(json!(null)), Some(Value::Null));
}

#[test]
fn a_struct_takes_whole_numbers_however_they_are_written() {
    assert_eq!(
        read(json!({"burst": 5.0, "rate": 2})),
        Some(Limits {
            burst: 5,
            rate: 2.0
        })
    );
    assert_eq!(read::<Limits>(json!({"burst": 5.5, "rate": 2})), None);
}

#[test]
fn a_failed_read_gives_the_default_and_says_why() {
    const SIZE: Flag<u8> = Flag::new("size", || 7);
    let error = |reader: &Reader| {
        let detail = ContextView::new(reader, &user("a")).detail(&SIZE);
        assert_eq!((detail.value, detail.flag_version), (7, None));
        detail.reason.error().unwrap()
    };
    assert_eq!(
        error(&Rig::new(Value::Null).reader),
        EvalError::ClientNotReady
    );
    assert_eq!(error(&Rig::new(json!({})).reader), EvalError::FlagNotFound);
}

#[test]
fn a_view_does_not_see_later_updates() {
    const BANNER: Flag<&str> = Flag::new("banner", || "grey");
    let rig = Rig::new(json!({"flags": {"banner": serving(json!("blue"))}}));
    let view = rig.view(&user("a"));
    rig.put_flag("banner", serving(json!("red")));
    assert_eq!(view.get(&BANNER), "blue");
    assert_eq!(rig.view(&user("a")).get(&BANNER), "red");
}

#[test]
fn a_detail_survives_a_round_trip_through_json() {
    let everyone = json!({"attribute": "kind", "op": "in", "values": ["user"]});
    let rig =
        Rig::new(json!({"flags": {"rule": matching(everyone), "off": flag(json!({"on": false}))}}));
    let view = rig.view(&user("a"));
    let reason = json!({"kind": "RULE_MATCH", "ruleIndex": 0, "ruleId": "r"});
    let expected = json!({"value": true, "variationIndex": 0, "reason": reason, "flagVersion": 1});
    assert_eq!(json!(view.variation_detail("rule", false)), expected);
    for key in ["rule", "off", "missing"] {
        let detail = view.variation_detail(key, false);
        assert_eq!(
            serde_json::from_value::<Detail<bool>>(json!(detail)).unwrap(),
            detail
        );
    }
}

#[test]
fn the_secure_mode_hash_covers_the_canonical_key() {
    let both = context(json!({"kind": "multi", "user": {"key": "alice"}, "org": {"key": "a:b"}}));
    assert_eq!(
        secure_mode_hash(&SdkKey::parse("sdk-test").unwrap(), &both),
        "edabd25242f2e9ed2d8aa16f25e567764c96025c9709cad25ae9b6d3f42d1603"
    );
}
