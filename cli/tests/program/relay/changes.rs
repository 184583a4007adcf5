//! `GET /changes`, `flagkeel changes`, and what the commands say of stale flags.

use std::thread;
use std::time::Duration;

use flagkeel::reqwest::Method;
use flagkeel::sources::Streaming;
use serde_json::json;

use super::caller::Answer;
use super::running::environment;
use super::staleness::refuse_everything;
use super::{Relay, client_of, number, service, wait_until};
use crate::support::{Folder, Run};

#[test]
fn the_history_needs_the_key_and_can_be_cut_by_flag_and_by_time() {
    let (mock, folder) = (service(), Folder::new());
    let relay = Relay::of(&mock, "");
    let anonymous = Answer::to(relay.without_key(Method::GET, "/changes"));
    assert_eq!(anonymous.status, 401);
    assert_eq!(relay.get("/changes?since=soon").status, 400);

    mock.set_value("limit", 2);
    mock.set_value("a+b&c=\u{1b}", 3);
    wait_until("the changes", || {
        relay.get("/changes").json()["changes"][2].is_object()
    });
    let mut entry = relay.get("/changes").json()["changes"][1].take();
    assert!(entry["timeMs"].take().is_u64() && relay.status("lastChangeAgoMs").is_u64());
    let item = json!({
        "kind": "flag", "key": "limit", "oldVersion": 1, "newVersion": 2, "isOverride": false,
    });
    let summary = "fallthrough: 1, now 2";
    assert_eq!(
        entry,
        json!({"timeMs": null, "item": item, "origin": "streaming", "summary": summary})
    );

    let changes = |more: &str| folder.run(&format!("changes --url {}/ {more}", relay.url));
    assert_eq!(changes("--since 1h30m").ok().lines().count(), 3);
    assert_eq!(changes("--since 500000000y").ok().lines().count(), 3);
    assert_eq!(changes("limit --json").json()[1]["item"], item);
    let odd = changes("a+b&c=\u{1b}").ok();
    assert!(odd.contains(r#"flag "a+b&c=\u{1b}": added"#) && !odd.contains("limit"));
    changes("limti").assert(0, r#"the relay has no flag "limti""#);
    thread::sleep(Duration::from_millis(5));
    assert_eq!(changes("--since 1ms").ok(), "No changes\n");
}

#[test]
fn the_command_says_why_it_got_no_history() {
    let (mock, folder) = (service(), Folder::new());
    let relay = Relay::of(&mock, "");
    let mut command = folder.command(&format!("changes --url {}", relay.url));
    Run::of(command.env("FLAGKEEL_SDK_KEY", "other")).assert(1, "does not know the key");
    Run::of(command.env_remove("FLAGKEEL_SDK_KEY")).assert(2, "needs the SDK key");
    let run = folder.run(&format!("changes --url {}", mock.url()));
    run.assert(1, "only a flagkeel relay keeps one");
    folder.run("changes --url relay").assert(2, "http://");

    let address = relay.address();
    drop(relay);
    let run = folder.run(&format!("changes --url http://ann:hunter2@{address}"));
    run.assert(1, "the relay cannot be asked");
    assert!(!run.err.contains("hunter2"));
}

#[test]
fn an_override_and_the_changes_beneath_it_are_in_the_history_down_a_chain() {
    let (mock, folder) = (service(), Folder::new());
    let overrides = folder.path("overrides.yaml");
    let first = Relay::of(&mock, &format!("overrides_file = {overrides:?}"));
    let second = Relay::configured(&environment(&first.url)).ready();
    let client = client_of(&second.url, Streaming::new());
    let summaries = || Vec::from_iter(client.history().iter().map(|it| it.summary.to_string()));
    let wait_for = |count| wait_until("the entry", || summaries().len() >= count);

    folder.save("overrides.yaml", "flagValues: {limit: 8}");
    wait_for(2);
    mock.set_value("limit", 2);
    wait_for(3);
    folder.save("overrides.yaml", "flagValues: {limit: 9}");
    wait_for(4);
    let newcomer = client_of(&second.url, Streaming::new()).history();
    assert_eq!(
        &*newcomer[1].summary,
        "a relay's override began: 9 for everyone"
    );
    folder.save("overrides.yaml", "{}");
    wait_for(5);
    assert_eq!(number(&client, "limit"), 2);
    let expected = [
        "first load: 2 flags and 0 segments",
        "a relay's override began: 8 for everyone",
        "fallthrough: 1, now 2; an override hides this",
        "a relay's override changed: 9 for everyone",
        "a relay's override ended",
    ];
    assert_eq!(summaries(), expected);
}

#[test]
fn the_commands_say_when_a_relays_flags_are_stale() {
    let (mock, folder) = (service(), Folder::new());
    let relay = Relay::of(&mock, "");
    let commands = [
        r#"eval limit --context {"key":"u"}"#,
        "pull --out pulled.json",
        "changes",
    ];
    let run = |command, url: &str| folder.run(&format!("{command} --url {url}"));
    for command in commands {
        assert_eq!(run(command, &relay.url).err, "");
    }
    assert_eq!(run(commands[0], &mock.url()).err, "");

    refuse_everything(&mock);
    wait_until("the outage", || {
        relay.status("staleForMs").as_u64() > Some(1000)
    });
    for command in commands {
        run(command, &relay.url).assert(0, "stale: they were last known to be current");
    }

    let sources = r#"data_system.initializers = [{ files.paths = ["pulled.json"] }]
        data_system.synchronizers = ["streaming"]"#;
    let last_resort = Relay::in_folder(&folder, &(environment(&mock.url()) + sources)).ready();
    for command in commands {
        run(command, &last_resort.url).assert(0, "the flag service has not confirmed them");
    }
}
