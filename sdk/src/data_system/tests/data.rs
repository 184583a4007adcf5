//! Data: selectors, bad transfers and close.

use serde_json::json;

use super::rig::Step::*;
use super::rig::*;
use crate::sources::{ChangeSet, ItemKind, Report};
use crate::{Origin, State};

fn streaming() -> Subject {
    Subject::new(&Setup::of(&[STREAM]), 0)
}

#[test]
fn the_selector_passes_from_source_to_source_until_fdv1_clears_it() {
    let mut client = Subject::new(
        &Setup::of(&[STREAM]).after(&[FIRST_POLL]).or(FDV1_STREAM),
        0,
    );
    client.play(&[Data, Done]);
    assert_eq!(client.script.selector().as_deref(), Some("1"));
    client.play(&[Directive(Some(secs(4))), Data, UnnamedData]);
    client.expect("stream", 4. ..=5.);
    assert_eq!(
        (client.script.selector(), client.version()),
        (None, Some(3))
    );
}

#[test]
fn three_invalid_transfers_in_a_row_ask_for_a_full_one() {
    let mut client = streaming();
    for invalid_transfers in [2, 2, 3] {
        client.step(Data);
        for _ in 0..invalid_transfers {
            client.fail(Fault::Invalid);
            client.expect("stream", 0.5..=30.);
        }
        assert_eq!(client.script.selector().is_none(), invalid_transfers == 3);
    }
    assert_eq!(client.version(), Some(3));
}

#[test]
fn a_delta_or_a_confirmation_with_nothing_to_build_on_fails_the_attempt() {
    let mut client = streaming();
    let delta = client.script.next_data(ChangeSet::partial());
    for report in [Report::Data(delta), Report::Current] {
        client.report(report);
        assert!(
            client
                .last_error()
                .ends_with("it holds no full set of flags from this source")
        );
        assert_eq!(
            (client.state(), client.version()),
            (State::Initializing, None)
        );
        client.expect("stream", 0.5..=2.);
    }
}

#[test]
fn a_confirmation_of_the_cache_initializes_and_ends_the_initializers() {
    let setup = Setup {
        has_cache: true,
        ..Setup::of(&[STREAM]).after(&[FIRST_POLL, RELAY])
    };
    let mut client = Subject::new(&setup, 0);
    assert_eq!(client.script.selector().as_deref(), Some("1"));
    client.play(&[Confirm, Done]);
    assert_eq!(
        (client.running(), client.state()),
        (Some("stream"), State::Valid)
    );
    let name = "first poll".into();
    assert_eq!(client.status().origin(), Some(&Origin::Source { name }));
}

#[test]
fn an_outdated_fdv1_patch_changes_nothing_and_leaves_no_transfer_to_stall() {
    let mut client = streaming();
    let changes = client.script.next_data(ChangeSet::partial());
    client.play(&[UnnamedData, Progress]);
    client.report(Report::Patch {
        changes,
        version: 1,
    });
    client.expect_no_change(secs(200));
    assert_eq!(client.version(), Some(2));
}

#[test]
fn one_bad_item_is_listed_and_the_rest_commits() {
    let mut client = streaming();
    let mut data = client.script.next_data(ChangeSet::full());
    data.put(ItemKind::Flag, "bad", &json!({"variations": "none"}));
    client.report(Report::Data(data));
    let status = client.status();
    assert_eq!((status.state(), client.version()), (State::Valid, Some(1)));
    assert_eq!(
        status
            .undecodable()
            .iter()
            .map(|item| &item.key)
            .collect::<Vec<_>>(),
        ["bad"]
    );
    client.step(UnnamedData);
    assert_eq!(client.status().undecodable(), []);
}

#[test]
fn a_deadline_does_not_lose_a_transfer_under_way() {
    let mut client = streaming();
    client.step(Data);
    client.pass(secs(50));
    client.step(Progress);
    // The reset threshold wakes the loop meanwhile.
    client.expect_no_change(secs(20));
    client.step(Data);
    assert_eq!(client.version(), Some(2));
}

#[test]
fn memory_does_not_grow_with_results_failures_or_wake_ups() {
    let mut client = streaming();
    let mut outages = |count| {
        for _ in 0..count {
            client.play(&[Data, Progress, Data, Confirm, Fail(Fault::Status(503))]);
            client.expect("stream", 0.5..=30.);
            client.fail(Fault::Status(401));
            client.request(Request::RetryNow);
        }
    };
    outages(20);
    let growth = allocation_counter::measure(|| outages(300)).bytes_current;
    assert!(growth < 4000, "the heap grew by {growth} bytes");
}

#[test]
fn close_stops_a_source_in_mid_transfer_and_keeps_the_flags() {
    let mut client = streaming();
    client.play(&[Data, Progress]);
    client.close();
    assert_eq!(client.version(), Some(1));
}
