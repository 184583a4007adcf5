//! Which source's flags are served, and which sources there are.

mod defaults;
mod drips;
mod precedence;
mod selectors;

use std::time::Duration;

use flagkeel::Timers;
use sdk_test_harness::mock::{Data, MockService};

use crate::support::PATIENCE;

const INSTANT: Duration = Duration::from_millis(10);

/// A mock whose flag `limit` is 1.
fn service() -> MockService {
    MockService::with_data(Data::new().value("limit", 1))
}

fn quick() -> Timers {
    Timers::new()
        .retry_delay(INSTANT)
        .max_retry_delay(INSTANT)
        .failover_delay(INSTANT)
        .min_poll_interval(INSTANT)
        .first_result(PATIENCE)
}
