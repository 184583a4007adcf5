//! FDv2 events as JSON.

use std::borrow::Cow;

use compact_str::CompactString;
use serde::Deserialize;
use serde::de::Error as _;
use serde_json::value::RawValue;
use serde_json::{Error, from_str};

use super::Goodbye;
use crate::model::{Change, Effect, ItemKind};
use crate::sources::SourceError;
use crate::sources::json::{IfObject, from_object, parse_body};

pub(super) enum Message {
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

impl Message {
    pub(super) fn parse(name: &str, data: &str) -> Result<Self, SourceError> {
        Self::read(name, || from_object(data))
    }

    /// `data` is not called for an event that this release does not know.
    fn read<'a>(
        name: &str,
        data: impl FnOnce() -> Result<MessageData<'a>, Error>,
    ) -> Result<Self, SourceError> {
        let read = match name {
            "server-intent" => MessageData::into_intent,
            "put-object" => MessageData::into_put,
            "delete-object" => MessageData::into_delete,
            "payload-transferred" => MessageData::into_transferred,
            "error" => MessageData::into_error,
            "goodbye" => MessageData::into_goodbye,
            _ => return Ok(Self::Ignored),
        };
        data().and_then(read).map_err(|cause| {
            SourceError::unusable(format_args!("a `{name}` event is malformed"), cause)
        })
    }
}

/// The members of any event's data. They stay raw until the event and the kind of item are known,
/// since others may shape them differently. That lets a poll's body be read in one pass.
#[derive(Default, Deserialize)]
struct MessageData<'a> {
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

impl MessageData<'_> {
    fn into_intent(self) -> Result<Message, Error> {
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
        Ok(Message::Intent(payload.intent_code))
    }

    fn into_put(self) -> Result<Message, Error> {
        let object = self.object.ok_or_else(|| Error::missing_field("object"));
        self.into_change(|_| Ok(Effect::Put(object?.get().into())))
    }

    fn into_delete(self) -> Result<Message, Error> {
        self.into_change(|version| Ok(Effect::Delete { version }))
    }

    fn into_change(
        self,
        effect: impl FnOnce(u64) -> Result<Effect, Error>,
    ) -> Result<Message, Error> {
        let kind = match &*required::<CompactString>(self.kind, "kind")? {
            "flag" => ItemKind::Flag,
            "segment" => ItemKind::Segment,
            _ => return Ok(Message::Ignored),
        };
        Ok(Message::Change(Change {
            kind,
            key: required(self.key, "key")?,
            effect: effect(required(self.version, "version")?)?,
        }))
    }

    fn into_transferred(self) -> Result<Message, Error> {
        required(self.state, "state").map(|state| Message::Transferred { state })
    }

    /// An `error` or a `goodbye` counts whatever shape its members have.
    fn into_error(self) -> Result<Message, Error> {
        Ok(Message::Error {
            reason: self.reason(),
        })
    }

    fn into_goodbye(self) -> Result<Message, Error> {
        Ok(Message::Goodbye(Goodbye {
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
) -> Result<impl Iterator<Item = Result<Message, SourceError>>, SourceError> {
    #[derive(Deserialize)]
    struct PollBody<'a> {
        #[serde(borrow)]
        events: Vec<PollEntry<'a>>,
    }
    #[derive(Deserialize)]
    struct PollEntry<'a> {
        #[serde(borrow)]
        event: Cow<'a, str>,
        data: Option<IfObject<MessageData<'a>>>,
    }
    let body: PollBody<'_> = parse_body(body, from_object)?;
    Ok(body.events.into_iter().map(|PollEntry { event, data }| {
        Message::read(&event, || {
            data.map_or(Ok(MessageData::default()), IfObject::get)
        })
    }))
}
