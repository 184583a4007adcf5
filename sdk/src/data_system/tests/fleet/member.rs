//! One client of a fleet, from a healthy stream through the fault and back.

use std::time::Duration;

use tokio::time::Instant;

use super::Outcome;
use super::service::{Reply, STREAM_SLOT};
use crate::data_system::schedule::{Roster, Schedule, Success};
use crate::data_system::tests::rig::{Fault, secs};
use crate::retry::Jitter;
use crate::retry::timers::Timers;

pub(super) fn live(roster: Roster, seed: u64, outcome: &mut Outcome) {
    let scenario = outcome.scenario;
    let (mut schedule, start) = streaming_for_an_hour(roster, seed);
    let end = start + scenario.length;
    let (delay, reply) = scenario.onset();
    let (mut running, mut pending) = (schedule.running(), Some((start + delay, reply)));
    let (mut now, mut last_poll) = (start, None);
    loop {
        let deadlines = schedule.next_deadline(now).into_iter();
        now = deadlines
            .chain(pending.map(|(time, _)| time))
            .min()
            .expect("the client is stuck");
        assert!(now < end + secs(7200), "client {seed} never streams again");
        if let Some((_, reply)) = pending.take_if(|(time, _)| *time <= now) {
            receive(&mut schedule, now, reply);
            if reply == Reply::Data {
                note_success(outcome, now, end, last_poll.replace(now));
            }
            if reply == Reply::Data && schedule.is_live() {
                outcome.last_return = outcome.last_return.max(now - end);
                return;
            }
        }
        schedule.advance(now);
        schedule.take_incidents();
        if running != schedule.running() {
            running = schedule.running();
            pending = running.map(|attempt| {
                outcome.count_request(now - start, attempt.slot);
                let timeout = schedule.response_timeout(attempt);
                let (delay, reply) = scenario.reply(now - start, attempt.slot, timeout);
                (now + delay, reply)
            });
        }
    }
}

fn streaming_for_an_hour(roster: Roster, seed: u64) -> (Schedule, Instant) {
    let mut schedule = Schedule::new(roster, Timers::new(), false, Jitter::seeded(seed));
    let now = Instant::now();
    schedule.advance(now);
    schedule.succeeded(now, Success::Conclusive);
    schedule.advance(now + secs(3600));
    (schedule, now + secs(3600))
}

fn receive(schedule: &mut Schedule, now: Instant, reply: Reply) {
    match reply {
        Reply::Data => {
            schedule.succeeded(now, Success::Conclusive);
            if schedule
                .running()
                .is_some_and(|attempt| attempt.slot != STREAM_SLOT)
            {
                schedule.ended(now, Ok(()));
            }
        }
        Reply::Failure(fault) => schedule.ended(now, Err(fault.error())),
        Reply::Directive(ttl) => {
            schedule.directed(now, Some(ttl));
            schedule.ended(now, Err(Fault::Goodbye.error()));
        }
        Reply::Fragment => schedule.progressed(now, Duration::ZERO),
    }
}

fn note_success(outcome: &mut Outcome, now: Instant, end: Instant, previous: Option<Instant>) {
    let age = previous.map(|time| now - time).unwrap_or_default();
    outcome.oldest_when_polling = outcome.oldest_when_polling.max(age);
    if now >= end && previous.is_none_or(|time| time < end) {
        outcome.catch_ups.push(now - end);
    }
}
