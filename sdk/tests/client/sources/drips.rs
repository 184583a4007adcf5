//! A connection that is alive, and brings no flags.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::mpsc;
use std::thread;

use flagkeel::sources::{Polling, Streaming};
use flagkeel::{DataSystem, State};
use sdk_test_harness::mock::Endpoint;

use super::{INSTANT, quick, service};
use crate::support::{PATIENCE, builder, number, ready, wait_until};

/// Answers each request with `start`, and then with `drop` again and again.
fn dripping(start: &'static str, drop: &'static str) -> (String, mpsc::Receiver<()>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let (sender, requests) = mpsc::channel();
    thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            let _ = (socket.read(&mut [0; 4096]), sender.send(()));
            let _ = write!(socket, "HTTP/1.1 200 OK\r\n\r\n{start}");
            while socket.write_all(drop.as_bytes()).is_ok() {
                thread::sleep(INSTANT);
            }
        }
    });
    (url, requests)
}

#[test]
fn a_poll_that_drips_gives_way_to_the_stream_behind_it() {
    let (mock, (url, _)) = (service(), dripping("{", " "));
    let sources = DataSystem::custom()
        .initializer(Polling::new().base_url(url))
        .synchronizer(Streaming::new());
    let client =
        ready(builder(&mock).data_system(sources.timers(quick().stalled_transfer(50 * INSTANT))));
    let error = client.status().last_error().unwrap().to_string();
    assert!(error.starts_with("polling: a transfer stalled"), "{error}");
    assert_eq!(number(&client, "limit"), 1);
}

#[test]
fn a_delta_that_drips_makes_the_flags_stale_and_is_given_up() {
    let mock = service();
    let sources = DataSystem::custom().synchronizer(Streaming::new());
    let timers = quick()
        .stalled_transfer(300 * INSTANT)
        .retry_delay(PATIENCE);
    let client = ready(builder(&mock).data_system(sources.timers(timers)));
    let mut was_stale_while_valid = false;
    mock.push_raw("event: put-object\ndata: {");
    wait_until("the transfer to be given up", || {
        mock.push_raw(" ");
        thread::sleep(INSTANT);
        let status = client.status();
        was_stale_while_valid |= status.state() == State::Valid && !status.stale_for().is_zero();
        status.state() == State::Interrupted
    });
    assert!(was_stale_while_valid && client.status().stale_for() >= 300 * INSTANT);
    assert_eq!(mock.request_count(Endpoint::Stream), 1);
}

#[test]
fn a_lone_stream_with_heartbeats_and_no_data_is_opened_again() {
    let (url, requests) = dripping("", ":\n");
    let sources = DataSystem::custom().synchronizer(Streaming::new().base_url(url));
    let timers = quick()
        .first_result(10 * INSTANT)
        .stalled_transfer(10 * INSTANT);
    let _client = builder(&service())
        .data_system(sources.timers(timers))
        .start()
        .unwrap();
    for _ in 0..2 {
        requests.recv_timeout(PATIENCE).unwrap();
    }
}
