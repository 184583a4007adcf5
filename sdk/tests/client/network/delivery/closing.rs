//! The last events.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use flagkeel::HttpSettings;
use flagkeel::reqwest::dns::{Name, Resolve, Resolving};
use sdk_test_harness::mock::{Endpoint, Fault};

use super::{assert_arrived, evaluate, evaluations, manual, payload_ids, sender, start, track};
use crate::network::{INSTANT, NEVER, quick, service};
use crate::support::{PATIENCE, wait_until};

#[test]
fn close_delivers_the_rest_and_then_records_nothing() {
    let mock = service();
    mock.set_events_per_request(Some(2));
    let client = start(&mock, manual());
    client.flush_blocking().unwrap();
    assert_eq!(mock.request_count(Endpoint::Events), 0);

    track(&client, 0..5);
    client.close_blocking().unwrap();
    track(&client, 5..6);
    client.flush_blocking().unwrap();
    client.close_blocking().unwrap();
    assert_arrived(&mock, 0..5);
}

#[test]
fn close_makes_one_last_attempt_unless_the_server_gave_the_wait() {
    for (fault, requests, lost) in [
        (Fault::status(401).once(), 3, 0),
        (Fault::status(401), 3, 4),
        (Fault::status(429).header("Retry-After", "600").once(), 1, 4),
    ] {
        let mock = service();
        mock.fault(Endpoint::Events, fault);
        let client = start(&mock, manual());
        track(&client, 0..3);
        assert!(client.flush_blocking().unwrap_err().is_pending());
        track(&client, 3..4);

        assert_eq!(
            client
                .close_blocking()
                .map_or_else(|error| error.dropped(), |()| 0),
            lost
        );
        assert_eq!(mock.request_count(Endpoint::Events), requests);
        assert_eq!(mock.event_count() as u64, 4 - lost);
    }
}

#[test]
fn close_tries_again_after_a_failure_that_may_pass() {
    for fault in [Fault::status(503), Fault::reset()] {
        let mock = service();
        mock.fault(Endpoint::Events, fault.times(3));
        let client = start(&mock, manual());
        track(&client, 0..3);
        client.close_blocking().unwrap();
        assert_arrived(&mock, 0..3);
    }
}

#[test]
fn close_does_not_wait_on_a_machine_that_is_offline() {
    struct NoNames(AtomicUsize);
    impl Resolve for NoNames {
        fn resolve(&self, _: Name) -> Resolving {
            self.0.fetch_add(1, Ordering::Relaxed);
            Box::pin(async { Err("offline".into()) })
        }
    }
    let (mock, names) = (service(), Arc::new(NoNames(AtomicUsize::new(0))));
    let resolver = Arc::clone(&names);
    let http =
        HttpSettings::new().customize(move |it| it.no_proxy().dns_resolver(Arc::clone(&resolver)));
    let events = manual().base_url(format!("http://localhost:{}", mock.address().port()));
    let client = sender(&mock, events).http(http).start().unwrap();
    track(&client, 0..3);
    assert_eq!(client.close_blocking().unwrap_err().dropped(), 3);
    assert_eq!(names.0.load(Ordering::Relaxed), 1);
}

#[test]
fn close_sits_out_a_short_retry_after() {
    let mock = service();
    mock.fault(
        Endpoint::Events,
        Fault::status(429).header("Retry-After", "0.05").once(),
    );
    let client = start(&mock, manual());
    track(&client, 0..3);
    client.close_blocking().unwrap();
    let requests = mock.requests(Endpoint::Events);
    assert!(requests[1].time - requests[0].time >= Duration::from_millis(50));
}

#[test]
fn flush_and_close_are_bounded_when_the_service_hangs() {
    let mock = service();
    mock.fault(Endpoint::Events, Fault::hang());
    let client = sender(&mock, manual())
        .close_timeout(10 * INSTANT)
        .start()
        .unwrap();
    track(&client, 0..3);
    let began = Instant::now();
    assert!(client.flush_blocking().unwrap_err().is_pending());
    mock.wait_for_requests(Endpoint::Events, 1);
    assert!(client.close_blocking().is_err());
    assert!(began.elapsed() < PATIENCE / 2);
    wait_until("the loss to be counted", || {
        client.event_stats().dropped == 3
    });
    mock.wait_until("the socket to close", || mock.open_connections() == 0);
}

#[test]
fn dropping_the_last_handle_still_sends_the_events() {
    let mock = service();
    track(&start(&mock, manual()), 0..3);
    mock.wait_for_events(3);
    assert_arrived(&mock, 0..3);
}

#[test]
fn a_request_that_hangs_costs_close_no_event() {
    let mock = service();
    mock.fault(Endpoint::Events, Fault::hang().once());
    let patient = crate::support::no_flags().timers(quick().response_timeout(NEVER));
    let builder = sender(&mock, manual().flush_interval(INSTANT));
    let client = builder.data_system(patient).start().unwrap();
    track(&client, 0..3);
    mock.wait_for_requests(Endpoint::Events, 1);
    track(&client, 3..6);
    evaluate(&client, 2);
    client.close_blocking().unwrap();
    assert_arrived(&mock, 0..6);
    assert_eq!((evaluations(&mock), payload_ids(&mock).len()), (2, 2));
    mock.wait_until("the sockets to close", || mock.open_connections() == 0);
}
