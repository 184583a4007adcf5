//! Waiting for a client, and closing it. The timeouts that its callers give run on real time.

use std::time::Duration;

use futures_util::FutureExt;
use tokio::runtime::Handle;
use tokio::task::yield_now;
use tokio::time::{advance, sleep};

use super::rig::Step::*;
use super::rig::*;
use crate::sources::{Attempt, ChangeSet, Source, SourceError};
use crate::{Client, Context, DataSystem, Events, State};

const REFUSED: Step = Fail(Fault::Status(401));

fn start(data_system: DataSystem) -> Client {
    let builder = Client::builder("old-key")
        .events(Events::off())
        .runtime(Handle::current());
    builder.data_system(data_system).start().unwrap()
}

async fn scripted_client(setup: Setup) -> (Client, Script) {
    let script = Script::default();
    let client = start(setup.data_system(&script));
    sleep(TICK).await;
    (client, script)
}

async fn play(script: &Script, steps: &[Step]) {
    for step in steps {
        script.step(*step);
        sleep(TICK).await;
    }
}

#[tokio::test(start_paused = true)]
async fn ready_waits_through_failures_and_then_holds_for_good() {
    let (client, script) = scripted_client(Setup::of(&[STREAM, POLL])).await;
    let service = async {
        play(&script, &[REFUSED]).await;
        sleep(secs(1)).await;
        play(&script, &[Data, REFUSED]).await;
    };
    tokio::join!(client.ready(secs(60)), service).0.unwrap();
    assert_eq!(
        client.variation("a", &Context::builder("u").build().unwrap(), 0),
        1
    );
    client.ready(Duration::ZERO).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn ready_fails_at_its_timeout_with_the_last_error_and_retries_go_on() {
    let (client, script) = scripted_client(Setup::of(&[STREAM])).await;
    play(&script, &[Fail(Fault::Status(503))]).await;
    let error = client.ready_blocking(TICK * 20).unwrap_err().to_string();
    assert!(
        error.contains("stream: ") && error.contains("HTTP 503"),
        "{error}"
    );
    sleep(secs(1)).await;
    play(&script, &[Data]).await;
    assert_eq!(client.status().state(), State::Valid);
}

#[tokio::test(start_paused = true)]
async fn ready_fails_at_once_only_if_every_source_is_parked_beyond_its_timeout() {
    let (client, script) = scripted_client(Setup::of(&[STREAM, POLL])).await;
    play(&script, &[REFUSED]).await;
    assert!(client.ready(secs(5)).now_or_never().is_none());
    sleep(secs(1)).await;
    play(&script, &[REFUSED]).await;
    let error = client.ready(secs(140)).now_or_never().unwrap().unwrap_err();
    assert!(error.to_string().contains("poll: HTTP 401"), "{error}");
    assert!(client.ready(secs(301)).now_or_never().is_none());
}

#[tokio::test(start_paused = true)]
async fn ready_waits_again_straight_after_a_retry_or_a_new_key() {
    let (client, script) = scripted_client(Setup::of(&[STREAM])).await;
    for mend in [Client::retry_now, |client: &Client| {
        client.set_sdk_key("new-key").unwrap()
    }] {
        play(&script, &[REFUSED]).await;
        mend(&client);
        assert!(client.ready(secs(5)).now_or_never().is_none());
        sleep(TICK).await;
    }
}

#[tokio::test(start_paused = true)]
async fn ready_fails_at_once_under_a_directive_with_no_fallback_or_after_close() {
    let (client, script) = scripted_client(Setup::of(&[STREAM])).await;
    play(&script, &[Directive(None), REFUSED]).await;
    assert!(client.ready(secs(60)).now_or_never().unwrap().is_err());
    client.close().await.unwrap();
    assert!(client.ready(secs(86_400)).now_or_never().unwrap().is_err());
}

#[tokio::test(start_paused = true)]
async fn an_offline_client_is_ready_and_stays_valid() {
    let client = Client::builder("old-key")
        .offline(true)
        .runtime(Handle::current())
        .start()
        .unwrap();
    client.ready(Duration::ZERO).await.unwrap();
    client.set_sdk_key("new-key").unwrap();
    sleep(TICK).await;
    assert_eq!(client.status().state(), State::Valid);
}

#[tokio::test(start_paused = true)]
async fn refresh_fetches_only_flags_that_are_too_old_or_for_another_key() {
    let (client, script) = scripted_client(Setup::default().after(&[POLL])).await;
    let refresh = || client.refresh(secs(600), secs(60));
    play(&script, &[Data, Done]).await;
    sleep(secs(599)).await;
    refresh().now_or_never().unwrap().unwrap();
    sleep(secs(2)).await;
    let service = |steps| {
        let script = &script;
        async move {
            sleep(TICK).await;
            play(script, steps).await;
        }
    };
    tokio::join!(refresh(), service(&[Confirm, Done]))
        .0
        .unwrap();
    client.set_sdk_key("new-key").unwrap();
    let error = tokio::join!(refresh(), service(&[REFUSED])).0.unwrap_err();
    assert!(error.to_string().contains("HTTP 401"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn close_stops_the_source_and_the_flags_age_from_then() {
    let (client, script) = scripted_client(Setup::of(&[STREAM])).await;
    play(&script, &[Data]).await;
    client.close().await.unwrap();
    client.close().await.unwrap();
    sleep(secs(9)).await;
    assert_eq!(script.call(), None);
    assert_eq!(client.status().to_string(), "off, stale for 9s");
}

#[tokio::test(start_paused = true)]
async fn dropping_the_last_handle_stops_the_source() {
    let (client, script) = scripted_client(Setup::of(&[STREAM])).await;
    drop(client.clone());
    sleep(TICK).await;
    assert!(script.call().is_some());
    drop(client);
    sleep(TICK).await;
    assert_eq!(
        (script.call(), Handle::current().metrics().num_alive_tasks()),
        (None, 0)
    );
}

/// Always has another result ready.
struct Chatty;

impl Source for Chatty {
    fn name(&self) -> &str {
        "chatty"
    }

    async fn run(&self, attempt: &Attempt) -> Result<(), SourceError> {
        attempt.deliver(ChangeSet::full()).await;
        loop {
            attempt.confirm().await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_chatty_source_starves_neither_a_deadline_nor_close() {
    let script = Script::default();
    let client = start(
        Setup::of(&[STREAM])
            .data_system(&script)
            .synchronizer(Chatty),
    );
    // The clock does not move by itself while a task is busy.
    let pass = async |seconds| {
        yield_now().await;
        advance(secs(seconds)).await;
        yield_now().await;
    };
    pass(10).await;
    assert_eq!(
        (script.call(), client.status().state()),
        (None, State::Valid)
    );
    pass(300).await;
    assert!(script.call().is_some(), "the recovery time went unnoticed");
    pass(10).await;
    assert_eq!(script.call(), None);
    client.close().await.unwrap();
    assert_eq!(Handle::current().metrics().num_alive_tasks(), 0);
}
