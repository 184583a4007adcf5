//! How much of a thread's stack the client takes. A debug build takes by far the most.

use flagkeel::Events;
use sdk_test_harness::mock::{Data, MockService};

use crate::child::{is_child, rerun};
use crate::support::{builder, number, ready};

#[test]
fn a_client_runs_on_half_of_the_usual_stack() {
    if !is_child() {
        return rerun(&[("RUST_MIN_STACK", "1048576")]);
    }
    let mock = MockService::with_data(Data::new().value("limit", 1));
    let folder = tempfile::tempdir().unwrap();
    let builder = builder(&mock).cache_file(folder.path().join("flags.cache"));
    let client = ready(builder.events(Events::new().gzip(true)));
    assert_eq!(number(&client, "limit"), 1);
    client.close_blocking().unwrap();
    assert_eq!(client.event_stats().evaluations_sent, 1);
}
