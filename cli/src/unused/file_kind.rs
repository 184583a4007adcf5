//! Tells sources from the files that name a flag without using it.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::{self, Read};
use std::path::Path;

use serde::de::IgnoredAny;
use serde_json::Value;
use serde_saphyr::{budget, options};

use super::text;
use crate::generate::MARK;
use crate::generate::module::Module;
use crate::output::warn;
use crate::raw_members::RawMembers;

/// No flag file is larger, and a larger file is not held in memory.
const MAX_PARSED: u64 = 256 << 20;
const PROSE_EXTENSIONS: [&str; 5] = ["md", "markdown", "rst", "adoc", "asciidoc"];
/// These are prose if they have no extension, or `.txt`.
const PROSE_NAMES: [&str; 6] = [
    "changelog",
    "changes",
    "history",
    "news",
    "readme",
    "release_notes",
];

pub(super) enum FileKind {
    Source,
    /// A document or a changelog.
    Prose,
    /// What `generate` printed.
    Generated(Module),
    /// A flag file, a case file, a cache file or a binary file.
    Skipped,
}

impl FileKind {
    pub(super) fn of(path: &Path) -> io::Result<Self> {
        let Some(mut reader) = text::open(path)? else {
            return Ok(Self::Skipped);
        };
        let mut bytes = text::head(&mut reader)?;
        let head = String::from_utf8_lossy(&bytes).into_owned();
        let whole = || {
            reader.take(MAX_PARSED).read_to_end(&mut bytes)?;
            io::Result::Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
        };
        let lowercase = |part: Option<&OsStr>| part.unwrap_or_default().to_ascii_lowercase();
        let (stem, extension) = (lowercase(path.file_stem()), lowercase(path.extension()));
        Ok(match &*extension.to_string_lossy() {
            _ if head.starts_with(r#"{"format":"flagkeel-cache","#) => Self::Skipped,
            name if PROSE_EXTENSIONS.contains(&name) => Self::Prose,
            "" | "txt" if PROSE_NAMES.iter().any(|name| stem == *name) => Self::Prose,
            "rs" if head.lines().any(is_mark) => match Module::parse(&{ whole }()?) {
                Ok(module) => Self::Generated(module),
                Err(why) => {
                    let path = path.display();
                    warn(format_args!("each flag in {path} counts as used, as {why}"));
                    Self::Source
                }
            },
            name @ ("json" | "yaml" | "yml") => match is_ours(&{ whole }()?, name != "json") {
                true => Self::Skipped,
                false => Self::Source,
            },
            _ => Self::Source,
        })
    }
}

fn is_mark(line: &str) -> bool {
    line.trim_start_matches('\u{feff}').starts_with(MARK)
}

/// Whether it is a flag file or a case file. A program's own settings may have `flags` too.
fn is_ours(text: &str, may_be_yaml: bool) -> bool {
    let words = ["variations", "flagValues", "expect"];
    if !words.iter().any(|word| text.contains(word)) {
        return false;
    }
    let is_ours = |json: &str| is_flag_file(json) || is_case_file(json);
    if !may_be_yaml || serde_json::from_str::<IgnoredAny>(text).is_ok() {
        return is_ours(text);
    }
    // The defaults would refuse a few thousand flags. This still stops aliases that multiply.
    let room = text.len().saturating_mul(8).max(1 << 20);
    let options = options! {
        strict_booleans: true,
        budget: budget! {
            max_events: room,
            max_nodes: room,
            max_aliases: room,
            max_merge_keys: room,
            enforce_alias_anchor_ratio: false,
        },
    };
    serde_saphyr::from_str_with_options(text, options)
        .is_ok_and(|it: Value| is_ours(&it.to_string()))
}

fn is_flag_file(json: &str) -> bool {
    let file = RawMembers::of(Some(json));
    let flags = RawMembers::of(Some(file.text("flags")));
    let any_flag_has = |names: &[&str]| {
        let mut flags = flags
            .names()
            .map(|key| RawMembers::of(Some(flags.text(key))));
        flags.any(|flag| names.iter().all(|name| flag.has(name)))
    };
    let is_known = |name: &str| {
        ["flags", "flagValues", "segments", "unchecked"].contains(&name)
            || name.starts_with(['_', '$'])
            || name.starts_with("x-")
    };
    // A file that a service wrote may have sections that are newer than flagkeel.
    any_flag_has(&["variations", "key", "version"])
        || (file.names().all(is_known) && (file.has("flagValues") || any_flag_has(&["variations"])))
}

fn is_case_file(json: &str) -> bool {
    let is_case =
        |case: &BTreeMap<String, _>| case.contains_key("flag") && case.contains_key("expect");
    serde_json::from_str::<Vec<BTreeMap<_, IgnoredAny>>>(json)
        .is_ok_and(|cases| cases.iter().any(is_case))
}
