//! Connections that break, stall or come in pieces.

use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use super::{EXTENSIONS, FLAG, faulty_mock, healthy_mock, scenarios};
use crate::mock::{Changes, Endpoint, Fault, MockService};
use crate::runner::check::{
    Check, ensure, equal, eventually, open_streams, request_count, requests, throughout,
};
use crate::runner::client::{Client, user};
use crate::runner::config::{Config, polling, streaming};
use crate::runner::service::Sdk;

scenarios! {
    "sockets":
    a_reset_stream_is_reopened [],
    a_cleanly_closed_stream_is_reopened [],
    resets_before_any_answer_are_retried [],
    a_silent_stream_times_out [EXTENSIONS],
    heartbeats_keep_a_quiet_stream_open [EXTENSIONS],
    a_stalled_transfer_is_never_applied [EXTENSIONS],
    a_stalled_poll_gives_way_to_the_next_source [EXTENSIONS],
    a_cut_transfer_changes_neither_flags_nor_basis [],
    a_cut_poll_changes_nothing [EXTENSIONS],
    a_stream_may_be_split_at_any_byte [],
    flags_changed_together_are_never_seen_apart [EXTENSIONS],
}

fn recovers_from(sdk: &Sdk<'_>, break_streams: fn(&MockService)) -> Check {
    let mock = healthy_mock();
    let client = sdk.start(Config::streaming(&mock))?;
    for value in 2..5 {
        break_streams(&mock);
        mock.set_value(FLAG, value);
        client.sees(FLAG, value)?;
    }
    open_streams(&mock, 1)
}

fn a_reset_stream_is_reopened(sdk: &Sdk<'_>) -> Check {
    recovers_from(sdk, MockService::reset_streams)
}

fn a_cleanly_closed_stream_is_reopened(sdk: &Sdk<'_>) -> Check {
    recovers_from(sdk, MockService::drop_streams)
}

fn resets_before_any_answer_are_retried(sdk: &Sdk<'_>) -> Check {
    let mock = faulty_mock(Endpoint::Stream, Fault::reset().times(3));
    sdk.start(Config::streaming(&mock))?.serves(FLAG, 1)
}

fn a_silent_stream_times_out(sdk: &Sdk<'_>) -> Check {
    let mock = healthy_mock();
    let client = sdk.start(Config::streaming(&mock).timer("readTimeoutMs", 500))?;
    mock.silence_streams();
    mock.set_value(FLAG, 2);
    client.sees(FLAG, 2)?;
    client.comes_to_report(&json!({"/lastError/kind": "NETWORK_ERROR"}))
}

fn heartbeats_keep_a_quiet_stream_open(sdk: &Sdk<'_>) -> Check {
    let mock = MockService::builder()
        .heartbeat(Duration::from_millis(50))
        .start();
    let client = sdk.start(Config::streaming(&mock).timer("readTimeoutMs", 3000))?;
    throughout(4000, || {
        client.reports(&json!({"/state": "VALID", "/lastError": null}))
    })
}

/// Changes the flag while every request to `endpoint` meets `fault`, and then heals it.
fn is_never_applied(
    sdk: &Sdk<'_>,
    endpoint: Endpoint,
    fault: Fault,
    config: fn(&MockService) -> Config,
) -> Check {
    let mock = healthy_mock();
    let client = sdk.start(config(&mock))?;
    let held = mock.selector();
    mock.fault(endpoint, fault);
    mock.drop_streams();
    mock.set_value(FLAG, 2);
    mock.clear_requests();
    let [_, retry] = requests(&mock, endpoint)?;
    equal(
        "the basis after an unfinished transfer",
        retry.basis(),
        Some(held),
    )?;
    client.serves(FLAG, 1)?;
    mock.heal_all();
    client.sees(FLAG, 2)
}

fn a_stalled_transfer_is_never_applied(sdk: &Sdk<'_>) -> Check {
    is_never_applied(sdk, Endpoint::Stream, Fault::stall(), |mock| {
        Config::streaming(mock).timer("readTimeoutMs", 500)
    })
}

fn a_cut_transfer_changes_neither_flags_nor_basis(sdk: &Sdk<'_>) -> Check {
    is_never_applied(sdk, Endpoint::Stream, Fault::cut(), Config::streaming)
}

fn a_cut_poll_changes_nothing(sdk: &Sdk<'_>) -> Check {
    is_never_applied(sdk, Endpoint::Poll, Fault::cut(), Config::polling)
}

fn a_stalled_poll_gives_way_to_the_next_source(sdk: &Sdk<'_>) -> Check {
    let (stalling, good) = (faulty_mock(Endpoint::Poll, Fault::stall()), healthy_mock());
    let client = sdk
        .start(Config::new([polling(&stalling), streaming(&good)]).timer("firstResultMs", 1000))?;
    client.serves(FLAG, 1)?;
    eventually(|| {
        equal(
            "the number of stalled polls",
            stalling.open_data_requests(),
            0,
        )
    })
}

fn a_stream_may_be_split_at_any_byte(sdk: &Sdk<'_>) -> Check {
    let text = "two-byte é, three-byte €, four-byte 🚩";
    for size in [1, 2, 7] {
        let mock = faulty_mock(Endpoint::Stream, Fault::none().in_chunks(size));
        let client = sdk.start(Config::streaming(&mock))?;
        mock.set_value(FLAG, text);
        client.sees(FLAG, text)?;
        request_count(&mock, Endpoint::Stream, 1)?;
    }
    Ok(())
}

fn flags_changed_together_are_never_seen_apart(sdk: &Sdk<'_>) -> Check {
    let mock = faulty_mock(Endpoint::Stream, Fault::none().in_chunks(16));
    set_pair(&mock, 0);
    // Without the reset, the wait before each reconnect would double all the way to its ceiling.
    let client = sdk.start(Config::new([streaming(&mock).with("resetThresholdMs", 1)]))?;
    thread::scope(|scope| {
        let writer = scope.spawn(|| change_pair_through_faults(&mock, &client));
        while !writer.is_finished() {
            pair_is_whole(&client)?;
        }
        writer
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn set_pair(mock: &MockService, value: u32) {
    mock.apply(Changes::new().value("left", value).value("right", value));
}

fn pair_is_whole(client: &Client<'_>) -> Check {
    let all = client.command("evaluateAll", json!({"context": user()}))?;
    let pair: [&Value; 2] = [&all["state"]["left"], &all["state"]["right"]];
    ensure(
        "two equal numbers",
        pair[0].is_number() && pair[0] == pair[1],
        pair,
    )
}

fn change_pair_through_faults(mock: &MockService, client: &Client<'_>) -> Check {
    for round in 1..=12 {
        (1..20).for_each(|step| set_pair(mock, round * 20 + step));
        match round % 4 {
            0 => mock.reset_streams(),
            1 => mock.push_full(),
            2 => mock.drop_streams(),
            _ => {
                mock.fault(Endpoint::Stream, Fault::cut().once());
                mock.drop_streams();
            }
        }
        set_pair(mock, round * 20 + 20);
        client.sees("right", round * 20 + 20)?;
    }
    Ok(())
}
