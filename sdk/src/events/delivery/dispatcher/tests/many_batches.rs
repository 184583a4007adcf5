//! A fleet's forwarded batches, with the service a quarter of a second away.

use std::time::Duration;

use super::model_service::{POISON, ServiceState};
use super::rig::{DeliveryRig, MAX_REQUESTS, secs};
use crate::events::delivery::dispatcher::INITIAL_WINDOW;

const TICK: Duration = Duration::from_millis(10);

pub(super) fn distant() -> DeliveryRig {
    let mut rig = DeliveryRig::new(1, 10_000);
    rig.service.latency = Duration::from_millis(250);
    rig
}

pub(super) fn traffic(rig: &mut DeliveryRig, per_second: u64, ticks: u64) {
    for _ in 0..ticks {
        (0..per_second / 100).for_each(|_| rig.forward("good"));
        rig.pass(TICK);
    }
}

/// Its window has grown to what 2,000 batches a second need.
pub(super) fn busy() -> DeliveryRig {
    let mut rig = distant();
    traffic(&mut rig, 2000, 200);
    rig
}

#[test]
fn delivery_keeps_up_with_2000_batches_a_second() {
    let mut rig = busy();
    traffic(&mut rig, 2000, 100);
    // Only those of the last round trip.
    assert!(rig.progress().held_events <= 500, "{:?}", rig.progress());
    rig.close();
    assert_eq!((rig.requests, rig.dropped()), (6000, 0));
}

#[test]
fn a_burst_starts_slowly_whatever_went_before_and_stays_within_the_limit() {
    let mut rig = busy();
    rig.pass(secs(1));
    rig.most_at_once = 0;
    (0..4000).for_each(|_| rig.forward("good"));
    assert_eq!(rig.most_at_once, INITIAL_WINDOW);
    rig.close();
    assert_eq!((rig.most_at_once, rig.dropped()), (MAX_REQUESTS, 0));
}

#[test]
fn large_batches_go_only_a_few_at_a_time() {
    let mut rig = distant();
    rig.service.state = ServiceState::Hangs;
    let word = "x".repeat(3 << 20);
    (0..12).for_each(|_| rig.forward(&word));
    assert_eq!(rig.most_at_once, 11);
}

#[test]
fn a_service_that_begins_to_fail_gets_one_request_at_a_time() {
    // After a 500, which may be for its content, each new batch has a try of its own.
    for (state, most_requests) in [
        (ServiceState::Status(500), 80),
        (ServiceState::Status(503), 5),
        (ServiceState::Status(429), 5),
        (ServiceState::RetryAfter(5), 4),
        (ServiceState::Status(401), 1),
    ] {
        let mut rig = busy();
        rig.service.state = state;
        traffic(&mut rig, 2000, 50);
        let before = rig.requests;
        rig.most_at_once = 0;
        rig.pass(secs(20));
        let seen = (rig.requests - before, rig.most_at_once);
        assert!(
            seen.0 <= most_requests && seen.1 <= 1,
            "{state:?}: {seen:?}"
        );

        rig.service.state = ServiceState::Well;
        let before = rig.service.events.len();
        while rig.service.events.len() <= before + 1 {
            rig.pass(TICK);
        }
        assert_eq!(rig.most_at_once, INITIAL_WINDOW, "{state:?}");
        rig.close();
        assert_eq!(rig.dropped(), 0, "{state:?}");
    }
}

#[test]
fn a_service_that_limits_the_rate_is_sent_little_more_than_it_takes() {
    let mut rig = distant();
    let mut limited = |ticks| {
        let before = (rig.requests, rig.service.events.len());
        for _ in 0..ticks {
            // 600 a second, and bursts of a second's worth.
            rig.service.state = match rig.service.state {
                ServiceState::Allows(left) => ServiceState::Allows(600.min(left + 6)),
                _ => ServiceState::Allows(6),
            };
            traffic(&mut rig, 1000, 1);
        }
        (rig.requests - before.0, rig.service.events.len() - before.1)
    };
    limited(200);
    let (requests, taken) = limited(1000);
    assert!(
        taken > 4000 && requests * 10 <= taken as u64 * 11,
        "{taken} of {requests}"
    );
    rig.service.state = ServiceState::Well;
    rig.pass(secs(30));
    assert_eq!((rig.progress().held_events, rig.dropped()), (0, 0));

    traffic(&mut rig, 2000, 250);
    assert!(rig.progress().held_events <= 500, "it still grows slowly");
}

#[test]
fn only_the_bad_batches_among_many_are_dropped() {
    for status in [400, 403, 413, 500] {
        let mut rig = busy();
        rig.service.poison_status = status;
        (0..3).for_each(|_| rig.forward(POISON));
        traffic(&mut rig, 2000, 50);
        traffic(&mut rig, 100, 2000);
        rig.pass(secs(1));
        let progress = rig.progress();
        assert_eq!((progress.held_events, rig.dropped()), (0, 3), "{status}");
    }
}

#[test]
fn a_service_that_refuses_everything_for_a_while_costs_none_of_many_batches() {
    for status in [400, 413] {
        let mut rig = busy();
        rig.service.state = ServiceState::Status(status);
        traffic(&mut rig, 2000, 50);
        rig.pass(secs(5));
        rig.service.state = ServiceState::Well;
        rig.pass(secs(40));
        let progress = rig.progress();
        assert_eq!((progress.held_events, rig.dropped()), (0, 0), "{status}");
    }
}

#[test]
fn a_request_that_hangs_does_not_keep_delivery_from_resuming_after_a_failure() {
    let mut rig = busy();
    rig.service.state = ServiceState::Hangs;
    rig.forward("good");
    rig.service.state = ServiceState::Status(503);
    traffic(&mut rig, 2000, 30);
    rig.service.state = ServiceState::Well;
    traffic(&mut rig, 2000, 600);
    assert!(rig.progress().held_events <= 501, "{:?}", rig.progress());
}
