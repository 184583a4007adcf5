//! The directed fallback to FDv1, and the return from it.

use serde_json::json;

use super::{EXTENSIONS, FLAG, faulty_mock, healthy_mock, scenarios};
use crate::mock::{Endpoint, Fault, MockService};
use crate::runner::check::{
    Check, ensure, equal, eventually, open_streams, request_count, requests, throughout, waited,
};
use crate::runner::config::{Config, polling, streaming};
use crate::runner::service::Sdk;

const FALLBACK: &str = "fdv1-fallback";
const LONG_TTL: Option<u64> = Some(3000);

scenarios! {
    "fdv1":
    a_directive_on_an_error_starts_fdv1_alone [FALLBACK],
    data_that_comes_with_a_directive_is_applied [FALLBACK],
    a_directive_to_an_initializer_skips_fdv2 [FALLBACK],
    goodbye_with_a_ttl_is_a_directive [FALLBACK, EXTENSIONS],
    fdv2_resumes_without_a_basis_after_the_ttl [FALLBACK, EXTENSIONS],
    a_directive_with_no_ttl_gets_the_default [FALLBACK, EXTENSIONS],
    a_directive_during_fallback_extends_it [FALLBACK, EXTENSIONS],
    the_fdv1_source_parks_and_comes_back [FALLBACK, EXTENSIONS],
    with_no_fdv1_source_the_ttl_is_waited_out [EXTENSIONS],
}

fn config(mock: &MockService) -> Config {
    Config::new([streaming(mock), polling(mock)]).fdv1_fallback(polling(mock).park_ms(500))
}

fn directing_error(ttl: Option<u64>) -> Fault {
    Fault::status(500).with_fdv1_directive(ttl)
}

fn a_directive_on_an_error_starts_fdv1_alone(sdk: &Sdk<'_>) -> Check {
    let mock = faulty_mock(Endpoint::Stream, directing_error(LONG_TTL));
    let client = sdk.start(config(&mock))?;
    client.serves(FLAG, 1)?;
    requests::<1>(&mock, Endpoint::Fdv1Poll)?;
    throughout(500, || {
        request_count(&mock, Endpoint::Stream, 1)?;
        request_count(&mock, Endpoint::Poll, 0)
    })
}

fn data_that_comes_with_a_directive_is_applied(sdk: &Sdk<'_>) -> Check {
    let mock = faulty_mock(Endpoint::Stream, Fault::fdv1_directive(LONG_TTL));
    mock.fault(Endpoint::Fdv1Poll, Fault::status(503));
    let client = sdk.start(config(&mock))?;
    requests::<1>(&mock, Endpoint::Fdv1Poll)?;
    open_streams(&mock, 0)?;
    client.serves(FLAG, 1)
}

fn a_directive_to_an_initializer_skips_fdv2(sdk: &Sdk<'_>) -> Check {
    let (mock, spare) = (
        faulty_mock(Endpoint::Poll, directing_error(LONG_TTL)),
        healthy_mock(),
    );
    sdk.start(config(&mock).initializers(&[&mock, &spare]))?
        .serves(FLAG, 1)?;
    request_count(&spare, Endpoint::Poll, 0)?;
    request_count(&mock, Endpoint::Stream, 0)
}

fn goodbye_with_a_ttl_is_a_directive(sdk: &Sdk<'_>) -> Check {
    let mock = healthy_mock();
    let client = sdk.start(config(&mock))?;
    mock.push_goodbye(LONG_TTL);
    open_streams(&mock, 0)?;
    mock.set_value(FLAG, 2);
    client.sees(FLAG, 2)?;
    client
        .comes_to_report(&json!({"/origin/name": "fdv1-polling", "/fdv1Fallback/state": "active"}))
}

fn fdv2_resumes_without_a_basis_after_the_ttl(sdk: &Sdk<'_>) -> Check {
    let mock = faulty_mock(Endpoint::Stream, Fault::fdv1_directive(Some(4)).once());
    let client = sdk.start(config(&mock))?;
    let [directed, resumed] = requests(&mock, Endpoint::Stream)?;
    waited(&directed, &resumed, 4000)?;
    equal("the basis after FDv1 data", resumed.basis(), None)?;
    client.comes_to_report(&json!({"/origin/name": "streaming", "/directedUntilMs": null}))?;
    let polls = mock.request_count(Endpoint::Fdv1Poll);
    throughout(500, || request_count(&mock, Endpoint::Fdv1Poll, polls))
}

fn a_directive_with_no_ttl_gets_the_default(sdk: &Sdk<'_>) -> Check {
    let mock = faulty_mock(Endpoint::Stream, directing_error(None).once());
    let _client = sdk.start(config(&mock).timer("fdv1TtlMs", 2000))?;
    let [directed, resumed] = requests(&mock, Endpoint::Stream)?;
    waited(&directed, &resumed, 1000)
}

fn a_directive_during_fallback_extends_it(sdk: &Sdk<'_>) -> Check {
    let mock = faulty_mock(Endpoint::Stream, directing_error(Some(100)));
    let client = sdk.start(config(&mock))?;
    let end = || {
        client.status()?["directedUntilMs"]
            .as_u64()
            .ok_or("the status has no directedUntilMs".to_owned())
    };
    let first_end = end()?;
    mock.fault(Endpoint::Fdv1Poll, Fault::fdv1_directive(LONG_TTL).once());
    eventually(|| {
        let extension = end()?.saturating_sub(first_end);
        ensure(
            "the end to move by 2,000 s or more",
            extension >= 2_000_000,
            extension,
        )
    })?;
    request_count(&mock, Endpoint::Stream, 1)
}

fn the_fdv1_source_parks_and_comes_back(sdk: &Sdk<'_>) -> Check {
    let mock = faulty_mock(Endpoint::Stream, directing_error(LONG_TTL));
    mock.fault(Endpoint::Fdv1Poll, Fault::status(401).once());
    sdk.start(config(&mock).without_waiting())?.sees(FLAG, 1)?;
    let [refused, next] = requests(&mock, Endpoint::Fdv1Poll)?;
    waited(&refused, &next, 250)?;
    request_count(&mock, Endpoint::Poll, 0)
}

fn with_no_fdv1_source_the_ttl_is_waited_out(sdk: &Sdk<'_>) -> Check {
    let mock = faulty_mock(Endpoint::Stream, Fault::fdv1_directive(Some(4)).once());
    let client = sdk.start(Config::new([streaming(&mock), polling(&mock)]))?;
    client.comes_to_report(&json!({"/state": "INTERRUPTED"}))?;
    client.serves(FLAG, 1)?;
    let [directed, resumed] = requests(&mock, Endpoint::Stream)?;
    waited(&directed, &resumed, 4000)?;
    equal(
        "the number of requests in all",
        mock.all_requests().len(),
        2,
    )?;
    client.comes_to_report(&json!({"/state": "VALID"}))
}
