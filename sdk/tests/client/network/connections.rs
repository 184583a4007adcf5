//! Kept-alive connections that the server drops.

use std::time::Duration;

use flagkeel::sources::{Pagination, Polling};
use flagkeel::{DataSystem, Events};
use sdk_test_harness::mock::{Endpoint, Fault};

use super::clock::Clock;
use super::{error_with, only, paged, quick, service};
use crate::support::{PATIENCE, builder, number, ready, user, wait_until};

#[test]
fn a_refresh_that_dies_on_a_kept_connection_goes_again_at_once() {
    let mock = service();
    let sources = DataSystem::on_demand().timers(quick());
    let client = builder(&mock).data_system(sources).start().unwrap();
    client.refresh_blocking(Duration::ZERO, PATIENCE).unwrap();
    for value in 2..5 {
        mock.set_value("limit", value);
        mock.fault(Endpoint::Poll, Fault::reset().once());
        client.refresh_blocking(Duration::ZERO, PATIENCE).unwrap();
        assert_eq!(number(&client, "limit"), value);
    }
    assert_eq!(mock.request_count(Endpoint::Poll), 7);
    assert!(client.status().last_error().is_none());
}

#[test]
fn the_last_events_outlive_every_kept_connection_being_dropped() {
    let (mock, clock) = (service(), Clock::stopped());
    // Two collections load side by side, and so leave two connections behind.
    let pages = paged(&mock, Pagination::cursor("cursor", "/nextCursor"))
        .segments_url(format!("{}/segments", mock.url()));
    let client = builder(&mock)
        .data_system(DataSystem::custom().initializer(pages))
        .events(Events::new().diagnostics(false))
        .runtime(clock.runtime());
    let client = ready(client);
    wait_until("both connections", || mock.open_connections() == 2);

    // The clock stands still, so a retry that waits would never be made.
    mock.fault(Endpoint::Events, Fault::reset().times(2));
    client.identify(&user());
    client.close_blocking().unwrap();
    assert_eq!(mock.events_of_kind("identify").len(), 1);
    let requests = mock.requests(Endpoint::Events);
    assert_eq!(requests[0].payload_id(), requests[2].payload_id());
}

#[test]
fn a_request_that_dies_on_a_new_connection_is_a_failure() {
    let mock = service();
    mock.fault(Endpoint::Poll, Fault::reset());
    let client = only(&mock, Polling::new()).start().unwrap();
    error_with(&client, "error sending request");
    assert_eq!(mock.request_count(Endpoint::Poll), 1);
}
