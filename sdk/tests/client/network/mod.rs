//! Sources, retry and event delivery, judged by the requests that reach the mock.

use sdk_test_harness::mock::{Data, MockService};

use crate::support::{builder, number, ready, wait_until};

#[test]
fn the_default_data_system_loads_and_follows_updates() {
    let mock = MockService::with_data(Data::new().value("limit", 1));
    let client = ready(builder(&mock));
    assert_eq!(number(&client, "limit"), 1);

    mock.set_value("limit", 2);
    wait_until("the update", || number(&client, "limit") == 2);
    client.close_blocking().unwrap();
    mock.wait_until("every socket to close", || mock.open_connections() == 0);
}
