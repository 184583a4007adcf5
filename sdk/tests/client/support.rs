//! What the tests share.

use std::time::Duration;

use flagkeel::sources::{Attempt, ChangeSet, Source, SourceError};
use flagkeel::{Client, ClientBuilder, Context, DataSystem, Events};
use sdk_test_harness::mock::{Data, MockService};

pub(crate) const KEY: &str = "sdk-3f9c1e7a-test-key";

/// Long enough for a loaded machine; only a failing test waits it out.
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);

/// A wait that a test need not sit out.
pub(crate) const INSTANT: Duration = Duration::from_millis(10);

/// A mock whose flag `limit` is 1.
pub(crate) fn service() -> MockService {
    MockService::with_data(Data::new().value("limit", 1))
}

/// A builder with every URL on the mock, and events off.
pub(crate) fn builder(mock: &MockService) -> ClientBuilder {
    Client::builder(KEY)
        .base_url(mock.url())
        .events(Events::off())
}

/// For a client that is only to send events: its source makes no request.
pub(crate) fn no_flags() -> DataSystem {
    struct NoFlags;

    impl Source for NoFlags {
        fn name(&self) -> &str {
            "no flags"
        }

        async fn run(&self, attempt: &Attempt) -> Result<(), SourceError> {
            attempt.deliver(ChangeSet::full()).await;
            Ok(())
        }
    }

    DataSystem::custom().initializer(NoFlags)
}

/// Starts a client and waits for its flags.
#[track_caller]
pub(crate) fn ready(builder: ClientBuilder) -> Client {
    let client = builder.start().unwrap();
    client.ready_blocking(PATIENCE).unwrap();
    client
}

pub(crate) fn user() -> Context {
    Context::user("u-17").unwrap()
}

/// The number that a flag gives, or -1.
pub(crate) fn number(client: &Client, key: &str) -> i64 {
    client.variation(key, &user(), -1)
}

/// Blocks until `condition` holds. `what` names it in the panic.
#[track_caller]
pub(crate) fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let began = std::time::Instant::now();
    while !condition() {
        assert!(began.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}
