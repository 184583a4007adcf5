//! What the schedule does with what an attempt brings.

use std::time::Duration;

use tokio::time::Instant;

use super::active::{ActiveSource, OpenTransfer};
use super::{Deadline, Phase, Schedule, Success};
use crate::dataset::Freshness;
use crate::error::{FailureDetail, SourceError};
use crate::retry::Action;
use crate::sources::Pace;

/// A transfer that brings less than this in the stalled-transfer time has stalled.
const ENOUGH_BYTES: usize = 4096;
/// A stream's flags count as behind once a change has been on its way for this long.
const MAX_LAG: Duration = Duration::from_secs(1);

impl Schedule {
    pub(super) fn received(&mut self, now: Instant, bytes: usize) {
        self.progressed(now, now, bytes);
    }

    pub(super) fn paused(&mut self, now: Instant, pause: Duration) {
        if let Some(attempt) = self.running() {
            self.hold_endpoint(attempt.slot, now + pause);
            self.progressed(now, now + pause, ENOUGH_BYTES);
        }
    }

    /// Part of a transfer has arrived, and more is due from `resumes` on.
    fn progressed(&mut self, now: Instant, resumes: Instant, bytes: usize) {
        let first_result_time = self.first_result_time();
        let Phase::Active(
            active @ ActiveSource {
                attempt: Some(_), ..
            },
        ) = &mut self.phase
        else {
            return;
        };
        let (deadlines, slot) = (&mut self.deadlines, &self.slots[active.slot]);
        // One part of a load may go on while another sits out the server's wait.
        let from = deadlines
            .get(Deadline::ServerWait(active.slot))
            .map_or(resumes, |end| end.max(resumes));
        if std::mem::take(&mut active.has_missed_first_result)
            || deadlines.has(Deadline::FirstResult)
        {
            deadlines.set(Deadline::FirstResult, from + first_result_time);
        }
        let Some(attempt) = &mut active.attempt else {
            return;
        };
        let is_new = attempt.transfer.is_none();
        let transfer = attempt.transfer.get_or_insert(OpenTransfer {
            began: now,
            bytes: 0,
        });
        transfer.bytes = transfer.bytes.saturating_add(bytes);
        if is_new || transfer.bytes >= ENOUGH_BYTES {
            transfer.bytes = 0;
            deadlines.set(Deadline::Stall, from + self.timers.stalled_transfer);
        }
        if is_new && self.freshness == Some(Freshness::Live) {
            deadlines.set(Deadline::Lag, now + MAX_LAG);
        }
        if !slot.is_stream() {
            deadlines.clear(Deadline::Answer);
        }
        // While a transfer is under way, it is the stall deadline that tells.
        deadlines.clear(Deadline::Silence);
    }

    pub(super) fn drop_transfer(&mut self) {
        let Phase::Active(ActiveSource {
            slot,
            attempt: Some(attempt),
            ..
        }) = &mut self.phase
        else {
            return;
        };
        attempt.transfer = None;
        self.deadlines
            .clear_all(|name| matches!(name, Deadline::Stall | Deadline::Lag));
        if attempt.has_succeeded && self.slots[*slot].is_stream() {
            self.freshness = Some(Freshness::Live);
        }
    }

    pub(super) fn succeeded(&mut self, now: Instant, success: Success) {
        let freshness = self.freshness_of_success(now);
        let Phase::Active(active) = &mut self.phase else {
            return;
        };
        let Some(attempt) = &mut active.attempt else {
            return;
        };
        let (deadlines, slot) = (&mut self.deadlines, &mut self.slots[active.slot]);
        deadlines.clear_all(|name| {
            use Deadline::{Answer, Fallback, FirstResult, Lag, Stall};
            matches!(name, Answer | Stall | Lag | FirstResult | Fallback)
        });
        match slot.spec.pace {
            // A poll ends by itself, and may have more to commit first.
            Pace::Poll { .. } => deadlines.set(Deadline::Stall, now + self.timers.stalled_transfer),
            Pace::Stream { reset_threshold } if !attempt.has_succeeded => {
                deadlines.set(Deadline::Healthy, now + reset_threshold);
            }
            Pace::Stream { .. } => {}
        }
        if let Some(timeout) = slot.spec.read_timeout {
            deadlines.set(Deadline::Silence, now + timeout);
        }
        (attempt.has_succeeded, attempt.transfer) = (true, None);
        (active.has_succeeded, active.last_error) = (true, None);
        (active.has_missed_first_result, active.has_failed_too_long) = (false, false);
        active.is_conclusive |= success == Success::Conclusive;
        slot.spec.retrier.succeeded();

        self.has_succeeded = true;
        self.is_ready |= active.is_conclusive || !slot.runs_once;
        let is_over = slot.is_stream() && (slot.runs_once || active.directive().is_some());
        if !slot.is_last_resort() {
            (self.freshness, self.is_failing) = (Some(freshness), false);
            self.skips_last_resorts = true;
            self.begin_cycle(0);
        }
        if is_over {
            self.close_attempt(now);
        }
    }

    pub(super) fn ended(&mut self, now: Instant, result: Result<(), SourceError>) {
        let Phase::Active(ActiveSource {
            slot,
            attempt: Some(attempt),
            ..
        }) = &self.phase
        else {
            return;
        };
        let slot = &mut self.slots[*slot];
        let error = match result {
            Err(error) => error,
            Ok(()) if slot.is_stream() => SourceError::terminal("the source ended by itself"),
            Ok(()) if !attempt.has_succeeded => {
                SourceError::invalid_data("the poll neither delivered nor confirmed data")
            }
            Ok(()) => {
                slot.poll_succeeded();
                return self.close_attempt(now);
            }
        };
        self.failed(now, error);
    }

    pub(super) fn failed(&mut self, now: Instant, error: SourceError) {
        if let FailureDetail::SilentFor(silence) = error.detail {
            self.stop_being_live(now.checked_sub(silence).unwrap_or(now));
        }
        let Phase::Active(active) = &mut self.phase else {
            return;
        };
        let (index, is_directed) = (active.slot, active.directive().is_some());
        let slot = &mut self.slots[index];
        // A directive outranks the failure that it came with, so nothing is counted.
        let verdict = if is_directed {
            slot.spec.retrier.uncounted(error, &mut self.jitter)
        } else {
            let (verdict, wait) = slot.failed(error, &self.timers, &mut self.jitter);
            self.deadlines.extend(Deadline::OwnWait(index), now + wait);
            verdict
        };
        let is_parked = !is_directed && !slot.runs_once && verdict.action == Action::Park;
        let has_brought_nothing = !active.has_succeeded;
        if !active.has_failed_too_long && !self.deadlines.has(Deadline::Fallback) {
            let time = self.jitter.up_to_a_quarter_off(self.timers.fallback_after);
            self.deadlines.set(Deadline::Fallback, now + time);
        }
        active.last_error = Some(verdict.error.clone());

        if let Some(asked) = verdict.server_wait {
            // With its jitter, or a fleet would be let go all in the same second.
            self.hold_endpoint(index, now + verdict.wait.min(asked + asked / 2));
        }
        if is_parked || verdict.error.detail != FailureDetail::Goodbye {
            self.report(index, verdict.error, is_parked.then_some(verdict.wait));
        }
        if !is_parked {
            return self.close_attempt(now);
        }
        if has_brought_nothing {
            self.note_brought_nothing(index);
        }
        self.enter(now, Phase::Choosing { after: Some(index) });
        let pause = self.jitter.up_to_half_off(self.timers.failover_delay);
        self.deadlines.set(Deadline::PauseAfterPark, now + pause);
    }

    /// Ends the attempt, and with it the turn if the source runs once or was given a directive.
    pub(super) fn close_attempt(&mut self, now: Instant) {
        self.stop_being_live(now);
        self.deadlines.clear_all(Deadline::is_of_attempt);
        let Phase::Active(active) = &mut self.phase else {
            return;
        };
        let (index, has_succeeded) = (active.slot, active.has_succeeded);
        if let Some(directive) = active.attempt.take().and_then(|attempt| attempt.directive) {
            self.obey(now, index, directive, has_succeeded);
        } else if self.slots[index].runs_once {
            let end = if active.is_conclusive {
                0
            } else {
                self.synchronizers.start
            };
            self.enter(now, Phase::Round(index + 1..end));
        }
    }

    fn hold_endpoint(&mut self, index: usize, until: Instant) {
        let endpoint = &self.slots[index].spec.endpoint;
        for (other, slot) in self.slots.iter().enumerate() {
            if other == index || (endpoint.is_some() && slot.spec.endpoint == *endpoint) {
                self.deadlines.extend(Deadline::ServerWait(other), until);
            }
        }
    }
}
