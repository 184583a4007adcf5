//! The client's figures, through the `metrics` facade.

use ::metrics::{Label, counter, describe_counter, describe_gauge, gauge};
use futures_util::{FutureExt, StreamExt};

use crate::client::{Client, EvalError};
use crate::data_system::SourceState;
use crate::status::{State, Status};

/// What an exporter says of each figure, such as in a `# HELP` line.
#[rustfmt::skip]
const DESCRIPTIONS: &[(&str, &str)] = &[
    ("flagkeel_stale_seconds", "How long ago the flags were last known to be current."),
    ("flagkeel_has_data", "1 if there are flags to serve."),
    ("flagkeel_state", "1 for the present state, and 0 for the others."),
    ("flagkeel_fingerprint", "A number that is the same wherever the flags are the same."),
    ("flagkeel_flags", "How many flags there are."),
    ("flagkeel_overrides", "How many flags and segments are overridden."),
    ("flagkeel_undecodable_items", "How many flags and segments could not be decoded."),
    ("flagkeel_default_reads_total", "Reads that failed, and so gave their default."),
    ("flagkeel_source_active", "1 for the source that is in use."),
    ("flagkeel_source_parked", "1 while the source is parked."),
    ("flagkeel_source_parks", "How often the source has been parked since it was last healthy."),
    ("flagkeel_source_failures_total", "Failures of a source, the store, the cache file or the overrides file."),
    ("flagkeel_store_failing", "1 while the store fails at this operation."),
    ("flagkeel_big_segments_available", "1 while the big segment store answers."),
    ("flagkeel_big_segments_stale", "1 while the big segment store is out of date."),
    ("flagkeel_events_sent_total", "Events that the service has taken."),
    ("flagkeel_events_dropped_total", "Events, and evaluations in summaries, that were lost."),
    ("flagkeel_events_parked", "1 while event delivery is parked."),
];

/// Hands the client's health figures, as of now, to the installed `metrics` recorder.
///
/// Call it just before each scrape, or on a timer. `labels` go on every figure, and tell several
/// clients apart. The recorder must be one for version 0.25 of `metrics`, such as
/// `metrics-exporter-prometheus` 0.19; one for another version gets nothing.
///
/// | Name | Labels | Value |
/// |---|---|---|
/// | `flagkeel_stale_seconds` | | [`Status::stale_for`] |
/// | `flagkeel_has_data` | | 1 if there are flags to serve |
/// | `flagkeel_state` | `state` | 1 for the present state, 0 for the others |
/// | `flagkeel_fingerprint` | | The first 12 digits of [`Status::fingerprint`] as a number, or 0 |
/// | `flagkeel_flags`, `flagkeel_overrides` | | How many flags there are, and how many flags and segments are overridden |
/// | `flagkeel_undecodable_items` | | Flags and segments that could not be decoded |
/// | `flagkeel_default_reads_total` | `error` | Reads that failed, and so gave their default |
/// | `flagkeel_source_active`, `flagkeel_source_parked` | `source` | 1 or 0 |
/// | `flagkeel_source_parks` | `source` | Parks since it was last healthy |
/// | `flagkeel_source_failures_total` | `source` | Failures, by [`LastError::source`](crate::LastError::source) |
/// | `flagkeel_store_failing` | `operation` | 1 while a store fails to `read` or to `write` |
/// | `flagkeel_big_segments_available`, `flagkeel_big_segments_stale` | | 1 or 0, if there is such a store |
/// | `flagkeel_events_sent_total`, `flagkeel_events_dropped_total` | | From [`EventStats`](crate::EventStats) |
/// | `flagkeel_events_parked` | | 1 while event delivery is parked |
pub fn record_metrics(client: &Client, labels: &[(&'static str, &str)]) {
    for &(name, description) in DESCRIPTIONS {
        match name.ends_with("_total") {
            true => describe_counter!(name, description),
            false => describe_gauge!(name, description),
        }
    }
    let (figures, status) = (Figures(labels), client.status());
    figures.of_flags(&status);
    figures.of_sources(&status);
    figures.of_stores(client, &status);
    figures.of_defaults(client);
    figures.of_events(client);
}

/// Hands the recorder `flagkeel_reads_total`, which counts reads by `flag` and `variation`.
///
/// Call it beside [`record_metrics`]. The counts are those of the analytics summary, so they cost a
/// read nothing, move at each flush, and need [`Events`](crate::Events) to be on. They include
/// prerequisites, and leave out overridden flags.
///
/// `variation` is an index, or `default` for the caller's default. The first 2,000 pairs of labels
/// get a series each. Later ones, and keys that name no flag, share the labels `(other)`.
pub fn record_read_metrics(client: &Client, labels: &[(&'static str, &str)]) {
    let Some(recorder) = client.reader().recorder() else {
        return;
    };
    describe_counter!("flagkeel_reads_total", "Reads, by flag and variation.");
    let totals = recorder.read_totals.so_far();
    let record = |flag: &str, variation: &str, count| {
        let own = [("flag", flag), ("variation", variation)];
        Figures(labels).total("flagkeel_reads_total", &own, count);
    };
    for ((flag, variation), count) in &totals.named {
        let variation = variation.map_or_else(|| "default".into(), |index| index.to_string());
        record(flag.as_str(), &variation, *count);
    }
    record("(other)", "(other)", totals.other);
}

type Pairs<'a> = &'a [(&'static str, &'a str)];

/// Records figures, with these labels on each.
struct Figures<'a>(Pairs<'a>);

impl Figures<'_> {
    fn of_flags(&self, status: &Status) {
        self.level(
            "flagkeel_stale_seconds",
            &[],
            status.stale_for().as_secs_f64(),
        );
        self.level("flagkeel_has_data", &[], status.has_data());
        // A label would start a new series at each change, and a float holds no more digits.
        let leading = |digits: String| u64::from_str_radix(digits.get(..12)?, 16).ok();
        let fingerprint = status.fingerprint_if_known().and_then(leading).unwrap_or(0);
        self.level("flagkeel_fingerprint", &[], fingerprint as f64);
        for (name, count) in [
            ("flagkeel_flags", status.flag_count()),
            (
                "flagkeel_overrides",
                status.overrides().len() + status.segment_overrides().len(),
            ),
            ("flagkeel_undecodable_items", status.undecodable().len()),
        ] {
            self.level(name, &[], count as f64);
        }
    }

    fn of_sources(&self, status: &Status) {
        for state in [
            State::Initializing,
            State::Valid,
            State::Interrupted,
            State::Off,
        ] {
            let own = [("state", &*state.to_string())];
            self.level("flagkeel_state", &own, state == status.state());
        }
        let mut failures = status.facts.failures.clone();
        for source in status
            .synchronizers()
            .into_iter()
            .chain(status.fdv1_fallback())
        {
            let own = [("source", &*source.name)];
            self.level(
                "flagkeel_source_active",
                &own,
                source.state == SourceState::Active,
            );
            self.level(
                "flagkeel_source_parked",
                &own,
                source.state == SourceState::Parked,
            );
            self.level("flagkeel_source_parks", &own, source.park_count);
            // A first failure shows as an increase only if the series had a zero before it.
            failures.entry(source.name).or_default();
        }
        for (source, count) in failures {
            self.total(
                "flagkeel_source_failures_total",
                &[("source", &source)],
                count,
            );
        }
    }

    fn of_stores(&self, client: &Client, status: &Status) {
        if let Some(store) = status.store() {
            for (operation, fails) in [
                ("read", store.reads_failing),
                ("write", store.writes_failing),
            ] {
                self.level("flagkeel_store_failing", &[("operation", operation)], fails);
            }
        }
        let mut polls = client.big_segment_store_status_changes();
        if let Some(Some(store)) = polls.next().now_or_never() {
            self.level("flagkeel_big_segments_available", &[], store.is_available);
            self.level("flagkeel_big_segments_stale", &[], store.is_stale);
        }
    }

    fn of_defaults(&self, client: &Client) {
        for (error, name) in [
            (EvalError::ClientNotReady, "client_not_ready"),
            (EvalError::FlagNotFound, "flag_not_found"),
            (EvalError::MalformedFlag, "malformed_flag"),
            (EvalError::WrongType, "wrong_type"),
            (EvalError::StoreError, "store_error"),
        ] {
            let count = client.reader().defaults().count(error);
            self.total("flagkeel_default_reads_total", &[("error", name)], count);
        }
    }

    fn of_events(&self, client: &Client) {
        let events = client.event_stats();
        self.total("flagkeel_events_sent_total", &[], events.sent);
        self.total("flagkeel_events_dropped_total", &[], events.dropped);
        self.level("flagkeel_events_parked", &[], events.is_parked);
    }

    fn level(&self, name: &'static str, own: Pairs<'_>, value: impl Into<f64>) {
        gauge!(name, self.with(own)).set(value.into());
    }

    fn total(&self, name: &'static str, own: Pairs<'_>, count: u64) {
        counter!(name, self.with(own)).absolute(count);
    }

    fn with(&self, own: Pairs<'_>) -> Vec<Label> {
        let label = |&(name, value): &(&'static str, &str)| Label::new(name, value.to_owned());
        self.0.iter().chain(own).map(label).collect()
    }
}
