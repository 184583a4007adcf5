//! What the application can ask for: a retry, a new key, and a round on demand.

use super::rig::Step::*;
use super::rig::*;
use crate::sdk_key::SdkKey;
use crate::{SourceState, State};

const REFUSED: Step = Fail(Fault::Status(401));

#[test]
fn retry_now_goes_back_to_the_first_synchronizer_and_leaves_a_healthy_one_alone() {
    with_seeds(Setup::of(&[STREAM, RELAY]), |client| {
        client.step(REFUSED);
        client.expect("relay", 0.5..=1.);
        client.step(Data);
        client.request(Request::RetryNow);
        assert_eq!(
            (client.running(), client.synchronizer(0).park_count),
            (Some("stream"), 1)
        );
        client.step(Data);
        let call = client.call();
        client.request(Request::RetryNow);
        assert_eq!(client.call(), call);
    });
}

#[test]
fn retry_now_gives_an_overdue_first_synchronizer_a_new_turn() {
    with_seeds(Setup::of(&[STREAM, POLL]), |client| {
        client.expect("poll", 10. ..=10.);
        client.step(REFUSED);
        client.pass(secs(60));
        let hung = client.call();
        client.request(Request::RetryNow);
        assert_eq!(client.running(), Some("stream"));
        assert_ne!(client.call(), hung);
    });
}

#[test]
fn a_servers_wait_survives_retry_now_and_a_new_key() {
    with_seeds(Setup::of(&[STREAM]), |client| {
        client.fail(Fault::Busy(403, secs(20)));
        client.request(Request::RetryNow);
        client.request(Request::ChangeKey);
        client.expect("stream", 20. ..=30.);
    });
}

#[test]
fn a_directive_survives_retry_now_but_not_a_new_key() {
    with_seeds(Setup::of(&[STREAM, RELAY]).or(FDV1), |client| {
        client.expect("relay", 10. ..=10.);
        client.step(Directive(None));
        client.request(Request::RetryNow);
        client.step(Data);
        client.request(Request::RetryNow);
        assert_eq!(client.running(), Some("fdv1"));
        client.request(Request::ChangeKey);
        assert_eq!(
            (client.running(), client.status().directed_for()),
            (Some("stream"), None)
        );
    });
}

#[test]
fn a_new_key_starts_afresh_and_serves_the_old_flags_until_a_full_set_arrives() {
    let mut client = Subject::new(&Setup::of(&[STREAM, RELAY]), 0);
    client.step(REFUSED);
    client.expect("relay", 0.5..=1.);
    client.step(Data);
    client.request(Request::ChangeKey);
    assert_eq!(
        (client.running(), client.synchronizer(0).park_count),
        (Some("stream"), 0)
    );
    assert_eq!(
        (client.script.key(), client.script.selector()),
        (SdkKey::parse("new-key").unwrap(), None)
    );
    client.step(Confirm);
    client.pass(secs(5));
    assert_eq!(
        (client.state(), client.status().stale_for()),
        (State::Interrupted, secs(5))
    );
    assert_eq!(client.version(), Some(1));
    client.step(Data);
    assert_eq!(client.state(), State::Valid);
}

#[test]
fn a_new_key_at_the_start_does_not_skip_the_initializers() {
    with_seeds(Setup::of(&[STREAM]).after(&[FIRST_POLL, FILE]), |client| {
        client.request(Request::ChangeKey);
        assert_eq!(client.running(), Some("first poll"));
        client.step(REFUSED);
        assert_eq!(client.running(), Some("file"));
    });
}

fn on_demand() -> Setup {
    Setup::default().after(&[POLL]).or(FDV1)
}

#[test]
fn on_demand_nothing_runs_unasked_and_callers_share_a_round() {
    let mut client = Subject::new(&on_demand(), 0);
    client.play(&[Data, Done]);
    client.expect_no_change(secs(86_400));
    let mut answers = [client.refresh(), client.refresh()];
    client.step(Confirm);
    let mut late = client.refresh();
    assert!(answers[0].outcome().is_none());
    client.step(Done);
    assert!(
        answers
            .iter_mut()
            .all(|answer| answer.outcome() == Some(true))
    );
    assert_eq!(late.outcome(), None, "the answer was older than its call");
    client.play(&[Confirm, Done]);
    assert_eq!(late.outcome(), Some(true));
    client.expect_no_change(secs(86_400));
}

#[test]
fn on_demand_a_failed_source_sits_out_its_wait() {
    let mut client = Subject::new(&on_demand(), 0);
    client.play(&[Data, Done]);
    let mut answer = client.refresh();
    client.step(REFUSED);
    assert_eq!(answer.outcome(), Some(false));
    client.pass(secs(149));
    assert_eq!(client.refresh().outcome(), Some(false));
    client.pass(secs(151));
    client.request(Request::Refresh);
    assert_eq!(client.running(), Some("poll"));
}

#[test]
fn on_demand_a_directive_sends_rounds_to_the_fallback_until_its_end() {
    with_seeds(on_demand(), |client| {
        client.play(&[Directive(Some(secs(400))), Fail(Fault::Status(500))]);
        assert_eq!(client.running(), Some("fdv1"));
        client.play(&[UnnamedData, Done]);
        assert_eq!((client.running(), client.state()), (None, State::Valid));
        client.request(Request::Refresh);
        assert_eq!(client.running(), Some("fdv1"));
        client.step(REFUSED);
        client.expect_no_change(secs(500));
        assert_eq!(
            client.status().fdv1_fallback().unwrap().state,
            SourceState::Available
        );
        client.request(Request::Refresh);
        assert_eq!(client.running(), Some("poll"));
    });
}

#[test]
fn on_demand_a_slow_service_still_loads() {
    with_seeds(on_demand(), |client| {
        client.pass(secs(10));
        assert_eq!(client.running(), None);
        client.request(Request::Refresh);
        client.expect_no_change(secs(19));
        client.play(&[Data, Done]);
        assert_eq!(client.state(), State::Valid);
    });
}

#[test]
fn on_demand_a_new_key_fetches_at_once() {
    with_seeds(on_demand(), |client| {
        client.step(REFUSED);
        client.request(Request::ChangeKey);
        assert_eq!(client.running(), Some("poll"));
    });
}
