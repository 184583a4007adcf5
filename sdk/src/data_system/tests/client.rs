//! Waiting for a client, and closing it. The timeouts that its callers give run on real time.

use std::time::Duration;

use futures_util::FutureExt;
use tokio::runtime::Handle;
use tokio::task::yield_now;
use tokio::time::{advance, sleep};

use super::rig::Cue::*;
use super::rig::*;
use crate::sources::{Attempt, ChangeSet, Source, SourceError};
use crate::{Client, Context, DataSystem, Events, State};

const REFUSED: Cue = Fail(Fault::Status(401));

fn start(data_system: DataSystem) -> Client {
    let builder = Client::builder("old-key")
        .events(Events::off())
        .runtime(Handle::current());
    builder.data_system(data_system).start().unwrap()
}

async fn staged(cast: Cast) -> (Client, Stage) {
    let stage = Stage::default();
    let client = start(cast.data_system(&stage));
    sleep(TICK).await;
    (client, stage)
}

async fn play(stage: &Stage, cues: &[Cue]) {
    for cue in cues {
        stage.cue(*cue);
        sleep(TICK).await;
    }
}

#[tokio::test(start_paused = true)]
async fn ready_waits_through_failures_and_then_holds_for_good() {
    let (client, stage) = staged(Cast::of(&[STREAM, POLL])).await;
    let service = async {
        play(&stage, &[REFUSED]).await;
        sleep(secs(1)).await;
        play(&stage, &[Data, REFUSED]).await;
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
    let (client, stage) = staged(Cast::of(&[STREAM])).await;
    play(&stage, &[Fail(Fault::Status(503))]).await;
    let error = client.ready_blocking(TICK * 20).unwrap_err().to_string();
    assert!(
        error.contains("stream: ") && error.contains("HTTP 503"),
        "{error}"
    );
    sleep(secs(1)).await;
    play(&stage, &[Data]).await;
    assert_eq!(client.status().state(), State::Valid);
}

#[tokio::test(start_paused = true)]
async fn ready_fails_at_once_only_if_every_source_is_parked_beyond_its_timeout() {
    let (client, stage) = staged(Cast::of(&[STREAM, POLL])).await;
    play(&stage, &[REFUSED]).await;
    assert!(client.ready(secs(5)).now_or_never().is_none());
    sleep(secs(1)).await;
    play(&stage, &[REFUSED]).await;
    let error = client.ready(secs(140)).now_or_never().unwrap().unwrap_err();
    assert!(error.to_string().contains("poll: HTTP 401"), "{error}");
    assert!(client.ready(secs(301)).now_or_never().is_none());
}

#[tokio::test(start_paused = true)]
async fn ready_waits_again_straight_after_a_retry_or_a_new_key() {
    let (client, stage) = staged(Cast::of(&[STREAM])).await;
    for mend in [Client::retry_now, |client: &Client| {
        client.set_sdk_key("new-key").unwrap()
    }] {
        play(&stage, &[REFUSED]).await;
        mend(&client);
        assert!(client.ready(secs(5)).now_or_never().is_none());
        sleep(TICK).await;
    }
}

#[tokio::test(start_paused = true)]
async fn ready_fails_at_once_under_a_directive_with_no_fallback_or_after_close() {
    let (client, stage) = staged(Cast::of(&[STREAM])).await;
    play(&stage, &[Directive(None), REFUSED]).await;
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
    let (client, stage) = staged(Cast::default().after(&[POLL])).await;
    let refresh = || client.refresh(secs(600), secs(60));
    play(&stage, &[Data, Done]).await;
    sleep(secs(599)).await;
    refresh().now_or_never().unwrap().unwrap();
    sleep(secs(2)).await;
    let service = |cues| {
        let stage = &stage;
        async move {
            sleep(TICK).await;
            play(stage, cues).await;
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
    let (client, stage) = staged(Cast::of(&[STREAM])).await;
    play(&stage, &[Data]).await;
    client.close().await.unwrap();
    client.close().await.unwrap();
    sleep(secs(9)).await;
    assert_eq!(stage.call(), None);
    assert_eq!(client.status().to_string(), "off, stale for 9s");
}

#[tokio::test(start_paused = true)]
async fn dropping_the_last_handle_stops_the_source() {
    let (client, stage) = staged(Cast::of(&[STREAM])).await;
    drop(client.clone());
    sleep(TICK).await;
    assert!(stage.call().is_some());
    drop(client);
    sleep(TICK).await;
    assert_eq!(
        (stage.call(), Handle::current().metrics().num_alive_tasks()),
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
    let stage = Stage::default();
    let client = start(Cast::of(&[STREAM]).data_system(&stage).synchronizer(Chatty));
    // The clock does not move by itself while a task is busy.
    let pass = async |seconds| {
        yield_now().await;
        advance(secs(seconds)).await;
        yield_now().await;
    };
    pass(10).await;
    assert_eq!(
        (stage.call(), client.status().state()),
        (None, State::Valid)
    );
    pass(300).await;
    assert!(stage.call().is_some(), "the recovery time went unnoticed");
    pass(10).await;
    assert_eq!(stage.call(), None);
    client.close().await.unwrap();
    assert_eq!(Handle::current().metrics().num_alive_tasks(), 0);
}
