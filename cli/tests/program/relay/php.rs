//! The routes by which PHP's SDK fetches flags.

use flagkeel::reqwest::Method;
use sdk_test_harness::mock::{Endpoint, Fault};
use serde_json::json;

use super::caller::{Answer, escaped};
use super::running::environment;
use super::{CLIENT_ID, CREDENTIALS, MOBILE_KEY, Relay, service, wait_until};
use crate::support::Folder;

const FLAG: &str =
    "key version on salt deleted prerequisites targets rules fallthrough offVariation variations";
const SEGMENT: &str = "key version salt deleted included excluded rules";

fn with_etag(relay: &Relay, path: &str, held: &Answer) -> Answer {
    let request = relay.request(Method::GET, path);
    Answer::to(request.header("if-none-match", held.header("etag")))
}

#[test]
fn an_item_has_every_member_and_any_key_until_it_is_deleted() {
    let mock = service();
    let keys = ["a b", "a/b/", "100%", "grüß?#", "a+b", "\"q\""];
    for key in keys {
        mock.upsert_flag(key, json!({}));
        mock.upsert_segment(key, json!({"included": ["u-17"]}));
    }
    let relay = Relay::of(&mock, "");
    let all = relay.get("/sdk/flags").json();
    assert_eq!(all.as_object().unwrap().len(), keys.len() + 2);
    assert_eq!(relay.get("/sdk/flags/").json(), all);
    for key in keys {
        for (kind, members) in [("flags", FLAG), ("segments", SEGMENT)] {
            let answer = relay.get(&format!("/sdk/{kind}/{}", escaped(key)));
            assert_eq!(answer.header("content-type"), "application/json");
            let item = answer.json();
            assert_eq!(item["key"], key);
            assert!(
                members.split(' ').all(|it| item.get(it).is_some()),
                "{item}"
            );
            assert_eq!(item == all[key], kind == "flags");
        }
    }
    assert_eq!(relay.get("/sdk/flags/a/b/").json()["key"], "a/b/");
    assert_eq!(relay.get("/sdk/flags/a+b").json()["key"], "a+b");

    mock.delete_flag("a+b");
    relay.catch_up_with(&mock);
    for path in ["flags/a+b", "flags/nothing", "flags/%ff", "segments/limit"] {
        assert_eq!(relay.get(&format!("/sdk/{path}")).status, 404, "{path}");
    }
    assert!(relay.get("/sdk/flags").json().get("a+b").is_none());
}

#[test]
fn an_etag_changes_with_the_content_and_with_nothing_else() {
    let (mock, folder) = (service(), Folder::new());
    folder.save("overrides.yaml", "{}");
    let config = environment(&mock.url()) + "overrides_file = 'overrides.yaml'";
    let relay = Relay::in_folder(&folder, &config).ready();
    let (limit, all) = (relay.get("/sdk/flags/limit"), relay.get("/sdk/flags"));
    assert_eq!(with_etag(&relay, "/sdk/flags", &all).status, 304);
    mock.set_value("banner", "red");
    relay.catch_up_with(&mock);
    assert_eq!(with_etag(&relay, "/sdk/flags/limit", &limit).status, 304);
    let all = with_etag(&relay, "/sdk/flags", &all).json();
    assert_eq!(all["banner"]["variations"], json!(["red"]));

    folder.save("overrides.yaml", "flagValues: {limit: 8}");
    let changed = || with_etag(&relay, "/sdk/flags/limit", &limit);
    wait_until("the override", || changed().status == 200);
    let flag = changed().json();
    let position = flag["fallthrough"]["variation"].as_u64().unwrap();
    assert_eq!(flag["variations"][position as usize], 8);
    assert_eq!(relay.get("/sdk/flags").json()["limit"], flag);
    folder.save("overrides.yaml", "{}");
    wait_until("its end", || changed().status == 304);
}

#[test]
fn two_files_with_one_version_have_different_etags() {
    let [one, two] = [1, 2].map(|value| {
        let folder = Folder::new();
        folder.save("flags.yaml", format!("flagValues: {{limit: {value}}}"));
        let relay = Relay::spawn(&mut folder.command("relay --flags flags.yaml")).ready();
        relay.get("/sdk/flags/limit")
    });
    assert_eq!(one.json()["version"], two.json()["version"]);
    assert_ne!(one.header("etag"), two.header("etag"));
}

#[test]
fn only_the_sdk_key_opens_them_and_no_flag_is_missing_before_there_are_any() {
    let mock = service();
    for endpoint in Endpoint::DATA {
        mock.fault(endpoint, Fault::status(503));
    }
    let public = CREDENTIALS;
    let relay = Relay::configured(&(environment(&mock.url()) + public));
    for path in ["/sdk/flags", "/sdk/flags/limit", "/sdk/segments/beta"] {
        assert_eq!(relay.get(path).status, 503);
        for key in [CLIENT_ID, MOBILE_KEY] {
            assert_eq!(
                Answer::to(relay.with_key(key, Method::GET, path)).status,
                401
            );
        }
    }
}
