//! What the rest of the client tells the status, and what it remembers of that.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{LastError, StoreStatus};
use crate::data_system::{Activity, Incident};
use crate::error::SourceError;
use crate::runtime::Moment;
use crate::stores::StoreReport;

#[derive(Debug)]
pub(crate) enum StatusEvent {
    Schedule(Activity, Vec<Incident>),
    /// The application has asked for a retry, or changed the key. The schedule has yet to hear.
    RestartAsked,
    /// The dataset has what the files said at the start.
    Started {
        has_store: bool,
    },
    /// The dataset knows which items are undecodable.
    Audited,
    Store(StoreReport),
    BadOverrides(SourceError),
    /// Updates have stopped for good, and why if that was not asked for.
    Stopped(Option<&'static str>),
}

/// What keeps a client's flags current.
#[derive(Clone, Debug)]
pub(crate) enum Mode {
    Sources(Activity),
    StoreAlone {
        has_answered: bool,
    },
    /// Nothing does: there is only the cache file.
    CacheAlone,
    /// They are meant to stay as they are, offline or in a test.
    Fixed,
}

#[derive(Debug)]
pub(super) struct Inputs {
    pub(super) mode: Mode,
    pub(super) last_error: Option<LastError>,
    pub(super) restarts_asked: u64,
    pub(super) store: Option<StoreStatus>,
    /// There is a store, and it has neither answered nor failed yet.
    pub(super) awaits_store: bool,
    /// How many there have been, by source.
    pub(super) failures: BTreeMap<Arc<str>, u64>,
}

impl Inputs {
    pub(super) fn new(mode: Mode) -> Self {
        Self {
            mode,
            last_error: None,
            restarts_asked: 0,
            store: None,
            awaits_store: false,
            failures: BTreeMap::new(),
        }
    }

    pub(super) fn apply(&mut self, event: &StatusEvent, now: Moment) {
        match (event, &mut self.mode) {
            (StatusEvent::Schedule(latest, _), Mode::Sources(activity)) => {
                activity.clone_from(latest)
            }
            (StatusEvent::RestartAsked, _) => self.restarts_asked += 1,
            (StatusEvent::Started { has_store }, _) => {
                self.store = has_store.then(StoreStatus::default);
                self.awaits_store = *has_store;
            }
            (
                StatusEvent::Store(StoreReport::Readable | StoreReport::Empty(_)),
                Mode::StoreAlone { has_answered },
            ) => *has_answered = true,
            _ => {}
        }
        if let (StatusEvent::Store(report), Some(store)) = (event, &mut self.store) {
            store.apply(report);
            self.awaits_store &= !matches!(
                report,
                StoreReport::Readable | StoreReport::Empty(_) | StoreReport::Unreadable(_)
            );
        }
        for (source, error) in event.failures() {
            *self.failures.entry(source.into()).or_default() += 1;
            self.last_error = Some(LastError {
                source: source.into(),
                error: error.clone(),
                time: now.date,
            });
        }
    }
}

impl StatusEvent {
    fn failures(&self) -> Vec<(&str, &SourceError)> {
        match self {
            Self::Schedule(_, incidents) => {
                Vec::from_iter(incidents.iter().map(|each| (&*each.source, &each.error)))
            }
            Self::Store(
                StoreReport::Empty(error)
                | StoreReport::Unreadable(error)
                | StoreReport::Unwritable(error),
            ) => {
                vec![("store", error)]
            }
            Self::Store(StoreReport::CacheFailed(error)) => vec![("cache", error)],
            Self::BadOverrides(error) => vec![("overrides", error)],
            Self::Store(StoreReport::Readable | StoreReport::Unchanged | StoreReport::Writable)
            | Self::RestartAsked
            | Self::Started { .. }
            | Self::Audited
            | Self::Stopped(_) => Vec::new(),
        }
    }
}
