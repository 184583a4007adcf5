//! Items that flagkeel has made, and not the flag service. Each says so in its first member.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::{Value, json};

use super::full_form::complete;
use super::{ItemKind, ItemText, Scanner};

const OPENING: &str = r#"{"flagkeel":""#;
/// In an override this follows the mark, and is followed by the item that it lies over, or null.
const ORIGINAL: &str = r#"","flagkeelOriginal":"#;

/// In an item of a flag file this follows the mark, and is followed by the hash of the item as the
/// file has it.
const FILE_HASH: &str = r#"file","flagkeelHash":""#;

/// What an item is, if it is not the service's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mark {
    /// An override of the relay that sent it.
    Override,
    /// An override of a relay further upstream, which may have ended since.
    PassedOn,
    /// It is from a relay's flag file.
    File,
    /// It is in place of an item that a store could not keep, or that cannot be read from one.
    StandIn,
}

impl Mark {
    pub(crate) fn of(json: &str) -> Option<Self> {
        match json.strip_prefix(OPENING)?.split_once('"')?.0 {
            "override" => Some(Self::Override),
            "passed-on" => Some(Self::PassedOn),
            "file" => Some(Self::File),
            "stand-in" => Some(Self::StandIn),
            _ => None,
        }
    }
}

/// An override, as the item that it lies over and the text on either side of that.
pub(crate) struct RelayOverride<'a> {
    opening: &'a str,
    pub(crate) original: Option<&'a str>,
    rest: &'a str,
}

impl<'a> RelayOverride<'a> {
    pub(crate) fn of(json: &'a str) -> Option<Self> {
        let mark = json.strip_prefix(OPENING)?.split_once('"')?.0;
        let tail = json
            .get(OPENING.len() + mark.len()..)?
            .strip_prefix(ORIGINAL)?;
        let original = Scanner::copying(tail).raw().ok()?;
        Some(Self {
            opening: json.strip_suffix(tail)?,
            original: Some(original).filter(|it| *it != "null"),
            rest: tail.strip_prefix(original)?,
        })
    }

    /// The same override over another item.
    pub(crate) fn over(&self, original: Option<&str>) -> String {
        [self.opening, original.unwrap_or("null"), self.rest].concat()
    }
}

impl<'a> ItemText<'a> {
    /// The item beneath any overrides. `None` if they lie over nothing.
    pub(crate) fn original(mut self) -> Option<Self> {
        // Each relay of a chain may add one, and no chain is this long.
        for _ in 0..8 {
            let Some(laid_over) = RelayOverride::of(self.json) else {
                break;
            };
            self = Self::parse(self.kind, self.key, laid_over.original?)?;
        }
        Some(self)
    }

    /// Its text without the mark of a flag file.
    pub(crate) fn unmarked(self) -> Cow<'a, str> {
        match self.after_file_mark() {
            Some((_, rest)) => format!("{{{rest}").into(),
            None => self.json.into(),
        }
    }

    /// The hash of what a relay's flag file says, before the relay completed and numbered it.
    pub(crate) fn hash_in_file(self) -> Option<u64> {
        u64::from_str_radix(self.after_file_mark()?.0, 16).ok()
    }

    fn after_file_mark(self) -> Option<(&'a str, &'a str)> {
        let rest = self.json.strip_prefix(OPENING)?.strip_prefix(FILE_HASH)?;
        rest.split_once("\",")
    }
}

/// An item that every SDK accepts and none can evaluate, so that only the reads that reach it fail.
pub(crate) fn stand_in(kind: ItemKind, key: &str, version: u64, cause: &str) -> String {
    let bad_reference = json!({"contextKind": "user", "attribute": "//", "op": "in"});
    let mut item = match kind {
        ItemKind::Flag => json!({"on": true, "fallthrough": {"variation": 0}}),
        ItemKind::Segment => json!({"rules": [{"clauses": [bad_reference]}]}),
    };
    (item["key"], item["version"]) = (key.into(), version.into());
    complete(kind, &mut item);
    let (cause, members) = (Value::from(cause), item.to_string());
    let members = members.trim_start_matches('{');
    format!(r#"{OPENING}stand-in","cause":{cause},{members}"#)
}

/// Why a stand-in is there. `None` for any other item.
pub(super) fn cause_of_stand_in(json: &str) -> Option<String> {
    #[derive(Deserialize)]
    struct StandIn {
        cause: String,
    }
    Mark::of(json).filter(|mark| *mark == Mark::StandIn)?;
    Some(serde_json::from_str::<StandIn>(json).ok()?.cause)
}
