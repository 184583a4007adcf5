//! The cache file's format: a line of JSON that describes the rest, and then the data as JSON.
//!
//! Every later release must open every format that was released; `docs/stores.md` sets it out.

use std::io::{self, Write};
use std::ops::Not;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{fmt, iter};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use crate::dataset::Family;
use crate::duration::unix_millis;
use crate::model::{ChangeSet, Contents, ItemKind, ItemText, Scanner};
use crate::sdk_key::SdkKey;
use crate::sources::is_selector;

const FORMAT: &str = "flagkeel-cache";
const VERSION: u64 = 1;
const MAX_OTHER_KEYS: usize = 15;
/// The members of the body that hold items.
const SECTIONS: [(&str, ItemKind); 2] =
    [("flags", ItemKind::Flag), ("segments", ItemKind::Segment)];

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
    #[serde(flatten)]
    keys: Keys,
    checksum: String,
}

impl Header {
    fn to_line(&self) -> io::Result<Vec<u8>> {
        let mut line = serde_json::to_vec(self)?;
        line.push(b'\n');
        Ok(line)
    }
}

/// The SDK keys that a file opens under, which are all of one environment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Keys {
    key_fingerprint: String,
    /// The fingerprints of the other keys, the latest writer's first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    other_key_fingerprints: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) environment_id: Option<Arc<String>>,
}

impl Keys {
    pub(super) fn new(key: &SdkKey, environment_id: Option<Arc<String>>) -> Self {
        Self {
            key_fingerprint: fingerprint(key),
            other_key_fingerprints: Vec::new(),
            environment_id,
        }
    }

    /// The keys of the file with this first line.
    pub(super) fn of(header: &[u8]) -> Option<Self> {
        parse(header).ok().map(|header: Header| header.keys)
    }

    /// These and `others`, unless the others may be another environment's.
    pub(super) fn with(&self, others: &Self) -> Option<Self> {
        let named = self
            .environment_id
            .as_ref()
            .zip(others.environment_id.as_ref());
        let is_same = named.map_or(others.has(&self.key_fingerprint), |(a, b)| a == b);
        let further = others.all().filter(|it| **it != self.key_fingerprint);
        is_same.then(|| Self {
            key_fingerprint: self.key_fingerprint.clone(),
            other_key_fingerprints: further.take(MAX_OTHER_KEYS).cloned().collect(),
            environment_id: self
                .environment_id
                .clone()
                .or(others.environment_id.clone()),
        })
    }

    pub(super) fn opens_under(&self, key: &SdkKey) -> bool {
        self.has(&fingerprint(key))
    }

    fn opens_under_sibling_of(&self, key: &SdkKey) -> bool {
        key.siblings()
            .iter()
            .any(|sibling| self.opens_under(sibling))
    }

    pub(super) fn was_written_under(&self, key: &SdkKey) -> bool {
        self.key_fingerprint == fingerprint(key)
    }

    fn has(&self, fingerprint: &str) -> bool {
        self.all().any(|it| it == fingerprint)
    }

    fn all(&self) -> impl Iterator<Item = &String> {
        iter::once(&self.key_fingerprint).chain(&self.other_key_fingerprints)
    }
}

/// All of the body but the items.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Body {
    selector: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    custom_selector: Option<CustomSelector>,
    #[serde(default, skip_serializing_if = "Not::not")]
    from_files: bool,
    confirmed_at_ms: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    heard_at_ms: Option<u64>,
}

#[derive(Serialize, Deserialize)]
struct CustomSelector {
    source: Arc<str>,
    selector: String,
}

/// What a file says of its flags.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Metadata {
    pub(super) keys: Keys,
    /// The selector, and the family of sources that it belongs to.
    pub(super) selector: Option<(Family, String)>,
    pub(super) is_from_files: bool,
    pub(super) confirmed_at: SystemTime,
    /// When these flags were last heard from the flag service.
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

/// A file that is ready to be written. It borrows the items, so that they are not in memory twice.
pub(super) struct Encoded<'a> {
    pub(super) header: Vec<u8>,
    /// The body up to its items.
    opening: Vec<u8>,
    /// Sorted by key.
    items: Vec<ItemText<'a>>,
}

impl<'a> Encoded<'a> {
    pub(super) fn new(flags: &'a Contents, about: &Metadata) -> io::Result<Self> {
        let (selector, custom_selector) = match about.selector.clone() {
            Some((Family::Fdv2, selector)) => (Some(selector), None),
            Some((Family::Alone(source), selector)) => {
                (None, Some(CustomSelector { source, selector }))
            }
            _ => (None, None),
        };
        let confirmed_at_ms = unix_millis(about.confirmed_at);
        let mut opening = serde_json::to_vec(&Body {
            selector,
            custom_selector,
            from_files: about.is_from_files,
            confirmed_at_ms,
            heard_at_ms: Some(unix_millis(about.heard_at)).filter(|time| *time != confirmed_at_ms),
        })?;
        opening.pop_if(|last| *last == b'}');
        let mut file = Self {
            header: Vec::new(),
            opening,
            items: flags.texts().collect(),
        };
        file.items.sort_unstable_by_key(|item| item.key);

        let mut checksum = Checksum(Sha256::new());
        file.write_body(&mut checksum)?;
        let header = Header {
            format: FORMAT.to_owned(),
            version: VERSION,
            keys: about.keys.clone(),
            checksum: BASE64_STANDARD.encode(checksum.0.finalize()),
        };
        file.header = header.to_line()?;
        Ok(file)
    }

    pub(super) fn write_to(&self, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(&self.header)?;
        self.write_body(out)
    }

    fn write_body(&self, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(&self.opening)?;
        for (name, kind) in SECTIONS {
            write!(out, r#","{name}":{{"#)?;
            let items = self.items.iter().filter(|item| item.kind == kind);
            for (index, item) in items.enumerate() {
                out.write_all(if index == 0 { b"" } else { b"," })?;
                serde_json::to_writer(&mut *out, item.key)?;
                out.write_all(b":")?;
                out.write_all(item.json.as_bytes())?;
            }
            out.write_all(b"}")?;
        }
        out.write_all(b"}\n")
    }
}

struct Checksum(Sha256);

impl Write for Checksum {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// This first line with `key` among its keys, if it lacks that key and has a sibling of it.
pub(super) fn header_with(header: &[u8], key: &SdkKey) -> Option<Vec<u8>> {
    let mut header: Header = parse(header).ok()?;
    let keys = &mut header.keys;
    if header.version != VERSION || keys.opens_under(key) || !keys.opens_under_sibling_of(key) {
        return None;
    }
    keys.other_key_fingerprints.insert(0, fingerprint(key));
    keys.other_key_fingerprints.truncate(MAX_OTHER_KEYS);
    header.to_line().ok()
}

/// With no key, it takes a file that was written under any.
pub(super) fn decode(
    file: Vec<u8>,
    key: Option<&SdkKey>,
) -> Result<(ChangeSet, Metadata), Unusable> {
    let (header, body) = split(&file);
    let body_start = header.len();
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
    let opens = |key| header.keys.opens_under(key) || header.keys.opens_under_sibling_of(key);
    if !key.is_none_or(opens) {
        return Err(Unusable::OtherKey);
    }
    let file = Arc::new(String::from_utf8(file).map_err(|_| Unusable::Damaged)?);
    let scanned = Scanner::sharing(&file, body_start).whole(scan_body);
    let (flags, body) = scanned.map_err(|_| Unusable::Damaged)?;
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
    let about = Metadata {
        keys: header.keys,
        selector: services.or(custom),
        is_from_files: body.from_files,
        confirmed_at: date(body.confirmed_at_ms)?,
        heard_at: date(body.heard_at_ms.unwrap_or(body.confirmed_at_ms))?,
    };
    Ok((flags, about))
}

fn scan_body(scanner: &mut Scanner<'_>) -> serde_json::Result<(ChangeSet, Body)> {
    let (mut flags, mut others) = (ChangeSet::full(), Map::new());
    scanner.object(|scanner, name| {
        if let Some(&(_, kind)) = SECTIONS.iter().find(|(section, _)| *section == name) {
            return scanner
                .object(|scanner, key| scanner.item().map(|item| flags.put_json(kind, key, item)));
        }
        others.insert(name.to_owned(), serde_json::from_str(scanner.raw()?)?);
        Ok(())
    })?;
    Ok((flags, Body::deserialize(Value::Object(others))?))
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
