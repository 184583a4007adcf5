//! The stream of updates, as the text that was received.

use flagkeel::sources::ItemKind;
use flagkeel::stores::read_cache_file;
use flagkeel::{Origin, Update, Updates};
use futures_util::FutureExt;
use sdk_test_harness::mock::{Data, MockService};
use serde_json::json;

use crate::cache::{cached, take_down};
use crate::support::{builder, number, ready, wait_until};

#[track_caller]
fn next(updates: &mut Updates) -> Update {
    let mut next = None;
    wait_until("an update", || {
        next = updates.changed().now_or_never().flatten();
        next.is_some()
    });
    next.unwrap()
}

/// Such as `full +a1 -b2`, with each item's version.
fn describe(update: &Update) -> String {
    let sign = |json: Option<_>| json.map_or('-', |_| '+');
    let items = update
        .changes()
        .map(|it| format!(" {}{}{}", sign(it.json()), it.key(), it.version()));
    let mut items: Vec<_> = items.collect();
    items.sort();
    let extent = if update.is_full() { "full" } else { "delta" };
    extent.to_owned() + &items.concat()
}

#[test]
fn everything_comes_first_and_then_what_changes_until_close() {
    let mock = MockService::with_data(Data::new().value("a", 1).value("b", 1));
    let client = ready(builder(&mock));
    client.set_override("a", 9);
    let mut updates = client.updates();
    assert_eq!(describe(&next(&mut updates)), "full +a1 +b1");

    mock.upsert_flag("a", json!({"on": "undecodable", "newMember": 1}));
    let update = next(&mut updates);
    assert_eq!(describe(&update), "delta +a2");
    let flags = update.snapshot();
    assert!(
        flags
            .get(ItemKind::Flag, "a")
            .unwrap()
            .json()
            .unwrap()
            .contains(r#""newMember":1"#)
    );
    assert_eq!(
        (flags.items().count(), flags.selector()),
        (2, Some(&*mock.selector()))
    );

    mock.delete_flag("b");
    assert_eq!(describe(&next(&mut updates)), "delta -b2");
    client.close_blocking().unwrap();
    assert!(pollster::block_on(updates.changed()).is_none());
}

#[test]
fn a_subscriber_that_lags_holds_nothing_back_and_gets_everything() {
    let mock = MockService::with_data(Data::new().value("a", 0).value("b", 0));
    let client = ready(builder(&mock));
    mock.wait_for_streams(1);
    let mut updates = client.updates();
    next(&mut updates);
    (1..=65).for_each(|value| mock.set_value("a", value));
    wait_until("the last change", || number(&client, "a") == 65);
    assert_eq!(describe(&next(&mut updates)), "full +a66 +b1");
}

#[test]
fn cached_flags_are_an_update_too_and_can_be_read_without_the_key() {
    let (mock, _folder, path) = cached();
    take_down(&mock);
    let client = builder(&mock).cache_file(&path).start().unwrap();
    let update = next(&mut client.updates());
    assert_eq!(update.snapshot().origin(), Some(&Origin::Cache));

    let read = read_cache_file(&path).unwrap();
    assert!(read.items().eq(update.snapshot().items()) && read.items().count() == 2);
    let refusal = read_cache_file(path.with_extension("gone")).unwrap_err();
    assert!(refusal.to_string().contains("flags.gone"), "{refusal}");
}
