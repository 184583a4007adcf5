//! What a source delivers: flags and segments, still as JSON.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::ItemJson;
use crate::context::{MAX_NESTING, nests_within};

/// The kinds of item that a flag service delivers. The protocol may gain more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ItemKind {
    /// A feature flag.
    Flag,
    /// A set of contexts that flags can target.
    Segment,
}

impl fmt::Display for ItemKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Flag => "flag",
            Self::Segment => "segment",
        })
    }
}

/// Changes that are applied in order, and that readers see all at once or not at all.
#[derive(Clone, Debug)]
pub struct ChangeSet {
    pub(crate) replaces_all: bool,
    pub(crate) changes: Vec<Change>,
    pub(crate) selector: Option<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Change {
    pub(crate) kind: ItemKind,
    pub(crate) key: String,
    pub(crate) effect: Effect,
}

#[derive(Clone, Debug)]
pub(crate) enum Effect {
    /// Stores the item. One with `"deleted": true` stays as a tombstone that keeps its version.
    Put(ItemJson),
    /// Removes the item and leaves nothing in memory. The version is for persistent stores.
    Delete { version: u64 },
}

/// What stands for a deleted item, so that its version is remembered.
pub(crate) fn tombstone(key: &str, version: u64) -> Value {
    json!({"key": key, "version": version, "deleted": true})
}

impl ChangeSet {
    /// Starts a set that replaces everything the client holds.
    #[must_use]
    pub fn full() -> Self {
        Self {
            replaces_all: true,
            changes: Vec::new(),
            selector: None,
        }
    }

    /// Starts a set that edits what the client holds.
    #[must_use]
    pub fn partial() -> Self {
        Self {
            replaces_all: false,
            ..Self::full()
        }
    }

    /// Adds or replaces a flag or segment, given in its wire format.
    pub fn put(&mut self, kind: ItemKind, key: impl Into<String>, item: &Value) {
        // One too deep to write becomes a null, which shows as an undecodable item.
        let writable = nests_within(item, 2 * MAX_NESTING).then_some(item);
        let json = to_raw_value(&writable).unwrap_or_default();
        self.put_raw(kind, key, json);
    }

    /// Like [`put`](Self::put), for an item that is already JSON text.
    pub fn put_raw(&mut self, kind: ItemKind, key: impl Into<String>, item: Box<RawValue>) {
        self.put_text(kind, key, item.into());
    }

    /// Text that is no JSON makes an undecodable item.
    pub(crate) fn put_text(&mut self, kind: ItemKind, key: impl Into<String>, item: Box<str>) {
        self.put_json(kind, key, item.into());
    }

    pub(crate) fn put_json(&mut self, kind: ItemKind, key: impl Into<String>, item: ItemJson) {
        self.changes.push(Change {
            kind,
            key: key.into(),
            effect: Effect::Put(item),
        });
    }

    /// Removes a flag or segment. `version` is that of the deletion.
    pub fn delete(&mut self, kind: ItemKind, key: impl Into<String>, version: u64) {
        self.changes.push(Change {
            kind,
            key: key.into(),
            effect: Effect::Delete { version },
        });
    }

    /// Whether it replaces everything that the client holds.
    pub fn is_full(&self) -> bool {
        self.replaces_all
    }

    /// Each change in order: its kind, its key, and its JSON unless it is a deletion.
    pub fn items(&self) -> impl Iterator<Item = (ItemKind, &str, Option<&str>)> {
        self.changes.iter().map(|change| match &change.effect {
            Effect::Put(json) => (change.kind, &*change.key, Some(&**json)),
            Effect::Delete { .. } => (change.kind, &*change.key, None),
        })
    }

    /// The selector that was [set](Self::set_selector), if any.
    pub fn selector(&self) -> Option<&str> {
        self.selector.as_deref()
    }

    /// Names the data that this set leaves the client holding, so that the source can resume from
    /// it. No other source is given the name.
    ///
    /// A set without a selector clears the one held.
    pub fn set_selector(&mut self, selector: impl Into<String>) {
        self.selector = Some(selector.into()).filter(|selector| !selector.is_empty());
    }

    /// How much JSON there is.
    pub(crate) fn byte_size(&self) -> usize {
        let size = |change: &Change| match &change.effect {
            Effect::Put(json) => json.len(),
            Effect::Delete { .. } => change.key.len(),
        };
        self.changes.iter().map(size).sum()
    }
}
