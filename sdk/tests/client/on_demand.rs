//! The mode for short-lived jobs.

use std::time::Duration;

use flagkeel::{DataSystem, Events};
use sdk_test_harness::mock::{Data, Endpoint, Fault, MockService};

use crate::support::{PATIENCE, builder, number, ready, user};

const AN_HOUR: Duration = Duration::from_secs(3600);

fn start() -> (MockService, flagkeel::Client) {
    let mock = MockService::with_data(Data::new().value("limit", 1));
    let client = ready(builder(&mock).data_system(DataSystem::on_demand()));
    (mock, client)
}

#[test]
fn it_fetches_once_and_again_only_when_the_flags_are_too_old() {
    let (mock, client) = start();
    let basis = mock.selector();
    mock.set_value("limit", 2);

    client.refresh_blocking(AN_HOUR, PATIENCE).unwrap();
    assert_eq!(
        (number(&client, "limit"), mock.all_requests().len()),
        (1, 1)
    );

    client.refresh_blocking(Duration::ZERO, PATIENCE).unwrap();
    assert_eq!(
        (number(&client, "limit"), mock.all_requests().len()),
        (2, 2)
    );
    assert_eq!(mock.requests(Endpoint::Poll)[1].basis(), Some(basis));
}

#[test]
fn the_flags_of_an_old_key_are_too_old_at_any_age() {
    let (mock, client) = start();
    mock.set_value("limit", 2);
    client.set_sdk_key("new-key").unwrap();
    client.refresh_blocking(AN_HOUR, PATIENCE).unwrap();
    assert_eq!(number(&client, "limit"), 2);
}

#[test]
fn a_failed_refresh_says_why_keeps_the_flags_and_heeds_retry_after() {
    let (mock, client) = start();
    mock.fault(
        Endpoint::Poll,
        Fault::status(429).header("Retry-After", "600"),
    );
    for _ in 0..3 {
        let why = client
            .refresh_blocking(Duration::ZERO, PATIENCE)
            .unwrap_err();
        assert!(why.to_string().contains("polling: HTTP 429"), "{why}");
    }
    assert_eq!(
        (number(&client, "limit"), mock.all_requests().len()),
        (1, 2)
    );
}

#[test]
fn a_directive_sends_refreshes_to_fdv1() {
    let (mock, client) = start();
    mock.fault(
        Endpoint::Poll,
        Fault::status(500).with_fdv1_directive(Some(600)),
    );
    for value in [2, 3] {
        mock.set_value("limit", value);
        client.refresh_blocking(Duration::ZERO, PATIENCE).unwrap();
        assert_eq!(number(&client, "limit"), value);
    }
    assert_eq!(
        (
            mock.request_count(Endpoint::Poll),
            mock.request_count(Endpoint::Fdv1Poll)
        ),
        (2, 2)
    );
}

#[tokio::test]
async fn callers_at_the_same_time_share_one_request() {
    let (mock, client) = start();
    mock.fault(
        Endpoint::Poll,
        Fault::none().delay(Duration::from_millis(500)),
    );
    let refresh = || client.refresh(Duration::ZERO, PATIENCE);
    tokio::try_join!(refresh(), refresh(), refresh()).unwrap();
    assert_eq!(mock.request_count(Endpoint::Poll), 2);
}

#[tokio::test]
async fn nothing_is_sent_until_it_is_asked_for() {
    let mock = MockService::with_data(Data::new().value("limit", 1));
    let settings = builder(&mock)
        .events(Events::new())
        .data_system(DataSystem::on_demand());
    let client = settings
        .runtime(tokio::runtime::Handle::current())
        .start()
        .unwrap();
    client.ready(PATIENCE).await.unwrap();
    client.identify(&user());

    tokio::time::pause();
    tokio::time::sleep(24 * AN_HOUR).await;
    tokio::time::resume();
    assert_eq!(client.event_stats().awaiting_delivery, 0);
    assert!(client.status().stale_for() >= 24 * AN_HOUR);

    client.close().await.unwrap();
    let endpoints: Vec<_> = mock
        .all_requests()
        .iter()
        .map(|request| request.endpoint)
        .collect();
    assert_eq!(endpoints, [Endpoint::Poll, Endpoint::Events]);
}
