//! The all-flags state as the JSON that browser SDKs start from.

use std::ops::Not;

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use super::Reason;
use super::all_flags::{AllFlags, FlagState};
use crate::eval::FlagEntry;
use crate::model::{Prerequisite, Variation};

const VALID: &str = "$valid";
const STATE: &str = "$flagsState";
/// About how much text a flag with a short value makes.
const BYTES_PER_FLAG: usize = 128;

impl AllFlags {
    /// Writes the JSON that browser SDKs bootstrap from.
    ///
    /// Serializing with `serde_json` gives the same values, but this is faster: it copies each
    /// list or object as the text that it arrived in.
    pub fn to_json(&self) -> String {
        let document = Document {
            all: self,
            copies_text: true,
        };
        let mut json = Vec::with_capacity(self.flag_count() * BYTES_PER_FLAG);
        // Neither can fail: every name is a string, and the writer is memory.
        let _ = serde_json::to_writer(&mut json, &document);
        String::from_utf8(json).unwrap_or_default()
    }

    fn metadata<'a>(&self, entry: &'a FlagEntry, state: FlagState) -> Metadata<'a> {
        let (flag, outcome) = (entry.live(), state.outcome);
        let track_events =
            outcome.tracks_reason || flag.is_some_and(|flag| flag.analytics.track_events);
        let debug_until = flag.map_or(0, |flag| flag.analytics.debug_until);
        let details =
            !self.options.details_only_for_tracked_flags || track_events || debug_until > self.now;
        let with_reason = details && (self.options.with_reasons || outcome.tracks_reason);
        let prerequisites = flag.and_then(|flag| flag.prerequisites.get(..state.prerequisites));
        Metadata {
            variation: outcome.variation.filter(|_| !state.is_override),
            version: details.then_some(entry.version),
            reason: with_reason.then(|| outcome.reason(flag)),
            track_events,
            track_reason: outcome.tracks_reason,
            debug_events_until_date: (debug_until > 0).then_some(debug_until),
            prerequisites: prerequisites.unwrap_or_default(),
        }
    }
}

impl Serialize for AllFlags {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let document = Document {
            all: self,
            copies_text: false,
        };
        document.serialize(serializer)
    }
}

struct Document<'a> {
    all: &'a AllFlags,
    /// Only `serde_json` can take a value that is already text.
    copies_text: bool,
}

impl Serialize for Document<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        for (entry, state) in self.all.states() {
            let (key, value) = (entry.key.as_str(), state.outcome.value(entry.live()));
            match value.and_then(Variation::text).filter(|_| self.copies_text) {
                _ if [VALID, STATE].contains(&key) => {}
                Some(text) => map.serialize_entry(key, text)?,
                None => map.serialize_entry(key, &value.map(Variation::json))?,
            }
        }
        map.serialize_entry(STATE, &AllMetadata(self.all))?;
        map.serialize_entry(VALID, &self.all.is_valid())?;
        map.end()
    }
}

struct AllMetadata<'a>(&'a AllFlags);

impl Serialize for AllMetadata<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(all) = self;
        serializer.collect_map(
            all.states()
                .map(|(entry, state)| (entry.key.as_str(), all.metadata(entry, state))),
        )
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Metadata<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    variation: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<Reason>,
    #[serde(skip_serializing_if = "Not::not")]
    track_events: bool,
    #[serde(skip_serializing_if = "Not::not")]
    track_reason: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    debug_events_until_date: Option<u64>,
    #[serde(skip_serializing_if = "<[_]>::is_empty", serialize_with = "keys")]
    prerequisites: &'a [Prerequisite],
}

fn keys<S: Serializer>(prerequisites: &[Prerequisite], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(prerequisites.iter().map(|needed| &needed.name))
}
