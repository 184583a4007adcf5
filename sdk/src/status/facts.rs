//! The one place where the status is derived. Nothing here changes merely because time passes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use super::{Inputs, LastError, Mode, State, StoreStatus};
use crate::data_system::{Activity, Outlook, Plan, SourceState};
use crate::dataset::{Dataset, Freshness, Origin, Rank, Undecodable};
use crate::error::SourceError;
use crate::runtime::Moment;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Facts {
    pub(crate) state: State,
    pub(super) since: SystemTime,
    pub(crate) is_ready: bool,
    /// The freshness is that of flags which are this key's, and that somebody has vouched for.
    pub(crate) is_confirmed: bool,
    pub(super) last_error: Option<LastError>,
    pub(super) origin: Option<Origin>,
    pub(crate) freshness: Freshness,
    pub(crate) plan: Plan,
    pub(super) undecodable: Arc<[Undecodable]>,
    pub(super) store: Option<StoreStatus>,
    pub(crate) awaits_store: bool,
    pub(super) has_background_work: bool,
    /// How many there have been, by source.
    pub(crate) failures: BTreeMap<Arc<str>, u64>,
}

impl Facts {
    pub(super) fn derive(inputs: &Inputs, dataset: &Dataset, before: Option<&Self>) -> Self {
        let served = dataset.load();
        let provenance = &served.provenance;
        let is_live = served.has_live_source;
        let reads_failing = inputs.store.is_some_and(|store| store.reads_failing);
        let (state, is_ready, is_confirmed) = match &inputs.mode {
            Mode::Sources(activity) => {
                let is_for_this_key = !is_live || provenance.key == dataset.key();
                let state = state_of_sources(activity, is_live, is_for_this_key);
                (state, activity.is_ready, is_live && is_for_this_key)
            }
            Mode::StoreAlone { has_answered } => {
                let is_ready = *has_answered || provenance.rank == Rank::Store;
                let state = match (is_ready, reads_failing) {
                    (true, true) => State::Interrupted,
                    (true, false) if provenance.rank == Rank::Store => State::Valid,
                    _ => State::Initializing,
                };
                (state, is_ready, is_ready)
            }
            Mode::Fixed => (State::Valid, true, true),
            Mode::CacheAlone => (State::Interrupted, true, true),
        };
        let is_streaming = provenance.freshness == Freshness::Live;
        let unchanged = before.filter(|before| before.state == state);
        Self {
            state,
            since: unchanged.map_or_else(|| dataset.clock().moment().date, |before| before.since),
            is_ready,
            is_confirmed,
            last_error: inputs.last_error.clone(),
            origin: provenance.origin.clone(),
            freshness: provenance.freshness,
            plan: plan(inputs),
            undecodable: Arc::clone(&provenance.undecodable),
            store: inputs.store.map(|store| StoreStatus {
                reads_failing: reads_failing && !is_streaming,
                ..store
            }),
            awaits_store: inputs.awaits_store && !is_live,
            has_background_work: !matches!(inputs.mode, Mode::Fixed),
            failures: inputs.failures.clone(),
        }
    }

    /// These facts once updates have stopped for good, and why if that was not asked for.
    pub(super) fn stopped(mut self, cause: Option<&str>, now: Moment) -> Self {
        (self.state, self.since) = (State::Off, now.date);
        self.has_background_work = false;
        if self.freshness == Freshness::Live {
            self.freshness = Freshness::as_of(now);
        }
        if let Some(cause) = cause {
            self.last_error = Some(LastError {
                source: "client".into(),
                error: SourceError::terminal(cause),
                time: now.date,
            });
        }
        let plan = &mut self.plan;
        (plan.directed_until, plan.outlook) = (None, Outlook::Idle);
        for source in plan.synchronizers.iter_mut().chain(&mut plan.fdv1_fallback) {
            (source.state, source.next_attempt) = (SourceState::Available, None);
        }
        self
    }
}

fn state_of_sources(activity: &Activity, is_live: bool, is_for_this_key: bool) -> State {
    if !activity.is_ready {
        State::Initializing
    } else if activity.is_failing || !is_for_this_key {
        State::Interrupted
    } else if is_live || activity.plan.outlook == Outlook::Idle {
        State::Valid
    } else {
        // A last resort is served, and better sources are still to be heard from.
        State::Initializing
    }
}

fn plan(inputs: &Inputs) -> Plan {
    let Mode::Sources(activity) = &inputs.mode else {
        return Plan::default();
    };
    let mut plan = activity.plan.clone();
    // A `ready` on the line after a retry must not give up on parks that are about to end.
    if activity.restarts < inputs.restarts_asked {
        plan.outlook = Outlook::Trying;
    }
    plan
}
