//! From the flags before and after a change to its entries. No I/O.

use std::sync::Arc;

use super::journal::MAX_PER_BURST;
use super::{ChangedItem, HistoryEntry};
use crate::model::item_hash;
use crate::model::{
    ItemKind, ItemText, Key, Snapshot, constant_value, differences, has_other_variations,
    references,
};
use crate::runtime::Moment;

/// Further phrases of one change are only counted.
const MAX_PHRASES: usize = 4;

/// One step from one set of flags and overrides to the next.
pub(in crate::dataset) struct Transition {
    pub(in crate::dataset) before: Arc<Snapshot>,
    pub(in crate::dataset) after: Arc<Snapshot>,
    /// The items whose text, or whose override's text, is not the same in both.
    pub(in crate::dataset) changed_items: Vec<(ItemKind, Key)>,
    pub(in crate::dataset) origin: Arc<str>,
    pub(in crate::dataset) at: Moment,
}

pub(super) struct Described {
    pub(super) entries: Vec<HistoryEntry>,
    /// How many more items changed than a burst has room for.
    pub(super) more: usize,
    pub(super) origin: Arc<str>,
    pub(super) at: Moment,
}

/// A text before and after.
type Pair<'a> = [Option<ItemText<'a>>; 2];

impl Transition {
    /// Whether describing it may read more text than this.
    pub(super) fn is_over(&self, mut bytes: usize) -> bool {
        self.changed_items.iter().any(|(kind, key)| {
            let sides = [&self.before, &self.after].into_iter();
            let held = sides.filter_map(|it| it.contents.text_of(*kind, key.as_str()));
            let texts = held.chain(self.overrides(*kind, key).into_iter().flatten());
            bytes = bytes.saturating_sub(texts.map(|text| text.json.len()).sum());
            bytes == 0
        })
    }

    pub(super) fn describe(mut self) -> Described {
        let mut changed_items = std::mem::take(&mut self.changed_items);
        // If there is no room for all changes, overridden and read items come first.
        let overridden = |kind, key: &Key| self.overrides(kind, key) != [None; 2];
        let read = |kind, key: &Key| self.before.contents.is_read(kind, key);
        let is_full = changed_items.len() > MAX_PER_BURST;
        let keeps_values = |kind, key: &Key| {
            let real = [&self.before, &self.after].map(|it| it.contents.real_item(kind, key));
            is_full && real[0].map(item_hash) == real[1].map(item_hash)
        };
        changed_items.sort_by_cached_key(|(kind, key)| {
            let order = (*kind, Box::<str>::from(key.as_str()));
            (
                !overridden(*kind, key),
                keeps_values(*kind, key),
                !read(*kind, key),
                order,
            )
        });

        let is_first_load = self.after.has_data() && !self.before.has_data();
        let mut entries = Vec::from_iter(is_first_load.then(|| self.first_load()));
        let mut more = 0;
        for (kind, key) in &changed_items {
            let real = [&self.before, &self.after].map(|it| it.contents.real_item(*kind, key));
            let overrides = self.overrides(*kind, key);
            let is_changed = !is_first_load && is_changed(real);
            if entries.len() >= MAX_PER_BURST {
                more += usize::from(is_changed || overrides[0] != overrides[1]);
                continue;
            }
            if is_changed {
                let mut summary = item_summary(real);
                if overrides[1].is_some() {
                    summary += "; an override hides this";
                }
                entries.push(self.entry((*kind, key), real, false, summary));
            }
            if let Some(summary) = self.override_summary(*kind, key, overrides) {
                entries.push(self.entry((*kind, key), overrides, true, summary));
            }
        }
        Described {
            entries,
            more,
            origin: self.origin,
            at: self.at,
        }
    }

    fn overrides(&self, kind: ItemKind, key: &Key) -> Pair<'_> {
        [&self.before, &self.after].map(|it| it.overrides.as_ref()?.text_of(kind, key.as_str()))
    }

    /// `None` if the override says what it did. A relay writes one again when the item beneath changes.
    fn override_summary(&self, kind: ItemKind, key: &Key, overrides: Pair<'_>) -> Option<String> {
        let whose = |flags: &Snapshot| match flags.is_overridden_by_relay(kind, key.as_str()) {
            true => "a relay's override",
            false => "override",
        };
        let (verb, new, phrases) = match overrides {
            [old, new] if old == new => return None,
            [_, None] => return Some(format!("{} ended", whose(&self.before))),
            [None, Some(new)] => ("began", new, Vec::new()),
            [Some(old), Some(new)] => {
                let phrases = Some(differences(old, new)).filter(|it| !it.is_empty())?;
                ("changed", new, phrases)
            }
        };
        let what = match constant_value(new) {
            Some(value) => format!(": {value} for everyone"),
            None if phrases.is_empty() => String::new(),
            None => format!(": {}", joined(phrases)),
        };
        Some(format!("{} {verb}{what}", whose(&self.after)))
    }

    fn first_load(&self) -> HistoryEntry {
        let [flags, segments] = [ItemKind::Flag, ItemKind::Segment].map(|kind| {
            let count = self.after.contents.count(kind);
            format!("{count} {kind}{}", if count == 1 { "" } else { "s" })
        });
        HistoryEntry {
            time: self.at.date,
            item: None,
            origin: Arc::clone(&self.origin),
            summary: format!("first load: {flags} and {segments}").into(),
        }
    }

    fn entry(
        &self,
        (kind, key): (ItemKind, &Key),
        texts: Pair<'_>,
        is_override: bool,
        summary: String,
    ) -> HistoryEntry {
        let [old_version, new_version] =
            texts.map(|text| text.filter(|_| !is_override)?.service_version());
        let [old, new] = texts.map(|text| text.map(references).unwrap_or_default());
        let item = ChangedItem {
            kind,
            key: key.as_str().into(),
            old_version,
            new_version,
            is_override,
            former_references: old.difference(&new).cloned().collect(),
        };
        HistoryEntry {
            time: self.at.date,
            item: Some(item),
            origin: Arc::clone(&self.origin),
            summary: summary.into(),
        }
    }
}

/// Another source may write the same item as other JSON, so texts that differ are decoded.
fn is_changed(texts: Pair<'_>) -> bool {
    let [Some(old), Some(new)] = texts else {
        return texts != [None; 2];
    };
    let versions = old.service_version().zip(new.service_version());
    versions.is_some_and(|(old, new)| old != new)
        || (old.json != new.json && item_hash(old) != item_hash(new))
}

fn item_summary(texts: Pair<'_>) -> String {
    match texts {
        [None, _] => "added".into(),
        [_, None] => "deleted".into(),
        [Some(old), Some(new)] => match differences(old, new) {
            phrases if !phrases.is_empty() => joined(phrases),
            _ if has_other_variations(old, new) => "its variations were edited or reordered".into(),
            _ => "other settings changed".into(),
        },
    }
}

fn joined(mut phrases: Vec<String>) -> String {
    let more = phrases.len().saturating_sub(MAX_PHRASES);
    phrases.truncate(MAX_PHRASES);
    phrases.extend((more > 0).then(|| format!("and {more} more")));
    phrases.join("; ")
}
