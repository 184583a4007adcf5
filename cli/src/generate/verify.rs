//! `flagkeel generate --check`. The module is parsed, so it may have been formatted or edited.

use std::fs;
use std::io::Write;
use std::path::Path;

use serde_json::Value;

use super::module::{Constant, Module};
use super::typed_flag::TypedFlag;
use super::{Flags, MARK};
use crate::output::{BOLD, ERROR, Failure, Outcome, counted, exit_code, printable, refuse_url};

pub(super) fn verify(path: &Path, flags: &Flags<'_>, out: &mut dyn Write) -> Outcome {
    refuse_url("--check", path)?;
    let file = printable(path.display());
    let constants = read(path).map_err(|cause| Failure::misuse(format_args!("{file}: {cause}")))?;
    let mut errors = 0;
    for constant @ Constant { name, key, .. } in &constants {
        let problem = match flags.get(&**key) {
            Some(flag) => mismatch(constant, flag),
            None => Some("has gone".into()),
        };
        let Some(problem) = problem.map(printable) else {
            continue;
        };
        errors += 1;
        writeln!(
            out,
            "{BOLD}{file}:{BOLD:#} {ERROR}error:{ERROR:#} {name}: the flag {key:?} {problem}"
        )?;
    }
    writeln!(
        out,
        "Checked {}: {}",
        counted(constants.len(), "constant"),
        counted(errors, "error")
    )?;
    Ok(exit_code(errors == 0))
}

/// Why the constant cannot read the flag.
fn mismatch(constant: &Constant, flag: &TypedFlag) -> Option<String> {
    if let Some(texts) = &constant.enum_texts {
        let is_known = |value: &Value| texts.iter().any(|text| value == text);
        let new = flag.variations().iter().find(|value| !is_known(value))?;
        return Some(format!("has the variation {new}, which the enum lacks"));
    }
    let declared = constant.rust_type.as_ref()?;
    let suits = match &flag.chosen_type {
        Some(chosen) if chosen == declared => true,
        _ => declared.value_type().is_none_or(|it| flag.suits(it)),
    };
    let holds_all = || flag.variations().iter().all(|it| declared.holds(it));
    (!suits || !holds_all()).then(|| format!("has changed type, to {}", flag.rust_type()))
}

fn read(path: &Path) -> Result<Vec<Constant>, String> {
    let bytes = fs::read(path).map_err(|error| error.to_string())?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let constants = Module::parse(&text)?.constants;
    if constants.is_empty() && !text.contains(MARK) {
        return Err("it has no `Flag` constants; name the module that `generate` printed".into());
    }
    Ok(constants)
}
