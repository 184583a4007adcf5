//! One client of a fleet, from a healthy stream through the fault and back.

use tokio::time::Instant;

use super::Outcome;
use super::service::{FDV1_STREAM_SLOT, Reply, STREAM_SLOT};
use crate::data_system::SourceList;
use crate::data_system::schedule::{Input, Schedule, Success};
use crate::data_system::tests::rig::{Fault, secs};
use crate::dataset::Freshness;
use crate::retry::Jitter;

pub(super) fn live(source_list: &SourceList, seed: u64, outcome: &mut Outcome) {
    let scenario = outcome.scenario;
    let (mut schedule, start) = streaming_for_an_hour(source_list, seed);
    let end = start + scenario.length;
    let (delay, reply) = scenario.onset();
    let (mut running, mut pending) = (schedule.running(), Some((start + delay, reply)));
    let (mut caught_up, mut last_poll) = (None, None::<Instant>);
    loop {
        let deadlines = schedule.next_deadline().into_iter();
        let now = deadlines
            .chain(pending.map(|(time, _)| time))
            .min()
            .expect("the client is stuck");
        assert!(now < end + secs(7200), "client {seed} never streams again");
        if now >= end && schedule.freshness() == Some(Freshness::Live) {
            caught_up.get_or_insert(end);
        }
        let reply = pending
            .take_if(|(time, _)| *time <= now)
            .map(|(_, reply)| reply);
        let slot = running.map(|attempt| attempt.slot);
        for input in inputs(reply, slot) {
            schedule.handle(now, input);
        }
        if reply == Some(Reply::Data) {
            if let Some(polled) = last_poll {
                outcome.oldest_when_polling = outcome.oldest_when_polling.max(now - polled);
            }
            last_poll = (schedule.freshness() != Some(Freshness::Live)).then_some(now);
            caught_up = caught_up.or((now >= end).then_some(now));
            if let (Some(STREAM_SLOT), Some(caught_up)) = (slot, caught_up) {
                outcome.catch_ups.push(caught_up - end);
                outcome.last_return = outcome.last_return.max(now - end);
                return;
            }
        }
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

fn streaming_for_an_hour(source_list: &SourceList, seed: u64) -> (Schedule, Instant) {
    let (mut schedule, now) = (
        Schedule::new(source_list, Jitter::seeded(seed)),
        Instant::now(),
    );
    schedule.handle(now, Input::Tick);
    schedule.handle(now, Input::Succeeded(Success::Conclusive));
    schedule.handle(now + secs(3600), Input::Tick);
    (schedule, now + secs(3600))
}

fn inputs(reply: Option<Reply>, slot: Option<usize>) -> Vec<Input> {
    let success = Input::Succeeded(Success::Conclusive);
    let failure = |fault: Fault| Input::Ended(Err(fault.error()));
    match reply {
        None => vec![Input::Tick],
        Some(Reply::Data) if matches!(slot, Some(STREAM_SLOT | FDV1_STREAM_SLOT)) => vec![success],
        Some(Reply::Data) => vec![success, Input::Ended(Ok(()))],
        Some(Reply::Failure(fault)) => vec![failure(fault)],
        Some(Reply::Directive(ttl)) => vec![Input::Directed(Some(ttl)), failure(Fault::Goodbye)],
        Some(Reply::Fragment) => vec![Input::Received(100)],
    }
}
