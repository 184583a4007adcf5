//! Which of two copies of an environment's flags is the newer: by versions, then age, then rank.
//! The dataset, the cache file and a store's writer and reader each add cases of their own. No I/O.

use std::cmp::Ordering;
use std::time::Duration;

use crate::model::item_hash;
use crate::model::{Contents, ItemText};

/// Orders two texts of one item, by what is beneath any overrides. `None` if their versions say
/// nothing: one is a deletion, which a new item may follow from version 1, or is from a flag file,
/// or they have different salts.
pub(crate) fn compare_items(ours: ItemText<'_>, theirs: ItemText<'_>) -> Option<Ordering> {
    let (ours, theirs) = (ours.original()?, theirs.original()?);
    let is_numbered = |item: ItemText<'_>| !item.is_deleted && item.service_version().is_some();
    let is_ordered =
        is_numbered(ours) && is_numbered(theirs) && same_salt(ours, theirs) != Some(false);
    is_ordered.then(|| ours.version.cmp(&theirs.version))
}

/// Whether two texts are one version of one item, as two SDKs may each write it.
pub(crate) fn say_the_same(ours: ItemText<'_>, theirs: ItemText<'_>) -> bool {
    item_hash(ours) == item_hash(theirs)
}

/// The service draws an item's salt when it is made, in each environment. `None` if either has none.
pub(crate) fn same_salt(ours: ItemText<'_>, theirs: ItemText<'_>) -> Option<bool> {
    let [ours, theirs] = [ours, theirs].map(|item| item.original()?.salt());
    Some(ours? == theirs?)
}

/// How the versions of our items compare with theirs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Versions {
    /// Some item is not the same in both, or is in only one.
    pub(crate) differ: bool,
    pub(crate) has_higher: bool,
    pub(crate) has_lower: bool,
}

impl Versions {
    pub(crate) fn of(ours: &Contents, theirs: &Contents) -> Self {
        let mut versions = Self::default();
        for (kind, key) in ours.differences(theirs) {
            versions.differ = true;
            let [Some(ours), Some(theirs)] =
                [ours, theirs].map(|it| it.text_of(kind, key.as_str())?.original())
            else {
                continue;
            };
            let found = match ours.version.cmp(&theirs.version) {
                Ordering::Greater => &mut versions.has_higher,
                Ordering::Less => &mut versions.has_lower,
                Ordering::Equal => continue,
            };
            *found = *found || compare_items(ours, theirs).is_some();
        }
        versions
    }

    /// `None` unless some versions differ, and all of those point one way.
    pub(crate) fn order(self) -> Option<Ordering> {
        Some(self.has_higher.cmp(&self.has_lower)).filter(|order| order.is_ne())
    }
}

/// Orders copies of the flags where neither versions nor ages do. Overrides lie over them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Rank {
    Nothing,
    /// A flag file that is an initializer, or is listed after another synchronizer, here or at a
    /// relay. Any other copy takes its place.
    LastResort,
    Cache,
    Store,
    /// The flags of any other source.
    Live,
}

/// The age and rank of a copy, which decide where its versions do not.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Recency {
    /// How long ago it was heard from the flag service, if that is known.
    pub(crate) age: Option<Duration>,
    pub(crate) rank: Rank,
}

/// Whether the copy that has just arrived takes the place of the one that is held.
pub(crate) fn is_newer(versions: Versions, incoming: Recency, held: Recency) -> bool {
    let ages = incoming.age.zip(held.age);
    let by_age = ages.map_or(Ordering::Equal, |(incoming, held)| held.cmp(&incoming));
    let order = versions.order().unwrap_or(by_age);
    order.then(incoming.rank.cmp(&held.rank)).is_ge()
}
