//! What the application can ask for: a retry, a new key, and a round on demand.

use super::rig::Cue::*;
use super::rig::*;
use crate::sdk_key::SdkKey;
use crate::{SourceState, State};

const REFUSED: Cue = Fail(Fault::Status(401));

#[test]
fn retry_now_goes_back_to_the_first_synchronizer_and_leaves_a_healthy_one_alone() {
    with_seeds(Cast::of(&[STREAM, RELAY]), |client| {
        client.cue(REFUSED);
        client.expect("relay", 0.5..=1.);
        client.cue(Data);
        client.order(Order::RetryNow);
        assert_eq!(
            (client.running(), client.synchronizer(0).park_count),
            (Some("stream"), 1)
        );
        client.cue(Data);
        let call = client.call();
        client.order(Order::RetryNow);
        assert_eq!(client.call(), call);
    });
}

#[test]
fn retry_now_gives_an_overdue_first_synchronizer_a_new_turn() {
    with_seeds(Cast::of(&[STREAM, POLL]), |client| {
        client.expect("poll", 10. ..=10.);
        client.cue(REFUSED);
        client.pass(secs(60));
        let hung = client.call();
        client.order(Order::RetryNow);
        assert_eq!(client.running(), Some("stream"));
        assert_ne!(client.call(), hung);
    });
}

#[test]
fn a_servers_wait_survives_retry_now_and_a_new_key() {
    with_seeds(Cast::of(&[STREAM]), |client| {
        client.fail(Fault::Busy(403, secs(20)));
        client.order(Order::RetryNow);
        client.order(Order::ChangeKey);
        client.expect("stream", 20. ..=30.);
    });
}

#[test]
fn a_directive_survives_retry_now_but_not_a_new_key() {
    with_seeds(Cast::of(&[STREAM, RELAY]).or(FDV1), |client| {
        client.expect("relay", 10. ..=10.);
        client.cue(Directive(None));
        client.order(Order::RetryNow);
        client.cue(Data);
        client.order(Order::RetryNow);
        assert_eq!(client.running(), Some("fdv1"));
        client.order(Order::ChangeKey);
        assert_eq!(
            (client.running(), client.status().directed_for()),
            (Some("stream"), None)
        );
    });
}

#[test]
fn a_new_key_starts_afresh_and_serves_the_old_flags_until_a_full_set_arrives() {
    let mut client = Subject::new(&Cast::of(&[STREAM, RELAY]), 0);
    client.cue(REFUSED);
    client.expect("relay", 0.5..=1.);
    client.cue(Data);
    client.order(Order::ChangeKey);
    assert_eq!(
        (client.running(), client.synchronizer(0).park_count),
        (Some("stream"), 0)
    );
    assert_eq!(
        (client.stage.key(), client.stage.selector()),
        (SdkKey::parse("new-key").unwrap(), None)
    );
    client.cue(Confirm);
    client.pass(secs(5));
    assert_eq!(
        (client.state(), client.status().stale_for()),
        (State::Interrupted, secs(5))
    );
    assert_eq!(client.version(), Some(1));
    client.cue(Data);
    assert_eq!(client.state(), State::Valid);
}

#[test]
fn a_new_key_at_the_start_does_not_skip_the_initializers() {
    with_seeds(Cast::of(&[STREAM]).after(&[FIRST_POLL, FILE]), |client| {
        client.order(Order::ChangeKey);
        assert_eq!(client.running(), Some("first poll"));
        client.cue(REFUSED);
        assert_eq!(client.running(), Some("file"));
    });
}

fn on_demand() -> Cast {
    Cast::default().after(&[POLL]).or(FDV1)
}

#[test]
fn on_demand_nothing_runs_unasked_and_callers_share_a_round() {
    let mut client = Subject::new(&on_demand(), 0);
    client.play(&[Data, Done]);
    client.expect_no_change(secs(86_400));
    let mut answers = [client.refresh(), client.refresh()];
    client.cue(Confirm);
    let mut late = client.refresh();
    assert!(answers[0].outcome().is_none());
    client.cue(Done);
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
    client.cue(REFUSED);
    assert_eq!(answer.outcome(), Some(false));
    client.pass(secs(149));
    assert_eq!(client.refresh().outcome(), Some(false));
    client.pass(secs(151));
    client.order(Order::Refresh);
    assert_eq!(client.running(), Some("poll"));
}

#[test]
fn on_demand_a_directive_sends_rounds_to_the_fallback_until_its_end() {
    with_seeds(on_demand(), |client| {
        client.play(&[Directive(Some(secs(400))), Fail(Fault::Status(500))]);
        assert_eq!(client.running(), Some("fdv1"));
        client.play(&[UnnamedData, Done]);
        assert_eq!((client.running(), client.state()), (None, State::Valid));
        client.order(Order::Refresh);
        assert_eq!(client.running(), Some("fdv1"));
        client.cue(REFUSED);
        client.expect_no_change(secs(500));
        assert_eq!(
            client.status().fdv1_fallback().unwrap().state,
            SourceState::Available
        );
        client.order(Order::Refresh);
        assert_eq!(client.running(), Some("poll"));
    });
}

#[test]
fn on_demand_a_slow_service_still_loads() {
    with_seeds(on_demand(), |client| {
        client.pass(secs(10));
        assert_eq!(client.running(), None);
        client.order(Order::Refresh);
        client.expect_no_change(secs(19));
        client.play(&[Data, Done]);
        assert_eq!(client.state(), State::Valid);
    });
}

#[test]
fn on_demand_a_new_key_fetches_at_once() {
    with_seeds(on_demand(), |client| {
        client.cue(REFUSED);
        client.order(Order::ChangeKey);
        assert_eq!(client.running(), Some("poll"));
    });
}
