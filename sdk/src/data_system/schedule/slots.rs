//! What the schedule remembers of each source, and which source is next in line.

use std::ops::{Index, IndexMut, Range};
use std::sync::Arc;
use std::time::Duration;

use reqwest::Url;

use super::active::ActiveSource;
use super::deadlines::{Deadline, Deadlines};
use crate::data_system::{Outlook, Plan, SourceList, SourcePlan, SourceState};
use crate::dataset::Family;
use crate::error::{FailureDetail, SourceError};
use crate::retry::timers::Timers;
use crate::retry::{Doubling, Jitter, Verdict};
use crate::sources::{Pace, SourceSpec};

/// Where the first-result time and the response timeout stop doubling.
const MAX_TIMEOUT: Duration = Duration::from_secs(120);
/// Polls in a row that must succeed before a source counts as healthy again.
const HEALTHY_POLLS: u32 = 2;

#[derive(Clone, Debug)]
pub(super) struct Slots {
    /// One for each source, in the order of the [`SourceList`].
    all: Vec<Slot>,
    pub(super) synchronizers: Range<usize>,
    /// The fallback of the latest directive. It counts while `Fdv1Ttl` is set.
    pub(super) fallback: Option<usize>,
    pub(super) skips_last_resorts: bool,
    /// How often every synchronizer has been tried in vain, since the last success.
    failed_cycles: u32,
}

impl Slots {
    pub(super) fn new(list: &SourceList) -> Self {
        let synchronizers = list.synchronizers.clone();
        // With no synchronizer nothing runs by itself, so a fallback too runs once per request.
        let runs_once = |index| index < synchronizers.start || synchronizers.is_empty();
        let sources = list.sources.iter().zip(&list.fallbacks).enumerate();
        Self {
            all: sources
                .map(|(index, (source, to))| Slot::new(source.spec.clone(), runs_once(index), *to))
                .collect(),
            synchronizers,
            fallback: None,
            skips_last_resorts: false,
            failed_cycles: 0,
        }
    }

    pub(super) fn is_on_demand(&self) -> bool {
        self.synchronizers.is_empty()
    }

    pub(super) fn initializers(&self) -> Range<usize> {
        0..self.synchronizers.start
    }

    pub(super) fn only_fallback(&self) -> Range<usize> {
        self.fallback.map_or(0..0, |index| index..index + 1)
    }

    /// This slot, and every other with the same URL.
    pub(super) fn sharing_endpoint_with(&self, index: usize) -> impl Iterator<Item = usize> {
        let endpoint = &self[index].spec.endpoint;
        (0..self.all.len()).filter(move |other| {
            *other == index || (endpoint.is_some() && self[*other].spec.endpoint == *endpoint)
        })
    }

    /// The slots that may keep the flags current at present, the best first.
    pub(super) fn candidates(&self, deadlines: &Deadlines) -> impl Iterator<Item = usize> + Clone {
        let is_directed = deadlines.has(Deadline::Fdv1Ttl);
        let fallback = self.fallback.filter(|_| is_directed);
        let is_allowed = move |index: &usize| match self[*index].spec.supplier.family {
            Family::Fdv2 => !is_directed,
            Family::Fdv1 if is_directed && fallback.is_none() => false,
            _ => Some(*index) != fallback,
        };
        let listed = self.synchronizers.clone().filter(is_allowed);
        let all = fallback.into_iter().chain(listed);
        all.filter(|index| !self.is_skipped(*index))
    }

    fn is_skipped(&self, index: usize) -> bool {
        self.skips_last_resorts && self[index].is_last_resort()
    }

    pub(super) fn first_available_of(
        &self,
        round: &Range<usize>,
        deadlines: &Deadlines,
    ) -> Option<usize> {
        let can_run = |index: &usize| deadlines.is_available(*index) && !self.is_skipped(*index);
        round.clone().find(can_run)
    }

    /// The available candidates, from the one after `slot` in the list and wrapping round.
    pub(super) fn available_after(
        &self,
        slot: Option<usize>,
        deadlines: &Deadlines,
    ) -> impl Iterator<Item = usize> {
        let all = self.candidates(deadlines);
        let place = all.clone().position(|index| Some(index) == slot);
        let passed = place.map_or(0, |place| place + 1);
        let in_order = all.clone().skip(passed).chain(all.take(passed));
        in_order.filter(|index| deadlines.is_available(*index))
    }

    /// The first available candidate before `slot` in the list, leaving out last resorts.
    fn available_before(&self, slot: usize, deadlines: &Deadlines) -> Option<usize> {
        let mut earlier = self.candidates(deadlines).take_while(|it| *it != slot);
        earlier.find(|index| deadlines.is_available(*index) && !self[*index].is_last_resort())
    }

    /// The source to move to, if one is wanted and available. Until then the active one runs on.
    pub(super) fn successor(&self, active: &ActiveSource, deadlines: &Deadlines) -> Option<usize> {
        let slot = &self[active.slot];
        if active.directive().is_some() || slot.runs_once {
            return None;
        }
        let mut others = self
            .available_after(Some(active.slot), deadlines)
            .filter(|next| *next != active.slot);
        if slot.is_last_resort() && active.last_error.is_none() {
            // Two files that both work would take turns without end.
            let better = others.find(|next| !self[*next].is_last_resort());
            return better.filter(|_| active.has_succeeded || active.is_overdue());
        }
        let earlier = self.available_before(active.slot, deadlines);
        let is_to_be_replaced = active.is_overdue() || slot.is_last_resort();
        let recovered = earlier.filter(|_| active.wants_recovery);
        recovered.or_else(|| others.next().filter(|_| is_to_be_replaced))
    }

    /// Whether `retry_now` should leave the active source's attempt alone.
    pub(super) fn is_worth_finishing(&self, active: &ActiveSource, deadlines: &Deadlines) -> bool {
        self[active.slot].runs_once
            || active.directive().is_some()
            || (active.attempt.is_some()
                && !active.is_overdue()
                && self.available_before(active.slot, deadlines).is_none())
    }

    /// A stream goes on from the retry wait of earlier ones on the same host. A fleet that has
    /// backed off from a host would otherwise start over on it.
    pub(super) fn inherit_retry_wait(&mut self, index: usize) {
        if let [earlier @ .., slot] = &mut self.all[..=index] {
            let host = slot.stream_host();
            let is_alike = |other: &&Slot| host.is_some() && other.stream_host() == host;
            for other in earlier.iter().filter(is_alike) {
                slot.spec.retrier.keep_up_with(&other.spec.retrier);
            }
        }
    }

    pub(super) fn reset_backoff(&mut self) {
        self.all.iter_mut().for_each(Slot::proved_healthy);
    }

    /// How long a newly active source may bring nothing. It doubles with each failed cycle.
    pub(super) fn first_result_time(&self, timers: &Timers) -> Duration {
        Doubling::new(timers.first_result, MAX_TIMEOUT).after(self.failed_cycles)
    }

    /// Notes that a source was tried in vain. Once all have been, a cycle has failed.
    pub(super) fn note_brought_nothing(&mut self, index: usize, deadlines: &Deadlines) {
        // On demand there are no synchronizers, so each initializer's failure counts as a cycle.
        if self[index].runs_once && !self.is_on_demand() {
            return;
        }
        self[index].has_failed_in_cycle = true;
        let is_spent = |index: usize| {
            let slot = &self[index];
            slot.has_failed_in_cycle || slot.is_last_resort() || deadlines.is_parked(index)
        };
        if self.is_on_demand() || self.candidates(deadlines).all(is_spent) {
            self.begin_cycle(self.failed_cycles.saturating_add(1));
        }
    }

    pub(super) fn begin_cycle(&mut self, failed_cycles: u32) {
        self.failed_cycles = failed_cycles;
        for slot in &mut self.all {
            slot.has_failed_in_cycle = false;
        }
    }

    /// Whether waiting for flags can be of any use, while no source is active.
    pub(super) fn outlook(&self, deadlines: &Deadlines) -> Outlook {
        let candidates = self.candidates(deadlines);
        if !candidates.clone().all(|index| deadlines.is_parked(index)) {
            return Outlook::Trying;
        }
        let unparks = candidates.filter_map(|index| deadlines.waits_until(index));
        let first = unparks.chain(deadlines.get(Deadline::Fdv1Ttl)).min();
        first.map_or(Outlook::Idle, Outlook::HeldUntil)
    }

    pub(super) fn plan(
        &self,
        active: Option<usize>,
        outlook: Outlook,
        deadlines: &Deadlines,
    ) -> Plan {
        let of = |index: usize| SourcePlan {
            name: Arc::clone(&self[index].spec.supplier.name),
            state: match index {
                _ if active == Some(index) => SourceState::Active,
                _ if deadlines.is_parked(index) => SourceState::Parked,
                _ if deadlines.is_available(index) => SourceState::Available,
                _ => SourceState::Waiting,
            },
            next_attempt: deadlines.waits_until(index),
            park_count: self[index].spec.retrier.park_count(),
        };
        let mut unlisted = self.synchronizers.end..self.all.len();
        let fallback = self.fallback.filter(|index| unlisted.contains(index));
        Plan {
            synchronizers: self.synchronizers.clone().map(of).collect(),
            fdv1_fallback: fallback.or_else(|| unlisted.next()).map(of),
            directed_until: deadlines.get(Deadline::Fdv1Ttl),
            outlook,
        }
    }
}

impl Index<usize> for Slots {
    type Output = Slot;

    fn index(&self, index: usize) -> &Slot {
        &self.all[index]
    }
}

impl IndexMut<usize> for Slots {
    fn index_mut(&mut self, index: usize) -> &mut Slot {
        &mut self.all[index]
    }
}

#[derive(Clone, Debug)]
pub(super) struct Slot {
    pub(super) spec: SourceSpec,
    /// It runs as part of a round, and keeps to no interval.
    pub(super) runs_once: bool,
    /// The slot to use when this source is directed to FDv1.
    pub(super) fallback: Option<usize>,
    has_failed_in_cycle: bool,
    timeouts: u32,
    polls_in_a_row: u32,
}

impl Slot {
    fn new(mut spec: SourceSpec, runs_once: bool, fallback: Option<usize>) -> Self {
        if let Pace::Poll { interval } = spec.pace
            && !runs_once
        {
            spec.retrier = spec.retrier.at_interval(interval);
        }
        Self {
            spec,
            runs_once,
            fallback,
            has_failed_in_cycle: false,
            timeouts: 0,
            polls_in_a_row: 0,
        }
    }

    pub(super) fn is_stream(&self) -> bool {
        matches!(self.spec.pace, Pace::Stream { .. })
    }

    fn stream_host(&self) -> Option<impl PartialEq + use<>> {
        let endpoint = self.spec.endpoint.as_ref().filter(|_| self.is_stream());
        endpoint.map(Url::origin)
    }

    pub(super) fn is_last_resort(&self) -> bool {
        self.spec.supplier.is_last_resort()
    }

    pub(super) fn response_timeout(&self, timers: &Timers) -> Duration {
        Doubling::new(timers.response_timeout, MAX_TIMEOUT).after(self.timeouts)
    }

    /// How long an attempt may bring nothing. The source's own timeout, if it has one, comes first.
    pub(super) fn answer_timeout(&self, timers: &Timers, first_result: Duration) -> Duration {
        let response = self.response_timeout(timers);
        timers.stalled_transfer
            + match self.spec.pace {
                Pace::Poll { .. } => response,
                // A service that has been slow to answer gets as much longer here too.
                Pace::Stream { .. } => first_result + (response - timers.response_timeout),
            }
    }

    pub(super) fn poll_succeeded(&mut self) {
        self.polls_in_a_row = self.polls_in_a_row.saturating_add(1);
        if self.polls_in_a_row >= HEALTHY_POLLS {
            self.proved_healthy();
        }
    }

    pub(super) fn proved_healthy(&mut self) {
        self.spec.retrier.reset();
        self.timeouts = 0;
    }

    /// Counts a failure. Gives its verdict, and how long the source is to wait.
    pub(super) fn failed(
        &mut self,
        error: SourceError,
        timers: &Timers,
        jitter: &mut Jitter,
    ) -> (Verdict, Duration) {
        // A whole fleet that was waiting on one server times out in the same second.
        let timeout = match error.detail {
            FailureDetail::SlowResponse => self.response_timeout(timers),
            FailureDetail::SilentFor(silence) => silence,
            FailureDetail::Ordinary | FailureDetail::Goodbye => Duration::ZERO,
        };
        let spread = jitter.up_to((timeout / 4).min(timers.max_retry_delay));
        if error.detail == FailureDetail::SlowResponse {
            self.timeouts = self.timeouts.saturating_add(1);
        }
        let verdict = self.spec.retrier.failed(error, jitter);
        self.polls_in_a_row = 0;
        let wait = verdict.wait + spread;
        (verdict, wait)
    }
}
