//! `flagkeel eval`.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::PathBuf;

use clap::{ArgGroup, Args};
use flagkeel::{AllFlagsOptions, Detail, EvalError, Explanation};
use serde::Serialize;
use serde_json::Value;

use crate::context_file::ContextFile;
use crate::context_needs::Kinds;
use crate::eval_contexts::EvalContexts;
use crate::output::{BOLD, Failure, Outcome, exit_code, printable, warn};
use crate::source::{FlagSource, items_of};
use crate::{context, mismatch};

#[derive(Args)]
#[command(group = ArgGroup::new("who").required(true).args(["context", "contexts"]))]
#[command(after_help = "\
Examples:
  flagkeel eval new-cart --flags flags.yaml --context '{\"key\": \"u-17\", \"plan\": \"pro\"}'
  flagkeel eval --cache flags.cache --context @user.json --json
  flagkeel eval new-cart --flags flags.yaml --contexts users.jsonl --summary

A value is printed as JSON. It is null where a program would get the default in its code.
The exit status is 1 if a flag is missing or malformed.")]
pub(crate) struct Eval {
    /// The flag. Without it, every flag is evaluated
    key: Option<String>,
    /// The context: JSON, @FILE, or - for standard input. Its `kind` defaults to `user`
    #[arg(long, value_name = "JSON")]
    context: Option<String>,
    /// A file with one context on each line, or - for standard input
    #[arg(long, value_name = "FILE", conflicts_with = "explain")]
    contexts: Option<PathBuf>,
    /// Print the share of the contexts that gets each value
    #[arg(long, conflicts_with = "context")]
    summary: bool,
    /// Show each prerequisite, target, rule and segment that was tried
    #[arg(long)]
    explain: bool,
    /// Print the value with its variation, reason and version, as JSON
    #[arg(long)]
    json: bool,
    /// Lay the flags and segments of this overrides file over the others
    #[arg(long, value_name = "FILE")]
    overrides: Option<PathBuf>,
    #[command(flatten)]
    source: FlagSource,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Evaluation {
    Plain(Detail<Value>),
    Explained(Explanation),
}

impl Evaluation {
    fn detail(&self) -> &Detail<Value> {
        match self {
            Self::Plain(detail) => detail,
            Self::Explained(explanation) => explanation.detail(),
        }
    }
}

impl Eval {
    pub(crate) fn run(self, out: &mut dyn Write) -> Outcome {
        if let Some(path) = &self.contexts {
            let file = ContextFile::open(path)?;
            let client = &self.source.client(self.overrides.as_ref())?;
            let many = EvalContexts {
                client,
                items: &items_of(client)?,
                is_summary: self.summary,
                is_json: self.json,
            };
            return many.run(self.key.as_deref(), file, out);
        }
        let context = context::read(self.context.as_deref().unwrap_or_default())?;
        let client = self.source.client(self.overrides.as_ref())?;
        let mut warnings =
            BTreeSet::from_iter(Kinds::of(&[&items_of(&client)?]).warnings(&context));
        let mut evaluate = |key| {
            let explanation = client.explain(key, &context);
            warnings.extend(mismatch::warnings(&explanation));
            if explanation.detail().reason.big_segments_status.is_some() {
                warnings.insert(format!(
                    "the flag {key:?} uses a big segment, whose members this program cannot look up"
                ));
            }
            if self.explain {
                Evaluation::Explained(explanation)
            } else {
                Evaluation::Plain(explanation.detail().clone())
            }
        };
        let all = client.all_flags(&context, AllFlagsOptions::new());
        let outcome = match &self.key {
            Some(key) => self.one(key, evaluate(key), out),
            None => self.all(
                &all.iter().map(|(key, _)| (key, evaluate(key))).collect(),
                out,
            ),
        };
        warnings.into_iter().for_each(warn);
        outcome
    }

    fn one(&self, key: &str, evaluation: Evaluation, out: &mut dyn Write) -> Outcome {
        let error = evaluation.detail().reason.error();
        match &evaluation {
            _ if self.json => write_json(&evaluation, out)?,
            Evaluation::Explained(explanation) => write_trace(explanation, out)?,
            Evaluation::Plain(_) if error.is_some() => {}
            Evaluation::Plain(detail) => writeln!(out, "{}", detail.value)?,
        }
        error.map_or(Ok(exit_code(true)), |error| {
            Err(Failure::Failed(problem(key, error)))
        })
    }

    fn all(&self, evaluations: &BTreeMap<&str, Evaluation>, out: &mut dyn Write) -> Outcome {
        if self.json {
            write_json(evaluations, out)?;
        }
        let mut is_success = true;
        for (key, evaluation) in evaluations {
            match evaluation {
                _ if self.json => {}
                Evaluation::Explained(explanation) => {
                    write_trace(explanation, out)?;
                    writeln!(out)?;
                }
                Evaluation::Plain(detail) => {
                    writeln!(out, "{BOLD}{}:{BOLD:#} {}", printable(key), detail.value)?;
                }
            }
            if let Some(error) = evaluation.detail().reason.error() {
                warn(problem(key, error));
                is_success = false;
            }
        }
        Ok(exit_code(is_success))
    }
}

pub(crate) fn problem(key: &str, error: EvalError) -> String {
    match error {
        EvalError::FlagNotFound => {
            format!("there is no flag {key:?}; leave the key out to list them all")
        }
        error => format!("{key:?} cannot be evaluated: {error}"),
    }
}

fn write_trace(explanation: &Explanation, out: &mut dyn Write) -> io::Result<()> {
    let trace = explanation.to_string();
    let mut lines = trace.lines().map(printable);
    writeln!(out, "{BOLD}{}{BOLD:#}", lines.next().unwrap_or_default())?;
    lines.try_for_each(|line| writeln!(out, "{line}"))
}

fn write_json(value: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{}", serde_json::to_string_pretty(value)?)
}
