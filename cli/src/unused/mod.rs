//! `flagkeel unused`.

mod file_kind;
mod items;
mod one_value;
mod report;
mod scan;
mod search;
mod spelling;
mod text;
mod walk;

use std::io::Write;
use std::path::PathBuf;
use std::time::SystemTime;

use clap::Args;

use self::items::Items;
use crate::check;
use crate::output::{Failure, Outcome, exit_code, refuse_url};
use crate::source::FlagSource;

#[derive(Args)]
#[command(after_help = "\
Example:
  flagkeel unused --flags flags.yaml .

It exits with 1 if a flag is unused. Whatever else it lists leaves the exit status 0.")]
pub(crate) struct Unused {
    /// The files and folders to search. Name all the code that reads these flags
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Leave out the files that match this pattern, written as in .gitignore. It may be repeated
    #[arg(long, value_name = "PATTERN")]
    exclude: Vec<String>,
    #[command(flatten)]
    source: FlagSource,
}

impl Unused {
    pub(crate) fn run(self, out: &mut dyn Write) -> Outcome {
        for path in &self.paths {
            refuse_url("PATH", path)?;
        }
        let flag_files = check::merged(self.source.paths()).map(|files| files.list());
        let flag_files = flag_files.transpose().map_err(Failure::misuse)?;
        let files = walk::files(&self.paths, &self.exclude, &flag_files.unwrap_or_default())?;
        let flag_set = self.source.items()?;
        let items = Items::new(&flag_set);
        let keys: Vec<_> = items.flags.keys().copied().collect();
        let found = scan::scan(&files, &keys)?;
        let now = humantime::format_rfc3339(SystemTime::now()).to_string();
        let mut text = Vec::new();
        let unused = report::write(&items, &found, &now, &mut text)?;
        out.write_all(&text)?;
        Ok(exit_code(unused == 0))
    }
}
