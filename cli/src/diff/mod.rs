//! `flagkeel diff`.

mod catalog;
mod compare;
mod counts;
mod definition;
mod members;
mod plan;
mod reason;
mod report;
mod side;
mod split;
mod steps;
mod wording;

use std::io::{BufWriter, ErrorKind, Write};
use std::path::PathBuf;
use std::time::Duration;
use std::{panic, thread};

use clap::Args;

use self::catalog::Catalog;
use self::counts::Counts;
use self::report::Report;
use self::side::{Age, Side};
use crate::context_file::ContextFile;
use crate::output::{Failure, Outcome, exit_code};

#[derive(Args)]
#[command(after_help = "\
Examples:
  git show main:flags.yaml | flagkeel diff - flags.yaml
  flagkeel diff old/ flags/ --contexts users.jsonl --markdown
  FLAGKEEL_SDK_KEY=... flagkeel diff http://127.0.0.1:8030 flags.yaml

The exit status is 0 for no change, 1 for changes, and 2 if the sides could not be compared.")]
pub(crate) struct Diff {
    /// A flag file, a folder, the URL of a service or relay, or - for standard input
    old: PathBuf,
    /// The same, for the flags after the change
    new: PathBuf,
    /// Count the contexts of this file, one on each line, by their old and new value
    #[arg(long, value_name = "FILE")]
    contexts: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print Markdown, for a pull request
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    /// How long to wait for each side's flags
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = humantime::parse_duration)]
    timeout: Duration,
}

impl Diff {
    /// The status 1 means changes here, so every failure has the status 2.
    pub(crate) fn run(self, out: &mut dyn Write) -> Outcome {
        self.compare(out).map_err(|failure| match failure {
            Failure::Failed(cause) => Failure::Misuse(cause),
            failure => failure,
        })
    }

    fn compare(self, out: &mut dyn Write) -> Outcome {
        let inputs = [&self.old, &self.new].into_iter().chain(&self.contexts);
        if inputs.filter(|path| *path == "-").count() > 1 {
            return Err(Failure::misuse(
                "only one input can be -, the standard input",
            ));
        }
        let contexts = self
            .contexts
            .as_deref()
            .map(ContextFile::open)
            .transpose()?;
        let load = |(path, age): (&PathBuf, _)| Side::load(path, age, self.timeout);
        let [old, new] = on_both_sides([(&self.old, Age::Old), (&self.new, Age::New)], load);
        let sides = [old?, new?];
        let [old, new] = Catalog::of_both(&sides[0].items, &sides[1].items);
        let changes = &compare::changes(&old, &new);
        let counts = contexts
            .map(|file| Counts::of(file, &sides, changes))
            .transpose()?;
        let (report, mut out) = (Report { changes, counts }, BufWriter::new(out));
        let written = match (self.json, self.markdown) {
            (true, _) => report.write_json(&mut out),
            (_, true) => report.write_markdown(&mut out),
            _ => report.write_text(&mut out),
        };
        match written.and_then(|()| out.flush()) {
            Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(exit_code(changes.is_empty())),
        }
    }
}

/// Does the work for both at once.
fn on_both_sides<T: Send, U: Send>([old, new]: [T; 2], work: impl Fn(T) -> U + Sync) -> [U; 2] {
    thread::scope(|scope| {
        let old = scope.spawn(|| work(old));
        let new = work(new);
        [
            old.join().unwrap_or_else(|it| panic::resume_unwind(it)),
            new,
        ]
    })
}
