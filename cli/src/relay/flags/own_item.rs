//! An item that does not go out as it was received: an override, or one that no service has sent.

use std::sync::Arc;

use flagkeel::sources::ItemKind;
use flagkeel::{FlagSet, Origin, RawItem};

use super::catalog::Item;
use super::overriding::Overrides;
use crate::raw_members::RawMembers;

/// The name of an item's mark, and the text that follows it. A store may have it with spaces.
pub(super) fn split_mark(json: &str) -> Option<(&str, &str)> {
    let mut tokens = ["{", r#""flagkeel""#, ":", "\""].into_iter();
    let rest = tokens.try_fold(json, |rest, token| rest.trim_start().strip_prefix(token))?;
    rest.split_once('"')
}

#[derive(Clone, PartialEq)]
pub(super) struct OwnItem {
    pub(super) version: u64,
    pub(super) json: Arc<str>,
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
        let opening = format!(r#"{{"flagkeel":"override","flagkeelOriginal":{beneath}"#);
        let version = received.map_or(1, |it| it.version().saturating_add(1));
        let json = RawItem::parse(kind, key, &json)?.full_json()?;
        Some(Self::marked(&opening, &json, version, sent))
    }

    fn completed(flags: &FlagSet, received: RawItem<'_>, sent: Option<Item>) -> Option<Self> {
        if flags.is_from_service() {
            return None;
        }
        let (version, given) = (received.version(), received.json()?);
        let json = RawItem::parse(received.kind(), received.key(), given)?.full_json()?;
        // A custom source keeps its own versions, which order its flags, for as long as they rise.
        let meaning =
            |json: &str| RawItem::parse(received.kind(), "", json).map(|it| it.fingerprint());
        let is_unnumbered = matches!(flags.origin(), Some(Origin::Source { .. }))
            && sent.is_some_and(|sent| {
                sent.mark() != Some("override")
                    && sent.version >= version
                    && sent.json.and_then(meaning) != meaning(&json)
            });
        if flags.is_from_files() || is_unnumbered {
            let hash = received.fingerprint();
            let opening = format!(r#"{{"flagkeel":"file","flagkeelHash":"{hash:016x}""#);
            return Some(Self::marked(&opening, &json, version, sent));
        }
        (json != given).then(|| Self {
            version,
            json: json.into(),
        })
    }

    /// `json` with `opening` in place of its brace. The mark there tells flagkeel clients that the
    /// version is the relay's own. It rises with each change, since other SDKs' listeners go by it.
    fn marked(opening: &str, json: &str, least_version: u64, sent: Option<Item>) -> Self {
        let members = RawMembers::of(Some(json)).text_without(&["flagkeel", "version"]);
        let numbered = |version| Self {
            version,
            json: format!(r#"{opening},"version":{version},{members}}}"#).into(),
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
