use sdk_test_harness::runner::Runner;

use crate::support::Service;

#[test]
fn the_sdk_passes_every_scenario_of_the_harness() {
    let service = Service::start();
    let report = Runner::new(&service.url).run().unwrap();
    assert!(report.is_success() && report.skipped() == 0, "{report}");
}
