//! What the flags of a file say of browsers and phones, wherever they go.

use flagkeel::reqwest::Method;
use serde_json::{Value, json};

use super::caller::Answer;
use super::running::environment;
use super::{MOBILE_KEY, Relay, service, wait_until};
use crate::support::Folder;

const FILE: &str = "
x-on: &on {on: true, variations: [1], fallthrough: {variation: 0}}
flagValues: {plain: 1, plain-web: 1, plain-both: 1}
flags:
  ruled: *on
  ruled-app: *on
  old-style: {<<: *on, clientSide: true}
  own: {<<: *on, clientSideAvailability: {usingMobileKey: true}}
  loose: {<<: *on, clientSideAvailability: null}
  loose-web: {}
  broken: {on: 7}
  of-service: {<<: *on, key: of-service, version: 3, salt: s}
unchecked: {flags: [loose, loose-web, broken]}
visibleTo: {browsers: [plain-web, plain-both, loose-web], phones: [plain-both, ruled-app]}
";
const OPENED: [&str; 2] = [
    "loose-web old-style plain-both plain-web",
    "own plain-both ruled-app",
];

/// The keys that browsers and phones may see, by the protocol's rule.
fn visible(relay: &Relay) -> [String; 2] {
    let all = relay.get("/sdk/latest-all").json();
    let keys = |is_seen: fn(&Value, &Value) -> bool| {
        let flags = all["flags"].as_object().unwrap().iter();
        let seen = flags.filter(|(_, flag)| is_seen(flag, &flag["clientSideAvailability"]));
        let mut keys = Vec::from_iter(seen.map(|(key, _)| &**key));
        keys.sort_unstable();
        keys.join(" ")
    };
    [
        keys(|flag, to| match to {
            Value::Null => flag["clientSide"] == true,
            _ => to["usingEnvironmentId"] == true,
        }),
        keys(|_, to| to.is_null() || to["usingMobileKey"] == true),
    ]
}

fn serving(folder: &Folder, options: &str) -> Relay {
    Relay::spawn(&mut folder.command(&format!("relay --flags {options}"))).ready()
}

#[test]
fn a_flag_is_hidden_unless_its_file_opens_it_and_stays_so_on_its_way() {
    let folder = Folder::new();
    folder.save("flags.yaml", FILE);
    let mut first = serving(&folder, "flags.yaml --cache flags.cache");
    assert_eq!(visible(&first), OPENED);
    let second = Relay::configured(&environment(&first.url)).ready();
    assert_eq!(visible(&second), OPENED);

    for source in [format!("--url {}", second.url), "--flags flags.yaml".into()] {
        folder.run(&format!("pull {source} --out pulled.json")).ok();
        assert_eq!(visible(&serving(&folder, "pulled.json")), OPENED);
    }

    first.terminate();
    folder.save("flags.yaml", "flags: [");
    let cached = serving(&folder, "flags.yaml --cache flags.cache");
    assert_eq!(visible(&cached), OPENED);
}

#[test]
fn a_saved_answer_opens_only_the_flags_that_say_so() {
    let (mock, folder) = (service(), Folder::new());
    let to_phones = json!({"usingMobileKey": true});
    mock.upsert_flag(
        "app",
        json!({"on": false, "variations": [1], "offVariation": 0, "clientSideAvailability": to_phones}),
    );
    let relay = Relay::of(&mock, "");
    assert_eq!(visible(&relay), ["", "app banner limit"]);
    folder.save("saved.json", relay.get("/sdk/latest-all").body);
    assert_eq!(visible(&serving(&folder, "saved.json")), ["", "app"]);
}

#[test]
fn an_override_is_as_visible_as_the_flag_beneath_it() {
    let (mock, folder) = (service(), Folder::new());
    let to = |browsers, phones| json!({"usingEnvironmentId": browsers, "usingMobileKey": phones});
    mock.upsert_flag("web", json!({"clientSideAvailability": to(true, false)}));
    mock.upsert_flag(
        "secret",
        json!({"clientSideAvailability": to(false, false)}),
    );
    let open = json!({
        "on": true, "variations": [2], "fallthrough": {"variation": 0},
        "clientSide": true, "clientSideAvailability": to(true, true),
    });
    let overrides = json!({
        "flagValues": {"web": 2, "limit": 2, "stray": 2},
        "flags": {"secret": open, "banner": open, "open-stray": open},
        "visibleTo": {"browsers": ["stray"]},
    });
    folder.save("overrides.json", overrides.to_string());
    let config = environment(&mock.url()) + "overrides_file = 'overrides.json'";
    let first = Relay::in_folder(&folder, &config).ready();
    let second = Relay::configured(&environment(&first.url)).ready();
    for relay in [&first, &second] {
        assert_eq!(relay.status("overrideCount"), 6);
        assert_eq!(visible(relay), ["web", "banner limit"]);
    }
    let check = folder.run("check --overrides overrides.json");
    check.assert(0, "`visibleTo` is ignored");
    check.assert(0, "`clientSideAvailability` is ignored");
}

#[test]
fn a_files_flag_from_an_earlier_relay_is_hidden_from_phones() {
    let mock = service();
    let flag = r#"{"flagkeel":"file","key":"of-file","version":1,"on":false,"offVariation":0,"variations":[1]}"#;
    let relay = Relay::of(&mock, "mobile_key = 'mob-phone'");
    mock.wait_for_streams(1);
    mock.push_event(
        "put-object",
        format!(r#"{{"kind":"flag","key":"of-file","version":1,"object":{flag}}}"#),
    );
    mock.push_event("payload-transferred", r#"{"state":"next","version":9}"#);
    wait_until("the flag", || relay.status("flagCount") == 3);
    let poll = relay.with_key(MOBILE_KEY, Method::POST, "/msdk/evalx/context");
    let results = Answer::to(poll.body(r#"{"key": "u"}"#)).json();
    assert_eq!(
        Vec::from_iter(results.as_object().unwrap().keys()),
        ["banner", "limit"]
    );
}
