//! `flagkeel pull`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write as _;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::Args;
use flagkeel::sources::{Files, Finding, ItemKind};
use flagkeel::{FlagSet, RawItem};
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tempfile::NamedTempFile;

use crate::output::{Failure, Outcome, counted, exit_code, printable, refuse_url, warn};
use crate::raw_members::RawMembers;
use crate::source::FlagSource;

#[derive(Args)]
#[command(after_help = "\
Example:
  FLAGKEEL_SDK_KEY=... flagkeel pull --url http://127.0.0.1:8030 --out last-resort.json

The file is replaced whole or not at all, and the same flags always give the same bytes.")]
pub(crate) struct Pull {
    /// The flag file to write: .json, .yaml or .yml
    #[arg(long, value_name = "FILE", value_parser = flag_file_path)]
    out: PathBuf,
    #[command(flatten)]
    source: FlagSource,
}

/// Items to be served as the service sent them, each with why a flag file would be refused for it.
type Unchecked = BTreeMap<(ItemKind, String), String>;

impl Pull {
    pub(crate) fn run(self, out: &mut dyn Write) -> Outcome {
        refuse_url("--out", &self.out)?;
        let flags = self.source.items()?;
        let unchecked = self.write(&flags).map_err(|error| {
            Failure::failed(format_args!(
                "{} is not written: {error}",
                self.out.display()
            ))
        })?;
        for why in unchecked.values() {
            warn(format_args!(
                "{why}. It is listed under `unchecked`, and is served as the service sent it"
            ));
        }
        let written = || flags.items().filter(|item| item.original_json().is_some());
        let segments = || written().filter(|item| item.kind() == ItemKind::Segment);
        let big = segments().filter(|segment| real_member(segment, "unbounded") == true);
        for key in big.map(|segment| segment.key()).collect::<BTreeSet<_>>() {
            warn(format_args!(
                "segment {key:?}: it is a big segment, so its members are in a store and not in the file"
            ));
        }
        let overridden = flags
            .items()
            .filter(|it| matches!(it.mark(), Some("override" | "passed-on")));
        for (kind, key) in BTreeSet::from_iter(overridden.map(|it| (it.kind(), it.key()))) {
            warn(format_args!(
                "{kind} {key:?}: a relay overrides it, and the override is not in the file"
            ));
        }
        let segments = segments().count();
        writeln!(
            out,
            "Wrote {} and {} to {}",
            counted(written().count() - segments, "flag"),
            counted(segments, "segment"),
            printable(self.out.display()),
        )?;
        Ok(exit_code(true))
    }

    /// Replaces the file only with one that a client has been seen to accept.
    fn write(&self, flags: &FlagSet) -> io::Result<Unchecked> {
        // A link is kept, and what it leads to is replaced.
        let path = fs::canonicalize(&self.out).unwrap_or_else(|_| self.out.clone());
        let folder = path.parent().unwrap_or(Path::new(""));
        let unchecked = find_unchecked(flags, folder)?;
        let is_json = (self.out.extension()).is_some_and(|name| name.eq_ignore_ascii_case("json"));
        let suffix = if is_json { ".json" } else { ".yaml" };
        let draft = draft(folder, suffix, &render(flags, &unchecked, Layout::Tidy)?)?;
        let refused: Vec<_> = errors(&draft)?
            .iter()
            .map(|error| error.message().to_owned())
            .collect();
        if !refused.is_empty() {
            let advice = if is_json {
                ""
            } else {
                "; write a .json file instead"
            };
            return Err(io::Error::other(format!("{}{advice}", refused.join("; "))));
        }
        if let Ok(old) = fs::metadata(&path) {
            draft.as_file().set_permissions(old.permissions())?;
        }
        draft.as_file().sync_all()?;
        draft.persist(path)?;
        Ok(unchecked)
    }
}

/// A member of the item that is beneath any override.
fn real_member(item: &RawItem<'_>, name: &str) -> Value {
    RawMembers::of(item.original_json().as_deref()).value(name)
}

fn flag_file_path(text: &str) -> Result<PathBuf, &'static str> {
    let extension = Path::new(text).extension().unwrap_or_default();
    match extension.to_ascii_lowercase().to_str() {
        Some("json" | "yaml" | "yml") => Ok(text.into()),
        _ => Err("a flag file's name must end in .json, .yaml or .yml"),
    }
}

/// A service may serve what a flag file may not have, such as a rule about a deleted segment.
fn find_unchecked(flags: &FlagSet, folder: &Path) -> io::Result<Unchecked> {
    let mut unchecked = Unchecked::new();
    for item in flags.items() {
        // A flag file would replace it, and contexts would be divided differently.
        let key = real_member(&item, "key");
        if !key.is_null() && key != item.key() {
            let why = format!("{} {:?}: its `key` is another", item.kind(), item.key());
            unchecked.insert((item.kind(), item.key().into()), why);
        }
    }
    loop {
        let known = unchecked.len();
        let draft = draft(
            folder,
            ".json",
            &render(flags, &unchecked, Layout::AsReceived)?,
        )?;
        for error in errors(&draft)? {
            if let Some((kind, key)) = error.item() {
                unchecked
                    .entry((kind, key.into()))
                    .or_insert_with(|| error.message().into());
            }
        }
        if unchecked.len() == known {
            return Ok(unchecked);
        }
    }
}

fn draft(folder: &Path, suffix: &str, text: &str) -> io::Result<NamedTempFile> {
    let mut builder = tempfile::Builder::new();
    // As for any new file, the umask decides. The program that it ships with may run as another user.
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
    let mut draft = builder.suffix(suffix).tempfile_in(folder)?;
    draft.write_all(text.as_bytes())?;
    Ok(draft)
}

fn errors(draft: &NamedTempFile) -> io::Result<Vec<Finding>> {
    let mut findings = Files::new(draft.path()).check().map_err(io::Error::other)?;
    findings.retain(Finding::is_error);
    Ok(findings)
}

/// An item as a relay would send it, but for the relay's own additions.
fn text_of(flags: &FlagSet, item: &RawItem<'_>) -> Option<String> {
    let original = item.original_json()?;
    if flags.is_from_service() {
        return Some(original.into());
    }
    let full = RawItem::parse(item.kind(), item.key(), &original)?.full_json()?;
    let unmarked = RawItem::parse(item.kind(), item.key(), &full)?.original_json();
    unmarked.map(String::from)
}

#[derive(Clone, Copy, PartialEq)]
enum Layout {
    /// Tidying would hide some faults, such as a repeated field.
    AsReceived,
    /// One field to a line and in order, so that two pulls can be compared.
    Tidy,
}

#[derive(Default, Serialize)]
struct FlagFile<'a> {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    unchecked: BTreeMap<String, Vec<&'a str>>,
    flags: BTreeMap<&'a str, Entry>,
    segments: BTreeMap<&'a str, Entry>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Entry {
    Tidy(Value),
    AsReceived(Box<RawValue>),
}

/// The text is JSON, and is YAML too.
fn render(flags: &FlagSet, unchecked: &Unchecked, layout: Layout) -> io::Result<String> {
    let mut file = FlagFile::default();
    for (kind, key) in unchecked.keys() {
        file.unchecked
            .entry(format!("{kind}s"))
            .or_default()
            .push(key);
    }
    for item in flags.items() {
        let Some(original) = text_of(flags, &item) else {
            continue;
        };
        let is_tidied =
            layout == Layout::Tidy && !unchecked.contains_key(&(item.kind(), item.key().into()));
        let entry = match is_tidied.then(|| original.parse::<Value>()) {
            Some(Ok(mut json)) => {
                json.sort_all_objects();
                Entry::Tidy(json)
            }
            _ => Entry::AsReceived(RawValue::from_string(original)?),
        };
        match item.kind() {
            ItemKind::Flag => file.flags.insert(item.key(), entry),
            ItemKind::Segment => file.segments.insert(item.key(), entry),
            other => {
                return Err(io::Error::other(format!(
                    "a flag file cannot hold a {other}"
                )));
            }
        };
    }
    Ok(escape_for_yaml(&serde_json::to_string_pretty(&file)?) + "\n")
}

/// JSON allows these characters in a string, and YAML does not or takes them for line ends.
fn escape_for_yaml(json: &str) -> String {
    let mut text = String::with_capacity(json.len());
    for character in json.chars() {
        match character {
            '\u{7f}'..='\u{9f}'
            | '\u{2028}'
            | '\u{2029}'
            | '\u{feff}'
            | '\u{fffe}'
            | '\u{ffff}' => {
                let _ = write!(text, "\\u{:04x}", u32::from(character));
            }
            _ => text.push(character),
        }
    }
    text
}
