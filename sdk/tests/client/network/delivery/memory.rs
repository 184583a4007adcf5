//! What counting takes, as the system sees it in a process of its own.

use std::sync::Barrier;
use std::{fs, thread};

use flagkeel::Client;
use flagkeel::sources::Streaming;
use sdk_test_harness::mock::{Data, Endpoint, Fault, MockService};

use super::{manual, nobody};
use crate::child::{is_child, rerun};
use crate::network::{only, service};
use crate::support::{PATIENCE, ready};

fn resident_mib() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("RssAnon:"));
    let kib: u64 = line.unwrap().trim_end_matches("kB").trim().parse().unwrap();
    kib / 1024
}

/// Runs the test in a child whose allocator gives freed blocks straight back to the system.
fn rerun_measurably() {
    rerun(&[("MALLOC_MMAP_THRESHOLD_", "65536")]);
}

fn streaming(mock: &MockService) -> Client {
    let builder = only(mock, Streaming::new()).events(manual());
    ready(builder.close_timeout(PATIENCE))
}

#[test]
fn many_threads_that_read_many_flags_take_bounded_memory_and_leave_little() {
    const THREADS: usize = 128;
    if !is_child() {
        return rerun_measurably();
    }
    let keys: Vec<_> = (0..5000).map(|flag| format!("flag-{flag}")).collect();
    let data = keys
        .iter()
        .fold(Data::new(), |data, key| data.value(key, true));
    let mock = MockService::with_data(data);
    let (client, who) = (streaming(&mock), nobody());
    let (before, all_alive) = (resident_mib(), Barrier::new(THREADS));
    thread::scope(|scope| {
        for _ in 0..THREADS {
            scope.spawn(|| {
                keys.iter()
                    .for_each(|key| assert!(client.variation(key, &who, false)));
                all_alive.wait();
            });
        }
    });
    let peak = resident_mib().saturating_sub(before);
    mock.fault(Endpoint::Events, Fault::status(202));
    client.flush_blocking().unwrap();
    let left = resident_mib().saturating_sub(before);
    println!("peak {peak} MiB, left {left} MiB");
    assert!(peak <= 44 && left <= 16, "peak {peak} MiB, left {left} MiB");
    assert_eq!(client.event_stats().evaluations_sent, 128 * 5000);
}

#[test]
fn a_parked_summary_does_not_keep_the_value_of_every_version() {
    const VERSIONS: usize = 60;
    if !is_child() {
        return rerun_measurably();
    }
    let mock = service();
    mock.fault(Endpoint::Events, Fault::status(401));
    let client = streaming(&mock);
    let before = resident_mib();
    for version in 0..VERSIONS {
        let length = 500_000 + version;
        mock.set_value("large", "x".repeat(length));
        mock.forget_history();
        mock.wait_until("the new version", || {
            let read = client.variation_detail("large", &nobody(), String::new());
            read.value.len() == length
        });
        assert!(client.flush_blocking().unwrap_err().is_pending());
    }
    let grown = resident_mib().saturating_sub(before);
    println!("grown {grown} MiB");
    assert!(grown <= 16, "{grown} MiB");
    mock.heal_all();
    client.close_blocking().unwrap();
    assert!(client.event_stats().evaluations_sent >= VERSIONS as u64);
}
