//! `flagkeel relay`: one client for each environment, serving any number of SDKs.
//!
//! An [`environment`] follows its client and publishes [`flags`]. The [`server`] accepts
//! connections, and the [`routes`] answer their requests from what is published.

mod body_budget;
mod config;
mod descriptors;
mod environment;
mod flags;
mod key_order;
mod routes;
mod server;
mod tally;

use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::Args;
use futures_util::future::join_all;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::EnvFilter;

use self::config::{Config, Limits};
use self::descriptors::EventSockets;
use self::environment::Environment;
use self::server::Server;
use self::tally::Traffic;
use crate::output::{Failure, Outcome, counted};

#[derive(Args)]
#[command(after_help = "\
Examples:
  FLAGKEEL_SDK_KEY=... flagkeel relay --cache flags.cache
  flagkeel relay --flags flags.yaml
  flagkeel relay --config relay.toml

FLAGKEEL_SDK_KEY is the key for upstream, and the key that callers must give.")]
pub(crate) struct RelayOptions {
    /// Where to listen [default: 127.0.0.1:8030]
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<SocketAddr>,
    /// The flag service, or another relay [default: LaunchDarkly]
    #[arg(long)]
    url: Option<String>,
    /// Keep the last good flags here, to start during an outage
    #[arg(long, value_name = "FILE")]
    cache: Option<PathBuf>,
    /// Serve this flag file, with no upstream. Events are dropped
    #[arg(long, value_name = "FILE", conflicts_with_all = ["url", "cache"])]
    flags: Option<PathBuf>,
    /// Take environments, TLS and limits from this TOML file
    #[arg(long, value_name = "FILE", conflicts_with_all = ["url", "cache", "flags"])]
    config: Option<PathBuf>,
}

/// What every connection shares.
struct Relay {
    environments: Vec<Arc<Environment>>,
    limits: Limits,
    traffic: Traffic,
}

impl RelayOptions {
    pub(crate) fn run(self, out: &mut dyn Write) -> Outcome {
        log_to_stderr()?;
        let config = Config::of(self)?;
        // Every environment can have its share at once, so none waits for another's bodies.
        let threads = config.upstreams.len() * body_budget::threads();
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .max_blocking_threads(threads + 2)
            .enable_all()
            .build()
            .map_err(Failure::failed)?;
        let outcome = runtime.block_on(serve(config, out));
        runtime.shutdown_background();
        outcome
    }
}

async fn serve(config: Config, out: &mut dyn Write) -> Outcome {
    let stop = stop_signal().map_err(Failure::failed)?;
    let sockets = EventSockets::reserve(config.upstreams.len()).map_err(Failure::failed)?;
    let server = Server::bind(
        config.listen,
        config.tls,
        &config.limits,
        sockets.descriptors,
    )?;
    let start = |upstream| Environment::start(upstream, &config.limits, sockets.requests);
    let environments = config.upstreams.into_iter().map(start);
    let relay = Arc::new(Relay {
        environments: environments.collect::<Result<_, _>>()?,
        limits: config.limits,
        traffic: Traffic::default(),
    });
    writeln!(out, "listening on {}", server.url())?;
    out.flush()?;

    let connections = server.accept_until(stop, &relay).await;
    tracing::info!("stopping");
    for environment in &relay.environments {
        environment.end_streams();
    }
    // The requests under way may bring events yet.
    connections.finish().await;
    let losses = join_all(relay.environments.iter().map(|each| close(each))).await;
    let losses = Vec::from_iter(losses.into_iter().flatten());
    match losses.is_empty() {
        true => Ok(ExitCode::SUCCESS),
        false => Err(Failure::failed(format_args!(
            "the relay stopped before it could deliver {}",
            losses.join(", ")
        ))),
    }
}

/// Says what closing lost, if anything. What was dropped earlier is no failure of the exit.
async fn close(environment: &Environment) -> Option<String> {
    let dropped_before = environment.client.event_stats().dropped;
    environment.close().await;
    let stats = environment.client.event_stats();
    let lost = stats.dropped - dropped_before + stats.awaiting_delivery;
    (lost > 0).then(|| {
        format!(
            "{} of `{}`",
            counted(lost as usize, "event"),
            environment.name
        )
    })
}

/// It takes nothing from the `log` crate, through which the stream parser would quote every flag.
fn log_to_stderr() -> Result<(), Failure> {
    let filter = EnvFilter::builder().with_default_directive(LevelFilter::INFO.into());
    let subscriber = tracing_subscriber::fmt()
        .with_env_filter(filter.from_env_lossy())
        .with_writer(io::stderr)
        .log_internal_errors(false)
        .finish();
    tracing::subscriber::set_global_default(subscriber).map_err(Failure::failed)
}

/// It listens from this call on, and not only once it is polled.
#[cfg(unix)]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};

    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(windows)]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move {
        interrupt.recv().await;
    })
}
