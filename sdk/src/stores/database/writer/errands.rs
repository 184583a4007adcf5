//! A writer's requests to the store: look, do the chore that is due, and stamp the record.

use std::sync::Arc;

use super::course::{Chore, Course, Sight};
use super::goal::Goal;
use super::pacing::Pacing;
use super::stamp::Stamp;
use super::standings::{Authority, Differences, Mending};
use crate::callback::Callback;
use crate::error::SourceError;
use crate::retry::Jitter;
use crate::runtime::{Clock, compute};
use crate::stores::database::DynFlagStore;
use crate::stores::database::flag_store::swapped;
use crate::stores::database::record::Record;
use crate::stores::store_report::store_error;
use crate::stores::{StoredItem, Swap};

/// How often a write is tried at once while other writers get in between.
const TRIES: usize = 4;
/// So many refills in a row mean that the store has no room.
const REFILLS_TO_REPORT: u32 = 3;

#[derive(Debug)]
pub(super) struct Errands {
    store: Callback<dyn DynFlagStore>,
    clock: Clock,
    /// Tells this writer's confirmations from the others'.
    id: u64,
    course: Course,
    /// The record as it was last read or written. Of a store that keeps none, it is the only one.
    record: Option<Record>,
    text: Option<String>,
    /// Kept apart, so that a kill switch does not wait for the next try of an audit.
    small_failures: Pacing,
    bulk_failures: Pacing,
    refills: Pacing,
    /// What a failure of the chore under way would cost to try again.
    bytes_at_stake: usize,
}

impl Errands {
    pub(super) fn new(store: Callback<dyn DynFlagStore>, clock: Clock, mut jitter: Jitter) -> Self {
        Self {
            store,
            clock,
            id: jitter.number(),
            course: Course::default(),
            record: None,
            text: None,
            small_failures: Pacing::new(jitter.fork()),
            bulk_failures: Pacing::new(jitter.fork()),
            refills: Pacing::new(jitter),
            bytes_at_stake: 0,
        }
    }

    pub(super) fn end_pause(&mut self) {
        self.small_failures.clear();
        self.bulk_failures.clear();
    }

    fn failures_of(&mut self, chore: Chore) -> &mut Pacing {
        match chore.is_bulk() {
            true => &mut self.bulk_failures,
            false => &mut self.small_failures,
        }
    }

    /// Returns whether the store is now known to be well.
    pub(super) async fn run(&mut self, goal: &mut Arc<Goal>) -> Result<bool, SourceError> {
        for _ in 0..TRIES {
            let sight = self.look().await?;
            let is_a_refill = sight.has_lost_items() && goal.last_agreed().is_some();
            if is_a_refill && self.refills.is_pausing(self.clock.now()) {
                return match self.refills.setbacks() >= REFILLS_TO_REPORT {
                    true => Err(store_error(
                        "it keeps losing what is written, and may be out of memory",
                    )),
                    false => Ok(false),
                };
            }
            self.bytes_at_stake = 0;
            let chore = self.course.chore(&sight, goal, self.clock.moment());
            let now = self.clock.now();
            if self.failures_of(chore).is_pausing(now) {
                return Ok(false);
            }
            let outcome = self.perform(chore, sight, goal).await;
            let (bytes, now) = (self.bytes_at_stake, self.clock.now());
            if !outcome.inspect_err(|_| self.failures_of(chore).set_back(bytes, now))? {
                continue;
            }
            self.failures_of(chore).clear();
            if is_a_refill && chore != Chore::Wait {
                self.refills.set_back(bytes, now);
            }
            return self
                .check_dispute()
                .map(|()| !is_a_refill && !self.course.owes_audit);
        }
        Ok(false)
    }

    fn check_dispute(&self) -> Result<(), SourceError> {
        match self.course.lasting_dispute(self.clock.moment()) {
            Some((kind, key)) => Err(store_error(format_args!(
                "it has items that may be newer than this client's, such as the {kind} {key:?}; \
                 if they are wrong, empty the store and it will be filled again"
            ))),
            None => Ok(()),
        }
    }

    async fn look(&mut self) -> Result<Sight, SourceError> {
        let Some(survey) = self.store.survey().await? else {
            return Ok(Sight {
                is_initialized: self.store.is_initialized().await?,
                counts: None,
                text: None,
                record: self.record.clone(),
                is_shared: false,
            });
        };
        if survey.record != self.text {
            let record = survey.record.as_deref().and_then(Record::parse);
            if let Some(record) = &record {
                self.course
                    .note_record(self.record.as_ref(), record, self.clock.now());
            }
            (self.record, self.text) = (record, survey.record.clone());
        }
        Ok(Sight {
            is_initialized: survey.is_initialized,
            counts: survey.counts,
            record: self.record.clone(),
            text: survey.record,
            is_shared: true,
        })
    }

    /// Returns false if another writer got in between.
    async fn perform(
        &mut self,
        chore: Chore,
        mut sight: Sight,
        goal: &mut Arc<Goal>,
    ) -> Result<bool, SourceError> {
        let stamp = match chore {
            Chore::Wait => return Ok(true),
            Chore::Vouch => Some(Stamp::agreeing()),
            Chore::Attend => Some(Stamp::marking_mixed()),
            Chore::WriteChanges => self.write_changes(&mut sight, goal).await?,
            Chore::RoutineAudit => {
                let claim = Stamp {
                    is_an_audit: true,
                    ..Stamp::agreeing()
                };
                if !self.stamp(&claim, &mut sight, goal).await? {
                    return Ok(true);
                }
                self.audit(&mut sight, goal, false).await?
            }
            Chore::Audit | Chore::Fill => {
                self.audit(&mut sight, goal, chore == Chore::Fill).await?
            }
        };
        let Some(stamp) = stamp else {
            return Ok(false);
        };
        let basis = [sight.digest(), Some(goal.census.digest)];
        for _ in 0..TRIES {
            if self.stamp(&stamp, &mut sight, goal).await? {
                if stamp.agrees {
                    Arc::make_mut(goal).settle();
                    self.course.note_agreement();
                }
                return Ok(true);
            }
            sight = self.look().await?;
            if !basis.contains(&sight.digest()) {
                break;
            }
        }
        Ok(false)
    }

    async fn write_changes(
        &mut self,
        sight: &mut Sight,
        goal: &mut Arc<Goal>,
    ) -> Result<Option<Stamp>, SourceError> {
        let keys: Vec<_> = goal.unsettled_keys().cloned().collect();
        let stored = self.store.get_many(&keys).await?;
        let found = Differences::of_keys(keys.into_iter().zip(stored), goal);
        let mending = found.mending(self.course.authority_over_changes());
        self.bytes_at_stake = size_of_all(&mending.swaps);
        if !self.swap(&mending.swaps, sight, goal).await? {
            return Ok(None);
        }
        Ok(Some(self.conclude(mending, false, sight, goal)))
    }

    async fn audit(
        &mut self,
        sight: &mut Sight,
        goal: &mut Arc<Goal>,
        is_blind: bool,
    ) -> Result<Option<Stamp>, SourceError> {
        self.course.begin_audit();
        self.bytes_at_stake = goal.contents().byte_size();
        let stored = match is_blind {
            true => Vec::new(),
            false => self.store.get_all().await?,
        };
        let (found, stored) = self.compare(stored, Arc::clone(goal)).await;
        let is_as_recorded = sight.digest() == Some(found.census.digest);
        let authority = self
            .course
            .authority(&found, sight, goal, self.clock.moment());
        let mending = found.mending(authority);
        if !sight.is_initialized {
            let items = swapped(stored, &mending.swaps).unwrap_or_default();
            self.store.replace_all(&items).await?;
        } else if !self.swap(&mending.swaps, sight, goal).await? {
            return Ok(None);
        }
        let is_as_recorded = is_as_recorded && mending.swaps.is_empty();
        let is_exact = mending.is_exact;
        let mut stamp = self.conclude(mending, is_as_recorded, sight, goal);
        self.course.end_audit(is_exact, self.clock.moment());
        stamp.is_a_guess = authority != Authority::Everything;
        if stamp.agrees {
            (stamp.is_mixed, stamp.is_an_audit) = (Some(!is_exact), true);
        }
        Ok(Some(stamp))
    }

    async fn swap(
        &mut self,
        swaps: &[Swap],
        sight: &mut Sight,
        goal: &Goal,
    ) -> Result<bool, SourceError> {
        if swaps.is_empty() {
            return Ok(true);
        }
        let notice = Stamp {
            begins_writing: true,
            ..Stamp::default()
        };
        // If another writer gets in between, there is one to finish what this one leaves.
        self.stamp(&notice, sight, goal).await?;
        self.store.swap(swaps).await
    }

    async fn compare(
        &self,
        stored: Vec<StoredItem>,
        goal: Arc<Goal>,
    ) -> (Differences, Vec<StoredItem>) {
        let theirs = stored.iter().map(|item| item.json.len()).sum::<usize>();
        let compare = move || (Differences::of_all(&stored, &goal), stored);
        compute(self.bytes_at_stake + theirs, compare).await
    }

    fn conclude(
        &mut self,
        mending: Mending,
        is_as_recorded: bool,
        sight: &Sight,
        goal: &mut Arc<Goal>,
    ) -> Stamp {
        let Some(example) = mending.disputed.first().cloned() else {
            let written = mending.swaps.into_iter().map(|swap| (swap.kind, swap.key));
            return Stamp {
                is_mixed: (!mending.is_exact).then_some(true),
                keys: written.chain(goal.unsettled_keys().cloned()).collect(),
                rewinds: mending.rewinds,
                ..Stamp::agreeing()
            };
        };
        Arc::make_mut(goal).dispute(mending.disputed);
        let now = self.clock.moment();
        self.course
            .note_dispute(example, is_as_recorded, sight, goal, now);
        Stamp::default()
    }

    /// Returns false if another writer has set the record since `sight`.
    async fn stamp(
        &mut self,
        stamp: &Stamp,
        sight: &mut Sight,
        goal: &Goal,
    ) -> Result<bool, SourceError> {
        let Some(record) = stamp.onto(sight, goal, self.id, self.clock.moment()) else {
            return Ok(true);
        };
        if sight.is_shared {
            let text = record.text();
            if !self.store.swap_record(sight.text.as_deref(), &text).await? {
                return Ok(false);
            }
            (self.text, sight.text) = (Some(text.clone()), Some(text));
        }
        (self.record, sight.record) = (Some(record.clone()), Some(record));
        Ok(true)
    }
}

fn size_of_all(swaps: &[Swap]) -> usize {
    let texts = swaps.iter().filter_map(|swap| swap.json.as_ref());
    texts.map(String::len).sum()
}
