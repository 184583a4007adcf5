//! One kind of trouble at a time, for as long as it takes to show.

use std::time::Duration;

use super::model_service::{POISON, ServiceState};
use super::rig::{DeliveryRig, FIRST_KEY, GRACE, secs};
use crate::events::delivery::dispatcher::DeliveryInput;

fn rig() -> DeliveryRig {
    DeliveryRig::new(1, 10_000)
}

/// Records this much before each of `flushes` timed flushes.
fn traffic(rig: &mut DeliveryRig, flushes: u64, word: &str, events: u64, evaluations: u64) {
    for _ in 0..flushes {
        rig.record(word, events, evaluations);
        rig.pass(secs(5));
    }
}

fn arrived(rig: &DeliveryRig) -> (usize, u64) {
    (rig.service.events.len(), rig.service.evaluations)
}

#[test]
fn a_long_outage_takes_bounded_room_and_few_requests_and_loses_no_count() {
    const FLUSHES: u64 = 1440;
    // After a 500, which may be for its content, each new batch has a try of its own.
    for (state, most_requests) in [
        (ServiceState::Status(500), FLUSHES + 400),
        (ServiceState::Status(503), 400),
        (ServiceState::Status(401), 10),
        (ServiceState::Hangs, 250),
    ] {
        let mut rig = DeliveryRig::new(1, 50);
        rig.service.state = state;
        traffic(&mut rig, FLUSHES, "good", 3, 2);
        assert!(rig.requests <= most_requests, "{state:?}: {}", rig.requests);
        assert!(rig.dispatcher.outbox.batches.len() <= 50 + 64 + 10);
        assert!(rig.notices <= 130, "{}", rig.notices);
        rig.service.state = ServiceState::Well;
        rig.pass(secs(3600));
        let (events, evaluations) = arrived(&rig);
        assert!((50..=100).contains(&events), "{state:?}: {events}");
        assert_eq!(evaluations, 2 * FLUSHES);
        rig.close();
    }
}

#[test]
fn a_service_that_fails_at_random_or_limits_the_rate_loses_nothing() {
    for state in [0.3, 0.6, 0.9]
        .map(ServiceState::Flaky)
        .into_iter()
        .chain([ServiceState::RateLimited])
    {
        let mut rig = rig();
        rig.service.state = state;
        traffic(&mut rig, 500, "good", 1, 1);
        rig.service.state = ServiceState::Well;
        rig.pass(secs(60));
        assert_eq!(arrived(&rig), (500, 500), "{state:?}");
    }
}

#[test]
fn a_rate_limit_does_not_starve_a_kept_batch() {
    let mut rig = rig();
    rig.service.state = ServiceState::RateLimited;
    for _ in 0..200 {
        rig.record("good", 1, 0);
        rig.flush();
        rig.pass(Duration::from_millis(200));
    }
    let oldest_missing = (0..).find(|number| !rig.service.events.contains(number));
    assert!(oldest_missing > Some(100), "{oldest_missing:?}");
}

#[test]
fn good_batches_flow_past_any_number_of_bad_ones() {
    // 503 is taken for an outage, so new batches share its waits.
    for (status, wait) in [(500, 1), (503, 61)] {
        for (bad_batches, capacity) in [(8, 10_000), (300, 10_000), (300, 10)] {
            let mut rig = DeliveryRig::new(1, capacity);
            rig.service.poison_status = status;
            traffic(&mut rig, bad_batches, POISON, 1, 0);
            rig.pass(secs(61));
            for round in 1..=20 {
                rig.record("good", 1, 0);
                rig.flush();
                rig.pass(secs(wait));
                assert_eq!(arrived(&rig).0, round, "{status} {bad_batches} {capacity}");
            }
        }
    }
}

#[test]
fn counts_flow_past_any_number_of_bad_summaries() {
    let mut rig = rig();
    traffic(&mut rig, 200, POISON, 0, 1);
    traffic(&mut rig, 720, "good", 0, 1);
    rig.pass(secs(1));
    assert!(arrived(&rig).1 > 400, "{:?}", arrived(&rig));
}

#[test]
fn one_bad_event_is_found_and_dropped_and_the_rest_of_its_batch_arrives() {
    for status in [400, 413, 500] {
        let mut rig = rig();
        rig.service.poison_status = status;
        rig.record("good", 70, 4);
        rig.record(POISON, 1, 0);
        rig.record("good", 30, 0);
        rig.flush();
        traffic(&mut rig, 100, "good", 1, 0);
        rig.pass(secs(6));
        assert_eq!((arrived(&rig), rig.dropped()), ((200, 4), 1), "{status}");
        assert!(rig.is_flushed() && rig.notices < 20, "{}", rig.notices);
    }
}

#[test]
fn an_event_that_a_firewall_refuses_parks_nothing_once_others_go_through() {
    for status in [403, 422] {
        let mut rig = rig();
        rig.service.poison_status = status;
        traffic(&mut rig, 1, "good", 1, 0);
        rig.pass(secs(1));
        rig.record("good", 99, 4);
        rig.record(POISON, 1, 0);
        rig.flush();
        traffic(&mut rig, 100, "good", 1, 0);
        rig.pass(secs(6));
        assert_eq!((arrived(&rig), rig.dropped()), ((200, 4), 1), "{status}");
        assert!(rig.notices < 20, "{}", rig.notices);
    }
}

#[test]
fn the_parts_of_a_batch_that_a_firewall_refuses_park_nothing_when_traffic_stops() {
    for later_batches in 0..12 {
        let mut rig = rig();
        rig.service.poison_status = 403;
        traffic(&mut rig, 1, "good", 1, 0);
        rig.pass(secs(1));
        rig.record(POISON, 1, 0);
        rig.record("good", 99, 0);
        rig.flush();
        traffic(&mut rig, later_batches, "good", 1, 0);
        for _ in 0..100 {
            rig.pass(secs(10));
            assert!(!rig.progress().is_parked, "after {later_batches}");
        }
    }
}

#[test]
fn a_service_that_refuses_everything_for_a_while_costs_no_event() {
    for status in [400, 413] {
        for (outage, events, evaluations) in [(5, 100, 3), (5, 1, 0), (5, 0, 1), (900, 100, 3)] {
            let mut rig = rig();
            traffic(&mut rig, 2, "good", 1, 0);
            rig.pass(secs(1));
            rig.service.state = ServiceState::Status(status);
            rig.record("good", events, evaluations);
            rig.flush();
            rig.pass(secs(outage));
            assert!(rig.requests <= 40 + outage / 15, "{}", rig.requests);
            rig.service.state = ServiceState::Well;
            rig.pass(secs(60));
            assert_eq!(
                (arrived(&rig), rig.dropped()),
                ((2 + events as usize, evaluations), 0),
                "{status} for {outage} s"
            );
        }
    }
}

#[test]
fn a_bad_event_is_kept_until_the_service_has_taken_another() {
    for status in [400, 413] {
        let mut rig = rig();
        rig.service.poison_status = status;
        rig.record(POISON, 1, 0);
        rig.pass(secs(3600));
        assert_eq!(rig.dropped(), 0, "{status}");
        assert!(rig.requests <= 250, "{}", rig.requests);
        rig.record("good", 1, 0);
        rig.flush();
        rig.pass(secs(1));
        assert_eq!((arrived(&rig), rig.dropped()), ((1, 0), 1), "{status}");
    }
}

#[test]
fn a_bad_event_that_is_kept_does_not_slow_the_splitting_of_other_batches() {
    let mut rig = rig();
    (rig.service.poison_status, rig.service.limit) = (413, Some((1000, 413)));
    rig.record(POISON, 1, 0);
    rig.pass(secs(3600));
    rig.record("good", 200, 0);
    rig.flush();
    rig.pass(secs(5));
    assert_eq!((arrived(&rig), rig.dropped()), ((200, 0), 1));
}

#[test]
fn a_short_run_of_unexpected_statuses_delays_events_by_half_a_minute() {
    for status in [401, 403, 404] {
        for (earlier, later) in [(0, 0), (1, 0), (0, 1), (1, 1)] {
            let mut rig = rig();
            // The second round shows that a success makes the next park a first one again.
            for _ in 0..2 {
                traffic(&mut rig, earlier, "good", 1, 0);
                rig.pass(secs(1));
                rig.service.state = ServiceState::Status(status);
                for _ in 0..=later {
                    rig.record("good", 3, 0);
                    rig.flush();
                    rig.pass(secs(2));
                }
                rig.service.state = ServiceState::Well;
                rig.pass(secs(30));
                let arrived = arrived(&rig).0 as u64;
                assert_eq!(arrived, rig.recorded, "{status} {earlier} {later}");
            }
        }
    }
}

#[test]
fn a_park_is_tried_early_only_once() {
    let mut rig = rig();
    rig.service.state = ServiceState::Status(404);
    rig.record("good", 1, 0);
    rig.flush();
    for (seconds, requests) in [(14, 1), (17, 2), (133, 2), (167, 3), (133, 3)] {
        traffic(&mut rig, seconds / 5, "good", 1, 0);
        rig.pass(secs(seconds % 5));
        assert_eq!(rig.requests, requests);
        assert!(rig.progress().is_parked);
    }
}

#[test]
fn only_a_401_shows_that_an_old_key_never_worked() {
    for status in [403, 404] {
        let mut rig = rig();
        rig.service.state = ServiceState::Status(status);
        rig.record("good", 3, 2);
        rig.change_key("test/first");
        rig.flush();
        rig.pass(secs(60));
        rig.service.state = ServiceState::Well;
        rig.pass(secs(600));
        // The service checks that they come with a key of their own environment.
        assert_eq!(arrived(&rig), (3, 2), "{status}");
    }
}

#[test]
fn splitting_backs_off_when_nothing_fits_and_keeps_what_it_has_not_tried() {
    for status in [400, 413] {
        let mut rig = rig();
        rig.service.state = ServiceState::Status(status);
        rig.record("good", 2000, 0);
        rig.flush();
        rig.pass(secs(7));
        assert!(rig.requests <= 32, "{}", rig.requests);
        rig.pass(secs(600));
        assert!(rig.requests <= 75 && rig.notices <= 12, "{}", rig.requests);
        rig.service.state = ServiceState::Well;
        rig.pass(secs(40));
        assert!(arrived(&rig).0 > 1950, "{:?}", arrived(&rig));
        rig.close();
    }
}

#[test]
fn close_finds_the_size_that_fits() {
    for status in [400, 413] {
        let mut rig = rig();
        rig.service.limit = Some((16 << 10, status));
        rig.service.latency = Duration::from_millis(10);
        rig.record("good", 10_000, 1);
        rig.close();
        assert_eq!(arrived(&rig), (10_000, 1));
    }
}

#[test]
fn close_paces_its_tries_while_the_service_refuses_everything() {
    for status in [400, 413] {
        for (events, evaluations) in [(100, 1), (1, 0), (0, 1), (2000, 3)] {
            for outage in [secs(1), secs(3), GRACE] {
                let mut rig = rig();
                rig.service.state = ServiceState::Status(status);
                rig.record("good", events, evaluations);
                rig.tell(DeliveryInput::Close(GRACE));
                rig.pass(outage);
                assert!(rig.requests <= 35, "{}", rig.requests);
                rig.service.state = ServiceState::Well;
                rig.close();
                let expected = match outage {
                    GRACE => (0, 0),
                    _ => (events as usize, evaluations),
                };
                assert_eq!(arrived(&rig), expected, "{status} for {outage:?}");
            }
        }
    }
}

#[test]
fn close_gives_each_of_many_kept_batches_its_attempt() {
    let mut rig = rig();
    rig.service.state = ServiceState::Status(500);
    traffic(&mut rig, 300, "good", 1, 1);
    rig.service.state = ServiceState::Well;
    rig.close();
    assert_eq!(arrived(&rig), (300, 300));
}

#[test]
fn close_repeats_a_request_that_hangs_and_waits_for_one_that_is_slow() {
    for (state, latency, began_before) in [
        (ServiceState::Hangs, secs(0), true),
        (ServiceState::Hangs, secs(0), false),
        (ServiceState::LosesAnswers, secs(0), true),
        (ServiceState::Well, secs(4), true),
    ] {
        let mut rig = rig();
        (rig.service.state, rig.service.latency) = (state, latency);
        rig.record("good", 3, 2);
        if began_before {
            rig.flush();
        } else {
            rig.tell(DeliveryInput::Close(GRACE));
        }
        rig.service.state = ServiceState::Well;
        rig.close();
        assert_eq!((arrived(&rig), rig.dropped()), ((3, 2), 0), "{state:?}");
    }
}

#[test]
fn a_summary_too_large_for_one_request_goes_in_several() {
    let mut rig = rig();
    let default = "x".repeat(400_000).into();
    (0..6).for_each(|flag| rig.evaluate(&flag.to_string(), &default));
    // With the same again as its counter's value, this is over the limit by itself.
    rig.evaluate("huge", &"x".repeat(2 << 20).into());
    rig.close();
    assert_eq!((arrived(&rig), rig.dropped()), ((0, 6), 1));
}

#[test]
fn the_events_of_a_refused_key_move_only_within_their_environment() {
    for (new_key, is_told, expected) in [
        ("live/second", true, (3, 2)),
        ("live/second", false, (0, 0)),
        ("test/first", true, (0, 0)),
    ] {
        let mut rig = rig();
        rig.learn_environment();
        rig.service.revoked_keys.insert(FIRST_KEY.into());
        rig.record("good", 3, 2);
        rig.change_key(new_key);
        rig.flush();
        rig.pass(secs(600));
        assert!(rig.requests == 1 && !rig.is_flushed() && !rig.progress().is_parked);
        if is_told {
            rig.learn_environment();
        }
        rig.pass(secs(if is_told { 6 } else { 3006 }));
        assert!(rig.is_flushed());
        assert_eq!(arrived(&rig), expected);
        rig.close();
    }
}
