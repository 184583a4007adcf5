//! All the flags and segments of one side, and which of them can be reasoned about.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use flagkeel::sources::ItemKind;
use flagkeel::{FlagSet, RawItem};

use super::definition::Definition;
use super::on_both_sides;

/// Well within the evaluator's limits, past which an evaluation fails.
const MAX_DEPTH: u32 = 50;
const MAX_VISITS: u32 = 50_000;

pub(super) type Name<'a> = (ItemKind, &'a str);

pub(super) struct Catalog<'a>(BTreeMap<Name<'a>, Arc<Definition>>);

/// How deep an evaluation goes, and how many items it visits. `None` if it may fail.
type Reach = Option<(u32, u32)>;

impl<'a> Catalog<'a> {
    /// An item that has the same text on both sides is read once.
    pub(super) fn of_both(old: &'a FlagSet, new: &'a FlagSet) -> [Self; 2] {
        let is_kept = |it: &RawItem<'_>| old.get(it.kind(), it.key()) == Some(*it);
        let (kept, edited): (Vec<_>, Vec<_>) = new.items().partition(is_kept);
        let [old, mut new] = on_both_sides([old.items().collect(), edited], |items| {
            let read = |it: RawItem<'a>| ((it.kind(), it.key()), Arc::new(Definition::of(it)));
            Self(items.into_iter().map(read).collect())
        });
        let kept = kept.iter().map(|it| (it.kind(), it.key()));
        (new.0).extend(kept.filter_map(|name| Some((name, Arc::clone(old.0.get(&name)?)))));
        [old, new]
    }

    pub(super) fn get(&'a self, name: Name<'a>) -> Option<&'a Definition> {
        self.0.get(&name).map(|it| &**it)
    }

    /// The items that differ in any way, and those that refer to them at any depth.
    pub(super) fn touched(&'a self, new: &'a Self) -> BTreeSet<Name<'a>> {
        let mut dependents = BTreeMap::<_, Vec<_>>::new();
        for (name, item) in &self.0 {
            for (kind, key) in &item.references {
                dependents.entry((*kind, &**key)).or_default().push(*name);
            }
        }
        let differs = |name: &Name<'a>| {
            let old = self.get(*name);
            old != new.get(*name) || old.is_some_and(|it| it.is_unreadable)
        };
        let added = new.0.keys().filter(|name| !self.0.contains_key(name));
        let mut waiting = Vec::from_iter(self.0.keys().chain(added).copied().filter(differs));
        let mut touched = BTreeSet::new();
        while let Some(name) = waiting.pop() {
            touched.insert(name);
            waiting.extend(dependents.remove(&name).unwrap_or_default());
        }
        touched
    }

    /// The items whose evaluation may end in an error, such as for a cycle. In them even the order
    /// of clauses, or a rule that gives what the fallthrough does, can decide a value.
    pub(super) fn fallible(&'a self) -> impl Iterator<Item = Name<'a>> {
        let mut known = BTreeMap::new();
        (self.0.keys().copied()).filter(move |name| self.reach(*name, 0, &mut known).is_none())
    }

    fn reach(&'a self, name: Name<'a>, depth: u32, known: &mut BTreeMap<Name<'a>, Reach>) -> Reach {
        let Some(item) = self.get(name) else {
            return Some((0, 0));
        };
        if let Some(reach) = known.get(&name) {
            return *reach;
        }
        // The entry stays `None` on every early return, which is also what a cycle finds.
        known.insert(name, None);
        if item.is_faulty || depth > MAX_DEPTH {
            return None;
        }
        let (mut height, mut visits) = (1, 1);
        for (kind, key) in &item.references {
            let below = self.reach((*kind, key), depth + 1, known)?;
            (height, visits) = (height.max(below.0 + 1), visits + below.1);
            if height > MAX_DEPTH || visits > MAX_VISITS {
                return None;
            }
        }
        known.insert(name, Some((height, visits)));
        Some((height, visits))
    }
}
