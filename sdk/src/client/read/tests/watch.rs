use std::time::Duration;

use futures_util::{FutureExt, StreamExt};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::client::{FlagChanges, ValueChange, Watch};
use crate::model::ChangeSet;
use crate::test_support::{Rig, apply, flag, in_segments, matching, serving, user};

/// The change that is ready now, if any.
fn ready(watch: &mut Watch<i64>) -> Option<(i64, i64)> {
    let ValueChange { old, new } = watch.changed().now_or_never()??;
    Some((old, new))
}

#[test]
fn a_slow_reader_skips_to_the_latest_value() {
    let rig = Rig::new(Value::Null);
    let mut watch = Watch::new(&rig.reader, "f", user("a"), -1, false);
    apply(
        &rig.dataset,
        ChangeSet::full(),
        &json!({"flags": {"f": serving(json!(0))}}),
    );
    assert_eq!(ready(&mut watch), Some((-1, 0)));

    (1..=100).for_each(|n| rig.put_flag("f", serving(json!(n))));
    assert_eq!(*watch.current(), 0);
    assert_eq!(ready(&mut watch), Some((0, 100)));

    rig.put_flag("f", flag(json!({"version": 2, "variations": [100.0]})));
    assert_eq!(ready(&mut watch), None);
    rig.put_flag("f", json!({"deleted": true}));
    assert_eq!(ready(&mut watch), Some((100, -1)));
}

#[test]
fn a_watch_follows_segments_for_its_own_context() {
    let mut numbers = matching(in_segments(&["s"]));
    numbers["variations"] = json!([1, 0]);
    let rig = Rig::new(json!({"flags": {"f": numbers}}));
    let mut watches = ["a", "b"].map(|key| Watch::new(&rig.reader, "f", user(key), -1, false));
    apply(
        &rig.dataset,
        ChangeSet::partial(),
        &json!({"segments": {"s": {"included": ["a"]}}}),
    );
    assert_eq!(watches.each_mut().map(ready), [Some((0, 1)), None]);
}

#[tokio::test(start_paused = true)]
async fn waiting_streams_wake_for_a_change_and_end_at_close() {
    let rig = Rig::new(json!({}));
    let keys = tokio::spawn(FlagChanges::new(&rig.reader).collect::<Vec<_>>());
    let values = Watch::new(&rig.reader, "f", user("a"), 0, false).map(|change| change.new);
    let values = tokio::spawn(values.collect::<Vec<_>>());
    for value in [1, 2] {
        rig.put_flag("f", serving(json!(value)));
        // On a paused clock this returns once the other tasks are waiting again.
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    rig.dataset.close();

    let limit = Duration::from_secs(60);
    assert_eq!(timeout(limit, keys).await.unwrap().unwrap(), ["f", "f"]);
    assert_eq!(timeout(limit, values).await.unwrap().unwrap(), [1, 2]);
    assert_eq!(
        FlagChanges::new(&rig.reader).changed().now_or_never(),
        Some(None)
    );
}
