//! How a store's items differ from a writer's, and which of them it may write. No I/O.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::Value;

use super::goal::{Form, Goal};
use crate::model::{ItemKind, ItemText, tombstone};
use crate::stores::database::census::{Census, StoreKey};
use crate::stores::{StoredItem, Swap};

/// How a stored item stands to the writer's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Standing {
    /// Its version is lower.
    Behind,
    /// It is a form that the writer has seen replaced, though its version is no lower.
    Superseded,
    Missing,
    /// Its version is higher.
    Ahead,
    /// It has the same version and another text, as when another SDK has written it.
    Twin,
    /// The writer has no such item, and does not know why.
    Extra,
    /// One of the two was deleted and perhaps made again, so their versions say nothing.
    Unclear,
}

/// How much a writer may change where versions do not decide.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Authority {
    /// An item has begun again since the writer last heard, so not even versions can be believed.
    Nothing,
    /// The store's flags are the newer.
    Yield,
    /// There is no telling. An item is still better than none.
    FillGaps,
    /// The store had the writer's earlier flags, and these keys are what has changed.
    OwnChanges,
    /// The writer's flags are the newer.
    Everything,
}

impl Authority {
    fn allows(self, standing: Standing) -> bool {
        match standing {
            _ if self == Self::Nothing => false,
            Standing::Behind | Standing::Superseded => true,
            Standing::Missing => self != Self::Yield,
            Standing::Twin | Standing::Extra | Standing::Unclear => {
                matches!(self, Self::OwnChanges | Self::Everything)
            }
            Standing::Ahead => false,
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Differences {
    differences: Vec<(Standing, Swap)>,
    /// That of the stored items which were compared.
    pub(super) census: Census,
}

/// What to write, and what is left different afterwards.
#[derive(Debug, Default)]
pub(super) struct Mending {
    /// Segments come before flags, and removals last, for readers that see them one by one.
    pub(super) swaps: Vec<Swap>,
    /// Keys under which the store may have something newer. Those with a higher version are first.
    pub(super) disputed: Vec<StoreKey>,
    /// Whether nothing is left different at all.
    pub(super) is_exact: bool,
    /// Whether an item begins again at a lower version.
    pub(super) rewinds: bool,
}

impl Differences {
    /// Compares what is stored under some keys.
    pub(super) fn of_keys(
        stored: impl IntoIterator<Item = (StoreKey, Option<String>)>,
        goal: &Goal,
    ) -> Self {
        let mut differences = Self::default();
        for (id, held) in stored {
            differences.add(id, held, goal);
        }
        differences
    }

    /// Compares a whole store.
    pub(super) fn of_all(stored: &[StoredItem], goal: &Goal) -> Self {
        let found: BTreeSet<_> = stored.iter().map(|item| (item.kind, &*item.key)).collect();
        let absent: BTreeSet<_> = goal.keys().filter(|id| !found.contains(id)).collect();
        let absent = absent
            .into_iter()
            .map(|(kind, key)| ((kind, key.to_owned()), None));
        let present = stored
            .iter()
            .map(|item| ((item.kind, item.key.clone()), Some(item.json.clone())));
        Self::of_keys(present.chain(absent), goal)
    }

    fn add(&mut self, id: StoreKey, held: Option<String>, goal: &Goal) {
        let ours = goal.wanted(&id);
        let theirs = held.as_deref().map(|json| match ours {
            Some(ours) if ours.json == json => ours,
            _ => Marks::of(json).text(&id, json),
        });
        theirs.into_iter().for_each(|text| self.census.add(text));
        if let Some(standing) = standing_of(theirs, ours, goal.earlier_forms(&id)) {
            let json = ours.map(|text| match text.is_deleted {
                true => tombstone(text.key, text.version).to_string(),
                false => text.json.to_owned(),
            });
            let (kind, key) = id;
            let swap = Swap {
                kind,
                key,
                held,
                json,
            };
            self.differences.push((standing, swap));
        }
    }

    pub(super) fn has(&self, standing: Standing) -> bool {
        self.differences.iter().any(|(found, _)| *found == standing)
    }

    pub(super) fn mending(mut self, authority: Authority) -> Mending {
        self.differences
            .sort_by_key(|(standing, _)| *standing != Standing::Ahead);
        let mut mending = Mending {
            is_exact: true,
            ..Mending::default()
        };
        for (standing, swap) in self.differences {
            if authority.allows(standing) {
                let version = |json: &Option<String>| Some(Marks::of(json.as_ref()?).version());
                let versions =
                    version(&swap.held).and_then(|old| Some((old, version(&swap.json)?)));
                mending.rewinds |= versions.is_some_and(|(old, new)| new < old);
                mending.swaps.push(swap);
                continue;
            }
            mending.is_exact = false;
            let is_harmless = matches!(standing, Standing::Twin | Standing::Extra);
            if !is_harmless || matches!(authority, Authority::Nothing | Authority::Yield) {
                mending.disputed.push((swap.kind, swap.key));
            }
        }
        let order = |swap: &Swap| (swap.json.is_none(), swap.kind == ItemKind::Flag);
        mending.swaps.sort_by_key(order);
        mending
    }
}

/// `None` if there is nothing to write.
fn standing_of(
    theirs: Option<ItemText<'_>>,
    ours: Option<ItemText<'_>>,
    earlier: &[Form],
) -> Option<Standing> {
    let Some(theirs) = theirs else {
        return ours.map(|_| Standing::Missing);
    };
    let is_superseded = || earlier.contains(&Form::of(theirs));
    let Some(ours) = ours else {
        return match theirs.is_deleted {
            true => None,
            false if is_superseded() => Some(Standing::Superseded),
            false => Some(Standing::Extra),
        };
    };
    let order = theirs.version.cmp(&ours.version);
    if theirs.is_deleted && ours.is_deleted {
        return order.is_lt().then_some(Standing::Missing);
    }
    if theirs.json == ours.json {
        return None;
    }
    Some(match order {
        _ if is_superseded() => Standing::Superseded,
        _ if are_two_lives(theirs.json, ours.json) => Standing::Unclear,
        Ordering::Less => Standing::Behind,
        _ if theirs.is_deleted => Standing::Unclear,
        Ordering::Equal if ours.is_deleted => Standing::Unclear,
        Ordering::Equal => Standing::Twin,
        Ordering::Greater => Standing::Ahead,
    })
}

/// The service draws an item's salt when it is made, in each environment.
fn are_two_lives(one: &str, other: &str) -> bool {
    let salts = [one, other].map(|json| Marks::of(json).salt);
    let [one, other] = salts
        .each_ref()
        .map(|salt| salt.as_str().unwrap_or_default());
    !one.is_empty() && !other.is_empty() && one != other
}

/// What an item's JSON says of its place in time. A member of the wrong type says nothing.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Marks {
    version: Value,
    deleted: Value,
    salt: Value,
}

impl Marks {
    fn of(json: &str) -> Self {
        serde_json::from_str(json).unwrap_or_default()
    }

    fn version(&self) -> u64 {
        self.version.as_u64().unwrap_or(0)
    }

    fn text<'a>(&self, (kind, key): &'a StoreKey, json: &'a str) -> ItemText<'a> {
        ItemText {
            kind: *kind,
            key,
            version: self.version(),
            json,
            is_deleted: self.deleted == true,
        }
    }
}
