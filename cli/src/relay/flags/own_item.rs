//! An item that does not go out as it was received: an override, or one that no service has sent.

use std::sync::Arc;

use flagkeel::sources::ItemKind;
use flagkeel::{FlagSet, Origin, RawItem};

use super::catalog::Item;
use super::overriding::{Overrides, refitted_stand_in};
use crate::raw_members::RawMembers;

pub(super) fn is_override(mark: Option<&str>) -> bool {
    matches!(mark, Some("override" | "passed-on"))
}

/// An item's members but for its version and what a relay has added.
pub(super) fn unmarked_members(json: Option<&str>) -> String {
    RawMembers::of(json).text_without(&[
        "flagkeel",
        "flagkeelHash",
        "flagkeelOffset",
        "flagkeelOriginal",
        "version",
    ])
}

fn unmarked(json: &str) -> String {
    format!("{{{}}}", unmarked_members(Some(json)))
}

#[derive(Clone, PartialEq)]
pub(super) struct OwnItem {
    pub(super) version: u64,
    pub(super) json: Arc<str>,
    pub(super) mark: Option<Box<str>>,
}

impl OwnItem {
    /// `None` if the item goes out as it was received, or not at all. Callers hold `sent`.
    pub(super) fn of(
        flags: &FlagSet,
        overrides: &Overrides,
        (kind, key): (ItemKind, &str),
        sent: Option<Item>,
    ) -> Option<Self> {
        let received = flags.get(kind, key);
        let Some(json) = overrides.stand_in(kind, key, flags) else {
            return Self::completed(flags, received?, sent);
        };
        let completed = received.and_then(|it| Self::completed(flags, it, None));
        let beneath = completed.as_ref().map(|it| &*it.json);
        let beneath = beneath.or_else(|| received?.json()).unwrap_or("null");
        // A client that has newer flags lays the override over those, and later takes it off.
        let about = format!(r#""flagkeelOriginal":{beneath}"#);
        let version = received.map_or(1, |it| it.version().saturating_add(1));
        let json = RawItem::parse(kind, key, &json)?.full_json()?;
        Some(Self::marked("override", &about, &json, version, sent))
    }

    fn completed(flags: &FlagSet, received: RawItem<'_>, sent: Option<Item>) -> Option<Self> {
        let (kind, key, version) = (received.kind(), received.key(), received.version());
        let given = received.json()?;
        if flags.is_from_files() {
            // A file may be a relay's answer that someone has edited, so its marks prove nothing.
            return Self::numbered(received, &unmarked(given), sent);
        }
        if is_override(received.mark()) {
            return Self::passed_on(flags, received, sent);
        }
        if flags.is_from_service() {
            return None;
        }
        // A custom source keeps its own versions, which order its flags, for as long as they rise.
        let is_changed = |json| {
            RawItem::parse(kind, key, json).map(|it| it.fingerprint())
                != Some(received.fingerprint())
        };
        let is_unnumbered = matches!(flags.origin(), Some(Origin::Source { .. }))
            && sent.is_some_and(|sent| {
                sent.version >= version
                    && match sent.mark() {
                        Some(mark) => mark == "file",
                        None => sent.json.is_none_or(is_changed),
                    }
            });
        if is_unnumbered {
            return Self::numbered(received, given, sent);
        }
        let json = received.full_json()?;
        (json != given).then(|| Self {
            version,
            mark: RawItem::parse(kind, key, &json).and_then(|it| Some(it.mark()?.into())),
            json: json.into(),
        })
    }

    /// An override of a relay upstream, if it cannot go out as it was received.
    fn passed_on(flags: &FlagSet, received: RawItem<'_>, sent: Option<Item>) -> Option<Self> {
        let given = received.json()?;
        let refitted = match received.kind() {
            ItemKind::Flag => refitted_stand_in(&unmarked(given), received.key(), flags),
            _ => None,
        };
        // A store has an override under the service's version, which does not rise with it.
        if refitted.is_none() && flags.is_from_service() {
            return None;
        }
        let beneath = RawMembers::of(Some(given)).text("flagkeelOriginal");
        let about = format!(r#""flagkeelOriginal":{beneath}"#);
        let json = refitted.as_deref().unwrap_or(given);
        let version = received.version().saturating_add(1);
        Some(Self::marked("passed-on", &about, json, version, sent))
    }

    /// The full form of `json`, with the hash of `received`, so that fingerprints still agree.
    fn numbered(received: RawItem<'_>, json: &str, sent: Option<Item>) -> Option<Self> {
        let json = RawItem::parse(received.kind(), received.key(), json)?.full_json()?;
        let hash = received.fingerprint();
        let about = format!(r#""flagkeelHash":"{hash:016x}""#);
        Some(Self::marked(
            "file",
            &about,
            &json,
            received.version(),
            sent,
        ))
    }

    /// `json` after a mark and the member `about` it. The mark tells flagkeel clients that the
    /// version is the relay's own. It rises with each change, since other SDKs' listeners go by it.
    fn marked(mark: &str, about: &str, json: &str, least_version: u64, sent: Option<Item>) -> Self {
        let members = unmarked_members(Some(json));
        let numbered = |version| Self {
            version,
            json: format!(r#"{{"flagkeel":"{mark}",{about},"version":{version},{members}}}"#)
                .into(),
            mark: Some(mark.into()),
        };
        let Some(sent) = sent.filter(|sent| sent.version >= least_version) else {
            return numbered(least_version);
        };
        let same = numbered(sent.version);
        match sent.json == Some(&same.json) {
            true => same,
            false => numbered(sent.version.saturating_add(1)),
        }
    }
}
