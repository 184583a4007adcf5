//! Starting, closing and dropping a client, wherever the application does it.

use std::future::pending;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use flagkeel::sources::{Attempt, Source, SourceError};
use flagkeel::{Client, ClientBuilder, DataSystem, Events, HttpSettings, State};
use reqwest::dns::{Name, Resolve, Resolving};
use sdk_test_harness::mock::{Data, Endpoint, Fault, MockService};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::Notify;

use crate::support::{KEY, PATIENCE, builder, number, ready, service, user, wait_until};

const SHORT: Duration = Duration::from_millis(200);

fn with_events(mock: &MockService) -> ClientBuilder {
    builder(mock).events(Events::new()).close_timeout(PATIENCE)
}

fn current_thread() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

fn wait_for_no_sockets(mock: &MockService) {
    mock.wait_until("every socket to close", || mock.open_connections() == 0);
}

/// Starts, follows an update, closes twice, and leaves nothing open.
async fn whole_life(configure: impl FnOnce(ClientBuilder) -> ClientBuilder) {
    let mock = service();
    let client = configure(with_events(&mock)).start().unwrap();
    client.ready(PATIENCE).await.unwrap();
    let mut limit = client.watch_variation("limit", user(), 0);
    mock.set_value("limit", 2);
    assert_eq!(limit.changed().await.unwrap().new, 2);

    client.close().await.unwrap();
    client.clone().close().await.unwrap();
    assert_eq!(
        (client.status().state(), client.status().last_error()),
        (State::Off, None)
    );
    assert_eq!((number(&client, "limit"), limit.changed().await), (2, None));
    assert_eq!(mock.events_of_kind("summary").len(), 1);
    client.flush().await.unwrap();
    mock.until("every socket to close", || mock.open_connections() == 0)
        .await;
}

#[test]
fn it_works_with_no_runtime() {
    pollster::block_on(whole_life(|builder| builder));
}

#[test]
fn it_works_on_a_runtime_that_has_neither_timers_nor_io() {
    Builder::new_current_thread()
        .build()
        .unwrap()
        .block_on(whole_life(|builder| builder));
}

#[test]
fn it_works_inside_a_task_of_either_runtime_with_or_without_its_own_thread() {
    for runtime in [current_thread(), Runtime::new().unwrap()] {
        runtime
            .block_on(runtime.spawn(whole_life(|builder| builder)))
            .unwrap();
        let borrowing = whole_life(|builder| builder.runtime(Handle::current()));
        runtime.block_on(runtime.spawn(borrowing)).unwrap();
    }
}

#[tokio::test]
async fn the_blocking_methods_and_a_refused_start_do_not_upset_a_runtime() {
    let mock = service();
    let client = ready(with_events(&mock));
    // More waits than a task's cooperative budget has room for.
    (0..300).for_each(|_| client.ready_blocking(PATIENCE).unwrap());
    client.close_blocking().unwrap();
    assert!(Client::builder("").base_url(mock.url()).start().is_err());
}

#[test]
fn dropping_the_last_handle_stops_the_client_and_still_sends_its_events() {
    let mock = service();
    let client = ready(with_events(&mock));
    let (clone, view) = (client.clone(), client.for_context(&user()));
    let mut statuses = client.status_changes();
    drop(client);
    mock.set_value("limit", 2);
    wait_until("an update after the first drop", || {
        number(&clone, "limit") == 2
    });

    drop(clone);
    let last = std::iter::from_fn(|| pollster::block_on(statuses.changed()))
        .last()
        .unwrap();
    assert_eq!(last.state(), State::Off);
    assert_eq!(mock.events_of_kind("summary").len(), 1);
    wait_for_no_sockets(&mock);
    assert_eq!(view.variation("limit", 0), 1);
}

#[test]
fn updates_go_on_after_the_runtime_that_started_the_client_has_gone() {
    let mock = service();
    let client = current_thread().block_on(async { ready(with_events(&mock)) });
    mock.set_value("limit", 2);
    wait_until("the update", || number(&client, "limit") == 2);
    client.close_blocking().unwrap();
}

#[test]
fn the_status_says_so_when_a_borrowed_runtime_goes_away() {
    let (mock, runtime) = (service(), Runtime::new().unwrap());
    let handle = runtime.handle().clone();
    let client = ready(with_events(&mock).runtime(handle.clone()));
    client.identify(&user());
    drop(runtime);

    let status = client.status();
    assert_eq!(status.state(), State::Off);
    assert!(
        status.to_string().contains("updates have stopped"),
        "{status}"
    );
    assert_eq!(number(&client, "limit"), 1);
    assert_eq!(client.close_blocking().unwrap_err().dropped(), 1);
    wait_for_no_sockets(&mock);

    let late = builder(&mock).runtime(handle).start().unwrap();
    let why = late.ready_blocking(PATIENCE).unwrap_err();
    assert!(why.to_string().contains("updates have stopped"), "{why}");
}

#[track_caller]
fn close_within_the_bound(client: &Client) -> Result<(), flagkeel::FlushError> {
    let began = Instant::now();
    let outcome = client.close_blocking();
    // Far above the bound, for a loaded machine, and below every timeout that could end the hang.
    assert!(began.elapsed() < Duration::from_secs(8));
    assert_eq!(client.status().state(), State::Off);
    outcome
}

#[test]
fn close_is_bounded_while_the_events_service_hangs() {
    let mock = service();
    mock.fault(Endpoint::Events, Fault::hang());
    let client = ready(with_events(&mock).close_timeout(SHORT));
    client.identify(&user());
    assert!(close_within_the_bound(&client).is_err());
    wait_until("the loss to be counted", || {
        client.event_stats().dropped == 1
    });
    wait_for_no_sockets(&mock);
}

/// Hangs as the system's resolver does: on a blocking thread that nothing can interrupt.
struct StuckResolver(Arc<Notify>);

impl Resolve for StuckResolver {
    fn resolve(&self, _: Name) -> Resolving {
        let is_stuck = Arc::clone(&self.0);
        Box::pin(async {
            let stuck = tokio::task::spawn_blocking(move || {
                is_stuck.notify_one();
                thread::sleep(PATIENCE);
            });
            stuck.await?;
            pending().await
        })
    }
}

#[test]
fn close_is_bounded_while_dns_hangs() {
    let is_stuck = Arc::new(Notify::new());
    let resolver = Arc::new(StuckResolver(Arc::clone(&is_stuck)));
    let http = HttpSettings::new()
        .customize(move |client| client.no_proxy().dns_resolver(Arc::clone(&resolver)));
    let client = Client::builder(KEY)
        .base_url("http://localhost:1")
        .http(http)
        .close_timeout(SHORT)
        .start()
        .unwrap();
    pollster::block_on(is_stuck.notified());
    client.identify(&user());
    assert!(close_within_the_bound(&client).is_err());
}

/// Breaks the rule that a source must not block.
struct Blocker(Arc<Notify>);

impl Source for Blocker {
    fn name(&self) -> &str {
        "blocker"
    }

    async fn run(&self, _: &Attempt) -> Result<(), SourceError> {
        self.0.notify_one();
        thread::sleep(PATIENCE);
        Ok(())
    }
}

#[test]
fn ready_and_close_are_bounded_while_a_source_blocks_the_clients_thread() {
    let (mock, is_blocking) = (service(), Arc::new(Notify::new()));
    let sources = DataSystem::custom().synchronizer(Blocker(Arc::clone(&is_blocking)));
    let client = builder(&mock)
        .data_system(sources)
        .close_timeout(SHORT)
        .start()
        .unwrap();
    pollster::block_on(is_blocking.notified());
    assert!(client.ready_blocking(SHORT).is_err());
    close_within_the_bound(&client).unwrap();
}

#[test]
fn a_new_key_or_a_mended_fault_ends_a_park_at_once() {
    let mock = MockService::builder()
        .data(Data::new().value("limit", 1))
        .key("new-key")
        .start();
    let client = with_events(&mock).start().unwrap();
    let why = client.ready_blocking(Duration::from_secs(60)).unwrap_err();
    assert!(why.to_string().contains("HTTP 401"), "{why}");
    client.identify(&user());
    assert!(client.flush_blocking().unwrap_err().is_pending());

    assert!(client.set_sdk_key(" ").is_err());
    client.set_sdk_key("new-key\n").unwrap();
    client.ready_blocking(PATIENCE).unwrap();
    assert_eq!(mock.wait_for_events(1)[0]["kind"], "identify");

    mock.fault(Endpoint::Stream, Fault::status(403));
    mock.drop_streams();
    wait_until("the park", || {
        client.status().synchronizers()[0].park_count == 1
    });
    mock.heal_all();
    client.retry_now();
    mock.wait_for_streams(1);
}
