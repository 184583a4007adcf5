//! `flagkeel check`.

use std::io::{self, Write};
use std::path::PathBuf;

use clap::Args;
use flagkeel::sources::{Files, Finding};
use serde_json::{Value, json};

use crate::annotation::annotate;
use crate::output::{
    BOLD, ERROR, Failure, MARGIN, Outcome, WARNING, counted, exit_code, printable,
};

#[derive(Args)]
#[command(after_help = "\
An error is what makes a client refuse the files. Warnings alone leave the exit status 0.")]
pub(crate) struct Check {
    /// Files in JSON or YAML, or folders of them. They are checked as one set, as a client merges them
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Check each file or folder that is named by itself, as when there is one for each environment
    #[arg(long)]
    each: bool,
    /// They are overrides files, which may refer to the service's flags and segments
    #[arg(long)]
    overrides: bool,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
    /// Also mark each finding's line, for GitHub Actions
    #[arg(long, conflicts_with = "json")]
    github: bool,
}

impl Check {
    pub(crate) fn run(self, out: &mut dyn Write) -> Outcome {
        let (mut findings, mut count, mut is_merge_refused) = (Vec::new(), 0, false);
        let set_size = if self.each { 1 } else { self.files.len() };
        for paths in self.files.chunks(set_size) {
            let Some(files) = merged(paths) else { continue };
            let (found, size) = if self.overrides {
                (files.check_as_overrides(), paths.len())
            } else {
                (files.check(), files.list().map_err(Failure::misuse)?.len())
            };
            let found = found.map_err(Failure::misuse)?;
            is_merge_refused |= size > 1 && found.iter().any(Finding::is_error);
            count += size;
            findings.extend(found);
        }
        let errors = findings.iter().filter(|finding| finding.is_error()).count();
        let warnings = findings.len() - errors;
        if self.json {
            let findings = Vec::from_iter(findings.iter().map(as_json));
            let report = json!({"files": count, "errors": errors, "warnings": warnings, "findings": findings});
            writeln!(out, "{report:#}")?;
            return Ok(exit_code(errors == 0));
        }
        for finding in &findings {
            show(finding, out)?;
            if self.github {
                annotate(finding, "", out)?;
            }
        }
        writeln!(
            out,
            "Checked {}: {}, {}",
            counted(count, "file"),
            counted(errors, "error"),
            counted(warnings, "warning"),
        )?;
        if is_merge_refused {
            let advice = match self.each || self.files.len() == 1 {
                true => {
                    "A folder is one set. To check its parts by themselves, write --each FOLDER/*."
                }
                false => "They were checked as one set. To check each by itself, add --each.",
            };
            writeln!(out, "{advice}")?;
        }
        Ok(exit_code(errors == 0))
    }
}

/// `None` if there are no paths.
pub(crate) fn merged(paths: &[PathBuf]) -> Option<Files> {
    let (first, others) = paths.split_first()?;
    Some(others.iter().fold(Files::new(first), Files::and))
}

pub(crate) fn level(finding: &Finding) -> &'static str {
    if finding.is_error() {
        "error"
    } else {
        "warning"
    }
}

fn as_json(finding: &Finding) -> Value {
    let (kind, key) = finding.item().unzip();
    json!({
        "path": finding.path().to_string_lossy(),
        "line": finding.line(),
        "column": finding.column(),
        "level": level(finding),
        "kind": kind.map(|kind| kind.to_string()),
        "key": key,
        "message": finding.message(),
    })
}

pub(crate) fn show(finding: &Finding, out: &mut dyn Write) -> io::Result<()> {
    let style = if finding.is_error() { ERROR } else { WARNING };
    let level = level(finding);
    let (path, message) = (
        printable(finding.path().display()),
        printable(finding.message()),
    );
    let (line, column) = (finding.line(), finding.column());
    let (before, after) = finding.excerpt();
    let (before, after) = (printable(before), printable(after));
    let (margin, indent) = (line.to_string().len(), before.chars().count());
    writeln!(
        out,
        "{BOLD}{path}:{line}:{column}:{BOLD:#} {style}{level}:{style:#} {message}"
    )?;
    writeln!(out, " {MARGIN}{line} |{MARGIN:#} {before}{after}")?;
    writeln!(
        out,
        " {MARGIN}{:margin$} |{MARGIN:#} {:indent$}{style}^{style:#}",
        "", ""
    )
}
