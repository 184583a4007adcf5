//! How long one source waits, and how long it is waited for.

use super::rig::Step::*;
use super::rig::*;
use crate::{SourceState, State};

#[test]
fn a_stream_retries_after_one_second_doubling_to_thirty() {
    with_seeds(Setup::of(&[STREAM]), |client| {
        client.step(Data);
        for most in [1., 2., 4., 8., 16., 30., 30., 30., 30., 30., 30., 30.] {
            client.fail(Fault::Status(503));
            assert_eq!(client.state(), State::Interrupted);
            client.expect("stream", most / 2. ..=most);
        }
    });
}

#[test]
fn a_poll_keeps_its_interval_from_start_to_start_and_after_a_failure() {
    with_seeds(Setup::of(&[POLL]), |client| {
        client.pass(secs(4));
        client.play(&[Data, Done]);
        client.expect("poll", 26. ..=26.);
        for _ in 0..6 {
            client.fail(Fault::Network);
            client.expect("poll", 30. ..=30.);
        }
    });
}

#[test]
fn every_unexpected_failure_parks_for_five_minutes_doubling_to_an_hour() {
    let failures = [
        Fail(Fault::Status(401)),
        Fail(Fault::Terminal),
        Fail(Fault::Panic),
        Done,
    ];
    with_seeds(Setup::of(&[STREAM]), |client| {
        let parks = [300., 600., 1200., 2400., 3600., 3600.];
        for ((count, most), failure) in (1..).zip(parks).zip(failures.iter().cycle()) {
            client.step(*failure);
            let stream = client.synchronizer(0);
            assert_eq!(
                (stream.state, stream.park_count),
                (SourceState::Parked, count)
            );
            client.expect("stream", most / 2. ..=most);
        }
    });
}

#[test]
fn a_quiet_stream_is_healthy_again_after_a_minute_once_per_run() {
    with_seeds(Setup::of(&[STREAM]), |client| {
        for _ in 0..2 {
            client.fail(Fault::Status(401));
            client.expect("stream", 150. ..=300.);
            client.step(Data);
            client.pass(secs(59));
            client.fail(Fault::Network);
            client.expect("stream", 0.5..=2.);
            client.step(Confirm);
            client.pass(secs(59));
            assert_eq!(client.synchronizer(0).park_count, 1);
            client.pass(secs(1));
            assert_eq!(client.synchronizer(0).park_count, 0);
        }
        client.fail(Fault::Network);
        client.expect("stream", 0.5..=1.);
    });
}

#[test]
fn a_poll_is_healthy_again_after_two_successes_in_a_row() {
    for poll in [POLL, FDV1] {
        with_seeds(Setup::of(&[poll]), |client| {
            client.fail(Fault::Status(403));
            client.expect(poll.name, 150. ..=300.);
            for steps in [&[Data, Done][..], &[Fail(Fault::Network)], &[Confirm, Done]] {
                client.play(steps);
                client.expect(poll.name, 30. ..=30.);
                assert_eq!(client.synchronizer(0).park_count, 1);
            }
            client.play(&[Confirm, Done]);
            assert_eq!(client.synchronizer(0).park_count, 0);
        });
    }
}

#[test]
fn the_response_timeout_doubles_to_two_minutes_until_the_source_is_healthy() {
    with_seeds(Setup::of(&[STREAM]), |client| {
        for timeout in [15, 30, 60, 120, 120] {
            assert_eq!(client.call().unwrap().response_timeout, secs(timeout));
            client.fail(Fault::SlowResponse);
            client.expect("stream", 0.5..=46.);
        }
        client.step(Data);
        client.pass(secs(60));
        client.fail(Fault::Network);
        client.expect("stream", 0.5..=1.);
        assert_eq!(client.call().unwrap().response_timeout, secs(15));
    });
}

#[test]
fn a_transfer_stalls_a_minute_after_its_last_part() {
    with_seeds(Setup::of(&[STREAM]), |client| {
        client.play(&[Data, Progress, NoTransfer]);
        client.expect_no_change(secs(1000));
        for _ in 0..3 {
            client.step(Progress);
            client.expect_no_change(secs(59));
        }
        client.pass(secs(1));
        assert_eq!(client.last_error(), "stream: a transfer stalled for 1m");
        client.expect("stream", 0.5..=16.);
    });
}

#[test]
fn a_poll_that_never_returns_is_given_up() {
    with_seeds(Setup::of(&[POLL]), |client| {
        client.play(&[Data, Done]);
        client.expect("poll", 30. ..=30.);
        client.expect_no_change(secs(74));
        client.pass(secs(1));
        assert_eq!(client.last_error(), "poll: no answer within 1m 15s");
        client.expect("poll", 30. ..=34.);
        client.step(Data);
        client.expect("poll", 90. ..=105.);
    });
}

#[test]
fn an_initializer_that_delivers_and_never_returns_does_not_hold_up_the_stream() {
    with_seeds(Setup::of(&[STREAM]).after(&[FIRST_POLL]), |client| {
        client.step(Data);
        client.expect("stream", 60. ..=60.);
    });
}

#[test]
fn retry_after_is_kept_by_every_source_of_that_endpoint() {
    with_seeds(Setup::of(&[POLL]).after(&[FIRST_POLL]), |client| {
        client.fail(Fault::Busy(429, secs(200)));
        assert_eq!(client.synchronizer(0).state, SourceState::Waiting);
        client.expect("poll", 200. ..=300.);
    });
}

#[test]
fn retry_after_does_not_revive_a_park_that_is_over() {
    with_seeds(Setup::of(&[FIRST_POLL, POLL]), |client| {
        client.expect("poll", 10. ..=10.);
        client.fail(Fault::Status(401));
        assert_eq!(client.synchronizer(1).state, SourceState::Parked);
        for _ in 0..12 {
            client.expect("first poll", 0. ..=30.);
            client.play(&[Data, Done]);
        }
        client.expect("first poll", 0. ..=30.);
        client.fail(Fault::Busy(429, secs(200)));
        assert_eq!(client.synchronizer(1).state, SourceState::Waiting);
    });
}

#[test]
fn a_wait_inside_an_attempt_is_no_stall() {
    with_seeds(Setup::of(&[POLL, STREAM]), |client| {
        client.play(&[Pause(secs(500)), Progress]);
        client.expect("stream", 510. ..=510.);
    });
}

#[test]
fn a_goodbye_is_retried_and_is_no_error() {
    with_seeds(Setup::of(&[STREAM]), |client| {
        client.play(&[Data, Fail(Fault::Goodbye)]);
        client.expect("stream", 0.5..=1.);
        assert_eq!((client.state(), &*client.last_error()), (State::Valid, ""));
    });
}

#[test]
fn a_transfer_that_drips_has_stalled_and_the_next_source_takes_over() {
    with_seeds(Setup::of(&[POLL, STREAM]), |client| {
        for _ in 0..20 {
            client.step(Drip);
            client.pass(secs(3));
        }
        assert_eq!(client.last_error(), "poll: a transfer stalled for 1m");
        client.expect("stream", 7. ..=7.);
    });
}

#[test]
fn a_lone_stream_that_brings_no_success_is_opened_again() {
    with_seeds(Setup::of(&[STREAM]), |client| {
        client.play(&[Progress, NoTransfer]);
        client.expect("stream", 70.5..=75.);
    });
}

#[test]
fn a_custom_stream_that_reports_nothing_is_dead_and_the_next_source_is_tried() {
    with_seeds(Setup::of(&[CUSTOM, POLL]), |client| {
        client.step(Data);
        for _ in 0..3 {
            client.expect_no_change(secs(299));
            client.step(Confirm);
        }
        client.pass(secs(300));
        assert_eq!(client.last_error(), "custom: the stream was silent for 5m");
        assert_eq!(
            (client.state(), client.status().stale_for()),
            (State::Interrupted, secs(300))
        );
        client.expect("custom", 0.5..=31.);
        let end = client.now() + secs(120);
        while client.running() != Some("poll") {
            assert!(client.now() < end, "{:?}", client.status());
            client.wait(end);
        }
    });
}

#[test]
fn time_in_suspension_counts_towards_every_deadline() {
    with_seeds(Setup::of(&[STREAM, POLL]), |client| {
        client.play(&[Data, Fail(Fault::Network)]);
        client.jump(secs(7200));
        assert_eq!(client.running(), Some("poll"));
    });
}
