//! Closing while the service fails.

use std::io::ErrorKind::{ConnectionRefused, NetworkUnreachable};
use std::time::Duration;

use super::many_batches::{busy, distant, traffic};
use super::model_service::ServiceState::{self, Hangs, RetryAfter, Status, Unconnected, Well};
use super::rig::{DeliveryRig, GRACE, secs};
use crate::events::delivery::dispatcher::{DeliveryInput, INITIAL_WINDOW};

const OUTAGES: [ServiceState; 6] = [
    Unconnected(ConnectionRefused),
    Status(503),
    Status(500),
    Status(429),
    RetryAfter(0),
    RetryAfter(1),
];

/// Begins to close, and returns how many requests are made in the next `time`.
fn close_during(rig: &mut DeliveryRig, state: ServiceState, time: Duration) -> u64 {
    let before = rig.requests;
    rig.service.state = state;
    rig.tell(DeliveryInput::Close(GRACE));
    rig.pass(time);
    rig.requests - before
}

#[test]
fn close_outlasts_an_outage_that_ends_in_time_with_two_tries_a_second() {
    for state in OUTAGES {
        for outage in [Duration::from_millis(2500), secs(4), GRACE] {
            let mut rig = DeliveryRig::new(1, 10_000);
            rig.record("good", 3, 2);
            rig.service.state = state;
            rig.forward("good");
            let requests = close_during(&mut rig, state, outage);
            assert!(requests <= 2 * 10, "{state:?}: {requests}");
            rig.service.state = Well;
            rig.close();
            let lost = if outage == GRACE { 6 } else { 0 };
            assert_eq!(rig.dropped(), lost, "{state:?} for {outage:?}");
        }
    }
}

#[test]
fn close_delivers_a_fleets_batches_after_an_outage_and_sends_few_during_it() {
    for state in OUTAGES {
        let mut rig = distant();
        rig.service.state = state;
        traffic(&mut rig, 500, 300);
        let requests = close_during(&mut rig, state, Duration::from_millis(2500));
        assert!(requests <= 200, "{state:?}: {requests}");
        rig.service.state = Well;
        rig.close();
        // After a 429 the rate rises slowly, so there may not be time for all.
        let is_rate_limit = matches!(state, Status(429) | RetryAfter(_));
        assert!(is_rate_limit || rig.dropped() == 0, "{state:?}");
    }
}

#[test]
fn close_does_not_wait_for_a_service_that_is_gone() {
    for state in [Status(401), Unconnected(NetworkUnreachable)] {
        for (forwarded, most_requests) in [(0, 1), (5000, 24)] {
            let mut rig = distant();
            rig.service.state = state;
            rig.record("good", 3, 2);
            (0..forwarded).for_each(|_| rig.forward("good"));
            rig.pass(Duration::from_millis(300));
            let requests = close_during(&mut rig, state, Duration::from_millis(500));
            assert!(rig.dispatcher.is_finished(), "{state:?}");
            assert!(requests <= most_requests, "{state:?}: {requests}");
            assert_eq!(rig.dropped(), rig.recorded);
        }
    }
}

#[test]
fn close_waits_for_a_network_that_has_worked_before() {
    let mut rig = distant();
    rig.key.load().set_accepted();
    rig.record("good", 3, 2);
    close_during(&mut rig, Unconnected(NetworkUnreachable), secs(3));
    rig.service.state = Well;
    rig.close();
    assert_eq!(rig.dropped(), 0);
}

#[test]
fn close_does_not_repeat_a_whole_window_of_hung_requests_at_once() {
    let mut rig = busy();
    rig.service.state = Hangs;
    traffic(&mut rig, 2000, 50);
    rig.pass(secs(2));
    let requests = close_during(&mut rig, Well, Duration::ZERO);
    assert_eq!(requests, INITIAL_WINDOW as u64);
    rig.close();
    assert_eq!(rig.dropped(), 0);
}
