//! What the status, its stream and the log say.

use std::time::Duration;

use futures_util::{FutureExt, StreamExt};
use serde_json::json;
use tracing::Dispatch;
use tracing::subscriber::NoSubscriber;

use super::rig::Step::*;
use super::rig::*;
use crate::status::{State, Status, StatusChanges};

fn staleness_after(client: &mut Subject, seconds: u64) -> Duration {
    client.pass(secs(seconds));
    client.status().stale_for()
}

#[test]
fn a_stream_is_stale_from_its_failure_to_its_next_success() {
    with_seeds(Setup::of(&[STREAM]), |client| {
        assert_eq!(staleness_after(client, 3), secs(3));
        client.step(Data);
        assert_eq!(staleness_after(client, 86_400), secs(0));
        client.fail(Fault::Network);
        assert_eq!(staleness_after(client, 20), secs(20));
        client.step(Progress);
        assert_eq!(staleness_after(client, 20), secs(40));
        client.step(Confirm);
        assert_eq!(staleness_after(client, 20), secs(0));
    });
}

#[test]
fn after_a_read_timeout_staleness_counts_from_the_last_byte() {
    with_seeds(Setup::of(&[STREAM]), |client| {
        client.step(Data);
        client.pass(secs(1000));
        client.fail(Fault::Silence(secs(300)));
        assert_eq!(staleness_after(client, 1), secs(301));
    });
}

#[test]
fn after_a_lost_transfer_staleness_counts_from_its_start() {
    with_seeds(Setup::of(&[STREAM]), |client| {
        client.step(Data);
        for _ in 0..2 {
            client.pass(secs(30));
            client.step(Progress);
        }
        assert_eq!(staleness_after(client, 60), secs(90));
    });
}

#[test]
fn a_change_that_is_slow_to_arrive_counts_as_staleness_meanwhile() {
    with_seeds(Setup::of(&[STREAM]), |client| {
        client.play(&[Data, Drip]);
        assert_eq!(staleness_after(client, 20), secs(20));
        client.step(Data);
        assert_eq!(staleness_after(client, 20), secs(0));
    });
}

#[test]
fn a_polls_answer_is_as_old_as_its_first_byte() {
    with_seeds(Setup::of(&[POLL]), |client| {
        client.step(Progress);
        client.pass(secs(8));
        client.play(&[Data, Done]);
        assert_eq!(staleness_after(client, 1), secs(9));
    });
}

#[test]
fn a_new_key_does_not_hide_a_lost_transfer() {
    with_seeds(Setup::of(&[STREAM]), |client| {
        client.play(&[Data, Progress]);
        client.pass(secs(5));
        client.request(Request::ChangeKey);
        assert_eq!(staleness_after(client, 1), secs(6));
    });
}

#[test]
fn a_poller_is_as_stale_as_its_last_success_is_old() {
    with_seeds(Setup::of(&[POLL]), |client| {
        client.play(&[Data, Done]);
        assert_eq!(staleness_after(client, 30), secs(30));
        client.fail(Fault::Network);
        assert_eq!(staleness_after(client, 30), secs(60));
        client.play(&[Confirm, Done]);
        assert_eq!(staleness_after(client, 7), secs(7));
    });
}

#[test]
fn errors_leave_the_state_initializing_and_stay_after_recovery() {
    with_seeds(Setup::of(&[STREAM]), |client| {
        client.fail(Fault::Status(503));
        client.pass(secs(1));
        let error = "stream: HTTP 503 Service Unavailable";
        assert_eq!(
            client.status().to_string(),
            format!("initializing, no flags; last error: {error}")
        );
        client.step(Data);
        assert_eq!(
            (client.state(), &*client.last_error()),
            (State::Valid, error)
        );
    });
}

#[test]
fn the_status_serializes_for_a_health_endpoint() {
    let mut client = Subject::new(&Setup::of(&[STREAM, POLL]), 0);
    client.play(&[Data, Fail(Fault::Status(401))]);
    client.pass(secs(2));
    let status = serde_json::to_value(client.status()).unwrap();
    for (pointer, value) in [
        ("/state", json!("INTERRUPTED")),
        ("/hasData", json!(true)),
        ("/origin", json!({"kind": "source", "name": "stream"})),
        ("/staleForMs", json!(2000)),
        ("/lastError/kind", json!("ERROR_RESPONSE")),
        ("/lastError/statusCode", json!(401)),
        ("/synchronizers/0/state", json!("parked")),
        ("/synchronizers/0/parkCount", json!(1)),
        ("/synchronizers/1/state", json!("active")),
        ("/directedUntilMs", json!(null)),
    ] {
        assert_eq!(status.pointer(pointer), Some(&value), "{pointer}");
    }
}

fn drain(changes: &mut StatusChanges) -> Vec<Status> {
    std::iter::from_fn(|| changes.next().now_or_never().flatten()).collect()
}

#[test]
fn the_stream_has_the_status_now_then_each_change_and_ends_when_off() {
    let mut client = Subject::new(&Setup::of(&[STREAM]), 0);
    let mut changes = client.client.status_changes();
    client.play(&[Data, Progress, Data, Confirm, Fail(Fault::Network)]);
    client.close();
    let states: Vec<_> = drain(&mut changes).iter().map(Status::state).collect();
    assert_eq!(
        states,
        [
            State::Initializing,
            State::Valid,
            State::Interrupted,
            State::Off
        ]
    );
    assert!(matches!(changes.next().now_or_never(), Some(None)));
    assert_eq!(client.state(), State::Off);
    assert_eq!(drain(&mut client.client.status_changes()).len(), 1);
}

#[test]
fn a_listener_that_falls_behind_misses_the_oldest_changes() {
    let mut client = Subject::new(&Setup::of(&[STREAM]), 0);
    let mut changes = client.client.status_changes();
    for _ in 0..100 {
        client.fail(Fault::Network);
        client.pass(secs(30));
    }
    client.step(Data);
    let seen = drain(&mut changes);
    assert_eq!((seen.len(), seen[64].state()), (65, State::Valid));
}

/// Asserts that `story` logs one line, at info level or above, for each of these beginnings.
#[track_caller]
fn assert_logs(story: impl FnOnce(), expected: &[&str]) {
    let log = tempfile::NamedTempFile::new().unwrap();
    let subscriber = tracing_subscriber::fmt()
        .without_time()
        .with_target(false)
        .with_ansi(false);
    // While there is only one, tracing lets other tests' threads switch its call sites off.
    let _second = Dispatch::new(NoSubscriber::new());
    tracing::subscriber::with_default(
        subscriber.with_writer(log.reopen().unwrap()).finish(),
        story,
    );
    let text = std::fs::read_to_string(&log).unwrap();
    assert_eq!(text.lines().count(), expected.len(), "{text}");
    assert!(
        text.lines()
            .zip(expected)
            .all(|(line, start)| line.trim().starts_with(start)),
        "{text}"
    );
}

#[test]
fn an_outage_is_logged_once_and_so_is_recovery() {
    let story = || {
        let mut client = Subject::new(&Setup::of(&[STREAM]), 0);
        client.step(Data);
        for _ in 0..100 {
            client.fail(Fault::Status(503));
            client.pass(secs(30));
        }
        client.play(&[Data, Data]);
    };
    assert_logs(
        story,
        &[
            "INFO the source is now active source=stream",
            "INFO the flags are loaded",
            "WARN the source failed; any flags held are still served source=stream error=HTTP 503",
            r#"INFO flag "a": off value: 1, now 2"#,
            r#"INFO flag "b": off value: 1, now 2"#,
            "INFO the flags are current again after 50m",
            r#"INFO flag "a": off value: 2, now 3"#,
            r#"INFO flag "b": off value: 2, now 3"#,
        ],
    );
}

#[test]
fn parks_moves_and_directives_are_logged() {
    let story = || {
        let mut client = Subject::new(&Setup::of(&[STREAM, POLL]).or(FDV1), 0);
        client.fail(Fault::Status(401));
        client.pass(secs(1));
        client.play(&[Directive(None), Data, Done]);
    };
    assert_logs(
        story,
        &[
            "INFO the source is now active source=stream",
            "WARN the source is parked for",
            "INFO the source is now active source=poll",
            "INFO the flags are loaded",
            "WARN the service directs clients to FDv1 for",
            "INFO the source is now active source=fdv1",
        ],
    );
}
