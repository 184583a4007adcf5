//! The changes that led to a revision, as far back as a caller can be sent them alone.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use bytes::Bytes;
use flagkeel::sources::ItemKind;

use super::Protocol;
use super::catalog::{Catalog, Item};
use crate::relay::config::Limits;

/// Past this many tombstones, streams are sent all the flags, and so forget their own tombstones.
const MAX_TOMBSTONES: usize = 10_000;

pub(super) type Versions = BTreeMap<(ItemKind, String), u64>;

/// The way from one revision to the next.
pub(super) struct Step {
    pub(super) from_selector: Arc<str>,
    pub(super) from_digest: u128,
    /// The items that were put or deleted.
    pub(super) touched: Versions,
    pub(super) fdv1: Bytes,
    pub(super) fdv2: Bytes,
}

impl Step {
    pub(super) fn events(&self, protocol: Protocol) -> Bytes {
        match protocol {
            Protocol::Fdv1 => self.fdv1.clone(),
            Protocol::Fdv2 => self.fdv2.clone(),
        }
    }

    fn size(&self) -> usize {
        self.fdv1.len() + self.fdv2.len()
    }
}

#[derive(Clone, Default)]
pub(super) struct History {
    /// Oldest first.
    pub(super) steps: VecDeque<Arc<Step>>,
    bytes: usize,
    /// The deletions that an SDK may remember, however long ago they were.
    tombstones: Arc<Versions>,
}

impl History {
    /// Whether every SDK would take these changes. Most ignore one whose version does not rise.
    pub(super) fn can_take(&self, changes: &[(Option<Item>, Item)], next: &Catalog) -> bool {
        let rises = |(before, after): &(Option<Item>, Item)| {
            // An SDK may remember a deletion from before a restart, or from another replica.
            if before.is_none() && !next.has_lasting_version(after) {
                return false;
            }
            // An SDK's store may hold a higher version that another replica gave.
            if before.iter().chain([after]).any(|it| it.mark().is_some())
                && !before.is_some_and(|it| it.is_same_override(*after))
            {
                return false;
            }
            let deleted = || {
                self.tombstones
                    .get(&(after.kind, after.key.into()))
                    .copied()
            };
            before.map(|held| held.version).or_else(deleted) < Some(after.version)
        };
        self.tombstones.len() < MAX_TOMBSTONES && changes.iter().all(rises)
    }

    pub(super) fn with(&self, step: Step, changes: &[Item], limits: &Limits) -> Self {
        let mut next = self.clone();
        for deletion in changes.iter().filter(|item| item.json.is_none()) {
            let id = (deletion.kind, deletion.key.into());
            Arc::make_mut(&mut next.tombstones).insert(id, deletion.version);
        }
        next.bytes += step.size();
        next.steps.push_back(Arc::new(step));
        while (next.steps.len() > limits.history_updates || next.bytes > limits.history_bytes)
            && let Some(oldest) = next.steps.pop_front()
        {
            next.bytes -= oldest.size();
        }
        next
    }

    /// About the most that the last `steps` can take up as one transfer.
    pub(super) fn bytes_of_last(&self, steps: usize) -> usize {
        let steps = self.steps.iter().rev().take(steps);
        steps.map(|step| step.fdv2.len()).sum()
    }

    /// The latest version of each item that the last `steps` have touched.
    pub(super) fn touched_in_last(&self, steps: usize) -> Versions {
        let steps = self
            .steps
            .iter()
            .skip(self.steps.len().saturating_sub(steps));
        let mut touched = Versions::new();
        steps.for_each(|step| touched.extend(step.touched.clone()));
        touched
    }
}
