//! Events that wait while the SDK key changes.

use flagkeel::sources::Streaming;
use flagkeel::{Client, Context};
use pollster::block_on;
use sdk_test_harness::mock::{Endpoint, Fault, MockService};

use super::{assert_arrived, evaluate, evaluations, manual, payload_ids, start, track};
use crate::network::{only, service};
use crate::support::{KEY, PATIENCE, ready};

/// A client that the service tells which environment its key opens.
fn streaming(mock: &MockService) -> Client {
    let builder = only(mock, Streaming::new()).events(manual());
    ready(builder.close_timeout(PATIENCE))
}

fn identify(client: &Client, key: &str) {
    client.identify(&Context::user(key).unwrap());
}

/// The keys of the requests that had `text` in them.
fn keys_that_sent(mock: &MockService, text: &str) -> Vec<String> {
    let requests = mock.requests(Endpoint::Events).into_iter();
    let mut keys: Vec<_> = requests
        .filter(|request| String::from_utf8_lossy(&request.body).contains(text))
        .map(|request| request.header("authorization").unwrap().to_owned())
        .collect();
    keys.dedup();
    keys
}

#[test]
fn events_go_with_the_key_that_they_were_recorded_under() {
    for is_environment_named in [true, false] {
        let mock = service();
        let client = if is_environment_named {
            streaming(&mock)
        } else {
            start(&mock, manual())
        };
        mock.fault(Endpoint::Events, Fault::status(401).once());
        identify(&client, "old-kept");
        assert!(client.flush_blocking().unwrap_err().is_pending());
        identify(&client, "old-buffered");
        evaluate(&client, 1);

        mock.set_environment_id("another");
        client.set_sdk_key("new-key").unwrap();
        identify(&client, "newcomer");
        client.flush_blocking().unwrap();
        for text in ["old-kept", "old-buffered", "summary"] {
            assert_eq!(keys_that_sent(&mock, text), [KEY]);
        }
        assert_eq!(keys_that_sent(&mock, "newcomer"), ["new-key"]);
        assert_eq!(mock.event_count(), 4);
    }
}

#[test]
fn the_events_of_a_revoked_key_are_dropped_unless_the_environment_is_known_to_be_the_same() {
    for is_environment_named in [true, false] {
        let mock = service();
        let client = if is_environment_named {
            streaming(&mock)
        } else {
            start(&mock, manual())
        };
        identify(&client, "early");
        client.flush_blocking().unwrap();
        identify(&client, "stranded");

        mock.set_key(Some("new-key"));
        mock.set_environment_id("another");
        client.set_sdk_key("new-key").unwrap();
        identify(&client, "newcomer");
        let error = client.flush_blocking().unwrap_err();
        assert_eq!((error.dropped(), error.is_pending()), (1, false));
        assert_eq!(keys_that_sent(&mock, "stranded"), [KEY]);
        assert_eq!(mock.event_count(), 2);
    }
}

#[test]
fn a_revoked_key_that_comes_back_is_still_known_to_be_another_environments() {
    let mock = service();
    let client = start(&mock, manual());
    identify(&client, "early");
    client.flush_blocking().unwrap();
    mock.set_key(Some("new-key"));
    client.set_sdk_key("new-key").unwrap();

    client.set_sdk_key(KEY).unwrap();
    identify(&client, "stranded");
    client.set_sdk_key("new-key").unwrap();
    assert_eq!(client.flush_blocking().unwrap_err().dropped(), 1);
    assert_eq!(keys_that_sent(&mock, "stranded"), [KEY]);
}

#[test]
fn a_rotation_within_one_environment_loses_nothing() {
    let mock = service();
    let client = streaming(&mock);
    for round in 0..10 {
        let key = format!("key-{round}");
        mock.set_key(Some(&key));
        track(&client, 2 * round..2 * round + 1);
        assert!(client.flush_blocking().unwrap_err().is_pending());
        track(&client, 2 * round + 1..2 * round + 2);
        evaluate(&client, 1);
        client.set_sdk_key(key).unwrap();
        client.flush_blocking().unwrap();
    }
    assert_arrived(&mock, 0..20);
    assert_eq!(evaluations(&mock), 10);
}

#[test]
fn the_events_of_a_key_that_never_worked_go_with_the_one_that_mends_it() {
    let mock = service();
    mock.set_key(Some("right-key"));
    let client = start(&mock, manual());
    track(&client, 0..3);
    assert!(client.flush_blocking().unwrap_err().is_pending());
    client.set_sdk_key("right-key").unwrap();
    client.flush_blocking().unwrap();
    assert_arrived(&mock, 0..3);
}

#[test]
fn a_rotation_keeps_the_events_of_a_revoked_key_though_no_environment_is_named() {
    let mock = service();
    let client = start(&mock, manual());
    track(&client, 0..1);
    client.flush_blocking().unwrap();
    track(&client, 1..3);
    mock.set_key(Some("new-key"));
    client.set_sdk_keys("mistyped", [KEY]).unwrap();
    client.set_sdk_keys("new-key", [KEY]).unwrap();
    client.flush_blocking().unwrap();
    assert_arrived(&mock, 0..3);
}

#[test]
fn closing_into_another_client_hands_over_every_batch_with_its_id() {
    let (dead, live) = (service(), service());
    let (old, new) = (start(&dead, manual()), start(&live, manual()));
    dead.fault(Endpoint::Events, Fault::hang());
    let forwarder = old.event_forwarder(1 << 20);
    for number in 0..200 {
        let batch = format!(r#"[{{"kind":"custom","key":"n","data":{number}}}]"#);
        forwarder
            .forward(&Default::default(), batch.as_bytes())
            .unwrap();
    }
    let sent = dead.wait_for_requests(Endpoint::Events, 1).remove(0);
    track(&old, 200..205);
    evaluate(&old, 3);

    block_on(old.close_into(&new.event_forwarder(1 << 20))).unwrap();
    new.flush_blocking().unwrap();
    assert_arrived(&live, 0..205);
    assert_eq!(evaluations(&live), 3);
    assert!(payload_ids(&live).contains(sent.payload_id().unwrap()));
}

#[test]
fn a_successor_takes_batches_past_its_capacity_but_none_once_it_is_closed() {
    let mock = service();
    let [first, second, new] = [(); 3].map(|()| start(&mock, manual()));
    let forwarder = new.event_forwarder(100);
    track(&first, 0..5);
    block_on(first.close_into(&forwarder)).unwrap();
    new.close_blocking().unwrap();
    assert_arrived(&mock, 0..5);

    track(&second, 5..8);
    assert_eq!(
        block_on(second.close_into(&forwarder))
            .unwrap_err()
            .dropped(),
        3
    );
}
