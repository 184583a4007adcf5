//! Events by the thousand, or by the hundred megabytes, and what becomes of them at the exit.

use std::io::Write;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{fs, thread};

use flagkeel::reqwest::Method;
use sdk_test_harness::mock::{Endpoint, Fault, MockService};

use super::caller::{Answer, gzip, read_to_end};
use super::events::{arrived, batch};
use super::running::environment;
use super::{Relay, service, wait_until};
use crate::support::{Folder, KEY, PROGRAM};

const MIB: usize = 1 << 20;

/// One whose timers and limits are the defaults.
fn plain_relay(mock: &MockService) -> Relay {
    let arguments = format!("relay --url {}", mock.url());
    Relay::spawn(Folder::new().command(&arguments).current_dir("/")).ready()
}

fn signal(relay: &Relay) {
    let kill = format!("kill -TERM {}", relay.process.id());
    let status = Command::new("sh").args(["-c", &kill]).status();
    assert!(status.unwrap().success());
}

/// Posts them all on one connection, without waiting for each answer.
fn post_many(relay: &Relay, batches: u64) {
    let mut socket = relay.raw("");
    let reader = socket.try_clone().unwrap();
    let answers = thread::spawn(|| read_to_end(reader));
    for number in 0..batches {
        let body = batch(number..number + 1);
        let connection = if number + 1 < batches {
            "keep-alive"
        } else {
            "close"
        };
        let request = format!(
            "POST /bulk HTTP/1.1\r\nAuthorization: {}\r\nConnection: {connection}\r\n\
             Content-Length: {}\r\n\r\n{body}",
            KEY,
            body.len()
        );
        socket.write_all(request.as_bytes()).unwrap();
    }
    let accepted = answers.join().unwrap().matches("HTTP/1.1 202").count();
    assert_eq!(accepted as u64, batches);
}

#[test]
fn hundreds_of_batches_go_to_a_distant_service_at_once() {
    let mock = service();
    mock.fault(
        Endpoint::Events,
        Fault::none().delay(Duration::from_secs(1)),
    );
    let mut relay = Relay::of(&mock, "");
    post_many(&relay, 2000);
    relay.terminate();
    assert_eq!(arrived(&mock), Vec::from_iter(0..2000));
    // No request is answered within a second, so all that begin within one are under way together.
    let mut times = Vec::from_iter(mock.requests(Endpoint::Events).iter().map(|it| it.time));
    times.sort();
    let are_together = |run: &[Instant]| run[199] - run[0] < Duration::from_secs(1);
    assert!(times.windows(200).any(are_together));
}

#[test]
fn delivery_keeps_within_a_low_limit_on_open_files() {
    let mock = service();
    mock.fault(
        Endpoint::Events,
        Fault::none().delay(Duration::from_millis(100)),
    );
    let mut command = Command::new("sh");
    command.args([
        "-c",
        "ulimit -n 200 && exec \"$@\"",
        "sh",
        PROGRAM,
        "relay",
        "--url",
        &mock.url(),
    ]);
    let relay = Relay::spawn(command.env("FLAGKEEL_SDK_KEY", KEY)).ready();
    post_many(&relay, 1500);
    mock.wait_for_events(1500);
    assert!(!relay.log().contains("Too many open files"));
    assert!(mock.open_connections() <= 200 / 3 + 3);
}

#[test]
fn stopping_outlasts_a_short_outage() {
    let mock = service();
    mock.fault(Endpoint::Events, Fault::status(503));
    let mut relay = Relay::of(&mock, "");
    assert_eq!(relay.post("/bulk", batch(0..3)).status, 202);
    signal(&relay);
    wait_until("the relay to stop", || relay.log().contains("stopping"));
    mock.wait_for_requests(Endpoint::Events, mock.request_count(Endpoint::Events) + 5);
    mock.heal_all();
    assert!(relay.process.wait().unwrap().success());
    assert_eq!(arrived(&mock), [0, 1, 2]);
}

#[test]
fn a_loss_at_the_exit_is_a_failure_that_says_how_many() {
    for fault in [Fault::status(401), Fault::status(503), Fault::hang()] {
        let mock = service();
        mock.fault(Endpoint::Events, fault);
        let mut relay = plain_relay(&mock);
        post_many(&relay, 300);
        signal(&relay);
        assert_eq!(relay.process.wait().unwrap().code(), Some(1));
        let message = "error: the relay stopped before it could deliver 300 events of `default`";
        assert!(relay.log().contains(message));
    }
}

#[test]
fn an_event_that_was_dropped_earlier_does_not_fail_the_exit() {
    let mock = service();
    mock.refuse_events_with("poison", 413);
    let mut relay = Relay::of(&mock, "");
    assert_eq!(relay.post("/bulk", r#"["poison"]"#).status, 202);
    wait_until("the drop", || {
        relay.post("/bulk", batch(0..1));
        relay.status("events/dropped") == 1
    });
    relay.terminate();
}

fn peak_memory(relay: &Relay) -> usize {
    let status = fs::read_to_string(format!("/proc/{}/status", relay.process.id())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    let kib = line.unwrap().trim().trim_end_matches(" kB");
    kib.parse::<usize>().unwrap() << 10
}

#[test]
fn events_that_are_held_while_the_service_hangs_take_little_more_than_their_room() {
    // The last size is over what one request may have.
    for (events, is_gzipped) in [(2, false), (2, true), (300, false), (1500, true)] {
        let mock = service();
        mock.fault(Endpoint::Events, Fault::hang());
        let relay = plain_relay(&mock);
        let idle = peak_memory(&relay);
        let event = format!(r#"{{"data":"{}"}}"#, "x".repeat(10_000));
        let plain = format!("[{}]", vec![event; events].join(",")).into_bytes();
        let (coding, body) = match is_gzipped {
            true => ("gzip", gzip(&plain)),
            false => ("identity", plain),
        };
        let post = || {
            let request = relay.request(Method::POST, "/bulk").body(body.clone());
            Answer::to(request.header("content-encoding", coding)).status
        };
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| while post() == 202 {});
            }
        });
        while post() == 202 {}
        let held = relay.status("events/heldBytes").as_u64().unwrap() as usize;
        let growth = peak_memory(&relay) - idle;
        // A release build idles at under 20 MiB, which makes it 1.3 times in all.
        assert!(
            held > 240 * MIB && growth < 312 * MIB,
            "{events} events, {coding}: {} MiB for {} MiB",
            growth / MIB,
            held / MIB
        );
    }
}

/// A relay whose second environment opens with the key `other`.
fn two_environments(mock: &MockService, folder: &Folder, limits: &str) -> Relay {
    let first = environment(&mock.url());
    let second = first
        .replace("environments.default", "environments.other")
        .replace(r#"env = "FLAGKEEL_SDK_KEY""#, r#"file = "other-key""#);
    mock.set_key(None);
    let config = format!("{first}{second}[limits]\n{limits}");
    Relay::in_folder(folder.save("other-key", "other"), &config).ready()
}

#[test]
fn bodies_that_fill_one_environments_room_leave_anothers_free() {
    let (mock, folder) = (service(), Folder::new());
    let limits = "body_bytes = 100000\ncontext_bytes = 100000\nheld_event_bytes = 1600000";
    let relay = two_environments(&mock, &folder, limits);
    let head = "POST /bulk HTTP/1.1\r\nAuthorization: other\r\nContent-Length: 100000\r\n\r\n";
    let unfinished = format!("{head}{}", " ".repeat(99_999));
    let post = |key| {
        let request = relay.without_key(Method::POST, "/bulk");
        let body = format!("[{}]", " ".repeat(99_998));
        Answer::to(request.header("authorization", key).body(body)).status
    };
    let mut sockets = Vec::new();
    wait_until("the room to fill", || {
        sockets.push(relay.raw(&unfinished));
        post("other") == 503
    });
    assert_eq!(post(KEY), 202);
    drop(sockets);
    wait_until("the room to empty", || post("other") == 202);
}

#[test]
fn events_do_not_queue_behind_another_environments_large_bodies() {
    let (mock, folder) = (service(), Folder::new());
    let relay = two_environments(&mock, &folder, "");
    // Long to read, and with nothing to deliver.
    let large = gzip(format!("[{}]", " ".repeat(4 * MIB)).as_bytes());
    let head = format!(
        "POST /bulk HTTP/1.1\r\nAuthorization: other\r\nContent-Encoding: gzip\r\n\
         Content-Length: {}\r\n\r\n",
        large.len()
    );
    let queued = 50 * thread::available_parallelism().unwrap().get().min(16) as u64;
    let mut sockets = Vec::from_iter((0..queued).map(|_| relay.raw(&head)));
    sockets
        .iter_mut()
        .for_each(|socket| socket.write_all(&large).unwrap());
    let done = || {
        let status = relay.get("/status").json();
        status["environments"]["other"]["events"]["acceptedBatches"]
            .as_u64()
            .unwrap()
    };
    wait_until("the first large body", || done() > 0);

    let request = relay
        .request(Method::POST, "/bulk")
        .body(gzip(batch(0..1).as_bytes()));
    assert_eq!(
        Answer::to(request.header("content-encoding", "gzip")).status,
        202
    );
    assert!(done() < queued / 2, "{} of {queued} went first", done());
}
