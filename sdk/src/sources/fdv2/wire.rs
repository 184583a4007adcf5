//! FDv2 events as JSON.

use std::borrow::Cow;

use compact_str::CompactString;
use serde::Deserialize;
use serde::de::Error as _;
use serde_json::value::RawValue;
use serde_json::{Error, from_str};

use super::Goodbye;
use crate::change_set::{Action, Change, ItemKind};
use crate::sources::SourceError;
use crate::sources::json::{IfObject, from_object, parse_body};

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
    pub(super) fn parse(name: &str, data: &str) -> Result<Self, SourceError> {
        Self::read(name, || from_object(data))
    }

    /// `data` is not called for an event that this release does not know.
    fn read<'a>(
        name: &str,
        data: impl FnOnce() -> Result<Data<'a>, Error>,
    ) -> Result<Self, SourceError> {
        let read = match name {
            "server-intent" => Data::into_intent,
            "put-object" => Data::into_put,
            "delete-object" => Data::into_delete,
            "payload-transferred" => Data::into_transferred,
            "error" => Data::into_error,
            "goodbye" => Data::into_goodbye,
            _ => return Ok(Self::Ignored),
        };
        data().and_then(read).map_err(|cause| {
            SourceError::invalid_data(format_args!("a `{name}` event is malformed: {cause}"))
        })
    }
}

/// The members of any event's data. They stay raw until the event and the kind of item are known,
/// since others may shape them differently. That lets a poll's body be read in one pass.
#[derive(Default, Deserialize)]
struct Data<'a> {
    #[serde(borrow)]
    payloads: Option<&'a RawValue>,
    kind: Option<&'a RawValue>,
    key: Option<&'a RawValue>,
    version: Option<&'a RawValue>,
    object: Option<&'a RawValue>,
    state: Option<&'a RawValue>,
    reason: Option<&'a RawValue>,
    #[serde(rename = "protocolFallbackTTL")]
    fallback_ttl: Option<&'a RawValue>,
}

impl Data<'_> {
    fn into_intent(self) -> Result<Event, Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Payload {
            intent_code: Intent,
        }
        let payloads: Vec<&RawValue> = required(self.payloads, "payloads")?;
        let first = payloads
            .first()
            .ok_or_else(|| Error::custom("`payloads` is empty"))?;
        let payload: Payload = from_object(first.get())?;
        Ok(Event::Intent(payload.intent_code))
    }

    fn into_put(self) -> Result<Event, Error> {
        let object = self.object.ok_or_else(|| Error::missing_field("object"));
        self.into_change(|_| Ok(Action::Put(object?.to_owned())))
    }

    fn into_delete(self) -> Result<Event, Error> {
        self.into_change(|version| Ok(Action::Delete { version }))
    }

    fn into_change(
        self,
        action: impl FnOnce(u64) -> Result<Action, Error>,
    ) -> Result<Event, Error> {
        let kind = match &*required::<CompactString>(self.kind, "kind")? {
            "flag" => ItemKind::Flag,
            "segment" => ItemKind::Segment,
            _ => return Ok(Event::Ignored),
        };
        Ok(Event::Change(Change {
            kind,
            key: required(self.key, "key")?,
            action: action(required(self.version, "version")?)?,
        }))
    }

    fn into_transferred(self) -> Result<Event, Error> {
        required(self.state, "state").map(|state| Event::Transferred { state })
    }

    /// An `error` or a `goodbye` counts whatever shape its members have.
    fn into_error(self) -> Result<Event, Error> {
        Ok(Event::Error {
            reason: self.reason(),
        })
    }

    fn into_goodbye(self) -> Result<Event, Error> {
        Ok(Event::Goodbye(Goodbye {
            reason: self.reason(),
            fallback_seconds: if_sound(self.fallback_ttl),
        }))
    }

    fn reason(&self) -> String {
        if_sound(self.reason).unwrap_or_else(|| "no reason given".into())
    }
}

fn if_sound<'a, T: Deserialize<'a>>(member: Option<&'a RawValue>) -> Option<T> {
    from_str(member?.get()).ok()
}

fn required<'a, T: Deserialize<'a>>(
    member: Option<&'a RawValue>,
    name: &'static str,
) -> Result<T, Error> {
    from_str(member.ok_or_else(|| Error::missing_field(name))?.get())
}

/// The events in a poll's body. One that is malformed leaves those before it good.
pub(super) fn poll_events(
    body: &[u8],
) -> Result<impl Iterator<Item = Result<Event, SourceError>>, SourceError> {
    #[derive(Deserialize)]
    struct Body<'a> {
        #[serde(borrow)]
        events: Vec<Entry<'a>>,
    }
    #[derive(Deserialize)]
    struct Entry<'a> {
        #[serde(borrow)]
        event: Cow<'a, str>,
        data: Option<IfObject<Data<'a>>>,
    }
    let body: Body<'_> = parse_body(body, from_object)?;
    Ok(body.events.into_iter().map(|Entry { event, data }| {
        Event::read(&event, || data.map_or(Ok(Data::default()), IfObject::get))
    }))
}
