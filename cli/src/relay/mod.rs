//! `flagkeel relay`: one client for each environment, serving any number of SDKs.
//!
//! An [`environment`] follows its client and publishes [`flags`]. The [`server`] accepts
//! connections, and the [`routes`] answer their requests from what is published. The
//! [`supervisor`] starts and retires environments as the [`config`] changes.

mod body_budget;
mod config;
mod counters;
mod descriptors;
mod directory;
mod environment;
mod flags;
mod front;
mod goals;
mod key_order;
mod logging;
mod public;
mod public_events;
mod routes;
mod server;
mod signals;
mod supervisor;
mod usage_report;

use std::io::Write;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use arc_swap::ArcSwap;
use clap::Args;
use tokio::time::timeout;

use self::config::{Config, ConfigFollower, Limits};
use self::counters::Traffic;
use self::descriptors::EventSockets;
use self::directory::Directory;
use self::logging::LogFormat;
use self::public::PublicThreads;
use self::server::Server;
use self::signals::{Stop, Stops};
use self::supervisor::Supervisor;
use crate::output::{Failure, Outcome, counted, printable};

/// Each environment limits its own blocking work. A limit for all would make one wait for another.
const MAX_BLOCKING_THREADS: usize = 1 << 16;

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
    /// Keep the last good flags here, to start during an outage or with a bad flag file
    #[arg(long, value_name = "FILE")]
    cache: Option<PathBuf>,
    /// Serve this flag file or folder, with no upstream. It may be repeated. Events are dropped
    #[arg(long, value_name = "PATH", conflicts_with = "url")]
    flags: Vec<PathBuf>,
    /// Serve browsers that give this client-side ID. They see only the flags that are open to them
    #[arg(long, value_name = "ID")]
    client_id: Option<String>,
    /// Take environments, TLS and limits from this TOML file, and follow its changes
    #[arg(long, value_name = "FILE", conflicts_with_all = ["url", "cache", "flags", "client_id"])]
    config: Option<PathBuf>,
    /// Check that file and all that it names, and serve nothing
    #[arg(long, requires = "config")]
    check_config: bool,
    /// After SIGTERM, fail /ready for this long while all else is served [default: 0s]
    #[arg(long, value_name = "TIME", value_parser = config::drain_delay)]
    drain_delay: Option<Duration>,
    /// How log lines are written
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
}

/// What every connection shares.
struct Relay {
    directory: ArcSwap<Directory>,
    limits: Limits,
    public_threads: PublicThreads,
    traffic: Traffic,
    /// Once it has been ready, no environment that comes later makes it unready.
    was_ready: AtomicBool,
    is_draining: AtomicBool,
}

impl RelayOptions {
    pub(crate) fn run(self, out: &mut dyn Write) -> Outcome {
        let log_format = self.log_format;
        log_format.install()?;
        let outcome = match self.check_config {
            true => self.check(out),
            false => self.serve(out),
        };
        outcome.or_else(|failure| log_format.report(failure))
    }

    fn check(self, out: &mut dyn Write) -> Outcome {
        let config = Config::of(&self).map_err(Failure::Failed)?;
        for upstream in &config.upstreams {
            upstream.check().map_err(Failure::Failed)?;
            upstream.check_overrides().map_err(Failure::Failed)?;
        }
        let path = printable(self.config.unwrap_or_default().display());
        let count = counted(config.upstreams.len(), "environment");
        writeln!(out, "{path} is good, and has {count}")?;
        Ok(ExitCode::SUCCESS)
    }

    fn serve(self, out: &mut dyn Write) -> Outcome {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .max_blocking_threads(MAX_BLOCKING_THREADS)
            .enable_all()
            .build()
            .map_err(Failure::failed)?;
        let outcome = runtime.block_on(serve(self, out));
        runtime.shutdown_background();
        outcome
    }
}

async fn serve(options: RelayOptions, out: &mut dyn Write) -> Outcome {
    let hangups = signals::hangups().map_err(Failure::failed)?;
    let follower = ConfigFollower::open(options).map_err(Failure::Misuse)?;
    let config = follower.current();
    let stops = Stops::listen().map_err(Failure::failed)?;
    let sockets = EventSockets::reserve(config.upstreams.len()).map_err(Failure::failed)?;
    let server = Server::bind(config.listen, &config.limits, sockets.descriptors)?;
    let scheme = if config.tls.is_some() {
        "https"
    } else {
        "http"
    };
    let relay = Arc::new(Relay {
        directory: ArcSwap::default(),
        limits: config.limits,
        public_threads: PublicThreads::new(&config.limits),
        traffic: Traffic::default(),
        was_ready: AtomicBool::new(false),
        is_draining: AtomicBool::new(false),
    });
    let supervisor = Supervisor::start(&relay, follower, sockets)?.follow(hangups);
    writeln!(out, "listening on {scheme}://{}", server.address())?;
    out.flush()?;

    let connections = server.accept_until(drain(stops, &relay), &relay).await;
    tracing::info!("stopping");
    // The requests under way may bring events yet.
    let losses = supervisor.stop(connections.finish()).await;
    match losses.is_empty() {
        true => Ok(ExitCode::SUCCESS),
        false => Err(Failure::failed(format_args!(
            "the relay stopped before it could deliver {}",
            losses.join(", ")
        ))),
    }
}

/// Ends when the relay is to stop listening. A second signal cuts the delay short.
async fn drain(mut stops: Stops, relay: &Relay) {
    let stop = stops.next().await;
    let delay = relay.directory.load().drain_delay;
    if stop == Stop::Terminate && !delay.is_zero() {
        relay.is_draining.store(true, Relaxed);
        tracing::info!("draining for {}", humantime::format_duration(delay));
        let _ = timeout(delay, stops.next()).await;
    }
}
