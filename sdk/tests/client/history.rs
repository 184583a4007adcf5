//! What the history and the log say has changed.

use std::io::Read;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use flagkeel::sources::{ChangeSet, ItemKind};
use flagkeel::testing::TestFlags;
use flagkeel::{Client, HistoryEntry};
use sdk_test_harness::mock::{Data, MockService};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::child::{is_child, rerun};
use crate::support::{builder, number, ready, service, wait_until};

fn lines(entries: Vec<HistoryEntry>) -> Vec<String> {
    entries.iter().map(HistoryEntry::to_string).collect()
}

/// A flag that gives everyone `false`, but for these members.
fn flag(members: Value) -> Value {
    let mut flag = json!({
        "on": true, "variations": [false, true], "offVariation": 0, "fallthrough": {"variation": 0},
    });
    let members = members.as_object().unwrap().clone();
    flag.as_object_mut().unwrap().extend(members);
    flag
}

fn rollout(weights: &[u32]) -> Value {
    let share = |(variation, weight)| json!({"variation": variation, "weight": weight});
    json!({"rollout": {"variations": Vec::from_iter(weights.iter().enumerate().map(share))}})
}

fn rule(email: &str, variation: u32) -> Value {
    let clause = json!({"attribute": "email", "op": "in", "values": [email]});
    json!({"variation": variation, "clauses": [clause]})
}

fn in_segment(key: &str) -> Value {
    json!([{"variation": 1, "clauses": [{"op": "segmentMatch", "values": [key]}]}])
}

fn summary(kind: ItemKind, old: Value, new: Value) -> String {
    let flags = TestFlags::new();
    for (version, mut item) in [(1, old), (2, new)] {
        item["version"] = version.into();
        let mut changes = ChangeSet::partial();
        changes.put(kind, "item", &item);
        flags.apply(changes);
    }
    flags.client().history().pop().unwrap().summary.to_string()
}

#[test]
fn a_flags_change_is_put_in_words_that_quote_nothing() {
    let split = |weights: &[u32]| json!({"fallthrough": rollout(weights)});
    let three = |weights: &[u32]| json!({"variations": [1, 2, 3], "fallthrough": rollout(weights)});
    let salted = |salt| json!({"salt": salt, "fallthrough": rollout(&[50_000, 50_000])});
    let texts =
        |last| json!({"variations": ["a", last], "fallthrough": rollout(&[50_000, 50_000])});
    let by_team = |kind: &str| {
        let mut flag = split(&[50_000, 50_000]);
        let rollout = &mut flag["fallthrough"]["rollout"];
        (rollout["kind"], rollout["bucketBy"]) = (kind.into(), "team".into());
        flag
    };
    let rules = |rules: &[&Value]| json!({"rules": rules});
    let values = |values: Value| json!({"variations": values, "offVariation": null});
    let targets = |keys: &[&str]| json!({"targets": [{"variation": 1, "values": keys}]});
    let [a, b, c] = ["a", "b", "c"].map(|name| rule(&format!("{name}@example.com"), 1));
    #[rustfmt::skip]
    let cases = [
        (json!({}), json!({"on": false}), "switched off"),
        (json!({"on": false}), json!({"offVariation": 1}), "switched on; off value: false, now true"),
        (split(&[95_000, 5000]), split(&[50_000, 50_000]), "fallthrough: true for 5%, now 50%"),
        (split(&[99_875, 125]), json!({}), "fallthrough: true for 0.125%, now 0%"),
        (three(&[50_000, 50_000, 0]), three(&[50_000, 20_000, 30_000]), "fallthrough: 3 for 0%, now 30%"),
        (split(&[50_000, 0]), split(&[100_000, 0]), "fallthrough: true for 50%, now 0%"),
        (split(&[5000, 45_000]), split(&[5000, 95_000]), "other settings changed"),
        (texts("b"), texts("c"), "fallthrough: variation 1 has another value"),
        (by_team("rollout"), by_team("experiment"), "fallthrough: contexts are divided afresh"),
        (three(&[100_000]), json!({"variations": [1, 3, 2], "fallthrough": rollout(&[100_000])}), "its variations were edited or reordered"),
        (salted("a"), salted("b"), "fallthrough: contexts are divided afresh"),
        (targets(&["u-1", "u-2"]), targets(&["u-2", "u-3", "u-4"]), "targets: 2 added, 1 removed"),
        (json!({}), json!({"prerequisites": [{"key": "gate"}]}), "prerequisites: 1 added"),
        (rules(&[&a, &c]), rules(&[&a, &b, &c]), "rule 1 added"),
        (rules(&[&a, &b]), rules(&[&b]), "rule 0 removed"),
        (rules(&[&a, &b, &c]), rules(&[&c, &a, &b]), "rules reordered from rule 0 on"),
        (rules(&[&a]), rules(&[&a, &b, &c]), "rules: 1, now 3, changed from rule 1 on"),
        (rules(&[&a]), rules(&[&b]), "rule 0: other conditions"),
        (rules(&[&a]), rules(&[&rule("a@example.com", 0)]), "rule 0: true, now false"),
        (rules(&[&a; 99]), rules(&[&b; 99]), "rule 0: other conditions; rule 1: other conditions; \
            rule 2: other conditions; rule 3: other conditions; and 95 more"),
        (values(json!([25])), values(json!([0.5])), "fallthrough: 25, now 0.5"),
        (values(json!(["token-1"])), values(json!(["token-2"])), "fallthrough: variation 0 has another value"),
        (values(json!([1])), values(json!([4_111_111_111_111_111_u64])), "fallthrough: 1, now variation 0"),
        (values(json!([{"password": 1}])), values(json!([true])), "fallthrough: variation 0, now true"),
        (json!({}), json!({"trackEvents": true}), "other settings changed"),
        (json!({}), json!({"on": "hunter2"}), "it cannot be decoded"),
        (json!({"on": "hunter2"}), json!({}), "it can be decoded again"),
    ];
    for (old, new, words) in cases {
        assert_eq!(summary(ItemKind::Flag, flag(old), flag(new)), words);
    }
}

#[test]
fn a_segments_change_is_put_in_words_that_quote_nothing() {
    let orgs = json!({"excludedContexts": [{"contextKind": "org", "values": ["acme"]}]});
    let weighted = |weight| json!({"rules": [{"clauses": [], "weight": weight}]});
    let big = |generation| json!({"unbounded": true, "generation": generation});
    #[rustfmt::skip]
    let cases = [
        (json!({"included": ["u-1"]}), orgs, "included: 1 removed; excluded: 1 added"),
        (weighted(10_000), weighted(25_000), "rule 0: takes 10%, now 25%"),
        (big(1), big(2), "its big segment was replaced"),
    ];
    for (old, new, words) in cases {
        assert_eq!(summary(ItemKind::Segment, old, new), words);
    }
}

#[test]
fn each_change_has_its_time_versions_and_origin() {
    let (mock, began) = (service(), SystemTime::now());
    let client = ready(builder(&mock));
    mock.wait_for_streams(1);
    mock.set_value("limit", 2);
    wait_until("the change", || client.history().len() == 2);
    client.set_override("limit", 7);
    client.set_override("limit", "hunter2");
    mock.delete_flag("limit");
    wait_until("the deletion", || client.history().len() == 5);
    client.clear_override("limit");
    let expected = [
        r#"flag "limit": fallthrough: 1, now 2 (version 1 to 2, streaming)"#,
        r#"flag "limit": override began: 7 for everyone (set_override)"#,
        r#"flag "limit": override changed: fallthrough: 7, now variation 0 (set_override)"#,
        r#"flag "limit": deleted; an override hides this (version 2, streaming)"#,
        r#"flag "limit": override ended (set_override)"#,
    ];
    let history = client.history();
    assert_eq!(&*history[0].summary, "first load: 1 flag and 0 segments");
    assert_eq!(lines(history[1..].to_vec()), expected);
    assert!(began <= history[0].time && history[5].time <= SystemTime::now());
    let millis = history[5]
        .time
        .duration_since(UNIX_EPOCH)
        .unwrap()
        .as_millis() as u64;
    let status = client.status();
    assert_eq!(
        status.last_change(),
        Some(UNIX_EPOCH + Duration::from_millis(millis))
    );
    assert_eq!(json!(status)["lastChangeMs"], millis);
}

#[test]
fn the_same_flags_add_nothing_however_they_are_written() {
    let mock = MockService::with_data(Data::new().raw_flag(
        "limit",
        r#"{"version":3,"on":false,"offVariation":0,"variations":[1]}"#,
    ));
    let client = ready(builder(&mock));
    mock.wait_for_streams(1);
    let mut updates = client.updates();
    pollster::block_on(updates.changed());
    mock.push_full();
    pollster::block_on(updates.changed());
    mock.set_data(Data::new().raw_flag(
        "limit",
        r#"{"key": "limit", "variations": [1.0], "rules": [], "offVariation": 0, "version": 3}"#,
    ));
    let update = pollster::block_on(updates.changed()).unwrap();
    assert!(
        update
            .changes()
            .any(|it| it.json().unwrap().contains("1.0"))
    );
    client.close_blocking().unwrap();
    assert_eq!(client.history().len(), 1);
}

#[test]
fn an_edit_of_a_flag_file_is_a_change_though_its_version_stays() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("flags.json");
    std::fs::write(&path, r#"{"flagValues": {"limit": 1, "other": 1}}"#).unwrap();
    let client = Client::from_file(&path).unwrap();
    std::fs::write(&path, r#"{"flagValues": {"limit": 20, "other": 1}}"#).unwrap();
    wait_until("the edit", || client.history().len() > 1);
    let edit = r#"flag "limit": fallthrough: 1, now 20 (version 1, files)"#;
    assert_eq!(lines(client.history())[1..], [edit]);
}

#[test]
fn a_flags_history_has_all_that_it_depends_on_or_did() {
    let flags = TestFlags::new();
    let needs_gate = json!({"prerequisites": [{"key": "gate"}]});
    flags
        .set_segment("inner", &json!({"rules": in_segment("outer")}))
        .set_segment("outer", &json!({"rules": in_segment("inner")}))
        .set_segment("cart", &json!({}))
        .set_flag("gate", &flag(json!({"rules": in_segment("outer")})))
        .set_flag("cart", &flag(needs_gate))
        .set_flag("other", &flag(json!({"prerequisites": [{"key": "cart"}]})))
        .set_flag("gate", &flag(json!({})));
    let items = flags.client().history_of("cart").into_iter();
    let keys = Vec::from_iter(items.filter_map(|it| Some(it.item?.key.to_string())));
    assert_eq!(keys, ["inner", "outer", "gate", "cart", "gate"]);
}

fn many(value: u32) -> Data {
    (0..10_000).fold(Data::new(), |data, n| data.value(&format!("f{n}"), value))
}

#[test]
fn a_large_transfer_is_one_log_line_and_leaves_the_earlier_history() {
    if !is_child() {
        return rerun(&[]);
    }
    let file = NamedTempFile::new().unwrap();
    let subscriber = tracing_subscriber::fmt().with_ansi(false).without_time();
    subscriber.with_writer(file.reopen().unwrap()).init();
    let mut text = String::new();
    let mut logged = || {
        file.as_file().read_to_string(&mut text).unwrap();
        let lines = text
            .lines()
            .filter(|line| line.contains("INFO flagkeel::dataset::history"));
        Vec::from_iter(lines.map(|line| line.split_once(": ").unwrap().1.to_owned()))
    };
    let mock = MockService::with_data(many(1));
    let client = ready(builder(&mock));
    mock.wait_for_streams(1);
    assert_eq!(number(&client, "f9999"), 1);
    mock.set_value("f5", 3);
    mock.set_data(many(2));
    wait_until("the burst's line", || logged().len() == 2);

    let single = r#"flag "f5": fallthrough: 1, now 3 (version 1 to 2, streaming)"#;
    let [first, folded] = logged().try_into().unwrap();
    assert_eq!(first, single);
    assert!(
        folded.contains(r#"in a burst count=10000 first=["f9999", "f0", "#),
        "{folded}"
    );
    let history = lines(client.history());
    assert!(history[0].starts_with("first load: 10000 flags"));
    assert_eq!(history[1], single);
    assert!(history[2].starts_with(r#"flag "f9999": fallthrough: 1, now 2"#));
    let (count, listed) = history[2..].split_last().unwrap();
    assert!((99..=100).contains(&listed.len()));
    assert!(
        count.contains(&format!("not listed: {} ", 10_000 - listed.len())),
        "{count}"
    );
}
