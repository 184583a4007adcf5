//! A writer's requests to the store: look, compare, swap, and set the record.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::differences::Differences;
use super::plan::{WritePlan, looks_foreign};
use super::planner::{Action, Planner, is_lost};
use super::stamp::Stamp;
use super::target::Target;
use crate::callback::Callback;
use crate::error::SourceError;
use crate::retry::Jitter;
use crate::runtime::Clock;
use crate::stores::StoredItem;
use crate::stores::database::DynFlagStore;
use crate::stores::database::backoff::Backoff;
use crate::stores::database::record::Record;
use crate::stores::database::view::StoreView;
use crate::stores::report::store_error;

/// How often a write is tried at once while other writers get in between.
const TRIES: usize = 4;
/// So many refills in a row mean that the store has no room.
const REFILLS_TO_REPORT: u32 = 3;

#[derive(Debug)]
pub(super) struct StoreWriter {
    pub(super) store: Callback<dyn DynFlagStore>,
    pub(super) view: StoreView,
    clock: Clock,
    planner: Planner,
    /// Small writes and full comparisons back off apart, so that a kill switch does not wait.
    failures: [Backoff; 2],
    refills: Backoff,
}

impl StoreWriter {
    pub(super) fn new(store: Callback<dyn DynFlagStore>, clock: Clock, mut jitter: Jitter) -> Self {
        Self {
            store,
            view: StoreView::default(),
            clock,
            planner: Planner::new(jitter.number()),
            failures: [Backoff::new(jitter.fork()), Backoff::new(jitter.fork())],
            refills: Backoff::new(jitter),
        }
    }

    pub(super) fn end_pause(&mut self) {
        self.failures.iter_mut().for_each(Backoff::clear);
    }

    /// Returns whether the store is now known to be well.
    pub(super) async fn catch_up(&mut self, target: &mut Arc<Target>) -> Result<bool, SourceError> {
        for _ in 0..TRIES {
            self.look().await?;
            let now = self.clock.moment();
            let action = self.planner.action(&self.view, target, now);
            let is_bulk = matches!(action, Action::CompareAll | Action::Fill);
            let is_a_refill = is_bulk && is_lost(&self.view) && self.planner.has_agreed;
            if is_a_refill && self.refills.is_pausing(now.instant) {
                let cause = "it keeps losing what is written, and may be out of memory";
                let is_reported = self.refills.failures() >= REFILLS_TO_REPORT;
                return if is_reported {
                    Err(store_error(cause))
                } else {
                    Ok(false)
                };
            }
            if self.failures[usize::from(is_bulk)].is_pausing(now.instant) {
                return Ok(false);
            }
            let outcome = self.perform(action, target).await;
            let bytes = match is_bulk {
                true => target.contents.byte_size(),
                false => target.pending_bytes(),
            };
            let (failures, now) = (
                &mut self.failures[usize::from(is_bulk)],
                self.clock.moment(),
            );
            let Some(has_written) =
                outcome.inspect_err(|_| _ = failures.pause(bytes, now.instant))?
            else {
                continue;
            };
            failures.clear();
            if is_a_refill && has_written {
                self.refills.pause(bytes, now.instant);
            }
            return match self.planner.error(&self.view, target, now) {
                Some(error) => Err(store_error(error)),
                None => Ok(!is_a_refill && !self.planner.owes_comparison),
            };
        }
        Ok(false)
    }

    async fn look(&mut self) -> Result<(), SourceError> {
        if self.store.look(&mut self.view, &self.clock).await? {
            self.planner.note_other_writer(&self.view, self.clock.now());
        }
        Ok(())
    }

    /// Returns whether any item was written, or `None` if another writer got in between.
    async fn perform(
        &mut self,
        mut action: Action,
        target: &mut Arc<Target>,
    ) -> Result<Option<bool>, SourceError> {
        let revision = self.view.revision;
        let found = match action {
            Action::Wait => return Ok(Some(false)),
            Action::Vouch => {
                Arc::make_mut(target).settle();
                self.planner.has_agreed = true;
                self.set_record(target, |stamp| stamp.renewed()).await?;
                return Ok(Some(false));
            }
            Action::WriteChanges => {
                let keys = Vec::from_iter(target.pending.iter().cloned());
                let stored = self.store.get_many(&keys).await?;
                Differences::of_keys(keys.into_iter().zip(stored), target)
            }
            Action::CompareAll | Action::Fill => {
                self.planner.owes_comparison = true;
                let state = (Differences::default(), Arc::clone(target));
                let compared = self
                    .store
                    .compare_all(target.keys(), state, |it, id, held| {
                        it.0.add(id, held, &it.1);
                    });
                let found = compared.await?.0;
                if action == Action::Fill && !looks_foreign(&found, &self.view, target, false) {
                    let keys = BTreeSet::from_iter(target.keys()).into_iter();
                    Differences::of_keys(keys.map(|(kind, key)| ((kind, key.into()), None)), target)
                } else {
                    action = Action::CompareAll;
                    found
                }
            }
        };
        let is_empty = action != Action::WriteChanges && found.stored == Default::default();
        let now = self.clock.moment();
        let mut plan = self
            .planner
            .evidence(action, &self.view, target, now)
            .plan(found);
        let has_items = !plan.swaps.is_empty();
        let is_marked = self.view.is_initialized;
        if has_items || !(is_marked || plan.is_refused) {
            if !self.set_record(target, |stamp| stamp.before(&plan)).await?
                || !self.write(&mut plan, is_empty && !is_marked).await?
            {
                return Ok(None);
            }
            // The first record brings the database's clock with it.
            if !self.view.has_clock() && !is_marked {
                self.look().await?;
            }
        }
        if !self.set_record(target, |stamp| stamp.after(&plan)).await? {
            return Ok(None);
        }
        match plan.is_exact {
            true => Arc::make_mut(target).settle(),
            false if plan.is_settled && !plan.is_whole => Arc::make_mut(target).pending.clear(),
            false => {}
        }
        let now = self.clock.moment();
        self.planner
            .conclude(plan, revision, &self.view, target, now);
        Ok(Some(has_items))
    }

    /// Returns false if any item is no longer as it was read.
    async fn write(
        &mut self,
        plan: &mut WritePlan,
        replaces_all: bool,
    ) -> Result<bool, SourceError> {
        if replaces_all {
            let items = Vec::from_iter(plan.swaps.iter_mut().filter_map(|swap| {
                let (kind, key, json) = (swap.kind, swap.key.clone(), swap.json.take()?);
                Some(StoredItem { kind, key, json })
            }));
            return self.store.replace_all(&items).await.map(|()| true);
        }
        if !plan.swaps.is_empty() && !self.store.swap(&plan.swaps).await? {
            return Ok(false);
        }
        if !self.view.is_initialized {
            self.store.mark_initialized().await?;
        }
        Ok(true)
    }

    /// Sets the record that `next` gives, if any. Returns false if another writer has meanwhile
    /// made it describe other flags.
    async fn set_record(
        &mut self,
        target: &Target,
        next: impl Fn(Stamp<'_>) -> Option<Record>,
    ) -> Result<bool, SourceError> {
        let digest = self.view.digest();
        for _ in 0..TRIES {
            let (writer, view, now) = (self.planner.id, &self.view, self.clock.moment());
            let record = next(Stamp {
                writer,
                view,
                target,
                now,
            });
            let Some(record) = record.filter(|record| Some(record) != view.record.as_ref()) else {
                return Ok(true);
            };
            let text = record.text();
            if !view.keeps_record || self.store.swap_record(view.text.as_deref(), &text).await? {
                self.view.set(record, text, now);
                return Ok(true);
            }
            self.look().await?;
            if self.view.digest() != digest {
                break;
            }
        }
        Ok(false)
    }
}
