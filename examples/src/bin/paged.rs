//! Flags from a paginated gateway that fails on large pages, configured from a settings file.
//!
//! `cargo run -p flagkeel-examples --bin paged`

use std::error::Error;
use std::time::Duration;

use flagkeel::{AllFlagsOptions, Client, Context, DataSystem, Events};
use sdk_test_harness::mock::{Data, Endpoint, Fault, MockService};

const SETTINGS: &str = r#"
[[synchronizers]]
[synchronizers.paged]
flags_url = "GATEWAY/flags"
records = "/items"
pagination = { by = "cursor", parameter = "cursor", next = "/nextCursor" }
page_size = 100
page_size_parameter = "limit"
interval = "5m"
reduction = { min_page_size = 10 }

[synchronizers.paged.retry]
filters = [{ status = [502], action = "reduce_page_size" }]
backoff = [{ expression = "900 if 'quota' in response.error.message | lower", jitter = "30s" }]
"#;

fn main() -> Result<(), Box<dyn Error>> {
    let gateway = MockService::with_data(
        (0..100).fold(Data::new(), |data, n| data.value(&format!("flag-{n}"), n)),
    );
    gateway.fault(Endpoint::FlagPages, Fault::status(502).above_page_size(30));

    let data_system: DataSystem = toml::from_str(&SETTINGS.replace("GATEWAY", &gateway.url()))?;
    let flags = Client::builder("example-key")
        .data_system(data_system)
        .events(Events::off())
        .start()?;
    flags.ready_blocking(Duration::from_secs(30))?;

    println!("The gateway fails on pages of more than 30 flags. It was asked:");
    for request in gateway.requests(Endpoint::FlagPages) {
        println!(
            "  {}  {}?{}",
            request.status.unwrap_or_default(),
            request.path,
            request.query
        );
    }
    let loaded = flags
        .all_flags(&Context::user("u-17")?, AllFlagsOptions::new())
        .iter()
        .count();
    println!("The client has all {loaded} flags.");
    Ok(flags.close_blocking()?)
}
