use sdk_test_harness::runner::{Runner, Verdict};

use crate::support::Service;

#[test]
fn the_sdk_passes_every_scenario_of_the_harness() {
    let service = Service::start();
    let report = Runner::new(&service.url).run().unwrap();
    assert!(report.is_success(), "{report}");
    for outcome in report.outcomes() {
        if let Verdict::Skipped(capability) = &outcome.verdict {
            let is_expected = capability == "tls:custom-ca" && !cfg!(feature = "native-tls");
            assert!(is_expected, "{} needs {capability}", outcome.name);
        }
    }
}
