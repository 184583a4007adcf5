//! A short-lived job, or a serverless function: no stream, no timers, and no async runtime.
//!
//! `cargo run -p flagkeel-examples --bin job`

use std::error::Error;
use std::time::Duration;

use flagkeel::{Client, Context, DataSystem, Flag};
use sdk_test_harness::mock::{Data, Endpoint, MockService};

const BATCH_SIZE: Flag<u32> = Flag::new("batch-size", || 10);
const TIMEOUT: Duration = Duration::from_secs(10);

fn main() -> Result<(), Box<dyn Error>> {
    let service = MockService::with_data(Data::new().value(BATCH_SIZE.key(), 100));
    let flags = Client::builder("example-key")
        .base_url(service.url())
        .data_system(DataSystem::on_demand())
        .start()?;
    flags.ready_blocking(TIMEOUT)?;
    let job = Context::builder("nightly-export").kind("job").build()?;

    // What a function would do on each invocation.
    let invoke = |max_age: Duration| {
        if let Err(why) = flags.refresh_blocking(max_age, TIMEOUT) {
            eprintln!("going on with older flags: {why}");
        }
        let (size, requests) = (
            flags.get(&BATCH_SIZE, &job),
            service.request_count(Endpoint::Poll),
        );
        println!(
            "With flags up to {max_age:?} old: batch-size is {size} (requests so far: {requests})."
        );
    };
    invoke(Duration::from_secs(60));
    service.set_value(BATCH_SIZE.key(), 500);
    println!("The service sets batch-size to 500.");
    invoke(Duration::from_secs(60));
    invoke(Duration::ZERO);

    flags.close_blocking()?;
    println!(
        "Closed. The flag service has counted {} evaluations.",
        flags.event_stats().evaluations_sent
    );
    Ok(())
}
