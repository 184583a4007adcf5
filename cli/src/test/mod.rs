//! `flagkeel test`.

mod case;
mod coverage;

use std::io::{self, Write};
use std::path::PathBuf;

use clap::Args;
use flagkeel::sources::{Document, Finding};
use flagkeel::{Client, EvalError, Explanation};

use self::case::Case;
use self::coverage::Coverage;
use crate::annotation::annotate;
use crate::context_needs::Kinds;
use crate::output::{Failure, Outcome, counted, exit_code, printable, warn};
use crate::same_json::is_same;
use crate::source::{FlagSource, items_of};
use crate::{check, mismatch};

#[derive(Args)]
#[command(after_help = "\
A case file is a list, in YAML or JSON:
  - {flag: new-cart, context: {key: u-17}, expect: true}

The exit status is 1 if a case fails or cannot be read. Rules that no case reached are only listed.")]
pub(crate) struct Test {
    /// The case files
    #[arg(value_name = "CASES", required = true)]
    files: Vec<PathBuf>,
    /// Also mark each failure's line, for GitHub Actions
    #[arg(long)]
    github: bool,
    #[command(flatten)]
    source: FlagSource,
}

impl Test {
    pub(crate) fn run(self, out: &mut dyn Write) -> Outcome {
        let files = self.read(out)?;
        let client = self.source.client(None)?;
        let items = items_of(&client)?;
        let (mut coverage, kinds) = (Coverage::new(&items), Kinds::of(&[&items]));
        let (mut total, mut failed) = (0, 0);
        for (file, cases) in &files {
            total += cases.len();
            failed += self.run_file(file, cases, &client, &kinds, &mut coverage, out)?;
        }
        let unreached = show_unreached(&coverage, out)?;
        let (total, unreached) = (counted(total, "case"), counted(unreached, "rule"));
        writeln!(out, "Ran {total}: {failed} failed, {unreached} not reached")?;
        Ok(exit_code(failed == 0))
    }

    fn read(&self, out: &mut dyn Write) -> Result<Vec<(Document, Vec<Case>)>, Failure> {
        let (mut files, mut mistakes) = (Vec::new(), Vec::new());
        for path in &self.files {
            let file = Document::read(path).map_err(Failure::misuse)?;
            match case::read(&file) {
                Ok(cases) => files.push((file, cases)),
                Err(found) => mistakes.extend(found),
            }
        }
        for mistake in &mistakes {
            self.show(mistake, "", out)?;
        }
        match mistakes.len() {
            0 => Ok(files),
            errors => Err(Failure::failed(format_args!(
                "no case was run, for {}",
                counted(errors, "error")
            ))),
        }
    }

    /// Returns how many cases failed.
    fn run_file(
        &self,
        file: &Document,
        cases: &[Case],
        client: &Client,
        kinds: &Kinds,
        coverage: &mut Coverage,
        out: &mut dyn Write,
    ) -> io::Result<usize> {
        let (mut failures, mut traces, mut warnings) = (Vec::new(), Vec::new(), Vec::new());
        for (position, case) in cases.iter().enumerate() {
            let explanation = client.explain(&case.flag, &case.context);
            coverage.add(&case.flag, &explanation);
            let place = format!("/{position}");
            let mut doubts = mismatch::warnings(&explanation);
            doubts.extend(kinds.warnings(&case.context));
            if explanation.detail().reason.big_segments_status.is_some() {
                doubts.insert("a big segment's members cannot be looked up".into());
            }
            warnings.extend(doubts.into_iter().map(|text| (place.clone(), text)));
            if let Some(text) = failure(case, &explanation) {
                failures.push((place, text));
                traces.push(explanation.to_string());
            }
        }
        for warning in file.errors(warnings) {
            let (path, line) = (warning.path().display(), warning.line());
            warn(format_args!("{path}:{line}: {}", warning.message()));
        }
        for (failure, trace) in file.errors(failures).iter().zip(&traces) {
            self.show(failure, trace, out)?;
        }
        Ok(traces.len())
    }

    fn show(&self, finding: &Finding, trace: &str, out: &mut dyn Write) -> io::Result<()> {
        check::show(finding, out)?;
        for line in trace.lines() {
            writeln!(out, "  {}", printable(line))?;
        }
        if self.github {
            annotate(finding, trace, out)?;
        }
        Ok(())
    }
}

/// An error gives null, and so must not pass for `expect: null`.
fn failure(case: &Case, explanation: &Explanation) -> Option<String> {
    let (Case { flag, expect, .. }, detail) = (case, explanation.detail());
    Some(match detail.reason.error() {
        Some(EvalError::FlagNotFound) => format!("there is no flag {flag:?}"),
        Some(error) => format!("{flag:?} cannot be evaluated: {error}"),
        None if is_same(&detail.value, expect) => return None,
        None => format!("expected {expect}, but {flag:?} gives {}", detail.value),
    })
}

/// Returns how many rules were not reached.
fn show_unreached(coverage: &Coverage, out: &mut dyn Write) -> io::Result<usize> {
    let mut count = 0;
    for (kind, key, positions) in coverage.unreached() {
        count += positions.len();
        let noun = if positions.len() == 1 {
            "rule"
        } else {
            "rules"
        };
        let positions = Vec::from_iter(positions.iter().map(usize::to_string)).join(", ");
        writeln!(out, "No case reached {noun} {positions} of {kind} {key:?}")?;
    }
    Ok(count)
}
