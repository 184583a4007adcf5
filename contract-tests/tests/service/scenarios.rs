use std::io::read_to_string;
use std::process::Stdio;
use std::thread;

use sdk_test_harness::runner::{PROXY_PASSWORD, Runner, SDK_KEY};

use crate::support::Service;

#[test]
fn the_sdk_passes_every_scenario_of_the_harness_and_logs_no_secret() {
    let mut service = Service::start_with(|command| {
        command.env("RUST_LOG", "trace").stderr(Stdio::piped());
    });
    let log = service.process.stderr.take().unwrap();
    let log = thread::spawn(|| read_to_string(log).unwrap());
    let report = Runner::new(&service.url).run().unwrap();
    assert!(report.is_success() && report.skipped() == 0, "{report}");

    drop(service);
    let log = log.join().unwrap();
    assert!(log.contains("TRACE") && log.contains("the source is parked"));
    let leak = log
        .lines()
        .find(|line| line.contains(SDK_KEY) || line.contains(PROXY_PASSWORD));
    assert_eq!(leak, None);
}
