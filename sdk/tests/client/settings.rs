//! A whole client from a settings file.

use std::fs;
use std::path::Path;
use std::time::Duration;

use flagkeel::retry::{Backoff, RetryPolicy};
use flagkeel::sources::{Paged, Streaming};
use flagkeel::{Client, ClientBuilder, DataSystem, Events, HttpSettings, Settings};
use sdk_test_harness::mock::{Data, Endpoint, MockService};
use serde_json::{Value, json};

use crate::child::{is_child, rerun};
use crate::network::declarative::inline_toml;
use crate::support::{KEY, number, ready};

const EVERYTHING: &str = r#"
sdk_key = "sdk-key"
base_url = "http://127.0.0.1:1"
stream_url = "http://127.0.0.2:1"
poll_url = "http://127.0.0.3:1"
events_url = "http://127.0.0.4:1"
cache_file = "flags.cache"
overrides_file = "overrides.json"
application = { id = "checkout", version = "2.4" }
wrapper = { name = "ours", version = "7" }
close_timeout = "1s"
offline = true

[data_system]
initializers = []
synchronizers = ["streaming"]

[events]
base_url = "http://127.0.0.5:1"
capacity = 11
flush_interval = "2s"
context_keys_capacity = 12
context_keys_flush_interval = "3s"
all_attributes_private = true
private_attributes = ["email", "/address/street"]
omit_anonymous_contexts = true
gzip = true
diagnostics = false
diagnostic_interval = "4s"
retry_delay = "6s"
park_delay = "7s"
retry.backoff = [{ constant = "8s" }]

[http]
proxy = "http://127.0.0.6:1"
root_certificates = "PEM"
danger_accept_invalid_certificates = true
connect_timeout = "9s"
max_transfer_size = 13
"#;

fn everything() -> ClientBuilder {
    let secs = Duration::from_secs;
    let events = Events::new()
        .base_url("http://127.0.0.5:1")
        .capacity(11)
        .flush_interval(secs(2))
        .context_keys_capacity(12)
        .context_keys_flush_interval(secs(3))
        .all_attributes_private(true)
        .private_attributes(["email", "/address/street"])
        .omit_anonymous_contexts(true)
        .gzip(true)
        .diagnostics(false)
        .diagnostic_interval(secs(4))
        .retry_delay(secs(6))
        .park_delay(secs(7))
        .retry(RetryPolicy::new().backoff(Backoff::constant(secs(8))));
    let http = HttpSettings::new()
        .proxy("http://127.0.0.6:1")
        .root_certificates("PEM")
        .danger_accept_invalid_certificates(true)
        .connect_timeout(secs(9))
        .max_transfer_size(13);
    Client::builder("sdk-key")
        .base_url("http://127.0.0.1:1")
        .stream_url("http://127.0.0.2:1")
        .poll_url("http://127.0.0.3:1")
        .events_url("http://127.0.0.4:1")
        .cache_file("flags.cache")
        .overrides_file("overrides.json")
        .application("checkout", "2.4")
        .wrapper("ours", "7")
        .close_timeout(secs(1))
        .offline(true)
        .data_system(DataSystem::custom().synchronizer(Streaming::new()))
        .events(events)
        .http(http)
}

#[track_caller]
fn read(settings: Value) -> Settings {
    serde_json::from_value(settings).unwrap()
}

#[track_caller]
fn refusal(settings: Value) -> String {
    let error = serde_json::from_value::<Settings>(settings).unwrap_err();
    error.to_string()
}

#[track_caller]
fn assert_same(declared: Settings, expected: ClientBuilder) {
    let declared = declared.into_builder();
    assert_eq!(format!("{declared:#?}"), format!("{expected:#?}"));
}

#[test]
fn every_key_gives_what_its_setter_gives() {
    assert_same(toml::from_str(EVERYTHING).unwrap(), everything());
    let json = toml::from_str::<Value>(EVERYTHING).unwrap().to_string();
    assert_same(serde_json::from_str(&json).unwrap(), everything());
    assert_same(serde_saphyr::from_str(&json).unwrap(), everything());

    let off = json!({"sdk_key": "k", "events": {"enabled": false}});
    assert_same(read(off), Client::builder("k").events(Events::off()));
}

#[test]
fn a_key_or_table_that_is_left_out_or_empty_has_its_default() {
    for yaml in [
        "sdk_key: k",
        "sdk_key: k\nevents:\nhttp:\ndata_system:\nstore:\n",
        "sdk_key: k\nevents: {}\nhttp: {}\ndata_system: {}\napplication: {}\n",
    ] {
        assert_same(serde_saphyr::from_str(yaml).unwrap(), Client::builder("k"));
    }
}

#[cfg(feature = "redis")]
#[test]
fn stores_give_what_their_setters_give() {
    use flagkeel::stores::{BigSegments, PersistentStore, Redis};

    let secs = Duration::from_secs;
    let redis = || Redis::new("redis://127.0.0.1:1").unwrap();
    let table = json!({"url": "redis://127.0.0.1:1"});
    for (mode, store) in [
        ("read_only", PersistentStore::read_only(redis())),
        ("read_write", PersistentStore::read_write(redis())),
    ] {
        let declared = read(json!({
            "store": {"mode": mode, "redis": table, "cache_time": "0s", "lookup_timeout": "1s"},
            "big_segments": {
                "redis": table, "cache_size": 7, "cache_time": "2s", "poll_interval": "3s",
                "stale_after": "4s", "lookup_timeout": "6s",
            },
        }));
        let big_segments = BigSegments::new(redis())
            .cache_size(7)
            .cache_time(secs(2))
            .poll_interval(secs(3))
            .stale_after(secs(4))
            .lookup_timeout(secs(6));
        let expected = Client::builder("k")
            .store(store.cache_time(secs(0)).lookup_timeout(secs(1)))
            .big_segments(big_segments);
        assert_same(declared, expected);
    }
}

#[test]
fn an_unknown_key_or_a_bad_value_is_named() {
    let plain = json!({"url": "redis://127.0.0.1:1", "trust_only": "PEM"});
    let table = json!({"table": "?"});
    let both = json!({"redis": plain, "dynamodb": table});
    let unusable = match cfg!(feature = "redis") {
        true => "big_segments: redis: `trust_only` needs",
        false => "big_segments: redis: it needs flagkeel's `redis` feature",
    };
    for (settings, named) in [
        (json!({"cache": "f"}), "unknown field `cache`"),
        (json!({"close_timeout": 5}), "close_timeout: invalid type"),
        (json!({"events": {"capcity": 1}}), "events.capcity: unk"),
        (json!({"events": {"gzip": "yes"}}), "events.gzip: invalid"),
        (
            json!({"data_system": {"timers": {"park_delay": 5}}}),
            "data_system.timers.park_delay: invalid type",
        ),
        (json!({"events": false}), "{ enabled = false }"),
        (json!({"http": {"timeout": "1s"}}), "http.timeout: unk"),
        (json!({"application": {"name": "a"}}), "application.name"),
        (json!({"store": {}}), "store: missing field `mode`"),
        (json!({"store": {"mode": "read_only"}}), "no database"),
        (json!({"store": {"redis": {"uri": ""}}}), "redis.uri"),
        (json!({"big_segments": {"dynamodb": table}}), "dynamodb: "),
        (
            json!({"big_segments": {"dynamodb": {"endpoint": {"env": "UNSET"}}}}),
            "endpoint: the variable UNSET is not set",
        ),
        (json!({"big_segments": both}), "not both"),
        (json!({"big_segments": {"size": 1}}), "field `size`"),
        (json!({"big_segments": {"redis": plain}}), unusable),
        (json!({"sdk_key": {"var": "K"}}), "sdk_key.var: unknown"),
        (json!({"sdk_key": {}}), "sdk_key: give either `env` or"),
        (json!({"sdk_key": {"env": "K", "file": "f"}}), "give either"),
        (json!({"sdk_key": "${K}"}), r#"write { env = "NAME" }"#),
        (json!({"sdk_key": {"env": "$K"}}), "the bare name"),
    ] {
        let error = refusal(settings);
        assert!(error.contains(named), "{named} is not in: {error}");
    }
    let alone = serde_json::from_value::<Events>(json!({"gzip": "yes"}));
    assert!(alone.unwrap_err().to_string().starts_with("gzip: invalid"));
}

#[test]
fn secrets_come_from_variables_and_are_never_shown() {
    const PROXY: &str = "http://ada:hunter2@127.0.0.1:1";
    if !is_child() {
        return rerun(&[("THE_KEY", KEY), ("THE_URL", PROXY), ("BLANK", " ")]);
    }
    let key = json!({"env": "THE_KEY"});
    let paged = json!({
        "flags_url": {"env": "THE_URL"},
        "pagination": {"by": "offset", "parameter": "offset"},
        "headers": {"X-Token": key},
    });
    let settings = read(json!({
        "sdk_key": key,
        "http": {"proxy": {"env": "THE_URL"}, "root_certificates": key},
        "data_system": {"synchronizers": [{"paged": paged}]},
    }));
    assert_eq!(settings.sdk_key(), Some(KEY));
    let shown = format!("{settings:?} {:?}", settings.clone().into_builder());
    let misplaced = refusal(json!({"sdk_key": {"env": KEY}}));
    for text in [shown, misplaced] {
        assert!(!text.contains(KEY) && !text.contains("hunter2"), "{text}");
    }
    assert_eq!(
        ["UNSET", "BLANK"].map(|name| refusal(json!({"sdk_key": {"env": name}}))),
        [
            "sdk_key: the variable UNSET is not set",
            "sdk_key: the variable BLANK is empty"
        ]
    );
}

/// `json` with each of its parts in turn replaced by `mistake`.
fn with_mistake(json: &Value, mistake: &Value) -> Vec<Value> {
    let parts: Vec<_> = match json {
        Value::Object(members) => members.keys().map(|name| format!("/{name}")).collect(),
        Value::Array(list) => (0..list.len()).map(|index| format!("/{index}")).collect(),
        _ => Vec::new(),
    };
    let mut all = Vec::new();
    for pointer in parts {
        let inside = with_mistake(json.pointer(&pointer).unwrap(), mistake);
        for part in inside.into_iter().chain([mistake.clone()]) {
            let mut whole = json.clone();
            *whole.pointer_mut(&pointer).unwrap() = part;
            all.push(whole);
        }
    }
    all
}

#[test]
fn no_error_shows_a_secret_wherever_it_is_put() {
    const DIGITS: &str = "4815162342";
    let url = format!("redis://:pw{DIGITS}@127.0.0.1:1");
    let redis = json!({"url": url, "prefix": "p"});
    let paged = json!({
        "flags_url": url,
        "pagination": {"by": "offset", "parameter": "offset"},
        "headers": {"X-Token": url},
        "retry": {"filters": [{"action": "park", "status": [401]}]},
    });
    let mut tables = toml::from_str::<serde_json::Map<_, _>>(EVERYTHING).unwrap();
    tables["data_system"] = json!({"synchronizers": [{"paged": paged}], "fdv1_fallback": "none"});
    tables.insert("store".into(), json!({"mode": "read_only", "redis": redis}));
    let dynamodb = json!({"table": "flags", "endpoint": url});
    tables.insert("big_segments".into(), json!({"dynamodb": dynamodb}));
    let mistakes = [
        json!(url),
        json!(format!("sdk-{DIGITS}")),
        json!(format!("-----BEGIN\n\"`, expected {DIGITS}\n-----END")),
        json!(DIGITS.parse::<u64>().unwrap()),
        json!([url]),
        json!({&url: true}),
        json!({"env": format!("pw{DIGITS}")}),
        json!({"file": url}),
    ];
    let mut refused = 0;
    for (name, table) in tables {
        let table = json!({name: table});
        for settings in mistakes
            .iter()
            .flat_map(|mistake| with_mistake(&table, mistake))
        {
            let (json, toml) = (settings.to_string(), inline_toml(&settings));
            let errors = [
                serde_json::from_str::<Settings>(&json).map_err(|it| it.to_string()),
                toml::from_str(&toml[2..toml.len() - 2]).map_err(|it| format!("{it} {it:?}")),
                serde_saphyr::from_str(&json).map_err(|it| it.without_snippet().to_string()),
            ];
            for error in errors.into_iter().filter_map(Result::err) {
                assert!(!error.contains(DIGITS), "{json} gives: {error}");
                refused += 1;
            }
        }
    }
    assert!(refused > 1000, "{refused}");

    let alone = serde_json::from_value::<Paged>(json!({"headers": url}));
    assert!(!alone.unwrap_err().to_string().contains(DIGITS));
}

#[test]
fn an_error_in_toml_is_one_line_with_the_key_and_its_place() {
    let text = "[store]\nmode = 'read_only'\nredis = 'redis://:hunter2@127.0.0.1:1'";
    assert_eq!(
        toml::from_str::<Settings>(text).unwrap_err().message(),
        "store.redis: invalid type: string, expected a table with `url` at line 3, column 9"
    );
}

fn key_in(file: &Path, bytes: &[u8]) -> Result<String, String> {
    fs::write(file, bytes).unwrap();
    let settings = serde_json::from_value::<Settings>(json!({"sdk_key": {"file": file}}));
    let settings = settings.map_err(|error| error.to_string())?;
    Ok(settings.sdk_key().unwrap().to_owned())
}

#[test]
fn a_secret_s_file_is_read_however_it_was_saved_or_refused_with_the_cause() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("key");
    for saved in [
        &b"k-1"[..],
        b"k-1\n",
        b"\r\n k-1 \r\n\r\n",
        b"\xef\xbb\xbfk-1\r\n",
        b"\xff\xfek\0-\x001\0\r\0\n\0",
    ] {
        assert_eq!(key_in(&file, saved).as_deref(), Ok("k-1"));
    }
    for (saved, cause) in [
        (&b"\n"[..], "is empty"),
        (b"k\0-\x001\0", "is not UTF-8"),
        (b"k\xe9", "is not UTF-8"),
        (&vec![b'k'; (4 << 20) + 1], "is larger than 4 MiB"),
    ] {
        let error = key_in(&file, saved).unwrap_err();
        assert!(error.contains(&format!("{file:?} {cause}")), "{error}");
    }
    let missing = refusal(json!({"sdk_key": {"file": folder.path().join("none")}}));
    assert!(missing.contains("none\" cannot be read"), "{missing}");
}

#[test]
fn a_declared_client_runs_and_starts_again_from_its_cache() {
    let mock = MockService::with_data(Data::new().value("limit", 1).value("burst", 2));
    let folder = tempfile::tempdir().unwrap();
    let file = |name| folder.path().join(name);
    fs::write(file("key"), format!("{KEY}\n")).unwrap();
    fs::write(file("over.json"), r#"{"flagValues": {"burst": 3}}"#).unwrap();
    let settings = read(json!({
        "sdk_key": {"file": file("key")},
        "base_url": mock.url(),
        "cache_file": file("cache"),
        "overrides_file": file("over.json"),
    }));
    let client = ready(settings.clone().into_builder());
    assert_eq!((number(&client, "limit"), number(&client, "burst")), (1, 3));
    client.close_blocking().unwrap();
    let poll = &mock.requests(Endpoint::Poll)[0];
    assert_eq!(poll.header("authorization"), Some(KEY));

    let alone = settings.into_builder().data_system(DataSystem::custom());
    assert_eq!(number(&alone.start().unwrap(), "limit"), 1);
}

#[test]
fn the_key_may_be_left_out_only_if_nothing_sends_it() {
    let mock = MockService::with_data(Data::new().value("limit", 1));
    let paged = |send_sdk_key| {
        json!({"synchronizers": [{"paged": {
            "flags_url": format!("{}/flags", mock.url()),
            "pagination": {"by": "offset", "parameter": "offset"},
            "records": "/items",
            "send_sdk_key": send_sdk_key,
        }}]})
    };
    let builder = |data_system: Value, events| {
        let events = json!({"enabled": events});
        read(json!({"base_url": mock.url(), "data_system": data_system, "events": events}))
            .into_builder()
    };
    for needy in [
        builder(json!({}), false),
        builder(paged(false), true),
        builder(paged(true), false),
    ] {
        let error = needy.start().unwrap_err().to_string();
        assert!(error.starts_with("`sdk_key` is missing"), "{error}");
    }
    for able in [
        builder(paged(false), false),
        builder(json!({}), true).sdk_key(KEY),
    ] {
        assert_eq!(number(&ready(able), "limit"), 1);
    }
    let offline = builder(json!({}), true).offline(true);
    assert_eq!(number(&ready(offline), "limit"), -1);
}

#[cfg(feature = "redis")]
#[test]
fn the_manual_s_files_are_read() {
    if !is_child() {
        return rerun(&[("FLAGS_SDK_KEY", KEY), ("REDIS_URL", "redis://127.0.0.1:1")]);
    }
    let key_file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&key_file, KEY).unwrap();
    let manual = include_str!("../../../docs/configuration.md");
    let (_, section) = manual.split_once("## A settings file").unwrap();
    let keys = section.split("```toml").skip(1).map(|rest| {
        let (sample, _) = rest.split_once("```").unwrap();
        let sample = sample.replace(
            r#""/run/secrets/sdk-key""#,
            &format!("{:?}", key_file.path()),
        );
        let settings: Settings = toml::from_str(&sample).unwrap();
        settings.sdk_key().map(|key| key == KEY)
    });
    assert_eq!(keys.collect::<Vec<_>>(), [Some(true), Some(true), None]);
}

#[test]
fn a_path_that_cannot_be_a_secret_is_shown() {
    for path in ["~/ca.pem", "~/secrets/key", "certs/RootCA2024.pem"] {
        let missing = refusal(json!({"sdk_key": {"file": path}}));
        assert!(missing.contains(path), "{missing}");
    }
}

#[test]
fn a_url_in_place_of_a_pointer_or_a_flag_file_is_not_shown() {
    let url = "redis://:hunter2@127.0.0.1:1";
    let pagination = json!({"by": "offset", "parameter": "offset"});
    let paged =
        json!({"flags_url": "http://127.0.0.1:1", "pagination": pagination, "records": url});
    for (mut settings, named) in [
        (
            json!({"data_system": {"synchronizers": [{"paged": paged}]}}),
            "`records`",
        ),
        (
            json!({"data_system": {"synchronizers": [{"files": {"paths": [url]}}]}}),
            "is a URL",
        ),
        (
            json!({"offline": true, "overrides_file": url}),
            "`overrides_file`",
        ),
    ] {
        settings["events"] = json!({"enabled": false});
        settings["base_url"] = "http://127.0.0.1:1".into();
        let error = read(settings)
            .into_builder()
            .start()
            .unwrap_err()
            .to_string();
        assert!(
            error.contains(named) && !error.contains("hunter2"),
            "{error}"
        );
    }
}

#[test]
fn several_overrides_files_are_taken_in_order() {
    let folder = tempfile::tempdir().unwrap();
    let [own, host, fleet] = [
        json!({"a": 1}),
        json!({"a": 2, "b": 2}),
        json!({"b": 3, "c": 3}),
    ]
    .map(|values| {
        let file = tempfile::NamedTempFile::with_suffix_in(".json", &folder).unwrap();
        fs::write(&file, json!({"flagValues": values}).to_string()).unwrap();
        file
    });
    let settings = json!({"offline": true, "overrides_file": own.path(), "overrides_files": [host.path(), fleet.path()]});
    let client = read(settings).into_builder().start().unwrap();
    assert_eq!(["a", "b", "c"].map(|key| number(&client, key)), [1, 2, 3]);
}
