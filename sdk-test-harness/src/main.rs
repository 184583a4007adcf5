//! The command line: `serve` runs the mock flag service and `run` the contract tests.

use std::error::Error;
use std::fmt::Display;
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, Parser};
use sdk_test_harness::flag_file::Watcher;
use sdk_test_harness::mock::MockService;
use sdk_test_harness::runner::{Progress, Runner, Verdict};

const SERVE_HELP: &str = include_str!("serve_help.txt");
const FILE_CHECK_INTERVAL: Duration = Duration::from_millis(100);
const VECTOR_CASES_PER_LINE: usize = 500;

/// A mock flag service for local development, and contract tests for feature-flag SDKs
#[derive(Parser)]
#[command(version, flatten_help = true, disable_help_subcommand = true, after_help = SERVE_HELP)]
enum Command {
    /// Serve a flag file on 127.0.0.1, and push each save to connected SDKs
    #[command(after_help = SERVE_HELP)]
    Serve(Serve),
    /// Drive an SDK's test service through the scenarios and any vector files
    Run(Run),
}

#[derive(Args)]
struct Serve {
    /// The flag file: .json, .yaml or .yml
    #[arg(long, value_name = "FILE")]
    flags: PathBuf,
    /// The port to listen on; 0 picks a free one
    #[arg(long, value_name = "N", default_value_t = 8030)]
    port: u16,
    /// Answer 401 to any other SDK key
    #[arg(long)]
    key: Option<String>,
    /// Compress polls for clients that accept it
    #[arg(long)]
    gzip: bool,
}

#[derive(Args)]
struct Run {
    /// The test service, on this machine: http://127.0.0.1:PORT
    #[arg(long)]
    url: String,
    /// Also evaluate the cases of each .jsonl file in this folder
    #[arg(long, value_name = "DIR")]
    vectors: Option<PathBuf>,
    /// Run only the tests whose names contain this
    #[arg(long, value_name = "TEXT")]
    filter: Option<String>,
    /// How many scenarios run at a time
    #[arg(long, value_name = "N", default_value_t = Runner::DEFAULT_JOBS)]
    jobs: NonZeroUsize,
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Serve(options) => serve(options),
        Command::Run(options) => run(options),
    };
    result.unwrap_or_else(|error| {
        complain(format_args!("error: {error}"));
        ExitCode::FAILURE
    })
}

fn serve(
    Serve {
        flags,
        port,
        key,
        gzip,
    }: Serve,
) -> Result<ExitCode, Box<dyn Error>> {
    let mut watcher = Watcher::open(&flags)?;
    let mut builder = MockService::builder()
        .data(watcher.data().clone())
        .port(port)
        .record_limit(0);
    if let Some(key) = key {
        builder = builder.key(key.trim());
    }
    let mock = builder.try_start().map_err(|error| {
        format!("cannot listen on port {port}: {error}; choose another with --port")
    })?;
    mock.set_gzip(gzip);

    let (name, count) = (flags.display(), watcher.data().len());
    say(format_args!(
        "Serving {name} (flags and segments: {count}) at {}",
        mock.url()
    ));
    loop {
        std::thread::sleep(FILE_CHECK_INTERVAL);
        match watcher.check(&mock) {
            Some(Ok(changed)) => say(format_args!("Reloaded {name}: {changed} changed")),
            Some(Err(error)) => complain(format_args!("Keeping the last good flags. {error}")),
            None => {}
        }
    }
}

fn run(
    Run {
        url,
        vectors,
        filter,
        jobs,
    }: Run,
) -> Result<ExitCode, Box<dyn Error>> {
    let mut runner = Runner::new(url)
        .filter(filter.unwrap_or_default())
        .jobs(jobs);
    if let Some(folder) = vectors {
        runner = runner.vectors(folder);
    }
    let report = runner.run_with_progress(show_progress)?;
    say(format_args!("\n{report}"));
    Ok(if report.is_success() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

fn show_progress(
    Progress {
        outcome,
        done,
        total,
        ..
    }: Progress<'_>,
) {
    let verdict = match outcome.verdict {
        Verdict::Passed if outcome.is_vector() && done % VECTOR_CASES_PER_LINE != 0 => return,
        Verdict::Passed => "ok",
        Verdict::Failed(_) => "FAILED",
        Verdict::Skipped(_) => "skipped",
    };
    say(format_args!(
        "[{done}/{total}] {verdict:7} {}",
        outcome.name
    ));
}

/// Carries on if nobody reads the output any more, where `println!` would panic.
fn say(line: impl Display) {
    let _ = writeln!(io::stdout(), "{line}");
}

fn complain(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}
