//! Items that flagkeel has made, and not the flag service. Each says so in its first member.

use std::borrow::Cow;

use super::{ItemText, Scanner};

const HASH: &str = r#""flagkeelHash""#;
const OFFSET: &str = r#""flagkeelOffset""#;

/// `text` after these tokens. Another SDK may have written an item again, with spaces between them.
fn after<'a>(text: &'a str, tokens: &[&str]) -> Option<&'a str> {
    let mut tokens = tokens.iter();
    tokens.try_fold(text, |rest, token| rest.trim_start().strip_prefix(token))
}

/// The name of an item's mark, and the text that follows it.
fn split_mark(json: &str) -> Option<(&str, &str)> {
    after(json, &["{", r#""flagkeel""#, ":", "\""])?.split_once('"')
}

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
        match split_mark(json)?.0 {
            "override" => Some(Self::Override),
            "passed-on" => Some(Self::PassedOn),
            "file" => Some(Self::File),
            "stand-in" => Some(Self::StandIn),
            _ => None,
        }
    }

    pub(crate) fn is_override(self) -> bool {
        matches!(self, Self::Override | Self::PassedOn)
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
        let tail = after(split_mark(json)?.1, &[",", r#""flagkeelOriginal""#, ":"])?.trim_start();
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
    pub(crate) fn mark_name(self) -> Option<&'a str> {
        Some(split_mark(self.json)?.0)
    }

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

    /// The version that the service gave what is beneath any overrides. A relay's own say nothing.
    pub(crate) fn service_version(self) -> Option<u64> {
        let original = self.original()?;
        (Mark::of(original.json) != Some(Mark::File)).then_some(original.version)
    }

    /// An override with the service's version in place of the relay's, which is the service's next.
    pub(crate) fn under_service_version(self) -> Option<String> {
        let laid_over = RelayOverride::of(self.json)?;
        let number = after(laid_over.rest, &[",", r#""version""#, ":"])?;
        let before = self.json.strip_suffix(number)?;
        let version = self.service_version().unwrap_or(0);
        Some(format!("{before}{version},{}", number.split_once(',')?.1))
    }

    /// Its text without a mark that is there for its hash.
    pub(crate) fn unmarked(self) -> Cow<'a, str> {
        match self
            .number_after_mark(HASH)
            .or_else(|| self.number_after_mark(OFFSET))
        {
            Some((_, rest)) => format!("{{{rest}").into(),
            None => self.json.into(),
        }
    }

    /// The hash of what a relay's flag file says, before the relay completed and numbered it.
    pub(crate) fn hash_in_file(self) -> Option<u64> {
        Some(self.number_after_mark(HASH)?.0)
    }

    /// How far its hash is from that of its source, which says the same in other words. Unlike a
    /// copy of that hash, this lets a later edit show.
    pub(crate) fn hash_offset(self) -> u64 {
        self.number_after_mark(OFFSET)
            .map_or(0, |(offset, _)| offset)
    }

    pub(crate) fn with_hash_offset(self, offset: u64) -> String {
        let (mark, rest) = split_mark(self.json).unwrap_or(("rewritten", self.json));
        let members = rest.trim_start_matches(['{', ',']);
        format!(r#"{{"flagkeel":"{mark}",{OFFSET}:"{offset:016x}",{members}"#)
    }

    fn number_after_mark(self, name: &str) -> Option<(u64, &'a str)> {
        let (_, rest) = split_mark(self.json)?;
        let (digits, rest) = after(rest, &[",", name, ":", "\""])?.split_once("\",")?;
        Some((u64::from_str_radix(digits, 16).ok()?, rest))
    }
}
