//! The `flagkeel` program.

mod annotation;
mod changes;
mod check;
mod comparisons;
mod context;
mod context_file;
mod context_needs;
mod diff;
mod eval;
mod eval_contexts;
mod generate;
mod lone_surrogates;
mod mismatch;
mod output;
mod pull;
mod raw_members;
mod relay;
mod same_json;
mod source;
mod stale;
mod test;
mod unused;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use clap_complete::Shell;
use flagkeel::sources::Files;

use crate::output::{Failure, Outcome};

/// Checks flag files, evaluates and explains flags, generates typed constants, and relays flags
#[derive(Parser)]
#[command(
    name = "flagkeel",
    version,
    after_help = "\
Examples:
  flagkeel check flags.yaml
  flagkeel eval new-cart --flags flags.yaml --context '{\"key\": \"u-17\", \"plan\": \"pro\"}' --explain
  FLAGKEEL_SDK_KEY=... flagkeel pull --url http://127.0.0.1:8030 --out last-resort.json
  flagkeel generate --flags flags.yaml > src/flags.rs
  FLAGKEEL_SDK_KEY=... flagkeel relay --cache flags.cache

It exits with 0 if all is well, 1 for findings or a failure, and 2 for misuse.
Only the relay sends analytics."
)]
enum Command {
    /// List every mistake in flag files
    Check(check::Check),
    /// Run cases that say which value a context should get
    Test(test::Test),
    /// Evaluate one flag, or all, for a context
    Eval(eval::Eval),
    /// List what has changed in a relay's flags, and when
    Changes(changes::Changes),
    /// List the flags whose values a change can alter, for whom, and why
    Diff(diff::Diff),
    /// Write the service's flags as a flag file, to ship as a last resort
    Pull(pull::Pull),
    /// Print a Rust module with a typed constant for each flag
    Generate(generate::Generate),
    /// List the flags that no source file uses, and others that may be removed
    Unused(unused::Unused),
    /// Serve flags to SDKs in any language, through one connection to the service
    Relay(relay::RelayOptions),
    /// Print the JSON Schema of flag files, for an editor
    Schema,
    /// Print a script that completes commands in a shell
    #[command(after_help = "Example:\n  source <(flagkeel completions bash)")]
    Completions {
        /// The shell to write it for
        shell: Shell,
    },
}

fn main() -> ExitCode {
    let mut out = anstream::stdout().lock();
    run(Command::parse(), &mut out).unwrap_or_else(Failure::report)
}

fn run(command: Command, out: &mut dyn Write) -> Outcome {
    match command {
        Command::Check(check) => check.run(out),
        Command::Test(test) => test.run(out),
        Command::Eval(eval) => eval.run(out),
        Command::Changes(changes) => changes.run(out),
        Command::Diff(diff) => diff.run(out),
        Command::Pull(pull) => pull.run(out),
        Command::Generate(generate) => generate.run(out),
        Command::Unused(unused) => unused.run(out),
        Command::Relay(relay) => relay.run(out),
        Command::Schema => {
            out.write_all(Files::JSON_SCHEMA.as_bytes())?;
            Ok(ExitCode::SUCCESS)
        }
        Command::Completions { shell } => {
            // The generator would panic if it wrote to a closed pipe itself.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "flagkeel", &mut script);
            out.write_all(&script)?;
            Ok(ExitCode::SUCCESS)
        }
    }
}
