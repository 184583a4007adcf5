//! The cache file's format: a line of JSON that describes the rest, and then the data as JSON.
//!
//! Every later release must open every format that was released; `docs/stores.md` sets it out.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use crate::duration::unix_millis;
use crate::model::ItemKind;
use crate::sdk_key::SdkKey;
use crate::stores::archive::{Contents, Stamp};

const FORMAT: &str = "flagkeel-cache";
const VERSION: u64 = 1;

/// What every version's first line has.
#[derive(Deserialize)]
struct Label {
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
struct Body {
    selector: Option<String>,
    confirmed_at_ms: u64,
    flags: BTreeMap<Arc<str>, Arc<RawValue>>,
    segments: BTreeMap<Arc<str>, Arc<RawValue>>,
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

pub(super) fn encode(contents: Contents) -> serde_json::Result<Vec<u8>> {
    let (mut flags, mut segments) = (BTreeMap::new(), BTreeMap::new());
    for ((kind, key), json) in contents.items {
        match kind {
            ItemKind::Flag => flags.insert(key, json),
            ItemKind::Segment => segments.insert(key, json),
        };
    }
    let confirmed_at_ms = unix_millis(contents.stamp.confirmed_at);
    let mut body = serde_json::to_vec(&Body {
        selector: contents.selector,
        confirmed_at_ms,
        flags,
        segments,
    })?;
    body.push(b'\n');
    let mut header = serde_json::to_vec(&Header {
        format: FORMAT.to_owned(),
        version: VERSION,
        key_fingerprint: fingerprint(&contents.key),
        checksum: digest(&body),
    })?;
    header.push(b'\n');
    body.splice(..0, header);
    Ok(body)
}

pub(super) fn decode(file: &[u8], key: &SdkKey) -> Result<Contents, Unusable> {
    let line_end = memchr::memchr(b'\n', file).ok_or(Unusable::Damaged)?;
    let (header, body) = file.split_at(line_end + 1);
    match parse::<Label>(header)? {
        Label { format, .. } if format != FORMAT => return Err(Unusable::Damaged),
        Label {
            version: VERSION, ..
        } => {}
        Label { version: 0, .. } => return Err(Unusable::Damaged),
        Label { version, .. } => return Err(Unusable::NewerFormat(version)),
    }
    let header: Header = parse(header)?;
    if header.checksum != digest(body) {
        return Err(Unusable::Damaged);
    }
    if header.key_fingerprint != fingerprint(key) {
        return Err(Unusable::OtherKey);
    }
    let Body {
        selector,
        confirmed_at_ms,
        flags,
        segments,
    } = parse(body)?;
    let confirmed_at = UNIX_EPOCH.checked_add(Duration::from_millis(confirmed_at_ms));
    let of = |kind| move |(key, json)| ((kind, key), json);
    let flags = flags.into_iter().map(of(ItemKind::Flag));
    Ok(Contents {
        items: flags
            .chain(segments.into_iter().map(of(ItemKind::Segment)))
            .collect(),
        selector,
        key: key.clone(),
        stamp: Stamp {
            revision: 0,
            confirmed_at: confirmed_at.ok_or(Unusable::Damaged)?,
        },
    })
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
