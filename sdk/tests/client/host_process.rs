//! Whatever befalls the process, we never abort it, and a passing shortage never ends updates.

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};
use std::{fs, io, process, thread};

use flagkeel::{Client, Events, State};
use fork::Fork;
use rlimit::Resource;
use sdk_test_harness::mock::{Endpoint, Fault};

use crate::child::{is_child, rerun};
use crate::support::{PATIENCE, builder, number, ready, service, user, wait_until};

#[test]
fn a_log_subscriber_that_panics_stops_nothing() {
    static IS_PIPE_CLOSED: AtomicBool = AtomicBool::new(false);
    if !is_child() {
        return rerun(&[]);
    }
    let log = || {
        assert!(!IS_PIPE_CLOSED.load(SeqCst), "the pipe is closed");
        io::sink()
    };
    tracing_subscriber::fmt().with_writer(log).init();
    let mock = service();
    let client = ready(builder(&mock).events(Events::new()));
    mock.wait_for_streams(1);

    IS_PIPE_CLOSED.store(true, SeqCst);
    mock.drop_streams();
    mock.fault(Endpoint::Events, Fault::status(503).once());
    mock.set_value("limit", 2);
    wait_until("the update", || number(&client, "limit") == 2);
    client.set_override("limit", 3);
    wait_until("delivery", || client.flush_blocking().is_ok());
    assert_eq!(
        (number(&client, "limit"), client.status().state()),
        (3, State::Valid)
    );
    client.close_blocking().unwrap();
}

/// Larger than the room that the test leaves, so that no thread can start.
const STACK: u64 = 1 << 30;

fn address_space() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmSize:"));
    line.unwrap()
        .trim_end_matches("kB")
        .trim()
        .parse::<u64>()
        .unwrap()
        * 1024
}

#[test]
fn updates_go_on_while_the_system_gives_no_more_threads() {
    if !is_child() {
        return rerun(&[("RUST_MIN_STACK", &STACK.to_string())]);
    }
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()
        .unwrap();
    let mock = service();
    let clients = [
        ready(builder(&mock)),
        ready(builder(&mock).runtime(runtime.handle().clone())),
    ];
    mock.wait_for_streams(2);

    let (unlimited, hard) = Resource::AS.get().unwrap();
    Resource::AS.set(address_space() + STACK / 2, hard).unwrap();
    assert!(thread::Builder::new().spawn(|| ()).is_err());
    // So large that it is compiled off the async thread.
    mock.set_value("large", "x".repeat(500_000));
    let has_it = |client: &Client| client.variation("large", &user(), String::new()).len() > 1;
    wait_until("the large update", || clients.iter().all(has_it));
    Resource::AS.set(unlimited, hard).unwrap();

    mock.set_value("limit", 2);
    for client in &clients {
        wait_until("the next update", || number(client, "limit") == 2);
        assert_eq!(client.status().state(), State::Valid);
    }
}

#[test]
fn after_a_fork_the_inherited_client_is_off_and_a_new_one_works() {
    if !is_child() {
        return rerun(&[]);
    }
    let mock = service();
    let settings = || builder(&mock).events(Events::new().diagnostics(false));
    let inherited = ready(settings());
    wait_until("the stream", || inherited.status().stale_for().is_zero());
    // Nothing listens there.
    let never_ready = settings().base_url("http://127.0.0.1:1");
    let new = settings();

    let in_the_fork = || {
        let (began, status) = (Instant::now(), inherited.status());
        assert!(
            status.state() == State::Off && !status.stale_for().is_zero(),
            "{status}"
        );
        assert!(status.to_string().contains("forked"), "{status}");
        assert_eq!(number(&inherited, "limit"), 1);
        assert!(
            inherited
                .refresh_blocking(Duration::ZERO, PATIENCE)
                .is_err()
        );
        assert!(inherited.flush_blocking().is_err() && inherited.close_blocking().is_err());
        assert!(
            never_ready
                .start()
                .unwrap()
                .ready_blocking(Duration::from_millis(50))
                .is_err()
        );
        assert!(began.elapsed() < PATIENCE);

        let new = ready(new);
        new.track("in-the-fork", &user());
        new.close_blocking().unwrap();
    };
    let Fork::Parent(forked) = fork::fork().unwrap() else {
        // A fork that hangs must not outlive the test.
        thread::spawn(|| {
            thread::sleep(2 * PATIENCE);
            process::exit(2)
        });
        process::exit(
            panic::catch_unwind(AssertUnwindSafe(in_the_fork))
                .is_err()
                .into(),
        );
    };
    assert_eq!(fork::waitpid(forked).unwrap(), 0);
    assert_eq!(mock.events_of_kind("custom").len(), 1);
    mock.set_value("limit", 2);
    wait_until("the parent's update", || number(&inherited, "limit") == 2);
}
