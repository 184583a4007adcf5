//! The wait for flags of any origin, and what the status then says of origin and store.

use std::time::Duration;

use flagkeel::sources::{ItemKind, Streaming};
use flagkeel::stores::PersistentStore;
use flagkeel::{Client, DataSystem, Origin};
use futures_util::FutureExt;
use sdk_test_harness::mock::{Data, Endpoint, Fault, MockService};
use serde_json::json;

use crate::cache::{cached, take_down};
use crate::fixed_store::FixedStore;
use crate::support::{PATIENCE, builder, number, ready, wait_until};

fn store() -> FixedStore {
    let limit = r#"{"version": 1, "variations": [9], "offVariation": 0}"#;
    FixedStore::default().with(ItemKind::Flag, "limit", limit)
}

/// Its one source is parked for minutes at the first answer.
fn refused(mock: &MockService, store: FixedStore) -> Client {
    mock.fault(Endpoint::Stream, Fault::status(401));
    let builder = builder(mock).data_system(DataSystem::custom().synchronizer(Streaming::new()));
    let store = PersistentStore::read_only(store).lookup_timeout(PATIENCE);
    builder.store(store).start().unwrap()
}

#[test]
fn a_warm_cache_ends_the_wait_at_once_in_an_outage() {
    let (mock, _folder, path) = cached();
    take_down(&mock);
    let client = builder(&mock).cache_file(path).start().unwrap();
    let wait = client.wait_for_flags(PATIENCE).now_or_never();
    wait.expect("it waited").unwrap();
    assert_eq!(number(&client, "limit"), 1);
}

#[test]
fn with_nothing_else_the_wait_is_for_the_service() {
    let mock = MockService::with_data(Data::new().value("limit", 1));
    take_down(&mock);
    let client = builder(&mock).start().unwrap();
    client.wait_for_flags_blocking(Duration::ZERO).unwrap_err();
    mock.heal_all();
    client.wait_for_flags_blocking(PATIENCE).unwrap();
    assert_eq!(number(&client, "limit"), 1);
}

#[test]
fn a_slow_store_is_waited_for_though_every_source_is_parked() {
    let mock = MockService::start();
    let store = store();
    let (held, client) = (store.hold(), refused(&mock, store));
    client.ready_blocking(PATIENCE).unwrap_err();
    let mut wait = Box::pin(client.wait_for_flags(PATIENCE));
    assert!((&mut wait).now_or_never().is_none());
    drop(held);
    pollster::block_on(wait).unwrap();
    assert_eq!(number(&client, "limit"), 9);
}

#[test]
fn the_wait_ends_early_once_the_store_is_empty_and_every_source_is_parked() {
    let (mock, began) = (MockService::start(), std::time::Instant::now());
    let client = refused(&mock, FixedStore::default());
    let why = client.wait_for_flags_blocking(PATIENCE).unwrap_err();
    assert!(why.to_string().contains("HTTP 401"), "{why}");
    assert!(began.elapsed() < PATIENCE);
}

#[test]
fn the_origin_is_the_stream_once_it_has_confirmed_what_the_first_poll_fetched() {
    let mock = MockService::with_data(Data::new().value("limit", 1));
    let client = ready(builder(&mock));
    let name = "streaming".into();
    let streaming = Origin::Source { name };
    wait_until("the stream", || {
        client.status().origin() == Some(&streaming)
    });
    assert_eq!(
        mock.requests(Endpoint::Stream)[0].basis(),
        Some(mock.selector())
    );
    assert_eq!(client.status().store(), None);
}

#[test]
fn the_status_says_whether_the_store_can_be_read_and_written() {
    let (mock, store) = (
        MockService::with_data(Data::new().value("limit", 1)),
        store(),
    );
    take_down(&mock);
    store.set_down(true);
    let builder = builder(&mock).store(PersistentStore::read_write(store.clone()));
    let client = builder.start().unwrap();
    let comes_to = |reads: bool, writes: bool| {
        let expected = json!({"readsFailing": reads, "writesFailing": writes});
        wait_until(&expected.to_string(), || {
            json!(client.status())["store"] == expected
        });
    };
    comes_to(true, false);
    mock.heal_all();
    client.retry_now();
    comes_to(false, true);
    store.set_down(false);
    comes_to(false, false);
}
