//! The outage tour: one client, a flag service that misbehaves, and flags that keep flowing.
//!
//! `cargo run -p flagkeel-examples`

mod timeline;

use std::error::Error;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::Parser;
use flagkeel::sources::{Fdv1Polling, Polling, Streaming};
use flagkeel::{Client, DataSystem, SourceState, State, Status, Timers};
use sdk_test_harness::flag_file;
use sdk_test_harness::mock::{Data, Endpoint, Fault, MockService};

use crate::timeline::{BANNER, Timeline};

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

/// Takes a flagkeel client through an outage of a mock flag service, on shortened timers.
#[derive(Parser)]
struct Arguments {
    /// A JSON or YAML flag file to serve, beside the tour's own flag
    #[arg(long, value_name = "FILE")]
    flags: Option<PathBuf>,
}

#[tokio::main]
async fn main() -> ExitCode {
    match tour(Arguments::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn tour(arguments: Arguments) -> Result {
    let began = Instant::now();
    let data = match arguments.flags {
        Some(path) => flag_file::load(path)?,
        None => Data::new()
            .value("new-checkout", true)
            .value("max-items", 25),
    };
    // A large file takes a debug build a while to load, and the fallback must outlast two loads.
    let ttl = (began.elapsed() * 9).as_secs().max(3);
    let service = MockService::with_data(data.value(BANNER.key(), "blue"));
    let flags = Client::builder("tour-key")
        .base_url(service.url())
        .data_system(hurried())
        .start()?;
    let mut timeline = Timeline::new(&flags)?;

    timeline.chapter("The client starts, and streams");
    timeline
        .until("streaming", |status| is_serving(status, "streaming"))
        .await?;
    timeline.remember_the_flags();

    timeline.chapter("A flag flips");
    flip(&service, &mut timeline, "green").await?;

    timeline.chapter("The stream answers 401. Other SDKs stop here until they are restarted");
    service.fault(Endpoint::Stream, Fault::status(401));
    service.drop_streams();
    timeline
        .until("the stream to be parked", |status| {
            status.synchronizers()[0].state == SourceState::Parked
        })
        .await?;

    timeline.chapter("Polling takes over, and updates go on");
    timeline
        .until("polling", |status| is_serving(status, "polling"))
        .await?;
    flip(&service, &mut timeline, "amber").await?;

    timeline.chapter("The fault is mended. The park ends, and the client goes back to the stream");
    service.heal(Endpoint::Stream);
    timeline
        .until("the stream to recover", |status| {
            is_serving(status, "streaming")
        })
        .await?;
    flip(&service, &mut timeline, "violet").await?;

    timeline.chapter(&format!(
        "The service directs its clients to the older protocol, FDv1, for {ttl} s"
    ));
    service.push_goodbye(Some(ttl));
    timeline
        .until("FDv1", |status| is_serving(status, "fdv1-polling"))
        .await?;
    flip(&service, &mut timeline, "white").await?;

    timeline.chapter("That time ends, and the client returns to FDv2");
    timeline
        .until("the return to FDv2", |status| {
            is_serving(status, "streaming")
        })
        .await?;
    flip(&service, &mut timeline, "gold").await?;

    timeline.chapter("The client closes");
    flags.close().await?;
    timeline
        .until("the close", |status| status.state() == State::Off)
        .await?;
    println!("\nEvery update arrived, and no other flag changed on the way.");
    Ok(())
}

/// The default synchronizers, with seconds for what takes minutes in production.
fn hurried() -> DataSystem {
    let interval = Duration::from_millis(500);
    let timers = Timers::new()
        .retry_delay(Duration::from_millis(250))
        .park_delay(Duration::from_secs(6))
        .recover_after(Duration::from_secs(2))
        .min_poll_interval(interval);
    DataSystem::custom()
        .synchronizer(Streaming::new())
        .synchronizer(Polling::new().interval(interval))
        .fdv1_fallback(Fdv1Polling::new().interval(interval))
        .timers(timers)
}

fn is_serving(status: &Status, name: &str) -> bool {
    let mut sources = status
        .synchronizers()
        .into_iter()
        .chain(status.fdv1_fallback());
    let is_active =
        sources.any(|source| &*source.name == name && source.state == SourceState::Active);
    // A stream that has delivered is the only source that is never stale.
    is_active
        && status.state() == State::Valid
        && (name != "streaming" || status.stale_for().is_zero())
}

async fn flip(service: &MockService, timeline: &mut Timeline, colour: &str) -> Result {
    timeline.line("service", format_args!("sets {} to {colour}", BANNER.key()));
    service.set_value(BANNER.key(), colour);
    timeline.until_banner(colour).await
}
