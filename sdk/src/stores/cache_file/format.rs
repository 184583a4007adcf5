//! The cache file's format: a line of JSON that describes the rest, and then the data as JSON.
//!
//! Every later release must open every format that was released; `docs/stores.md` sets it out.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use crate::dataset::Family;
use crate::duration::unix_millis;
use crate::model::{ChangeSet, Contents, ItemKind};
use crate::sdk_key::SdkKey;
use crate::sources::is_selector;

const FORMAT: &str = "flagkeel-cache";
const VERSION: u64 = 1;

/// What every version's first line has.
#[derive(Deserialize)]
struct Signature {
    format: String,
    version: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Header {
    format: String,
    version: u64,
    key_fingerprint: String,
    checksum: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Body<Items> {
    selector: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    custom_selector: Option<CustomSelector>,
    confirmed_at_ms: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    heard_at_ms: Option<u64>,
    flags: Items,
    segments: Items,
}

#[derive(Serialize, Deserialize)]
struct CustomSelector {
    source: Arc<str>,
    selector: String,
}

/// What a file says of its flags.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Particulars {
    /// With its owner.
    pub(super) selector: Option<(Family, String)>,
    pub(super) confirmed_at: SystemTime,
    /// When a source last delivered or confirmed them.
    pub(super) heard_at: SystemTime,
}

/// Why a file's contents are not used.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Unusable {
    Damaged,
    NewerFormat(u64),
    OtherKey,
}

impl fmt::Display for Unusable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Damaged => f.write_str("it is damaged, or is not a cache file"),
            Self::NewerFormat(version) => {
                write!(f, "it is in format {version}, from a newer release")
            }
            Self::OtherKey => f.write_str("it was written under another SDK key"),
        }
    }
}

pub(super) fn encode(
    flags: &Contents,
    about: &Particulars,
    key: &SdkKey,
) -> serde_json::Result<Vec<u8>> {
    let of_kind = |kind| -> serde_json::Result<BTreeMap<_, &RawValue>> {
        let texts = flags.texts().filter(|text| text.kind == kind);
        texts
            .map(|text| Ok((text.key, serde_json::from_str(text.json)?)))
            .collect()
    };
    let (selector, custom_selector) = match about.selector.clone() {
        Some((Family::Fdv2, selector)) => (Some(selector), None),
        Some((Family::Alone(source), selector)) => {
            (None, Some(CustomSelector { source, selector }))
        }
        _ => (None, None),
    };
    let confirmed_at_ms = unix_millis(about.confirmed_at);
    let mut body = serde_json::to_vec(&Body {
        selector,
        custom_selector,
        confirmed_at_ms,
        heard_at_ms: Some(unix_millis(about.heard_at)).filter(|time| *time != confirmed_at_ms),
        flags: of_kind(ItemKind::Flag)?,
        segments: of_kind(ItemKind::Segment)?,
    })?;
    body.push(b'\n');
    let mut header = serde_json::to_vec(&Header {
        format: FORMAT.to_owned(),
        version: VERSION,
        key_fingerprint: fingerprint(key),
        checksum: digest(&body),
    })?;
    header.push(b'\n');
    body.splice(..0, header);
    Ok(body)
}

/// With no key, it takes a file that was written under any.
pub(super) fn decode(
    file: &[u8],
    key: Option<&SdkKey>,
) -> Result<(ChangeSet, Particulars), Unusable> {
    let (header, body) = split(file);
    match parse::<Signature>(header)? {
        Signature { format, .. } if format != FORMAT => return Err(Unusable::Damaged),
        Signature {
            version: VERSION, ..
        } => {}
        Signature { version: 0, .. } => return Err(Unusable::Damaged),
        Signature { version, .. } => return Err(Unusable::NewerFormat(version)),
    }
    let header: Header = parse(header)?;
    if header.checksum != digest(body) {
        return Err(Unusable::Damaged);
    }
    if key.is_some_and(|key| header.key_fingerprint != fingerprint(key)) {
        return Err(Unusable::OtherKey);
    }
    let body: Body<BTreeMap<String, Box<RawValue>>> = parse(body)?;
    let date = |millis| {
        UNIX_EPOCH
            .checked_add(Duration::from_millis(millis))
            .ok_or(Unusable::Damaged)
    };
    let services = body
        .selector
        .filter(|state| is_selector(state))
        .map(|state| (Family::Fdv2, state));
    let custom = body
        .custom_selector
        .map(|own| (Family::Alone(own.source), own.selector));
    let about = Particulars {
        selector: services.or(custom),
        confirmed_at: date(body.confirmed_at_ms)?,
        heard_at: date(body.heard_at_ms.unwrap_or(body.confirmed_at_ms))?,
    };
    let mut flags = ChangeSet::full();
    for (kind, items) in [
        (ItemKind::Flag, body.flags),
        (ItemKind::Segment, body.segments),
    ] {
        items
            .into_iter()
            .for_each(|(key, json)| flags.put_raw(kind, key, json));
    }
    Ok((flags, about))
}

/// The first line, whose checksum tells one file from another, and the rest.
pub(super) fn split(file: &[u8]) -> (&[u8], &[u8]) {
    file.split_at(memchr::memchr(b'\n', file).map_or(0, |end| end + 1))
}

fn parse<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T, Unusable> {
    serde_json::from_slice(json).map_err(|_| Unusable::Damaged)
}

fn fingerprint(key: &SdkKey) -> String {
    digest(format!("{FORMAT}:{}", key.expose()).as_bytes())
}

fn digest(bytes: &[u8]) -> String {
    BASE64_STANDARD.encode(Sha256::digest(bytes))
}
