//! The text of both protocols.

use bytes::Bytes;
use serde_json::{Value, json};

use super::data::{Data, Id, Item, Kind};

const PAYLOAD_ID: &str = "mock";

pub(crate) const HEARTBEAT: Bytes = Bytes::from_static(b":\n\n");

/// A named event with its JSON data.
#[derive(Debug)]
pub(crate) struct Event {
    name: &'static str,
    data: String,
}

impl Event {
    fn new(name: &'static str, data: impl ToString) -> Self {
        Self {
            name,
            data: data.to_string(),
        }
    }

    /// The event as an FDv2 poll lists it.
    pub(crate) fn list_entry(&self) -> String {
        format!(r#"{{"event":"{}","data":{}}}"#, self.name, self.data)
    }

    pub(crate) fn intent(code: &str, reason: &str, target: u64) -> Self {
        let payload =
            json!({"id": PAYLOAD_ID, "target": target, "intentCode": code, "reason": reason});
        Self::new("server-intent", json!({"payloads": [payload]}))
    }

    pub(crate) fn put_object((kind, key): &Id, item: &Item) -> Self {
        let (kind, key, Item { json, version }) = (kind.name(), Value::from(&**key), item);
        let data =
            format!(r#"{{"kind":"{kind}","key":{key},"version":{version},"object":{json}}}"#);
        Self {
            name: "put-object",
            data,
        }
    }

    pub(crate) fn delete_object((kind, key): &Id, version: u64) -> Self {
        Self::new(
            "delete-object",
            json!({"kind": kind.name(), "key": &**key, "version": version}),
        )
    }

    pub(crate) fn transferred(state: &str, version: u64) -> Self {
        Self::new(
            "payload-transferred",
            json!({"state": state, "version": version}),
        )
    }

    pub(crate) fn goodbye(fdv1_ttl: Option<u64>) -> Self {
        let mut data = json!({"reason": "the mock was told to say goodbye"});
        if let Some(ttl) = fdv1_ttl {
            data["protocolFallbackTTL"] = ttl.into();
        }
        Self::new("goodbye", data)
    }

    pub(crate) fn fdv1_put(data: &Data) -> Self {
        Self {
            name: "put",
            data: format!(r#"{{"path":"/","data":{}}}"#, fdv1_body(data)),
        }
    }

    pub(crate) fn fdv1_patch(id: &Id, item: &Item) -> Self {
        Self {
            name: "patch",
            data: format!(r#"{{"path":{},"data":{}}}"#, fdv1_path(id), item.json),
        }
    }

    pub(crate) fn fdv1_delete(id: &Id, version: u64) -> Self {
        Self::new("delete", json!({"path": fdv1_path(id), "version": version}))
    }
}

fn fdv1_path((kind, key): &Id) -> Value {
    format!("/{}s/{key}", kind.name()).into()
}

/// Server-sent events.
pub(crate) fn stream_text(events: impl IntoIterator<Item = Event>) -> Bytes {
    let mut text = String::new();
    for Event { name, data } in events {
        text.extend(["event: ", name, "\ndata: ", &data, "\n\n"]);
    }
    text.into()
}

/// The body of an FDv2 poll.
pub(crate) fn poll_body(events: impl IntoIterator<Item = Event>) -> Bytes {
    let mut text = String::from(r#"{"events":["#);
    for (index, event) in events.into_iter().enumerate() {
        text.extend([comma(index), &event.list_entry()]);
    }
    text.push_str("]}");
    text.into()
}

/// The body of an FDv1 poll.
pub(crate) fn fdv1_body(data: &Data) -> String {
    let mut text = String::new();
    for (opening, kind) in [
        (r#"{"flags":{"#, Kind::Flag),
        (r#"},"segments":{"#, Kind::Segment),
    ] {
        text.push_str(opening);
        for (index, (key, item)) in data.of_kind(kind).enumerate() {
            text.extend([comma(index), &Value::from(key).to_string(), ":", &item.json]);
        }
    }
    text + "}}"
}

fn comma(index: usize) -> &'static str {
    if index == 0 { "" } else { "," }
}
