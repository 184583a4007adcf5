//! FDv2 events as JSON.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::Error as _;
use serde_json::value::RawValue;
use serde_json::{Error, from_str};

use super::Goodbye;
use crate::change_set::{Action, Change, ItemKind};
use crate::sources::SourceError;
use crate::sources::service::{from_object, parse_body};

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
            "put-object" => from_object::<Object<'_>>(data)?
                .into_event(|object, _| Ok(Action::Put(required(object, "object")?.to_owned()))),
            "delete-object" => from_object::<Object<'_>>(data)?
                .into_event(|_, version| Ok(Action::Delete { version })),
            "payload-transferred" => {
                #[derive(Deserialize)]
                struct Transferred {
                    state: String,
                }
                Ok(Self::Transferred {
                    state: from_object::<Transferred>(data)?.state,
                })
            }
            "error" => Ok(Self::Error {
                reason: from_object::<Notice<'_>>(data)?.reason(),
            }),
            "goodbye" => {
                let notice: Notice<'_> = from_object(data)?;
                Ok(Self::Goodbye(Goodbye {
                    reason: notice.reason(),
                    fallback_seconds: if_sound(notice.fallback_ttl),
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
    let payloads = from_object::<ServerIntent<'_>>(data)?.payloads;
    let first = payloads
        .first()
        .ok_or_else(|| Error::custom("`payloads` is empty"))?;
    Ok(from_object::<Payload>(first.get())?.intent_code)
}

/// An `error` or a `goodbye`, which counts whatever shape its members have.
#[derive(Deserialize)]
struct Notice<'a> {
    #[serde(borrow)]
    reason: Option<&'a RawValue>,
    #[serde(rename = "protocolFallbackTTL")]
    fallback_ttl: Option<&'a RawValue>,
}

impl Notice<'_> {
    fn reason(&self) -> String {
        if_sound(self.reason).unwrap_or_else(|| "no reason given".into())
    }
}

fn if_sound<'a, T: Deserialize<'a>>(member: Option<&'a RawValue>) -> Option<T> {
    from_str(member?.get()).ok()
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
    let body: Body<'_> = parse_body(body, from_object)?;
    Ok(body
        .events
        .into_iter()
        .map(|entry| (entry.event, entry.data.map_or("{}", RawValue::get))))
}
