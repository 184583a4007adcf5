//! Flag files that are not the first synchronizer.

use super::rig::Step::*;
use super::rig::*;
use crate::State;

#[test]
fn a_file_initializer_makes_the_client_ready_but_neither_valid_nor_fresh() {
    with_seeds(Setup::of(&[STREAM]).after(&[FILE]), |client| {
        client.step(UnnamedData);
        client.pass(secs(5));
        assert!(client.client.ready_blocking(secs(0)).is_ok());
        assert_eq!(
            (client.state(), client.status().stale_for()),
            (State::Initializing, secs(5))
        );
        client.fail(Fault::Network);
        assert_eq!(client.state(), State::Interrupted);
    });
}

#[test]
fn a_file_is_served_while_there_is_nothing_better_and_gives_way_at_the_first_chance() {
    with_seeds(Setup::of(&[STREAM, FILE]), |client| {
        client.fail(Fault::Status(401));
        client.expect("file", 0.5..=1.);
        client.play(&[UnnamedData, UnnamedData]);
        assert_eq!(client.state(), State::Interrupted);
        let park = client
            .synchronizer(0)
            .next_attempt_in
            .unwrap()
            .as_secs_f64();
        client.expect("stream", park..=park);
    });
}

#[test]
fn a_file_does_not_keep_a_slow_service_from_loading() {
    with_seeds(Setup::of(&[STREAM, FILE]), |client| {
        for first_result in [10., 20., 40.] {
            client.expect("file", first_result..=first_result);
            client.step(UnnamedData);
            assert_eq!(client.running(), Some("stream"));
        }
    });
}

#[test]
fn a_file_that_is_bad_gives_way_to_the_next_and_two_good_ones_do_not_take_turns() {
    let second = TestSource {
        name: "second",
        ..FILE
    };
    with_seeds(Setup::of(&[STREAM, FILE, second]), |client| {
        client.fail(Fault::Status(401));
        client.expect("file", 0.5..=1.);
        client.fail(Fault::Invalid);
        client.step(UnnamedData);
        assert_eq!(client.running(), Some("second"));
        client.expect("stream", 149. ..=300.);
    });
}

#[test]
fn a_file_gets_no_turn_once_there_are_better_flags() {
    for has_cache in [false, true] {
        with_seeds(
            Setup {
                has_cache,
                ..Setup::of(&[STREAM, FILE])
            },
            |client| {
                if !has_cache {
                    client.step(Data);
                }
                client.fail(Fault::Status(401));
                client.expect("stream", 150. ..=300.);
            },
        );
    }
}
