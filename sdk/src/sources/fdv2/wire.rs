//! FDv2 events as JSON.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::Error as _;
use serde_json::value::RawValue;
use serde_json::{Error, Map, Value, from_str};

use super::Goodbye;
use crate::change_set::{Action, Change, ItemKind};
use crate::sources::SourceError;

pub(super) enum Event {
    Intent(Intent),
    Change(Change),
    Transferred {
        state: String,
    },
    Error {
        reason: String,
    },
    Goodbye(Goodbye),
    /// A heartbeat, or an event or kind of item that this release does not know.
    Ignored,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
pub(super) enum Intent {
    #[serde(rename = "xfer-full")]
    Full,
    #[serde(rename = "xfer-changes")]
    Changes,
    #[serde(rename = "none")]
    None,
}

impl Event {
    pub(super) fn parse(name: &str, data: &str) -> Result<Self, Error> {
        match name {
            "server-intent" => intent(data).map(Self::Intent),
            "put-object" => from_str::<Object<'_>>(data)?
                .into_event(|object, _| Ok(Action::Put(required(object, "object")?.to_owned()))),
            "delete-object" => from_str::<Object<'_>>(data)?
                .into_event(|_, version| Ok(Action::Delete { version })),
            "payload-transferred" => {
                #[derive(Deserialize)]
                struct Transferred {
                    state: String,
                }
                Ok(Self::Transferred {
                    state: from_str::<Transferred>(data)?.state,
                })
            }
            "error" => Ok(Self::Error {
                reason: reason(&from_str(data)?),
            }),
            "goodbye" => {
                let members = from_str(data)?;
                Ok(Self::Goodbye(Goodbye {
                    reason: reason(&members),
                    fallback_seconds: members.get("protocolFallbackTTL").and_then(Value::as_f64),
                }))
            }
            _ => Ok(Self::Ignored),
        }
    }
}

fn intent(data: &str) -> Result<Intent, Error> {
    #[derive(Deserialize)]
    struct ServerIntent<'a> {
        #[serde(borrow)]
        payloads: Vec<&'a RawValue>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Payload {
        intent_code: Intent,
    }
    let payloads = from_str::<ServerIntent<'_>>(data)?.payloads;
    let first = payloads
        .first()
        .ok_or_else(|| Error::custom("`payloads` is empty"))?;
    Ok(from_str::<Payload>(first.get())?.intent_code)
}

fn reason(members: &Map<String, Value>) -> String {
    members
        .get("reason")
        .and_then(Value::as_str)
        .unwrap_or("no reason given")
        .to_owned()
}

/// The members stay raw until the kind is known, since other kinds may shape them differently.
#[derive(Deserialize)]
struct Object<'a> {
    #[serde(borrow)]
    kind: Cow<'a, str>,
    key: Option<&'a RawValue>,
    version: Option<&'a RawValue>,
    object: Option<&'a RawValue>,
}

impl Object<'_> {
    fn into_event(
        self,
        action: impl FnOnce(Option<&RawValue>, u64) -> Result<Action, Error>,
    ) -> Result<Event, Error> {
        let kind = match &*self.kind {
            "flag" => ItemKind::Flag,
            "segment" => ItemKind::Segment,
            _ => return Ok(Event::Ignored),
        };
        let key = from_str(required(self.key, "key")?.get())?;
        let version = from_str(required(self.version, "version")?.get())?;
        Ok(Event::Change(Change {
            kind,
            key,
            action: action(self.object, version)?,
        }))
    }
}

fn required<'a>(member: Option<&'a RawValue>, name: &'static str) -> Result<&'a RawValue, Error> {
    member.ok_or_else(|| Error::missing_field(name))
}

/// The name and data of each event in a poll's body.
pub(super) fn poll_events(
    body: &[u8],
) -> Result<impl Iterator<Item = (Cow<'_, str>, &str)>, SourceError> {
    #[derive(Deserialize)]
    struct Body<'a> {
        #[serde(borrow)]
        events: Vec<Entry<'a>>,
    }
    #[derive(Deserialize)]
    struct Entry<'a> {
        #[serde(borrow)]
        event: Cow<'a, str>,
        data: Option<&'a RawValue>,
    }
    let body: Body<'_> = crate::sources::service::parse_body(body)?;
    Ok(body
        .events
        .into_iter()
        .map(|entry| (entry.event, entry.data.map_or("{}", RawValue::get))))
}
