//! The all-flags state as the JSON that browser SDKs start from.

use std::any::type_name;
use std::ops::Not;

use memchr::{memchr3, memmem};
use serde::ser::{Error as _, SerializeMap};
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use super::Reason;
use super::all_flags::{AllFlags, FlagState};
use crate::eval::FlagEntry;
use crate::model::{Prerequisite, Variation};

const VALID: &str = "$valid";
const STATE: &str = "$flagsState";
/// About how much text a flag makes.
const BYTES_PER_FLAG: usize = 128;

impl AllFlags {
    /// Writes the JSON that browser SDKs bootstrap from.
    ///
    /// The text is safe inside a `<script>` element, since `<`, `>`, `&` and the Unicode line
    /// separators are escaped. It has every flag that was asked for, so for a page use
    /// [`Client::bootstrap_json`](crate::Client::bootstrap_json), which has no server-only flag.
    pub fn to_json(&self) -> String {
        let room = || Vec::with_capacity(self.flag_count() * BYTES_PER_FLAG);
        let (mut json, mut states) = (room(), room());
        json.push(b'{');
        self.states().for_each(|(entry, state)| {
            let (key, start) = (entry.key.as_str(), states.len());
            write(&mut states, key);
            states.push(b':');
            if !is_reserved(key) {
                json.extend_from_slice(&states[start..]);
                write_value(&mut json, entry, state);
                json.push(b',');
            }
            self.metadata(entry, state).write(&mut states);
            states.push(b',');
        });
        states.pop();
        json.extend_from_slice(br#""$flagsState":{"#);
        json.append(&mut states);
        json.extend_from_slice(br#"},"$valid":"#);
        write(&mut json, &self.is_valid());
        json.push(b'}');
        escape_markup(String::from_utf8(json).unwrap_or_default())
    }

    #[inline]
    fn metadata<'a>(&self, entry: &'a FlagEntry, state: FlagState) -> Metadata<'a> {
        let (flag, outcome) = (entry.live(), state.outcome);
        // A browser sends the full events that this asks for, and an override's reads have none.
        let tracked = flag.filter(|_| !outcome.is_override_affected);
        let track_events =
            outcome.tracks_reason() || tracked.is_some_and(|flag| flag.analytics.track_events);
        let debug_until = tracked.map_or(0, |flag| flag.analytics.debug_until);
        let details =
            !self.options.details_only_for_tracked_flags || track_events || debug_until > self.now;
        let with_reason = details && (self.options.with_reasons || outcome.tracks_reason());
        let prerequisites = flag.and_then(|flag| flag.prerequisites.get(..state.prerequisites));
        Metadata {
            variation: outcome.variation().filter(|_| !state.is_override),
            version: details.then_some(entry.version),
            reason: with_reason.then(|| outcome.reason(flag)),
            track_events,
            track_reason: outcome.tracks_reason(),
            debug_events_until_date: (debug_until > 0).then_some(debug_until),
            prerequisites: prerequisites.unwrap_or_default(),
        }
    }
}

/// A flag with such a key has no value in the JSON.
fn is_reserved(key: &str) -> bool {
    [VALID, STATE].contains(&key)
}

pub(super) fn write_value(json: &mut Vec<u8>, entry: &FlagEntry, state: FlagState) {
    let value = state.outcome.value(entry.live());
    match value.and_then(Variation::text) {
        Some(text) => json.extend_from_slice(text.as_bytes()),
        None => write(json, &value.map(Variation::json)),
    }
}

#[inline]
pub(super) fn write(json: &mut Vec<u8>, value: &(impl Serialize + ?Sized)) {
    // It cannot fail: every name is a string, and the writer is memory.
    let _ = serde_json::to_writer(json, value);
}

/// In JSON these characters stand only inside strings, where an escape means the same.
fn escape_markup(json: String) -> String {
    let bytes = json.as_bytes();
    // Both line separators begin with these two bytes.
    if memchr3(b'<', b'>', b'&', bytes).is_none() && memmem::find(bytes, b"\xe2\x80").is_none() {
        return json;
    }
    let (mut safe, mut copied) = (String::with_capacity(json.len() + json.len() / 8), 0);
    for (at, byte) in bytes.iter().enumerate() {
        let (escape, length) = match byte {
            b'<' => (r"\u003c", 1),
            b'>' => (r"\u003e", 1),
            b'&' => (r"\u0026", 1),
            0xe2 if json[at..].starts_with('\u{2028}') => (r"\u2028", 3),
            0xe2 if json[at..].starts_with('\u{2029}') => (r"\u2029", 3),
            _ => continue,
        };
        safe.extend([&json[copied..at], escape]);
        copied = at + length;
    }
    safe + &json[copied..]
}

/// Whether `S` is `serde_json`'s writer of text. Serde has no way to ask for an escape, so that
/// writer is given finished text, which any other serializer would take for a struct.
fn writes_json_text<S>() -> bool {
    let without_parameters = |name: &'static str| name.split('<').next();
    without_parameters(type_name::<S>())
        == without_parameters(type_name::<&mut serde_json::Serializer<Vec<u8>>>())
}

/// `serde_json::to_string` and its like write just what [`to_json`](AllFlags::to_json) does. Any
/// other serializer gets plain values, and must do its own escaping.
impl Serialize for AllFlags {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if writes_json_text::<S>() {
            let text = RawValue::from_string(self.to_json()).map_err(S::Error::custom)?;
            return text.serialize(serializer);
        }
        let mut map = serializer.serialize_map(None)?;
        for (key, value) in self.iter().filter(|(key, _)| !is_reserved(key)) {
            map.serialize_entry(key, value)?;
        }
        map.serialize_entry(STATE, &AllMetadata(self))?;
        map.serialize_entry(VALID, &self.is_valid())?;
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

impl Metadata<'_> {
    /// Nearly every flag has only the first two members, whose names need no escaping.
    #[inline]
    fn write(&self, json: &mut Vec<u8>) {
        let Self {
            variation: Some(variation),
            version: Some(version),
            reason: None,
            track_events: false,
            track_reason: false,
            debug_events_until_date: None,
            prerequisites: [],
        } = self
        else {
            return write(json, self);
        };
        json.extend_from_slice(br#"{"variation":"#);
        write(json, variation);
        json.extend_from_slice(br#","version":"#);
        write(json, version);
        json.push(b'}');
    }
}

fn keys<S: Serializer>(prerequisites: &[Prerequisite], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(prerequisites.iter().map(|needed| &needed.name))
}
