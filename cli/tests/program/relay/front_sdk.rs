//! A client-side SDK, as far as keeping results goes.

use std::collections::BTreeMap;
use std::time::Instant;

use flagkeel::reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use super::caller::{Answer, Stream};
use super::{CLIENT_ID, MOBILE_KEY, PATIENCE, Relay};
use crate::support::merged;

pub(super) type Results = BTreeMap<String, Value>;

#[derive(Clone, Copy, Debug)]
pub(super) struct Sdk {
    pub(super) credential: &'static str,
    pub(super) is_fdv2: bool,
    pub(super) user: &'static str,
    pub(super) with_reasons: bool,
}

pub(super) const BROWSER: Sdk = Sdk {
    credential: CLIENT_ID,
    is_fdv2: false,
    user: "ann",
    with_reasons: false,
};

pub(super) const FDV2: Sdk = Sdk {
    is_fdv2: true,
    ..BROWSER
};

/// A flag that browsers and phones see, with `more` of its members.
pub(super) fn visible(value: impl Into<Value>, more: Value) -> Value {
    let flag = json!({
        "on": true, "variations": [value.into(), "other"], "fallthrough": {"variation": 0},
        "offVariation": 1, "clientSide": true,
    });
    merged(flag, more)
}

pub(super) fn hidden(value: impl Into<Value>) -> Value {
    visible(value, json!({"clientSideAvailability": {}}))
}

/// The members of a flag that gives its second value to a segment.
pub(super) fn for_segment(key: &str) -> Value {
    let clause = json!({"op": "segmentMatch", "values": [key]});
    json!({"rules": [{"id": "secret-rule", "variation": 1, "clauses": [clause]}]})
}

impl Sdk {
    pub(super) fn request(self, relay: &Relay, is_stream: bool, basis: &str) -> RequestBuilder {
        let path = match (self.is_fdv2, self.credential, is_stream) {
            (true, _, true) => "/sdk/stream/eval".to_owned(),
            (true, _, false) => "/sdk/poll/eval".to_owned(),
            (false, MOBILE_KEY, true) => "/meval".to_owned(),
            (false, MOBILE_KEY, false) => "/msdk/evalx/context".to_owned(),
            (false, id, true) => format!("/eval/{id}"),
            (false, id, false) => format!("/sdk/evalx/{id}/context"),
        };
        let path = format!("{path}?withReasons={}&basis={basis}", self.with_reasons);
        let request = relay.with_key(
            self.credential,
            Method::from_bytes(b"REPORT").unwrap(),
            &path,
        );
        request.body(json!({"kind": "user", "key": self.user}).to_string())
    }

    #[track_caller]
    pub(super) fn poll(self, relay: &Relay) -> Held {
        let (answer, mut held) = (Answer::to(self.request(relay, false, "")), Held::default());
        assert_eq!(answer.header("content-type"), "application/json");
        match answer.json() {
            body if self.is_fdv2 => {
                (body["events"].as_array().unwrap().iter()).for_each(|it| held.apply(it))
            }
            body => held.apply(&json!({"event": "put", "data": body})),
        }
        held
    }

    #[track_caller]
    pub(super) fn stream(self, relay: &Relay) -> Following {
        Following {
            stream: Stream::to(self.request(relay, true, "")),
            held: Held::default(),
        }
    }
}

#[derive(Default)]
pub(super) struct Held {
    pub(super) results: Results,
    pub(super) state: String,
    /// How often everything was replaced.
    pub(super) puts: usize,
    /// Patches that told nothing new.
    pub(super) repeats: usize,
    /// The versions of deletions.
    deleted: BTreeMap<String, u64>,
    /// What an FDv2 transfer will leave, once it is complete.
    arriving: Results,
}

/// Without what may differ between a stream and a poll: the version that orders patches, and that
/// of a flag which sends no events of its own.
pub(super) fn comparable(result: &Value) -> Value {
    let mut members = result.as_object().unwrap().clone();
    members.remove("version");
    members.remove("key");
    if !members.contains_key("trackEvents") {
        members.remove("flagVersion");
    }
    members.into()
}

impl Held {
    pub(super) fn value(&self, key: &str) -> &Value {
        self.results
            .get(key)
            .map_or(&Value::Null, |it| &it["value"])
    }

    pub(super) fn comparable(&self) -> Results {
        let results = self.results.iter();
        results
            .map(|(key, it)| (key.clone(), comparable(it)))
            .collect()
    }

    #[track_caller]
    fn apply(&mut self, event: &Value) {
        let (data, version) = (&event["data"], event["data"]["version"].as_u64());
        let key = data["key"].as_str().unwrap_or_default().to_owned();
        assert!(
            version.is_none_or(|it| (1..1 << 31).contains(&it)),
            "{event}"
        );
        let held = self.results.get(&key);
        let held_version = held.and_then(|it| it["version"].as_u64());
        let is_newer = version > held_version.or(self.deleted.get(&key).copied());
        let is_repeat = |new| usize::from(held.is_some_and(|it| comparable(it) == comparable(new)));
        match event["event"].as_str().unwrap() {
            "put" => {
                self.results = serde_json::from_value(data.clone()).unwrap();
                self.deleted.clear();
                self.puts += 1;
            }
            "patch" if is_newer => {
                self.repeats += is_repeat(data);
                self.results.insert(key, data.clone());
            }
            "delete" if is_newer => {
                self.results.remove(&key);
                self.deleted.insert(key, version.unwrap());
            }
            "patch" | "delete" => {}
            "server-intent" if data["payloads"][0]["intentCode"] == "xfer-full" => {
                self.arriving.clear();
                self.puts += 1;
            }
            "server-intent" => self.arriving = self.results.clone(),
            "put-object" => {
                assert_eq!(data["kind"], "flag-eval");
                self.repeats += is_repeat(&data["object"]);
                self.arriving.insert(key, data["object"].clone());
            }
            "delete-object" => drop(self.arriving.remove(&key)),
            "payload-transferred" => {
                self.results = self.arriving.clone();
                self.state = data["state"].as_str().unwrap().to_owned();
            }
            _ => panic!("{event}"),
        }
    }
}

pub(super) struct Following {
    pub(super) stream: Stream,
    pub(super) held: Held,
}

impl Following {
    /// Applies events until the flag has this value, and gives them.
    #[track_caller]
    pub(super) fn until(&mut self, key: &str, value: impl Into<Value>) -> Vec<Value> {
        let (value, mut events) = (value.into(), Vec::new());
        let began = Instant::now();
        while *self.held.value(key) != value {
            // Heartbeats keep a read from timing out.
            assert!(
                began.elapsed() < PATIENCE,
                "gave up waiting for {key} to be {value}"
            );
            let block = self.stream.block().unwrap();
            let Some((name, data)) = block.split_once("\ndata: ") else {
                assert_eq!(block, ":");
                continue;
            };
            let data = data.parse::<Value>().unwrap();
            let event = json!({"event": name.strip_prefix("event: "), "data": data});
            self.held.apply(&event);
            events.push(event);
        }
        events
    }
}
