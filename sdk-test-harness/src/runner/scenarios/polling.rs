//! The FDv2 protocol by polling.

use std::time::Instant;

use serde_json::json;

use super::{EXTENSIONS, FLAG, faulty_mock, healthy_mock, scenarios};
use crate::mock::{Endpoint, Fault};
use crate::runner::check::{Check, ensure, equal, eventually, requests, waited};
use crate::runner::config::{Config, POLL_INTERVAL_MS};
use crate::runner::service::Sdk;

scenarios! {
    "polling":
    gzip_is_asked_for_and_read ["server-side-polling", "polling-gzip"],
    changes_arrive_by_delta [EXTENSIONS],
    an_etag_leads_to_304_and_hides_no_change [EXTENSIONS],
    a_bad_body_does_not_leave_its_etag [EXTENSIONS],
    failures_do_not_shorten_the_interval [EXTENSIONS],
    retry_after_is_obeyed [EXTENSIONS],
    a_retry_after_that_is_nonsense_is_ignored [EXTENSIONS],
}

fn gzip_is_asked_for_and_read(sdk: &Sdk<'_>) -> Check {
    let mock = healthy_mock();
    mock.set_gzip(true);
    sdk.start(Config::polling(&mock))?.serves(FLAG, 1)?;
    let [poll] = requests(&mock, Endpoint::Poll)?;
    let accepted = poll.header("accept-encoding").unwrap_or_default();
    ensure(
        "gzip in Accept-Encoding",
        accepted.contains("gzip"),
        accepted,
    )
}

fn changes_arrive_by_delta(sdk: &Sdk<'_>) -> Check {
    let mock = healthy_mock();
    let held = mock.selector();
    let client = sdk.start(Config::polling(&mock))?;
    mock.set_value("later", true);
    client.sees("later", true)?;
    client.serves(FLAG, 1)?;
    let [_, second] = requests(&mock, Endpoint::Poll)?;
    equal("the second poll's basis", second.basis(), Some(held))
}

fn an_etag_leads_to_304_and_hides_no_change(sdk: &Sdk<'_>) -> Check {
    let mock = healthy_mock();
    let client = sdk.start(Config::polling(&mock))?;
    eventually(|| {
        let polls = mock.requests(Endpoint::Poll);
        ensure(
            "two 304s",
            polls.iter().filter(|poll| poll.status == Some(304)).count() >= 2,
            polls.last(),
        )
    })?;
    client.reports(&json!({"/state": "VALID", "/lastError": null}))?;
    mock.set_value(FLAG, 2);
    client.sees(FLAG, 2)
}

fn a_bad_body_does_not_leave_its_etag(sdk: &Sdk<'_>) -> Check {
    let mock = faulty_mock(
        Endpoint::Poll,
        Fault::garbage().header("ETag", "\"of-garbage\"").once(),
    );
    sdk.start(Config::polling(&mock))?.serves(FLAG, 1)?;
    let [_, second] = requests(&mock, Endpoint::Poll)?;
    equal("If-None-Match", second.header("if-none-match"), None)
}

fn failures_do_not_shorten_the_interval(sdk: &Sdk<'_>) -> Check {
    let mock = faulty_mock(Endpoint::Poll, Fault::status(503).times(5));
    let began = Instant::now();
    let _client = sdk.start(Config::polling(&mock))?;
    // Counted from the start, since load may delay one request more than the next.
    let [.., sixth] = requests::<6>(&mock, Endpoint::Poll)?;
    let taken = sixth.time.duration_since(began);
    ensure(
        "five intervals before the sixth poll",
        taken.as_millis() >= (5 * POLL_INTERVAL_MS).into(),
        taken,
    )
}

fn retry_after_is_obeyed(sdk: &Sdk<'_>) -> Check {
    let mock = faulty_mock(
        Endpoint::Poll,
        Fault::status(429).header("Retry-After", "2").once(),
    );
    let _client = sdk.start(Config::polling(&mock))?;
    let [refused, next] = requests(&mock, Endpoint::Poll)?;
    waited(&refused, &next, 2000)
}

fn a_retry_after_that_is_nonsense_is_ignored(sdk: &Sdk<'_>) -> Check {
    let mock = healthy_mock();
    for nonsense in ["soon", "-5", "NaN", "Thu, 01 Jan 1970 00:00:00 GMT"] {
        mock.fault(
            Endpoint::Poll,
            Fault::status(503).header("Retry-After", nonsense).once(),
        );
    }
    sdk.start(Config::polling(&mock))?.serves(FLAG, 1)
}
