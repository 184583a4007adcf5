//! The service's data as it was received, for whatever writes it out.
//!
//! Commits are folded in here and writers copy from here at their own pace, so a slow disk or
//! store never holds back an update, and never makes a queue grow.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;
use serde_json::value::{RawValue, to_raw_value};
use tokio::sync::watch;

use crate::model::{Change, ChangeSet, Effect, ItemKind, tombstone};
use crate::sdk_key::SdkKey;

pub(crate) type Items = BTreeMap<(ItemKind, Arc<str>), Arc<RawValue>>;

#[derive(Debug, Default)]
pub(crate) struct Archive {
    state: Mutex<State>,
    touched: watch::Sender<()>,
}

#[derive(Debug, Default)]
struct State {
    contents: Option<Contents>,
    /// The contents are what memory holds. Not so after file data or a change of key.
    is_following: bool,
    /// A source has vouched for the contents. Not so while they are only the cache file's.
    is_vouched_for: bool,
    /// The changes since a store was last given the contents. `None` if it needs them all, or if
    /// there is no store.
    unstored: Option<Items>,
}

#[derive(Clone, Debug)]
pub(super) struct Contents {
    pub(super) items: Items,
    pub(super) selector: Option<String>,
    pub(super) key: SdkKey,
    pub(super) stamp: Stamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Stamp {
    pub(super) revision: u64,
    pub(super) confirmed_at: SystemTime,
}

/// What a persistent store has not been given yet.
#[derive(Debug)]
pub(crate) enum Unstored {
    Everything(Items),
    /// With a tombstone for each deletion.
    Changes(Items),
}

impl Archive {
    /// Starts from what the cache file held.
    pub(super) fn restore(&self, contents: Contents) {
        let mut state = self.state.lock();
        (state.contents, state.is_following) = (Some(contents), true);
    }

    pub(crate) fn record(&self, changes: ChangeSet, key: SdkKey) {
        let state = &mut *self.state.lock();
        if !(changes.replaces_all || state.is_following) {
            return;
        }
        let earlier = state.contents.take();
        let revision = earlier
            .as_ref()
            .map_or(0, |contents| contents.stamp.revision + 1);
        let mut items = earlier.map(|contents| contents.items).unwrap_or_default();
        if changes.replaces_all {
            items.clear();
            state.unstored = None;
        }
        for change in changes.changes {
            apply(change, &mut items, state.unstored.as_mut());
        }
        let stamp = Stamp {
            revision,
            confirmed_at: SystemTime::now(),
        };
        state.contents = Some(Contents {
            items,
            selector: changes.selector,
            key,
            stamp,
        });
        (state.is_following, state.is_vouched_for) = (true, true);
        self.touched.send_replace(());
    }

    pub(crate) fn confirm(&self) {
        let state = &mut *self.state.lock();
        if let Some(contents) = state.contents.as_mut().filter(|_| state.is_following) {
            contents.stamp.confirmed_at = SystemTime::now();
            state.is_vouched_for = true;
            self.touched.send_replace(());
        }
    }

    /// Keeps the contents as they are until the next full set.
    pub(crate) fn stop_following(&self) {
        self.state.lock().is_following = false;
    }

    /// Whether the contents are what memory holds.
    pub(crate) fn is_following(&self) -> bool {
        self.state.lock().is_following
    }

    /// Wakes its holder after each commit or confirmation.
    pub(crate) fn subscribe(&self) -> watch::Receiver<()> {
        self.touched.subscribe()
    }

    /// Whether there are contents that a store may be given.
    pub(crate) fn is_vouched_for(&self) -> bool {
        self.state.lock().is_vouched_for
    }

    pub(crate) fn take_unstored(&self) -> Unstored {
        let mut state = self.state.lock();
        let everything = |state: &State| {
            state
                .contents
                .as_ref()
                .map(|contents| contents.items.clone())
        };
        match state.unstored.replace(Items::new()) {
            Some(changes) => Unstored::Changes(changes),
            None => Unstored::Everything(everything(&state).unwrap_or_default()),
        }
    }

    pub(crate) fn mark_unstored(&self) {
        self.state.lock().unstored = None;
    }

    pub(super) fn stamp(&self) -> Option<Stamp> {
        Some(self.state.lock().contents.as_ref()?.stamp)
    }

    pub(super) fn contents(&self) -> Option<Contents> {
        self.state.lock().contents.clone()
    }
}

fn apply(Change { kind, key, effect }: Change, items: &mut Items, unstored: Option<&mut Items>) {
    let id = (kind, Arc::from(key));
    let json: Arc<RawValue> = match effect {
        Effect::Put(json) => {
            let json = Arc::from(json);
            items.insert(id.clone(), Arc::clone(&json));
            json
        }
        Effect::Delete { version } => {
            items.remove(&id);
            to_raw_value(&tombstone(&id.1, version))
                .unwrap_or_default()
                .into()
        }
    };
    if let Some(changes) = unstored {
        changes.insert(id, json);
    }
}
