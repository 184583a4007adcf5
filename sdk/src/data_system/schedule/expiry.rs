//! What the schedule does as each deadline passes.

use std::time::Duration;

use tokio::time::Instant;

use super::active::ActiveSource;
use super::{Deadline, Phase, Schedule};
use crate::duration::rounded;
use crate::error::{FailureDetail, SourceError};

impl Schedule {
    pub(super) fn expire(&mut self, now: Instant, deadline: Deadline) {
        if deadline == Deadline::Fdv1Ttl {
            return self.directive_ended(now);
        }
        let (first_result, is_mid_transfer) =
            (self.first_result_time(), self.transfer_began().is_some());
        let Phase::Active(active) = &mut self.phase else {
            return;
        };
        let (index, stall) = (active.slot, self.timers.stalled_transfer);
        let slot = &mut self.slots[index];
        match deadline {
            // These only stood in the way of a start.
            Deadline::OwnWait(_)
            | Deadline::ServerWait(_)
            | Deadline::PauseAfterPark
            | Deadline::Fdv1Ttl => {}
            Deadline::Answer if is_mid_transfer => self.deadlines.set(deadline, now + stall),
            Deadline::Answer => {
                let waited = slot.answer_timeout(&self.timers, first_result);
                self.failed(now, SourceError::slow_response(waited));
            }
            Deadline::Stall => self.failed(now, silence("a transfer stalled", stall)),
            Deadline::Silence => {
                let timeout = slot.spec.read_timeout.unwrap_or_default();
                self.failed(now, silence("the stream was silent", timeout));
            }
            Deadline::Lag => self.stop_being_live(now),
            Deadline::Healthy => slot.proved_healthy(),
            Deadline::FirstResult => {
                active.has_missed_first_result = true;
                let is_over = active.directive().is_some() || slot.runs_once;
                let error = timeout_error(
                    active,
                    format!("no result within {}", rounded(first_result)),
                );
                self.report(index, error, None);
                self.note_brought_nothing(index);
                if is_over {
                    self.close_attempt(now);
                }
            }
            Deadline::Fallback => {
                active.has_failed_too_long = true;
                let error = timeout_error(active, "still failing".to_owned());
                self.report(index, error, None);
            }
            Deadline::Recovery => active.wants_recovery = true,
        }
    }
}

fn silence(what: &str, time: Duration) -> SourceError {
    SourceError::network(format_args!("{what} for {}", rounded(time)))
        .with_detail(FailureDetail::SilentFor(time))
}

/// The error for a timer that ran out, which keeps the cause if there is one.
fn timeout_error(active: &ActiveSource, what: String) -> SourceError {
    match active.last_error.clone() {
        Some(cause) => cause.context(what),
        None => SourceError::network(what),
    }
}
