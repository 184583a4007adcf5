use std::sync::mpsc;
use std::task::{Context, Poll, Waker};
use std::{io, iter};

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::*;
use crate::model::ItemKind::{Flag, Segment};
use crate::model::{ChangeSet, ItemKind};
use crate::test_support::{apply, flag, in_segments, matching, needing};

fn commit(dataset: &Dataset, set: ChangeSet) {
    apply(dataset, set, &json!({}));
}

fn version_of(snapshot: &Snapshot, kind: ItemKind, key: &str) -> Option<u64> {
    Some(snapshot.contents.text_of(kind, key)?.version)
}

fn dataset_of(data: &Value) -> Dataset {
    let dataset = Dataset::detached();
    apply(&dataset, ChangeSet::full(), data);
    dataset
}

fn put(dataset: &Dataset, data: Value) {
    apply(dataset, ChangeSet::partial(), &data);
}

fn delete(dataset: &Dataset, key: &str) {
    let mut set = ChangeSet::partial();
    set.delete(Flag, key, 1);
    commit(dataset, set);
}

/// The unread notices, sorted.
fn notices(subscription: &Subscription) -> Vec<String> {
    let next = || match subscription.poll_next(&Context::from_waker(Waker::noop())) {
        Poll::Ready(key) => key.map(|key| key.as_str().to_owned()),
        Poll::Pending => None,
    };
    let mut keys: Vec<_> = iter::from_fn(next).collect();
    keys.sort();
    keys
}

#[test]
fn only_a_committed_full_set_is_data() {
    let dataset = Dataset::detached();
    let listener = dataset.listen(None);
    let data = json!({"flags": {"a": flag(json!({}))}});
    let (from, key) = (Supplier::live("test", Family::Fdv2), dataset.key());
    assert!(dataset.draft(ChangeSet::partial(), &from, &key).is_err());
    drop(dataset.draft(ChangeSet::full(), &from, &key).unwrap());
    assert!(!dataset.load().has_data());
    apply(&dataset, ChangeSet::full(), &data);
    assert!(dataset.load().has_data());
    assert_eq!(
        notices(&listener),
        ["a"],
        "the flag has only now become readable"
    );
}

#[test]
fn changes_apply_in_order_and_leave_older_snapshots_alone() {
    let dataset = dataset_of(&json!({"flags": {"a": {"version": 5}, "b": {"version": 5}}}));
    let before = dataset.current();
    let mut set = ChangeSet::partial();
    set.delete(Flag, "a", 6);
    set.put(Flag, "a", &json!({"version": 2}));
    set.delete(Flag, "b", 6);
    set.put(Flag, "c", &json!({"version": 7, "deleted": true}));
    commit(&dataset, set);

    let versions = |snapshot: &Snapshot| ["a", "b", "c"].map(|key| version_of(snapshot, Flag, key));
    assert_eq!(versions(&before), [Some(5), Some(5), None]);
    assert_eq!(versions(&dataset.load()), [Some(2), None, Some(7)]);
    assert_eq!(version_of(&dataset.load(), Segment, "a"), None);
    assert_eq!(dataset.load().contents.count(Flag), 1);
}

/// Flags that are too large to be checked before they are served.
fn large_set() -> Value {
    let padding = json!({"salt": "x".repeat(200_000)});
    json!({"flags": {"padding": padding, "bad": {"on": 1}, "user": needing(&["used"]), "used": {}}})
}

fn listed(dataset: &Dataset) -> Vec<String> {
    let undecodable = &dataset.load().provenance.undecodable;
    undecodable.iter().map(|item| item.key.clone()).collect()
}

#[tokio::test(start_paused = true)]
async fn a_large_first_set_is_served_first_and_checked_after() {
    let dataset = Dataset::detached();
    let listener = dataset.listen(None);
    apply(&dataset, ChangeSet::full(), &large_set());
    assert_eq!(notices(&listener), ["bad", "padding", "used", "user"]);
    assert!(!dataset.load().contents.is_audited());
    assert!(dataset.load().find_flag("bad").unwrap().live().is_none());
    dataset.audit_when_wanted().await;
    assert_eq!(listed(&dataset), ["bad"]);
}

#[test]
fn a_change_that_comes_before_the_check_is_followed_in_full() {
    for set in [ChangeSet::partial(), ChangeSet::full()] {
        let (dataset, mut data) = (dataset_of(&large_set()), large_set());
        let listener = dataset.listen(None);
        data["flags"]["used"] = json!({"version": 2});
        apply(&dataset, set, &data);
        assert_eq!(notices(&listener), ["used", "user"]);
        assert_eq!(listed(&dataset), ["bad"]);
    }
}

#[test]
fn unchanged_text_keeps_its_compiled_flag() {
    let data = json!({"flags": {"a": flag(json!({}))}});
    let dataset = dataset_of(&data);
    let before = dataset.current();
    apply(&dataset, ChangeSet::full(), &data);
    assert!(Arc::ptr_eq(
        before.find_flag("a").unwrap(),
        dataset.load().find_flag("a").unwrap()
    ));
}

#[test]
fn the_last_reader_hands_old_data_over_instead_of_freeing_it() {
    let (retire, retired) = mpsc::channel();
    let dataset = Dataset::new(
        Arc::new(ArcSwap::from_pointee(SdkKey::none())),
        Clock::default(),
        Arc::new(move |contents| drop(retire.send(contents))),
    );
    apply(&dataset, ChangeSet::full(), &json!({"flags": {"a": {}}}));
    let reader = dataset.current();
    let old_flag = Arc::downgrade(reader.find_flag("a").unwrap());
    apply(&dataset, ChangeSet::full(), &json!({}));
    assert!(retired.try_recv().is_err());

    drop(reader);
    assert_eq!(old_flag.strong_count(), 1);
    drop(retired.try_recv().unwrap());
    assert_eq!(old_flag.strong_count(), 0);
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn an_undecodable_item_is_logged_once_and_listed_until_it_is_fixed() {
    let log = Log::default();
    let writer = log.clone();
    // With one subscriber, tracing asks only the thread that reaches a log line first whether it is
    // wanted, and that may be another test's. With two it asks both.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    let subscriber = tracing_subscriber::fmt()
        .with_writer(move || writer.clone())
        .finish();
    let _logging = tracing::subscriber::set_default(subscriber);

    let data = json!({"flags": {"good": {}}, "segments": {"bad\n": {"rules": 1}}});
    let dataset = dataset_of(&data);
    apply(&dataset, ChangeSet::full(), &data);
    let snapshot = dataset.current();
    let listed: Vec<_> = snapshot.contents.audit().undecodable().collect();
    assert!(matches!(listed[..], [(Segment, "bad\n", cause)] if cause.contains("invalid type")));
    assert!(snapshot.find_flag("good").is_some());
    assert_eq!(String::from_utf8_lossy(&log.0.lock()).lines().count(), 1);

    put(&dataset, json!({"segments": {"bad\n": {}}}));
    assert_eq!(dataset.load().contents.audit().undecodable().count(), 0);
}

#[test]
fn a_change_reaches_everything_that_depends_on_it() {
    let dataset = dataset_of(&json!({
        "flags": {
            "uses": matching(in_segments(&["outer"])),
            "loop1": needing(&["uses", "loop2"]),
            "loop2": needing(&["loop1"]),
            "inner": needing(&[]),
        },
        "segments": {"outer": {"rules": [{"clauses": [in_segments(&["inner"])]}]}},
    }));
    let all = dataset.listen(None);
    let one = dataset.listen(Some(Key::new("loop2")));
    put(&dataset, json!({"segments": {"inner": {}}}));
    assert_eq!(notices(&all), ["loop1", "loop2", "uses"]);
    assert_eq!(notices(&one), ["loop2"]);

    put(&dataset, json!({"flags": {"loop1": needing(&[])}}));
    assert_eq!(notices(&all), ["loop1", "loop2"]);
    put(&dataset, json!({"segments": {"inner": {"version": 2}}}));
    assert_eq!(notices(&all), ["uses"]);
}

#[test]
fn a_full_set_reports_what_differs_by_version_or_content() {
    let dataset = dataset_of(
        &json!({"flags": {"same": {}, "edited": {}, "lowered": {"version": 2}, "gone": {}}}),
    );
    let listener = dataset.listen(None);
    let flags = json!({"same": {}, "edited": {"on": true}, "lowered": {"version": 1}, "new": {}, "dead": {"deleted": true}});
    apply(&dataset, ChangeSet::full(), &json!({"flags": flags}));
    delete(&dataset, "never-there");
    assert_eq!(notices(&listener), ["edited", "gone", "lowered", "new"]);
}

#[test]
fn a_listener_that_never_reads_stays_bounded_and_still_hears_of_what_exists() {
    let dataset = dataset_of(&json!({}));
    let listener = dataset.listen(None);
    put(&dataset, json!({"flags": {"kept": {}}}));
    for n in 0..30_000 {
        let key = format!("temporary-{n}");
        put(&dataset, json!({"flags": {&key: {}}}));
        delete(&dataset, &key);
    }
    let heard = notices(&listener);
    assert!(
        heard.len() < 11_000 && heard[0] == "kept",
        "{}",
        heard.len()
    );
}

#[test]
fn a_dropped_listener_leaves_nothing_behind() {
    let dataset = Dataset::detached();
    let churn = || (0..100).for_each(|n| drop(dataset.listen(Some(Key::new(&n.to_string())))));
    churn();
    assert_eq!(allocation_counter::measure(churn).bytes_current, 0);
}

#[test]
fn a_one_flag_update_allocates_about_the_same_in_a_large_set() {
    let bytes_per_update = |flags: usize| {
        let clause = json!({"op": "segmentMatch", "values": ["everyone"]});
        let in_segment = json!({"rules": [{"clauses": [clause]}]});
        let text = serde_json::value::to_raw_value(&in_segment).unwrap();
        let dataset = Dataset::detached();
        let mut set = ChangeSet::full();
        (0..flags).for_each(|n| set.put_raw(Flag, n.to_string(), text.clone()));
        commit(&dataset, set);
        dataset.load().contents.audit();
        let _listener = dataset.listen(None);
        let mut edited = in_segment;
        edited["version"] = json!(2);
        let updates = (0..200).map(|n| {
            let mut set = ChangeSet::partial();
            set.put(Flag, n.to_string(), &edited);
            allocation_counter::measure(|| commit(&dataset, set)).bytes_total
        });
        updates.sum::<u64>() / 200
    };
    let (small, large) = (bytes_per_update(1000), bytes_per_update(100_000));
    assert!(large < small * 3 / 2, "{small} and {large}");
}
