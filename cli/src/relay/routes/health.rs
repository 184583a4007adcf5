//! `GET /ready` and `GET /status`.
//!
//! Anyone may ask, so they name no key and no flag, and quote nothing that upstream has said.

use std::sync::atomic::Ordering::Relaxed;

use hyper::StatusCode;
use serde_json::{Map, Value, json};

use super::reply::{self, JSON, Refusal, Reply, TEXT};
use crate::relay::Relay;
use crate::relay::directory::{Audience, Entry};
use crate::relay::environment::Environment;

fn is_ready(relay: &Relay) -> bool {
    let directory = relay.directory.load();
    if !relay.was_ready.load(Relaxed) && directory.has_flags() {
        relay.was_ready.store(true, Relaxed);
    }
    relay.was_ready.load(Relaxed) && directory.entries.iter().any(Entry::has_flags)
}

/// `path` may name one environment, as in `/ready/production`.
pub(super) fn ready(relay: &Relay, path: &str) -> Result<Reply, Refusal> {
    let is_ready = match path.trim_matches('/').strip_prefix("ready/") {
        Some(name) => {
            let directory = relay.directory.load();
            let entry = directory.entries.iter().find(|it| it.name == name);
            let unknown = Refusal::new(StatusCode::NOT_FOUND, "the relay has no such environment");
            entry.ok_or(unknown)?.has_flags()
        }
        None => is_ready(relay),
    };
    match (is_ready, relay.is_draining.load(Relaxed)) {
        (_, true) => Err(Refusal::stopping()),
        (false, _) => Err(Refusal::no_flags()),
        (true, _) => Ok(reply::whole(StatusCode::OK, TEXT, "ready\n")),
    }
}

pub(super) fn status(relay: &Relay) -> Reply {
    let directory = relay.directory.load_full();
    let environments = directory.entries.iter().map(|entry| {
        let not_started = || json!({"state": "OFF", "hasData": false});
        let mut status = entry
            .environment
            .as_deref()
            .map_or_else(not_started, status_of);
        status["startFailing"] = entry.is_start_failing.into();
        (entry.name.clone(), status)
    });
    let status = json!({
        "ready": is_ready(relay) && !relay.is_draining.load(Relaxed),
        "configRefused": directory.is_config_refused,
        "needsRestart": directory.needs_restart,
        "connections": relay.traffic.open_connections.get(),
        "refusedConnections": relay.traffic.refused_connections.get(),
        "refusedPublicCallers": relay.traffic.refused_public_callers.get(),
        "unknownKeys": relay.traffic.unknown_keys.get(),
        "environments": Map::from_iter(environments),
    });
    reply::whole(StatusCode::OK, JSON, format!("{status:#}\n"))
}

fn status_of(environment: &Environment) -> Value {
    let (status, usage) = (environment.client.status(), &environment.usage);
    let last_error = status.last_error().map(|last| {
        json!({
            "source": *last.source,
            "kind": last.error.kind(),
            "statusCode": last.error.status_code(),
            "agoMs": last.time.elapsed().unwrap_or_default().as_millis(),
        })
    });
    let mut events = json!(environment.client.event_stats());
    events["acceptedBatches"] = usage.accepted_batches.get().into();
    events["refusedBatches"] = usage.refused_batches.get().into();
    events["heldBytes"] = environment.forwarder.held_bytes().into();
    let public_events = |audience| {
        let forwarder = environment.public_forwarders.of(audience)?;
        let mut events = json!(forwarder.stats());
        events["heldBytes"] = forwarder.held_bytes().into();
        Some(events)
    };
    json!({
        "state": status.state(),
        "hasData": environment.has_flags(),
        "origin": status.origin(),
        "staleForMs": status.stale_for().as_millis(),
        "fingerprint": status.fingerprint(),
        "flagCount": status.flag_count(),
        "overrideCount": status.overrides().len() + status.segment_overrides().len(),
        "overridesFingerprint": status.overrides_fingerprint(),
        "undecodableCount": status.undecodable().len(),
        "lastChangeAgoMs": status.last_change().map(|it| it.elapsed().unwrap_or_default().as_millis()),
        "lastError": last_error,
        "streams": usage.open_streams.get(),
        "publicStreams": usage.public_streams.get(),
        "polls": usage.polls.get(),
        "fullTransfers": usage.full_transfers.get(),
        "droppedReaders": environment.dropped_readers(),
        "ofrepRequests": usage.ofrep_requests.get(),
        "events": events,
        "browserEvents": public_events(Audience::Browser),
        "mobileEvents": public_events(Audience::Phone),
    })
}
