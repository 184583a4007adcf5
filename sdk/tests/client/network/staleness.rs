//! What a relay says of its own flags' age counts toward a client's.

use std::time::Duration;

use flagkeel::sources::{AnySource, Fdv1Polling, Fdv1Streaming, Polling, Streaming};
use flagkeel::{Client, DataSystem, State};
use sdk_test_harness::mock::{Endpoint, Fault};

use super::{INSTANT, only, quick, service};
use crate::support::{PATIENCE, builder, ready, wait_until};

const HOUR: Duration = Duration::from_secs(3600);

fn stale_by_an_hour() -> Fault {
    Fault::none().header("X-Flagkeel-Stale-Ms", "3600000")
}

fn hours_stale(client: &Client) -> u64 {
    client.status().stale_for().as_secs() / HOUR.as_secs()
}

#[test]
fn a_header_counts_until_a_response_comes_without_it() {
    let sources: [(Endpoint, AnySource); 4] = [
        (Endpoint::Stream, Streaming::new().into()),
        (Endpoint::Fdv1Stream, Fdv1Streaming::new().into()),
        (Endpoint::Poll, Polling::new().interval(INSTANT).into()),
        (
            Endpoint::Fdv1Poll,
            Fdv1Polling::new().interval(INSTANT).into(),
        ),
    ];
    for (endpoint, source) in sources {
        let mock = service();
        mock.fault(endpoint, stale_by_an_hour());
        let client = ready(only(&mock, source));
        assert_eq!(hours_stale(&client), 1, "{endpoint:?}");
        // These are answered with `none` or 304, where the protocol has them.
        mock.drop_streams();
        mock.wait_for_requests(endpoint, 2);
        wait_until("a success", || client.status().state() == State::Valid);
        assert_eq!(hours_stale(&client), 1, "{endpoint:?}");

        mock.heal(endpoint);
        wait_until("fresh flags", || {
            mock.drop_streams();
            hours_stale(&client) == 0
        });
    }
}

#[test]
fn a_comment_changes_it_at_once_and_it_outlasts_the_stream() {
    let sources: [AnySource; 2] = [Streaming::new().into(), Fdv1Streaming::new().into()];
    for source in sources {
        let mock = service();
        let client = ready(only(&mock, source));
        mock.push_raw(":stale-ms 3600000\n\n");
        wait_until("stale flags", || hours_stale(&client) == 1);
        mock.push_raw(":stale-ms 0\n\n");
        wait_until("fresh flags", || client.status().stale_for().is_zero());

        mock.push_raw(":stale-ms 7200000\n\n");
        // A stream that says it is fresh, and delivers nothing, vouches for nothing.
        let empty = Fault::status(200).body(":stale-ms 0\n\n");
        for endpoint in Endpoint::DATA {
            mock.fault(endpoint, empty.clone());
        }
        mock.drop_streams();
        mock.wait_until("more tries", || mock.all_requests().len() > 3);
        assert_eq!(hours_stale(&client), 2);
    }
}

#[test]
fn the_cache_file_keeps_it() {
    let (mock, folder) = (service(), tempfile::tempdir().unwrap());
    let cached = || only(&mock, Streaming::new()).cache_file(folder.path().join("cache"));
    mock.fault(Endpoint::Stream, stale_by_an_hour());
    ready(cached()).close_blocking().unwrap();

    mock.fault(Endpoint::Stream, Fault::hang());
    let restarted = cached().start().unwrap();
    assert!(restarted.status().has_data());
    assert_eq!(hours_stale(&restarted), 1);
}

#[test]
fn a_refresh_fails_if_the_relay_has_nothing_fresh_enough() {
    let mock = service();
    mock.fault(Endpoint::Poll, stale_by_an_hour());
    let on_demand = DataSystem::on_demand().timers(quick());
    let client = builder(&mock).data_system(on_demand).start().unwrap();
    client.refresh_blocking(2 * HOUR, PATIENCE).unwrap();
    client.refresh_blocking(HOUR / 2, PATIENCE).unwrap_err();
    assert!(mock.request_count(Endpoint::Poll) <= 3);
}
