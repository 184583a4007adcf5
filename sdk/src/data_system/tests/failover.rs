//! Which source runs: initializers, failover and recovery.

use super::rig::Step::*;
use super::rig::*;
use crate::{SourceState, State};

const REFUSED: Step = Fail(Fault::Status(401));

#[test]
fn initializers_run_once_each_without_delay_until_one_has_a_selector() {
    with_seeds(
        Setup::of(&[STREAM]).after(&[FIRST_POLL, FILE, RELAY, FDV1]),
        |client| {
            client.step(REFUSED);
            assert_eq!(client.running(), Some("file"));
            client.step(UnnamedData);
            assert_eq!(
                (client.running(), client.state()),
                (Some("relay"), State::Initializing)
            );
            client.step(Data);
            assert_eq!(
                (client.running(), client.state()),
                (Some("stream"), State::Valid)
            );
        },
    );
}

#[test]
fn data_without_a_selector_initializes_when_the_list_ends_or_from_a_synchronizer() {
    for setup in [
        Setup::of(&[STREAM]).after(&[FDV1_STREAM]),
        Setup::of(&[FDV1_STREAM]),
    ] {
        with_seeds(setup, |client| {
            client.step(UnnamedData);
            assert_eq!(client.state(), State::Valid);
        });
    }
}

#[test]
fn an_initializer_is_skipped_after_ten_seconds_without_progress() {
    with_seeds(Setup::of(&[STREAM]).after(&[FIRST_POLL]), |client| {
        for _ in 0..20 {
            client.expect_no_change(secs(9));
            client.step(Progress);
        }
        client.expect("stream", 10. ..=10.);
        assert_eq!(client.last_error(), "first poll: no result within 10s");
    });
}

#[test]
fn a_file_initializer_does_not_replace_the_cache() {
    let setup = Setup {
        has_cache: true,
        ..Setup::of(&[STREAM]).after(&[FILE])
    };
    with_seeds(setup, |client| {
        assert_eq!(
            (client.running(), client.state()),
            (Some("stream"), State::Initializing)
        );
    });
}

#[test]
fn a_park_moves_on_after_the_failover_delay_and_then_waits_for_the_earliest() {
    with_seeds(Setup::of(&[STREAM, POLL, RELAY]), |client| {
        client.play(&[Data, REFUSED]);
        assert_eq!(
            (client.running(), client.state()),
            (None, State::Interrupted)
        );
        client.expect("poll", 0.5..=1.);
        client.step(REFUSED);
        client.expect("relay", 0.5..=1.);
        client.step(REFUSED);
        let sources = client.status().synchronizers();
        let earliest = sources
            .iter()
            .min_by_key(|source| source.next_attempt_in)
            .unwrap();
        let wait = earliest.next_attempt_in.unwrap().as_secs_f64();
        client.expect(&earliest.name, wait..=wait);
    });
}

#[test]
fn the_first_result_time_doubles_each_round_until_a_success() {
    with_seeds(Setup::of(&[STREAM, RELAY]), |client| {
        for time in [10., 20., 40., 80., 120., 120.] {
            client.expect("relay", time..=time);
            client.expect("stream", time..=time);
        }
        client.play(&[Data, REFUSED]);
        client.expect("relay", 0.5..=1.);
        client.pass(secs(10));
        assert_eq!(client.last_error(), "relay: no result within 10s");
    });
}

#[test]
fn errors_do_not_stop_the_first_result_timer_which_reports_their_cause() {
    with_seeds(Setup::of(&[STREAM, POLL]), |client| {
        client.fail(Fault::Status(503));
        client.pass(secs(2));
        client.fail(Fault::Status(503));
        client.pass(secs(3));
        client.expect("poll", 5. ..=5.);
        assert_eq!(
            client.last_error(),
            "stream: no result within 10s: HTTP 503 Service Unavailable"
        );
        assert_eq!(client.synchronizer(0).park_count, 0);
    });
}

#[test]
fn the_fallback_time_counts_from_the_first_error_since_a_success() {
    with_seeds(Setup::of(&[STREAM, POLL]), |client| {
        for _ in 0..3 {
            client.play(&[Data, Fail(Fault::Network)]);
            client.pass(secs(40));
            client.fail(Fault::Network);
            client.pass(secs(40));
        }
        client.expect("poll", 10. ..=40.);
        assert_eq!(client.last_error(), "stream: still failing: broken");
        assert_eq!(client.synchronizer(0).state, SourceState::Available);
    });
}

#[test]
fn an_overdue_source_runs_on_until_another_is_available_unless_it_delivers() {
    for delivers in [false, true] {
        with_seeds(Setup::of(&[POLL, STREAM]), |client| {
            client.fail(Fault::Busy(503, secs(50)));
            client.expect("stream", 10. ..=10.);
            client.expect_no_change(secs(30));
            if delivers {
                client.step(Data);
                client.expect("poll", 195. ..=270.);
            } else {
                client.expect("poll", 10. ..=35.);
            }
        });
    }
}

#[test]
fn recovery_goes_to_the_first_available_source_ahead_and_waits_for_one() {
    with_seeds(Setup::of(&[STREAM, POLL, RELAY]), |client| {
        client.fail(Fault::Busy(403, secs(1800)));
        client.expect("poll", 0.5..=1.);
        client.fail(Fault::Network);
        client.expect("relay", 10. ..=10.);
        client.step(Data);
        client.expect("poll", 225. ..=300.);
        client.fail(Fault::Busy(403, secs(3000)));
        client.expect("relay", 0.5..=1.);
        client.step(Data);
        client.expect("stream", 1480. ..=2470.);
        client.step(Data);
        client.expect_no_change(secs(86_400));
    });
}

#[test]
fn a_poll_interval_outlives_the_turn() {
    with_seeds(Setup::of(&[POLL, STREAM]), |client| {
        client.expect("stream", 10. ..=10.);
        client.expect("poll", 20. ..=20.);
    });
}

#[test]
fn only_the_first_interval_after_a_failover_is_lengthened() {
    with_seeds(Setup::of(&[STREAM, POLL]), |client| {
        client.expect("poll", 10. ..=10.);
        client.play(&[Data, Done]);
        client.expect("poll", 30. ..=54.);
        client.play(&[Confirm, Done]);
        client.expect("poll", 30. ..=30.);
    });
}
