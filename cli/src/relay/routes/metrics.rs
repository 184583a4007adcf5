//! `GET /metrics`. Anyone may ask, so they name no key and no flag.

use flagkeel::telemetry::record_metrics;
use hyper::StatusCode;
use metrics::{Label, counter, describe_counter, describe_gauge, gauge};
use metrics_exporter_prometheus::PrometheusBuilder;

use super::reply::{self, Reply};
use crate::relay::Relay;
use crate::relay::directory::Entry;

/// The end of its name, its value and its description. A counter's name ends in `_total`.
type Figure = (&'static str, u64, &'static str);

/// Each scrape has a recorder of its own, so no series outlives what it describes.
pub(super) fn scrape(relay: &Relay) -> Reply {
    let recorder = PrometheusBuilder::new().build_recorder();
    metrics::with_local_recorder(&recorder, || {
        record_relay(relay);
        relay
            .directory
            .load_full()
            .entries
            .iter()
            .for_each(record_environment);
    });
    let content_type = "text/plain; version=0.0.4; charset=utf-8";
    reply::whole(StatusCode::OK, content_type, recorder.handle().render())
}

#[rustfmt::skip]
fn record_relay(relay: &Relay) {
    let (traffic, directory) = (&relay.traffic, relay.directory.load());
    record(&[], [
        ("connections", traffic.open_connections.get(), "Connections that are open."),
        ("refused_connections_total", traffic.refused_connections.get(), "Callers that got 503 for the limit on connections."),
        ("refused_public_callers_total", traffic.refused_public_callers.get(), "Browsers and phones that got 503 for the limit on their connections and streams."),
        ("unknown_keys_total", traffic.unknown_keys.get(), "Requests with an unknown key or client ID."),
        ("config_refused", directory.is_config_refused.into(), "1 while the saved configuration cannot be used."),
        ("needs_restart", directory.needs_restart.len() as u64, "Changed settings that wait for a restart."),
    ]);
}

#[rustfmt::skip]
fn record_environment(entry: &Entry) {
    let labels = [Label::new("environment", entry.name.clone())];
    record(&labels, [
        ("start_failing", entry.is_start_failing.into(), "1 while the environment cannot start with its settings."),
    ]);
    let Some(environment) = &entry.environment else {
        return;
    };
    record_metrics(&environment.client, &[("environment", &entry.name)]);
    let (usage, held_bytes) = (&environment.usage, environment.forwarder.held_bytes() as u64);
    let public = environment.public_forwarders.all();
    let accepted_key_streams = entry.keys.iter().skip(1).map(|key| key.open_streams.get()).sum();
    record(&labels, [
        ("streams", usage.open_streams.get(), "Streams that are open."),
        ("public_streams", usage.public_streams.get(), "Those of them that are browsers' and phones'."),
        ("accepted_key_streams", accepted_key_streams, "Open streams that have one of the accept_keys, or a hash under one."),
        ("accepted_key_requests_total", usage.accepted_key_requests.get(), "Requests with one of the accept_keys, or a hash under one."),
        ("polls_total", usage.polls.get(), "Polls."),
        ("ofrep_requests_total", usage.ofrep_requests.get(), "OFREP requests."),
        ("stream_evaluations_total", environment.front.stream_evaluations.get(), "Flags that were evaluated for the streams of browsers and phones."),
        ("full_transfers_total", usage.full_transfers.get(), "Streams and polls that were sent all the flags."),
        ("dropped_readers_total", environment.dropped_readers(), "Readers that had stalled and were dropped."),
        ("accepted_batches_total", usage.accepted_batches.get(), "Batches of events that were accepted."),
        ("refused_batches_total", usage.refused_batches.get(), "Batches of events that were refused."),
        ("held_event_bytes", held_bytes, "The size of the events that wait to go upstream."),
        ("public_held_event_bytes", public.iter().map(|it| it.held_bytes() as u64).sum(), "The same for the events of browsers and phones."),
        ("public_events_parked", public.iter().any(|it| it.stats().is_parked).into(), "1 while upstream refuses the client ID's or the mobile key's events."),
        ("public_sent_events_total", public.iter().map(|it| it.stats().sent).sum(), "Events of browsers and phones that upstream has taken."),
        ("public_dropped_events_total", public.iter().map(|it| it.stats().dropped).sum(), "Events of browsers and phones that were accepted and then lost."),
    ]);
}

fn record(labels: &[Label], figures: impl IntoIterator<Item = Figure>) {
    for (name, value, description) in figures {
        let name = format!("flagkeel_relay_{name}");
        if name.ends_with("_total") {
            describe_counter!(name.clone(), description);
            counter!(name, labels.iter()).absolute(value);
        } else {
            describe_gauge!(name.clone(), description);
            gauge!(name, labels.iter()).set(value as f64);
        }
    }
}
