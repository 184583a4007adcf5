//! The flags in memory: immutable snapshots, swapped atomically.
//!
//! Readers never wait. An update costs what it changes, since each snapshot shares the rest with
//! the one before.

mod listeners;
mod overrides;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::Arc;

use arc_swap::{ArcSwap, Guard};
use parking_lot::Mutex;

use crate::logging;
use crate::model::Key;
use crate::model::{ChangeSet, ItemKind};
use crate::model::{Contents, Retire, Retired, Snapshot, apply};
pub(crate) use listeners::{Listeners, Subscription};
pub(crate) use overrides::Layer;
use overrides::Overrides;

pub(crate) struct Store {
    current: ArcSwap<Snapshot>,
    listeners: Listeners,
    retire: Retire,
    /// Also makes a commit and an edit of the overrides take turns.
    overrides: Mutex<Overrides>,
}

/// A compiled update, ready to be committed. Dropping it instead changes nothing.
#[derive(Debug)]
#[must_use]
pub(crate) struct Prepared {
    snapshot: Snapshot,
    affected: Vec<Key>,
}

impl Store {
    /// `retire` gets each snapshot's contents from whichever thread lets go of it last, so that it
    /// can have them freed elsewhere. It must not block.
    pub(crate) fn new(retire: impl Fn(Retired) + Send + Sync + 'static) -> Self {
        let empty = Snapshot {
            contents: Contents::default(),
            overrides: None,
            retire: None,
        };
        Self {
            current: ArcSwap::from_pointee(empty),
            listeners: Listeners::default(),
            retire: Arc::new(retire),
            overrides: Mutex::default(),
        }
    }

    /// Borrows the current snapshot for a moment, without writing to shared memory.
    #[inline]
    pub(crate) fn load(&self) -> Guard<Arc<Snapshot>> {
        self.current.load()
    }

    /// Returns the current snapshot, to keep.
    pub(crate) fn snapshot(&self) -> Arc<Snapshot> {
        self.current.load_full()
    }

    /// Does all the work of an update, on top of the current snapshot.
    ///
    /// There is one writer: nothing else may be committed between this and its own commit.
    pub(crate) fn prepare(&self, changes: &ChangeSet) -> Prepared {
        let (contents, affected) = apply(&self.snapshot().contents, changes);
        Prepared {
            snapshot: self.snapshot_of(contents),
            affected,
        }
    }

    /// Shows an update to readers, and then tells listeners.
    pub(crate) fn commit(
        &self,
        Prepared {
            mut snapshot,
            affected,
        }: Prepared,
    ) {
        let turn = self.overrides.lock();
        snapshot.overrides.clone_from(&self.load().overrides);
        let snapshot = Arc::new(snapshot);
        self.current.store(Arc::clone(&snapshot));
        drop(turn);
        self.listeners.notify(affected, &snapshot);
    }

    /// Changes one layer of overrides. Any thread may, at any time.
    pub(crate) fn edit_overrides(&self, layer: Layer, changes: &ChangeSet) {
        let mut overrides = self.overrides.lock();
        let keys = overrides.edit(layer, changes);
        if keys.is_empty() {
            return;
        }
        let mut snapshot = self.snapshot_of(self.load().contents.clone());
        snapshot.overrides = overrides.table();
        let snapshot = Arc::new(snapshot);
        self.current.store(Arc::clone(&snapshot));
        drop(overrides);

        let flags: Vec<_> = keys.iter().map(Key::as_str).collect();
        logging::warn!(?flags, "local overrides have changed");
        let changed: Vec<_> = keys.into_iter().map(|key| (ItemKind::Flag, key)).collect();
        self.listeners.notify(
            snapshot.contents.dependents.affected_flags(&changed),
            &snapshot,
        );
    }

    fn snapshot_of(&self, contents: Contents) -> Snapshot {
        Snapshot {
            contents,
            overrides: None,
            retire: Some(Arc::clone(&self.retire)),
        }
    }

    pub(crate) fn listeners(&self) -> &Listeners {
        &self.listeners
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Store").field(&**self.load()).finish()
    }
}
