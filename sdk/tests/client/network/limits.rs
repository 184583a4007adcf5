//! Responses without end, each met in a process with a cap on memory and time.

use flagkeel::retry::{Action, Filter, RetryPolicy};
use flagkeel::sources::{AnySource, Fdv1Polling, Fdv1Streaming, Pagination, Polling, Streaming};
use flagkeel::{Events, HttpSettings, State};
use sdk_test_harness::mock::{Data, Endpoint, Fault, MockService};

use super::{INSTANT, error_with, only, paged, quick, service};
use crate::child::{is_child, rerun_capped};
use crate::support::{PATIENCE, builder, number, ready, user, wait_until};

const CAP_MIB: usize = 128;
const LIMIT: usize = 1024 * 1024;
const SOURCES: [Endpoint; 5] = [
    Endpoint::Stream,
    Endpoint::Poll,
    Endpoint::Fdv1Stream,
    Endpoint::Fdv1Poll,
    Endpoint::FlagPages,
];

fn source(mock: &MockService, endpoint: Endpoint) -> AnySource {
    match endpoint {
        Endpoint::Stream => Streaming::new().into(),
        Endpoint::Poll => Polling::new().interval(INSTANT).into(),
        Endpoint::Fdv1Stream => Fdv1Streaming::new().into(),
        Endpoint::Fdv1Poll => Fdv1Polling::new().interval(INSTANT).into(),
        _ => paged(mock, Pagination::offset("offset"))
            .interval(INSTANT)
            .into(),
    }
}

/// A client with flags meets `fault`, says `message`, keeps its flags and goes on.
#[track_caller]
fn assert_survives(endpoint: Endpoint, fault: Fault, http: HttpSettings, message: &str) {
    let mock = service();
    let client = ready(only(&mock, source(&mock, endpoint)).http(http));
    // A page that fails is asked for five more times before the load does.
    let requests = if endpoint == Endpoint::FlagPages {
        6
    } else {
        1
    };
    mock.fault(endpoint, fault.times(requests));
    mock.drop_streams();
    error_with(&client, message);
    assert_eq!(number(&client, "limit"), 1);

    mock.set_value("limit", 2);
    wait_until("the next update", || number(&client, "limit") == 2);
}

#[track_caller]
fn assert_every_source_survives(fault: impl Fn(Endpoint) -> Fault, message: &str) {
    if !is_child() {
        return rerun_capped(CAP_MIB);
    }
    for endpoint in SOURCES {
        let http = HttpSettings::new().max_transfer_size(LIMIT);
        assert_survives(endpoint, fault(endpoint), http, message);
    }
}

const TOO_LARGE: &str = "is larger than `max_transfer_size`, which is 1048576 bytes";

#[test]
fn an_endless_line() {
    assert_every_source_survives(|_| Fault::endless_line(), TOO_LARGE);
}

#[test]
fn a_gzip_bomb() {
    assert_every_source_survives(|_| Fault::gzip_bomb(), TOO_LARGE);
}

#[test]
fn an_endless_transfer() {
    assert_every_source_survives(|_| Fault::endless_transfer(), TOO_LARGE);
}

#[test]
fn an_endless_error_body() {
    assert_every_source_survives(|_| Fault::endless_error(503), "HTTP 503");
}

fn deep() -> String {
    "[".repeat(LIMIT / 4) + &"]".repeat(LIMIT / 4)
}

#[test]
fn a_deep_envelope() {
    let fault = |endpoint| {
        let json = format!(r#"{{"items":{}}}"#, deep());
        Fault::status(200).body(match endpoint {
            Endpoint::Stream => format!("event: server-intent\ndata: {json}\n\n"),
            Endpoint::Fdv1Stream => format!("event: put\ndata: {json}\n\n"),
            _ => json,
        })
    };
    assert_every_source_survives(fault, "malformed");
}

#[test]
fn a_deep_flag_spoils_only_itself() {
    if !is_child() {
        return rerun_capped(CAP_MIB);
    }
    let flag = format!(
        r#"{{"version":1,"offVariation":0,"variations":{}}}"#,
        deep()
    );
    let mock = MockService::with_data(Data::new().value("limit", 1).raw_flag("deep", &flag));
    for endpoint in Endpoint::DATA {
        let client = ready(only(&mock, source(&mock, endpoint)));
        assert_eq!((number(&client, "limit"), number(&client, "deep")), (1, -1));
        wait_until("the list", || !client.status().undecodable().is_empty());
        assert_eq!(client.status().undecodable()[0].key, "deep");
        assert_eq!(client.status().state(), State::Valid);
    }
}

#[test]
fn pages_that_are_too_large_only_together() {
    let flags = (0..20).fold(Data::new(), |data, index| {
        data.value(&index.to_string(), "x".repeat(1000))
    });
    let mock = MockService::with_data(flags);
    let source = paged(&mock, Pagination::offset("offset")).page_size(1);
    let http = HttpSettings::new().max_transfer_size(10_000);
    error_with(
        &only(&mock, source).http(http).start().unwrap(),
        "the transfer is larger",
    );
}

#[test]
fn endless_answers_to_events() {
    if !is_child() {
        return rerun_capped(CAP_MIB);
    }
    let mock = service();
    for fault in [
        Fault::endless_error(403),
        Fault::status(403).body("[".repeat(LIMIT)),
        Fault::gzip_bomb(),
    ] {
        mock.fault(Endpoint::Events, fault.once());
    }
    let is_cut = Filter::new(Action::Retry)
        .when(|failure| failure.body_text().len() == 64 * 1024 && failure.json().is_object());
    let client = builder(&mock)
        .data_system(crate::support::no_flags().timers(quick()))
        .events(Events::new().retry(RetryPolicy::new().filter(is_cut)))
        .close_timeout(PATIENCE)
        .start()
        .unwrap();
    client.identify(&user());
    client.flush_blocking().unwrap();
    assert_eq!(mock.request_count(Endpoint::Events), 3);
}

/// The body is held in a buffer that doubles, so the cap is three times the limit.
#[test]
fn the_default_limit() {
    if !is_child() {
        return rerun_capped(768);
    }
    let message = "`max_transfer_size`, which is 268435456 bytes";
    assert_survives(
        Endpoint::Poll,
        Fault::endless_line(),
        HttpSettings::new(),
        message,
    );
}
