//! The flags in memory: immutable snapshots, swapped atomically.
//!
//! Readers never wait. An update costs what it changes, since each snapshot shares the rest with
//! the one before.

mod dependents;
mod listeners;
mod snapshot;
#[cfg(test)]
mod tests;
mod trie;
mod update;

use std::fmt;
use std::sync::Arc;

use arc_swap::{ArcSwap, Guard};

use crate::change_set::ChangeSet;
use crate::model::Key;
pub(crate) use listeners::{Listeners, Subscription};
use snapshot::{Contents, Retire};
pub(crate) use snapshot::{Retired, Snapshot};

pub(crate) struct Store {
    current: ArcSwap<Snapshot>,
    listeners: Listeners,
    retire: Retire,
}

/// A compiled update, ready to be committed. Dropping it instead changes nothing.
#[derive(Debug)]
#[must_use]
pub(crate) struct Prepared {
    snapshot: Arc<Snapshot>,
    affected: Vec<Key>,
}

impl Store {
    /// `retire` gets each snapshot's contents from whichever thread lets go of it last, so that it
    /// can have them freed elsewhere. It must not block.
    pub(crate) fn new(retire: impl Fn(Retired) + Send + Sync + 'static) -> Self {
        let empty = Snapshot {
            contents: Contents::default(),
            retire: None,
        };
        Self {
            current: ArcSwap::from_pointee(empty),
            listeners: Listeners::default(),
            retire: Arc::new(retire),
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
        let (contents, affected) = update::apply(&self.snapshot().contents, changes);
        let retire = Some(Arc::clone(&self.retire));
        Prepared {
            snapshot: Arc::new(Snapshot { contents, retire }),
            affected,
        }
    }

    /// Shows an update to readers, and then tells listeners.
    pub(crate) fn commit(&self, Prepared { snapshot, affected }: Prepared) {
        self.current.store(Arc::clone(&snapshot));
        self.listeners.notify(affected, &snapshot);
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
