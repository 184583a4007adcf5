//! The paged endpoints.

use sdk_test_harness::mock::{Data, Endpoint, Fault, MockService};
use serde_json::{Value, json};

use crate::client::{get, with_query};

fn five_flags() -> MockService {
    let flags = ["a", "b", "c", "d", "e"]
        .into_iter()
        .fold(Data::new(), |data, key| data.value(key, 1));
    MockService::with_data(flags.segment("s", json!({})))
}

fn keys(page: &Value) -> String {
    page["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|item| item["key"].as_str().unwrap())
        .collect()
}

#[test]
fn cursors_lead_through_every_record() {
    let mock = five_flags();
    let mut page = get(&mock, "/flags?limit=2").json();
    let mut seen = vec![keys(&page)];
    while let Some(cursor) = page["nextCursor"].as_str() {
        page = get(&mock, &with_query("/flags?limit=2", "cursor", cursor)).json();
        seen.push(keys(&page));
    }
    assert_eq!(seen, ["ab", "cd", "e"]);
    assert_eq!(keys(&get(&mock, "/segments").json()), "s");
}

#[test]
fn offsets_meet_the_cap_and_totals_can_be_left_out() {
    let mock = five_flags();
    mock.set_page_cap(Some(2));
    let page = get(&mock, "/flags?limit=4&offset=1").json();
    assert_eq!(
        (keys(&page).as_str(), &page["totalCount"]),
        ("bc", &json!(5))
    );
    mock.set_page_totals(false);
    assert_eq!(
        get(&mock, "/flags?offset=5").json(),
        json!({"items": [], "nextCursor": null})
    );
}

#[test]
fn one_collection_can_fail_above_a_page_size() {
    let mock = five_flags();
    mock.fault(Endpoint::FlagPages, Fault::status(502).above_page_size(50));
    let targets = ["/flags?limit=51", "/flags?limit=50", "/segments?limit=51"];
    assert_eq!(
        targets.map(|target| get(&mock, target).status),
        [502, 200, 200]
    );
}

#[test]
fn bad_parameters_are_refused() {
    let mock = five_flags();
    for query in ["limit=0", "limit=x", "offset=-1", "cursor=*"] {
        assert_eq!(
            get(&mock, &format!("/flags?{query}")).status,
            400,
            "{query}"
        );
    }
}
