//! `flagkeel relay`, between the mock and callers on loopback.

mod balancer;
mod caller;
mod certificates;
mod changes;
mod connections;
mod diff;
#[cfg(target_os = "linux")]
mod event_load;
mod events;
mod flags;
mod flags_in_git;
mod front_events;
mod front_property;
mod front_results;
mod front_sdk;
mod front_streams;
mod full_form;
mod lifecycle;
mod limits;
#[cfg(target_os = "linux")]
mod load;
mod night_shift;
mod ofrep;
mod ofrep_results;
mod operating;
mod overrides_downstream;
mod php;
mod public_access;
mod public_caller;
mod public_limits;
mod public_secrets;
mod public_settings;
pub(crate) mod real_clients;
mod reloading;
mod replacing;
mod running;
mod shorthands;
#[cfg(target_os = "linux")]
mod soak;
mod staleness;
mod usage_report;
mod visibility;

use std::thread;
use std::time::{Duration, Instant};

use flagkeel::sources::AnySource;
use flagkeel::{Client, Context, DataSystem, Events, Timers};
use sdk_test_harness::mock::{Data, MockService};

use self::running::Relay;
use crate::support::KEY;

/// Long enough for a loaded machine; only a failing test waits it out.
const PATIENCE: Duration = Duration::from_secs(90);
const INSTANT: Duration = Duration::from_millis(20);

const CLIENT_ID: &str = "page-id";
const MOBILE_KEY: &str = "mob-phone";
/// Both, as an environment's settings.
const CREDENTIALS: &str = "client_id = 'page-id'\nmobile_key = 'mob-phone'\n";

/// A mock whose flag `limit` is 1.
fn service() -> MockService {
    MockService::with_data(Data::new().value("limit", 1).value("banner", "blue"))
}

/// A client with this one source, which has its flags and sends no events.
#[track_caller]
fn client_of(url: &str, source: impl Into<AnySource>) -> Client {
    let timers = Timers::new().retry_delay(INSTANT).max_retry_delay(INSTANT);
    let sources = DataSystem::custom()
        .synchronizer(source)
        .timers(timers.min_poll_interval(INSTANT));
    let builder = Client::builder(KEY).base_url(url).events(Events::off());
    let client = builder.data_system(sources).start().unwrap();
    client.ready_blocking(PATIENCE).unwrap();
    client
}

fn user() -> Context {
    Context::user("u-17").unwrap()
}

/// The number that a flag gives, or -1.
fn number(client: &Client, key: &str) -> i64 {
    client.variation(key, &user(), -1)
}

/// Blocks until `condition` holds. `what` names it in the panic.
#[track_caller]
fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < PATIENCE, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(10));
    }
}
