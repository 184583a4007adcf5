//! A change of the flags that are served, as subscribers see it.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use super::{Family, Origin, Rank, Served};
use crate::model::{Change, ChangeSet, Contents, Effect, ItemKind, ItemText};
use crate::model::{hashed_full_form, item_hash};

/// The items that a delta names, each with the version of its deletion if it has been removed.
pub(super) type Touched = BTreeMap<(ItemKind, String), u64>;

pub(super) fn touched_by(delta: &ChangeSet) -> Touched {
    let entry = |Change { kind, key, effect }: &Change| match effect {
        Effect::Put(_) => ((*kind, key.clone()), 0),
        Effect::Delete { version } => ((*kind, key.clone()), *version),
    };
    delta.changes.iter().map(entry).collect()
}

/// One change of the flags that a client serves, from [`Client::updates`](crate::Client::updates).
#[derive(Clone, Debug)]
pub struct Update {
    /// `None` if everything is replaced.
    pub(super) touched: Option<Arc<Touched>>,
    pub(super) snapshot: FlagSet,
}

impl Update {
    /// Whether this replaces everything. If not, it builds on the update before it.
    pub fn is_full(&self) -> bool {
        self.touched.is_none()
    }

    /// Every item of a full update, or else each item that was put or deleted, in no set order.
    pub fn changes(&self) -> impl Iterator<Item = RawItem<'_>> {
        let everything = self.is_full().then(|| self.snapshot.items());
        let touched = self.touched.iter().flat_map(|touched| touched.iter());
        let changed = touched.map(|((kind, key), &version)| {
            let deletion = ItemText::deletion(*kind, key, version);
            RawItem(
                self.snapshot
                    .contents()
                    .text_of(*kind, key)
                    .unwrap_or(deletion),
            )
        });
        everything.into_iter().flatten().chain(changed)
    }

    /// All the flags and segments after this update.
    pub fn snapshot(&self) -> &FlagSet {
        &self.snapshot
    }
}

/// All the flags and segments of one moment, as the JSON text that was received. The client's own
/// overrides are not among them, and a relay's are [marked](RawItem::mark). Clones are cheap, and keep the flags in memory.
#[derive(Clone)]
pub struct FlagSet(pub(crate) Arc<Served>);

impl FlagSet {
    /// Every flag and segment, in no set order. Those that could not be decoded are here too.
    pub fn items(&self) -> impl Iterator<Item = RawItem<'_>> {
        let texts = self.contents().texts();
        texts.filter(|text| !text.is_deleted).map(RawItem)
    }

    /// One flag or segment.
    pub fn get(&self, kind: ItemKind, key: &str) -> Option<RawItem<'_>> {
        let text = self.contents().text_of(kind, key);
        text.filter(|text| !text.is_deleted).map(RawItem)
    }

    /// The flag service's name for this data, if it came over FDv2 with one.
    pub fn selector(&self) -> Option<&str> {
        let provenance = &self.0.provenance;
        let selector = provenance.basis.selector.as_deref();
        selector.filter(|_| provenance.family == Some(Family::Fdv2))
    }

    /// Where the data came from.
    pub fn origin(&self) -> Option<&Origin> {
        self.0.provenance.origin.as_ref()
    }

    /// Whether they came over LaunchDarkly's protocols. Any others may lack what other SDKs need,
    /// which [`RawItem::full_json`] adds.
    pub fn is_from_service(&self) -> bool {
        self.0.provenance.is_from_service()
    }

    /// Whether they were read from this client's own flag files.
    pub fn is_from_files(&self) -> bool {
        self.0.provenance.family == Some(Family::Files)
    }

    /// Whether they come from a flag file that is served only while there is nothing better.
    /// Nobody has confirmed such flags, and their age is not known.
    pub fn is_last_resort(&self) -> bool {
        self.0.provenance.rank == Rank::LastResort
    }

    pub(crate) fn contents(&self) -> &Contents {
        &self.0.contents
    }
}

impl fmt::Debug for FlagSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FlagSet")
            .field("origin", &self.origin())
            .field("selector", &self.selector())
            .finish_non_exhaustive()
    }
}

/// A flag or segment as it was received, or its deletion.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RawItem<'a>(ItemText<'a>);

impl<'a> RawItem<'a> {
    /// An item in wire format. `None` if `json` is not a JSON object.
    pub fn parse(kind: ItemKind, key: &'a str, json: &'a str) -> Option<Self> {
        ItemText::parse(kind, key, json).map(Self)
    }

    /// Flag or segment.
    pub fn kind(&self) -> ItemKind {
        self.0.kind
    }

    /// Its key.
    pub fn key(&self) -> &'a str {
        self.0.key
    }

    /// Its version, or that of its deletion.
    pub fn version(&self) -> u64 {
        self.0.version
    }

    /// Its wire format, or `None` if it has been deleted.
    pub fn json(&self) -> Option<&'a str> {
        (!self.0.is_deleted).then_some(self.0.json)
    }

    /// The same in the full form that LaunchDarkly's service sends, from which any SDK gets the
    /// values that flagkeel does. An item that cannot be decoded becomes one that any SDK accepts
    /// and none can evaluate. The [`fingerprint`](Self::fingerprint) stays the same.
    pub fn full_json(&self) -> Option<Cow<'a, str>> {
        (!self.0.is_deleted).then(|| hashed_full_form(self.0))
    }

    /// Its part of the [fingerprint](crate::Status::fingerprint).
    pub fn fingerprint(&self) -> u64 {
        item_hash(self.0)
    }

    /// What flagkeel has made it from, unless it is as its source wrote it: `override` for a relay's
    /// override, `passed-on` for that of a relay further upstream, `file` for an item of a relay's
    /// flag file, `rewritten` for a [full form](Self::full_json) in other words, or `stand-in` for
    /// an item that could not be kept.
    pub fn mark(&self) -> Option<&'a str> {
        self.0.mark_name()
    }

    /// Its wire format without what a flagkeel relay has added, such as an override. It is `None` too for
    /// an override that lies over nothing.
    pub fn original_json(&self) -> Option<Cow<'a, str>> {
        let original = self.0.original().filter(|it| !it.is_deleted);
        original.map(ItemText::unmarked)
    }
}
