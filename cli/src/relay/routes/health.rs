//! `GET /ready`, `GET /status` and `GET /metrics`.
//!
//! Anyone may ask, so they name no key and no flag, and quote nothing that upstream has said.

use flagkeel::telemetry::record_metrics;
use hyper::StatusCode;
use metrics::{counter, gauge};
use metrics_exporter_prometheus::PrometheusBuilder;
use serde_json::{Map, Value, json};

use super::reply::{self, JSON, Refusal, Reply, TEXT};
use crate::relay::Relay;
use crate::relay::environment::Environment;

fn is_ready(relay: &Relay) -> bool {
    relay.environments.iter().all(|each| each.has_flags())
}

pub(super) fn ready(relay: &Relay) -> Result<Reply, Refusal> {
    let reply = is_ready(relay).then(|| reply::whole(StatusCode::OK, TEXT, "ready\n"));
    reply.ok_or_else(Refusal::no_flags)
}

pub(super) fn status(relay: &Relay) -> Reply {
    let environments = relay.environments.iter();
    let environments = Map::from_iter(environments.map(|it| (it.name.clone(), status_of(it))));
    let status = json!({
        "ready": is_ready(relay),
        "connections": relay.traffic.open_connections.get(),
        "refusedConnections": relay.traffic.refused_connections.get(),
        "unknownKeys": relay.traffic.unknown_keys.get(),
        "environments": environments,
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
        "polls": usage.polls.get(),
        "fullTransfers": usage.full_transfers.get(),
        "droppedReaders": environment.dropped_readers(),
        "ofrepRequests": usage.ofrep_requests.get(),
        "events": events,
    })
}

/// Each scrape has a recorder of its own, so no series outlives what it describes.
pub(super) fn metrics(relay: &Relay) -> Reply {
    let recorder = PrometheusBuilder::new().build_recorder();
    metrics::with_local_recorder(&recorder, || {
        let traffic = &relay.traffic;
        gauge!("flagkeel_relay_connections").set(traffic.open_connections.get() as f64);
        counter!("flagkeel_relay_refused_connections_total")
            .absolute(traffic.refused_connections.get());
        counter!("flagkeel_relay_unknown_keys_total").absolute(traffic.unknown_keys.get());
        relay.environments.iter().for_each(|each| record(each));
    });
    let content_type = "text/plain; version=0.0.4; charset=utf-8";
    reply::whole(StatusCode::OK, content_type, recorder.handle().render())
}

fn record(environment: &Environment) {
    record_metrics(&environment.client, &[("environment", &environment.name)]);
    let (labels, usage) = (
        [("environment", environment.name.clone())],
        &environment.usage,
    );
    gauge!("flagkeel_relay_streams", &labels).set(usage.open_streams.get() as f64);
    gauge!("flagkeel_relay_held_event_bytes", &labels)
        .set(environment.forwarder.held_bytes() as f64);
    counter!("flagkeel_relay_dropped_readers_total", &labels)
        .absolute(environment.dropped_readers());
    for (name, count) in [
        ("flagkeel_relay_polls_total", &usage.polls),
        ("flagkeel_relay_full_transfers_total", &usage.full_transfers),
        ("flagkeel_relay_ofrep_requests_total", &usage.ofrep_requests),
        (
            "flagkeel_relay_accepted_batches_total",
            &usage.accepted_batches,
        ),
        (
            "flagkeel_relay_refused_batches_total",
            &usage.refused_batches,
        ),
    ] {
        counter!(name, &labels).absolute(count.get());
    }
}
