//! Retry, parking, failover, recovery and close.

use std::time::{Duration, Instant};

use serde_json::json;

use super::{EXTENSIONS, FLAG, faulty_mock, healthy_mock, scenarios};
use crate::mock::{Endpoint, Fault};
use crate::runner::check::{
    Check, ensure, equal, eventually, open_streams, request_count, requests, throughout, waited,
};
use crate::runner::config::{Config, NEVER_MS, polling, streaming};
use crate::runner::service::Sdk;

scenarios! {
    "orchestration":
    a_failed_initializer_gives_way_to_the_next [],
    a_hanging_initializer_is_skipped [EXTENSIONS],
    a_normal_failure_retries_the_same_source [EXTENSIONS],
    a_401_parks_the_source_and_fails_over [EXTENSIONS],
    a_parked_source_comes_back_and_is_recovered_to [EXTENSIONS],
    with_every_source_parked_the_earliest_is_awaited [EXTENSIONS],
    parks_double [EXTENSIONS],
    no_first_result_moves_on_without_a_park [EXTENSIONS],
    lasting_errors_move_on_without_a_park [EXTENSIONS],
    a_slow_source_keeps_running_when_no_other_is_available [EXTENSIONS],
    recovery_leaves_the_source_running_while_the_first_is_parked [EXTENSIONS],
    a_quiet_healthy_stream_clears_its_park_count [EXTENSIONS],
    retry_after_outlasts_failover_and_recovery [EXTENSIONS],
    staleness_grows_only_in_an_outage [EXTENSIONS],
    closing_ends_every_request [],
}

fn a_failed_initializer_gives_way_to_the_next(sdk: &Sdk<'_>) -> Check {
    let refusing = faulty_mock(Endpoint::Poll, Fault::status(401));
    let (good, spare) = (
        faulty_mock(Endpoint::Stream, Fault::silence()),
        healthy_mock(),
    );
    let client = sdk.start(Config::streaming(&good).initializers(&[&refusing, &good, &spare]))?;
    client.serves(FLAG, 1)?;
    requests::<1>(&good, Endpoint::Stream)?;
    request_count(&refusing, Endpoint::Poll, 1)?;
    request_count(&spare, Endpoint::Poll, 0)
}

fn a_hanging_initializer_is_skipped(sdk: &Sdk<'_>) -> Check {
    let mock = faulty_mock(Endpoint::Poll, Fault::hang());
    let client = sdk.start(
        Config::streaming(&mock)
            .initializers(&[&mock])
            .timer("firstResultMs", 500),
    )?;
    client.serves(FLAG, 1)?;
    eventually(|| {
        equal(
            "the number of requests in flight",
            mock.open_data_requests(),
            1,
        )
    })
}

fn a_normal_failure_retries_the_same_source(sdk: &Sdk<'_>) -> Check {
    let mock = healthy_mock();
    let client = sdk.start(Config::new([streaming(&mock), polling(&mock)]))?;
    mock.fault(Endpoint::Stream, Fault::status(503));
    mock.drop_streams();
    client.comes_to_report(&json!({
        "/state": "INTERRUPTED",
        "/lastError/kind": "ERROR_RESPONSE",
        "/lastError/statusCode": 503,
        "/synchronizers/0/parkCount": 0,
    }))?;
    client.serves(FLAG, 1)?;
    mock.heal_all();
    mock.set_value(FLAG, 2);
    client.sees(FLAG, 2)?;
    client.comes_to_report(&json!({"/state": "VALID"}))?;
    request_count(&mock, Endpoint::Poll, 0)
}

fn a_401_parks_the_source_and_fails_over(sdk: &Sdk<'_>) -> Check {
    let mock = faulty_mock(Endpoint::Stream, Fault::status(401));
    let client = sdk.start(Config::new([streaming(&mock), polling(&mock)]))?;
    client.comes_to_report(&json!({
        "/state": "VALID",
        "/origin/name": "polling",
        "/lastError/source": "streaming",
        "/lastError/statusCode": 401,
        "/synchronizers/0/state": "parked",
        "/synchronizers/0/parkCount": 1,
        "/synchronizers/1/state": "active",
    }))?;
    let ([refused], [poll]) = (
        requests(&mock, Endpoint::Stream)?,
        requests(&mock, Endpoint::Poll)?,
    );
    waited(&refused, &poll, 500)?;
    mock.set_value(FLAG, 2);
    client.sees(FLAG, 2)?;
    equal(
        "the most requests in flight at once",
        mock.most_data_requests_at_once(),
        1,
    )?;
    request_count(&mock, Endpoint::Stream, 1)
}

fn a_parked_source_comes_back_and_is_recovered_to(sdk: &Sdk<'_>) -> Check {
    let mock = faulty_mock(Endpoint::Stream, Fault::status(401));
    let sources = [streaming(&mock).park_ms(1000), polling(&mock)];
    let client = sdk.start(Config::new(sources).timer("recoverAfterMs", 1000))?;
    mock.set_value(FLAG, 2);
    client.sees(FLAG, 2)?;
    mock.heal_all();
    client.comes_to_report(&json!({"/state": "VALID", "/synchronizers/0/state": "active"}))?;
    open_streams(&mock, 1)?;

    let polls = mock.request_count(Endpoint::Poll);
    mock.set_value(FLAG, 3);
    client.sees(FLAG, 3)?;
    throughout(500, || request_count(&mock, Endpoint::Poll, polls))
}

fn with_every_source_parked_the_earliest_is_awaited(sdk: &Sdk<'_>) -> Check {
    let mock = faulty_mock(Endpoint::Stream, Fault::status(401));
    mock.fault(Endpoint::Poll, Fault::status(403).once());
    let sources = [
        streaming(&mock).park_ms(NEVER_MS),
        polling(&mock).park_ms(3000),
    ];
    sdk.start(Config::new(sources).without_waiting())?
        .sees(FLAG, 1)?;
    let [refused, next] = requests(&mock, Endpoint::Poll)?;
    waited(&refused, &next, 1500)?;
    request_count(&mock, Endpoint::Stream, 1)
}

fn parks_double(sdk: &Sdk<'_>) -> Check {
    let mock = faulty_mock(Endpoint::Stream, Fault::status(401).times(3));
    let client = sdk.start(Config::new([streaming(&mock).park_ms(1000)]).without_waiting())?;
    client.sees(FLAG, 1)?;
    client.reports(&json!({"/synchronizers/0/parkCount": 3}))?;
    let [first, second, third, fourth] = requests(&mock, Endpoint::Stream)?;
    waited(&first, &second, 500)?;
    waited(&second, &third, 1000)?;
    waited(&third, &fourth, 2000)
}

fn no_first_result_moves_on_without_a_park(sdk: &Sdk<'_>) -> Check {
    let mock = faulty_mock(Endpoint::Stream, Fault::silence());
    let client =
        sdk.start(Config::new([streaming(&mock), polling(&mock)]).timer("firstResultMs", 1000))?;
    client.comes_to_report(
        &json!({"/synchronizers/0/parkCount": 0, "/synchronizers/1/state": "active"}),
    )?;
    client.serves(FLAG, 1)?;
    open_streams(&mock, 0)
}

fn lasting_errors_move_on_without_a_park(sdk: &Sdk<'_>) -> Check {
    let mock = healthy_mock();
    let client =
        sdk.start(Config::new([streaming(&mock), polling(&mock)]).timer("fallbackAfterMs", 1000))?;
    let (held, outage_began) = (mock.selector(), Instant::now());
    mock.fault(Endpoint::Stream, Fault::status(500));
    mock.drop_streams();
    mock.set_value(FLAG, 2);
    client.sees(FLAG, 2)?;
    client.comes_to_report(&json!({"/state": "VALID", "/synchronizers/0/parkCount": 0}))?;

    let [poll] = requests(&mock, Endpoint::Poll)?;
    equal("the first poll's basis", poll.basis(), Some(held))?;
    let taken = poll.time.duration_since(outage_began);
    ensure(
        "750 ms or more before the first poll",
        taken.as_millis() >= 750,
        taken,
    )
}

fn a_slow_source_keeps_running_when_no_other_is_available(sdk: &Sdk<'_>) -> Check {
    let parked = faulty_mock(Endpoint::Stream, Fault::status(401));
    let slow = faulty_mock(
        Endpoint::Stream,
        Fault::none().delay(Duration::from_secs(3)),
    );
    let config = Config::new([streaming(&parked), streaming(&slow)]).timer("firstResultMs", 2000);
    sdk.start(config)?.serves(FLAG, 1)?;
    request_count(&slow, Endpoint::Stream, 1)
}

fn recovery_leaves_the_source_running_while_the_first_is_parked(sdk: &Sdk<'_>) -> Check {
    let (parked, second) = (
        faulty_mock(Endpoint::Stream, Fault::status(401)),
        healthy_mock(),
    );
    let client = sdk.start(
        Config::new([streaming(&parked), streaming(&second)]).timer("recoverAfterMs", 200),
    )?;
    throughout(1500, || {
        request_count(&parked, Endpoint::Stream, 1)?;
        request_count(&second, Endpoint::Stream, 1)
    })?;
    second.set_value(FLAG, 2);
    client.sees(FLAG, 2)
}

fn a_quiet_healthy_stream_clears_its_park_count(sdk: &Sdk<'_>) -> Check {
    let mock = faulty_mock(Endpoint::Stream, Fault::status(401).once());
    let source = streaming(&mock).park_ms(100).with("resetThresholdMs", 300);
    let client = sdk.start(Config::new([source]).without_waiting())?;
    client.comes_to_report(&json!({
        "/state": "VALID",
        "/lastError/statusCode": 401,
        "/synchronizers/0/parkCount": 0,
    }))
}

fn retry_after_outlasts_failover_and_recovery(sdk: &Sdk<'_>) -> Check {
    let mock = faulty_mock(
        Endpoint::Stream,
        Fault::status(429).header("Retry-After", "4").once(),
    );
    let config = Config::new([streaming(&mock), polling(&mock)]).timer("fallbackAfterMs", 300);
    let _client = sdk.start(config.timer("recoverAfterMs", 300))?;
    let [refused, next] = requests(&mock, Endpoint::Stream)?;
    requests::<1>(&mock, Endpoint::Poll)?;
    waited(&refused, &next, 4000)
}

fn staleness_grows_only_in_an_outage(sdk: &Sdk<'_>) -> Check {
    let mock = healthy_mock();
    let client = sdk.start(Config::streaming(&mock))?;
    let fresh = json!({"/state": "VALID", "/hasData": true, "/staleForMs": 0});
    throughout(300, || client.reports(&fresh))?;
    mock.fault(Endpoint::Stream, Fault::status(503));
    mock.drop_streams();
    eventually(|| {
        let stale_for = client.status()?["staleForMs"].as_u64();
        ensure("staleForMs to reach 300", stale_for >= Some(300), stale_for)
    })?;
    mock.heal_all();
    client.comes_to_report(&fresh)
}

fn closing_ends_every_request(sdk: &Sdk<'_>) -> Check {
    let mock = healthy_mock();
    sdk.start(Config::streaming(&mock).initializers(&[&mock]))?
        .close()?;
    eventually(|| {
        equal(
            "the number of requests in flight",
            mock.open_data_requests(),
            0,
        )
    })?;
    throughout(500, || {
        ensure(
            "no reconnect",
            mock.request_count(Endpoint::Stream) <= 1,
            mock.all_requests(),
        )
    })?;
    eventually(|| equal("the number of open sockets", mock.open_connections(), 0))
}
