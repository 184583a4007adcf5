//! The client's health, through the `metrics` facade.

use ::metrics::{Label, counter, gauge};

use crate::client::{Client, EvalError};
use crate::data_system::SourceState;
use crate::status::State;

/// Hands the client's health figures, as of now, to the installed `metrics` recorder.
///
/// Call it just before each scrape, or on a timer. `labels` go on every figure, and tell several
/// clients apart.
///
/// | Name | Kind | Value |
/// |---|---|---|
/// | `flagkeel_stale_seconds` | gauge | [`Status::stale_for`](crate::Status::stale_for) |
/// | `flagkeel_has_data` | gauge | 1 if there are flags to serve |
/// | `flagkeel_state` | gauge, by `state` | 1 for the present state, 0 for the others |
/// | `flagkeel_source_active`, `flagkeel_source_parked` | gauge, by `source` | 1 or 0 |
/// | `flagkeel_source_parks` | gauge, by `source` | Parks since it was last healthy |
/// | `flagkeel_undecodable_items` | gauge | Flags and segments that could not be decoded |
/// | `flagkeel_events_sent_total`, `flagkeel_events_dropped_total` | counter | From [`EventStats`](crate::EventStats) |
/// | `flagkeel_events_parked` | gauge | 1 while event delivery is parked |
pub fn record_metrics(client: &Client, labels: &[(&'static str, &str)]) {
    let label = |(name, value): (&'static str, &str)| Label::new(name, value.to_owned());
    let with = |own: Option<(&'static str, &str)>| {
        labels
            .iter()
            .copied()
            .chain(own)
            .map(label)
            .collect::<Vec<_>>()
    };
    let (status, events) = (client.status(), client.event_stats());

    gauge!("flagkeel_stale_seconds", with(None)).set(status.stale_for());
    gauge!("flagkeel_has_data", with(None)).set(u8::from(status.has_data()));
    gauge!("flagkeel_undecodable_items", with(None)).set(status.undecodable().len() as f64);
    for state in [
        State::Initializing,
        State::Valid,
        State::Interrupted,
        State::Off,
    ] {
        let labels = with(Some(("state", &state.to_string())));
        gauge!("flagkeel_state", labels).set(u8::from(state == status.state()));
    }
    for source in status
        .synchronizers()
        .into_iter()
        .chain(status.fdv1_fallback())
    {
        let labels = with(Some(("source", &source.name)));
        gauge!("flagkeel_source_active", labels.clone())
            .set(u8::from(source.state == SourceState::Active));
        gauge!("flagkeel_source_parked", labels.clone())
            .set(u8::from(source.state == SourceState::Parked));
        gauge!("flagkeel_source_parks", labels).set(source.park_count);
    }
    for (error, name) in [
        (EvalError::ClientNotReady, "client_not_ready"),
        (EvalError::FlagNotFound, "flag_not_found"),
        (EvalError::MalformedFlag, "malformed_flag"),
        (EvalError::WrongType, "wrong_type"),
        (EvalError::StoreError, "store_error"),
    ] {
        let count = client.reader().defaults().count(error);
        counter!("flagkeel_default_reads_total", with(Some(("error", name)))).absolute(count);
    }
    counter!("flagkeel_events_sent_total", with(None)).absolute(events.sent);
    counter!("flagkeel_events_dropped_total", with(None)).absolute(events.dropped);
    gauge!("flagkeel_events_parked", with(None)).set(u8::from(events.is_parked));
}
