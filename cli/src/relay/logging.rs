//! The relay's log, on standard error.

use std::io;
use std::process::ExitCode;

use clap::ValueEnum;
use tracing::Span;
use tracing::level_filters::LevelFilter;
use tracing::subscriber::set_global_default;
use tracing_subscriber::EnvFilter;

use crate::output::{Failure, Outcome};

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum LogFormat {
    Text,
    /// One object on each line
    Json,
}

impl LogFormat {
    /// Nothing is taken from the `log` crate, through which the stream parser would quote every
    /// flag.
    pub(super) fn install(self) -> Result<(), Failure> {
        let filter = EnvFilter::builder().with_default_directive(LevelFilter::INFO.into());
        // Whichever lines are wanted, they name their environment.
        let spans = "environment=error".parse().map_err(Failure::failed)?;
        let lines = tracing_subscriber::fmt()
            .with_env_filter(filter.from_env_lossy().add_directive(spans))
            .with_writer(io::stderr)
            .log_internal_errors(false);
        match self {
            Self::Text => set_global_default(lines.finish()),
            Self::Json => {
                let lines = lines.json().flatten_event(true).with_span_list(false);
                set_global_default(lines.finish())
            }
        }
        .map_err(Failure::failed)
    }

    /// A log of JSON has the reason for the exit in JSON too.
    pub(super) fn report(self, failure: Failure) -> Outcome {
        let (message, code) = match (self, failure) {
            (Self::Json, Failure::Misuse(message)) => (message, ExitCode::from(2)),
            (Self::Json, Failure::Failed(message)) => (message, ExitCode::FAILURE),
            (_, failure) => return Err(failure),
        };
        tracing::error!("{message}");
        Ok(code)
    }
}

/// What every line about an environment is logged within.
pub(super) fn span_of(environment: &str) -> Span {
    tracing::error_span!(target: "environment", parent: None, "relay", environment)
}
