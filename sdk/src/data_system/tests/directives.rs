//! The directed fallback to FDv1.

use super::rig::Step::*;
use super::rig::*;
use crate::status::State;

const FOR_100_S: Step = Directive(Some(secs(100)));

fn setup() -> Setup {
    Setup::of(&[STREAM, POLL]).or(FDV1_STREAM)
}

#[test]
fn data_that_comes_with_a_directive_is_applied_first() {
    with_seeds(setup(), |client| {
        client.step(FOR_100_S);
        assert_eq!(client.running(), Some("stream"));
        client.step(Data);
        assert_eq!(
            (client.running(), client.state()),
            (Some("fdv1 stream"), State::Valid)
        );
        client.step(UnnamedData);
        client.expect("stream", 100. ..=125.);
        assert_eq!(client.status().directed_for(), None);
    });
}

#[test]
fn the_wait_for_that_data_is_bounded() {
    with_seeds(setup(), |client| {
        client.step(FOR_100_S);
        client.expect("fdv1 stream", 10. ..=10.);
    });
}

#[test]
fn a_directive_outranks_the_status_it_comes_with() {
    with_seeds(setup(), |client| {
        client.play(&[FOR_100_S, Fail(Fault::Status(401))]);
        assert_eq!(client.running(), Some("fdv1 stream"));
        assert_eq!(client.synchronizer(0).park_count, 0);
        client.step(UnnamedData);
        client.expect("stream", 100. ..=125.);
    });
}

#[test]
fn a_directive_to_an_initializer_skips_the_others_for_good() {
    with_seeds(setup().after(&[FIRST_POLL, FILE]), |client| {
        client.play(&[FOR_100_S, Fail(Fault::Status(500))]);
        assert_eq!(client.running(), Some("fdv1 stream"));
        client.step(UnnamedData);
        client.expect("stream", 100. ..=125.);
    });
}

#[test]
fn a_ttl_that_is_missing_or_out_of_range_is_an_hour_with_up_to_half_off() {
    let default = 1800. ..=3600.;
    let ttls = [
        (None, default.clone()),
        (Some(0), default.clone()),
        (Some(3601), default),
    ];
    for (ttl, length) in ttls
        .into_iter()
        .chain([(Some(1), 1. ..=1.25), (Some(3600), 3600. ..=4500.)])
    {
        with_seeds(setup(), |client| {
            client.play(&[Directive(ttl.map(secs)), Data, UnnamedData]);
            client.expect("stream", length.clone());
        });
    }
}

#[test]
fn a_directive_during_the_fallback_only_ever_extends_it() {
    with_seeds(setup(), |client| {
        client.play(&[FOR_100_S, Data]);
        client.pass(secs(90));
        client.play(&[FOR_100_S, Directive(Some(secs(1))), UnnamedData]);
        client.expect("stream", 100. ..=125.);
    });
}

#[test]
fn the_fallback_retries_and_parks_with_no_other_source_beside_it() {
    with_seeds(setup(), |client| {
        client.play(&[Directive(Some(secs(1000))), Data, Fail(Fault::Network)]);
        client.expect("fdv1 stream", 0.5..=1.);
        client.fail(Fault::Status(401));
        client.expect("fdv1 stream", 150. ..=300.);
        client.step(UnnamedData);
        client.pass(secs(60));
        assert_eq!(client.status().fdv1_fallback().unwrap().park_count, 0);
    });
}

#[test]
fn a_directive_to_a_parked_fallback_is_an_interruption() {
    with_seeds(setup(), |client| {
        client.play(&[Directive(Some(secs(4))), Data, Fail(Fault::Status(401))]);
        client.expect("stream", 4. ..=5.);
        client.play(&[FOR_100_S, Data]);
        assert_eq!(
            (client.running(), client.state()),
            (None, State::Interrupted)
        );
    });
}

#[test]
fn with_no_fallback_nothing_is_asked_until_the_ttl_ends() {
    with_seeds(Setup::of(&[STREAM, POLL]), |client| {
        client.play(&[FOR_100_S, Data]);
        assert_eq!(
            (client.running(), client.state()),
            (None, State::Interrupted)
        );
        assert!(client.last_error().contains("set not to fall back"));
        client.expect("stream", 100. ..=125.);
    });
}

#[test]
fn an_fdv1_synchronizer_ignores_directives() {
    with_seeds(Setup::of(&[FDV1_STREAM]).or(FDV1), |client| {
        client.play(&[FOR_100_S, UnnamedData]);
        assert_eq!(
            (client.running(), client.status().directed_for()),
            (Some("fdv1 stream"), None)
        );
    });
}

#[test]
fn with_no_fallback_named_it_is_the_first_fdv1_synchronizer() {
    with_seeds(Setup::of(&[STREAM, CUSTOM, FDV1, FDV1_STREAM]), |client| {
        client.play(&[FOR_100_S, Data]);
        assert_eq!(client.running(), Some("fdv1"));
        assert_eq!(client.status().fdv1_fallback(), None);
    });
}

#[test]
fn the_fallback_fails_over_to_sources_of_other_kinds_and_is_come_back_to() {
    with_seeds(Setup::of(&[STREAM, POLL, FDV1_STREAM]).or(FDV1), |client| {
        client.play(&[Directive(Some(secs(1000))), Data, Fail(Fault::Status(404))]);
        client.expect("fdv1 stream", 0.5..=1.);
        client.step(UnnamedData);
        assert_eq!(client.state(), State::Valid);
        client.expect("fdv1", 225. ..=300.);
    });
}
