//! `flagkeel generate`.

mod doc_comment;
pub(crate) mod module;
pub(crate) mod names;
mod print;
mod rust_type;
mod typed_flag;
mod verify;

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;

use clap::Args;
use flagkeel::sources::ItemKind;

use self::typed_flag::TypedFlag;
use crate::output::{Failure, Outcome, exit_code};
use crate::source::FlagSource;

/// How a generated module begins.
pub(crate) const MARK: &str = "// Written by `flagkeel generate`.";
/// The test that a module has if a constant has a type of the user's own.
const DEFAULTS_TEST: &str = "each_default_fits_its_type";

#[derive(Args)]
#[command(after_help = "\
Examples:
  flagkeel generate --flags flags.yaml > src/flags.rs
  flagkeel generate --flags flags.yaml --check src/flags.rs")]
pub(crate) struct Generate {
    /// Print no module, and fail if the flag of a constant in this one has gone or changed type
    #[arg(long, value_name = "FILE")]
    check: Option<PathBuf>,
    /// Give a flag whose variations are all short texts an enum, and not a String
    #[arg(long)]
    enums: bool,
    #[command(flatten)]
    source: FlagSource,
}

type Flags<'a> = BTreeMap<&'a str, TypedFlag>;

impl Generate {
    pub(crate) fn run(self, out: &mut dyn Write) -> Outcome {
        let items = self.source.items()?;
        let (mut flags, mut errors) = (Flags::new(), Vec::new());
        for item in items.items().filter(|item| item.kind() == ItemKind::Flag) {
            match TypedFlag::new(item.json()) {
                Ok(flag) => drop(flags.insert(item.key(), flag)),
                Err(why) => errors.push(format!("flag {:?}: {why}", item.key())),
            }
        }
        if !errors.is_empty() {
            errors.sort();
            return Err(Failure::failed(errors.join(". ")));
        }
        if let Some(path) = &self.check {
            return verify::verify(path, &flags, out);
        }
        out.write_all(print::module(&flags, self.enums).as_bytes())?;
        Ok(exit_code(true))
    }
}
