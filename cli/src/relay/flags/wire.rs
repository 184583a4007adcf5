//! FDv2 and FDv1, as a server writes them.

use std::borrow::Cow;
use std::io::{self, Write};

use bytes::Bytes;
use flagkeel::sources::ItemKind;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::catalog::Item;
use super::gzip::{self, Deflated};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::relay) enum Protocol {
    Fdv1,
    Fdv2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::relay) enum Format {
    Stream(Protocol),
    Poll(Protocol),
    GzippedPoll(Protocol),
}

impl Format {
    pub(super) fn is_gzipped(self) -> bool {
        matches!(self, Self::GzippedPoll(_))
    }

    fn protocol(self) -> Protocol {
        let (Self::Stream(protocol) | Self::Poll(protocol) | Self::GzippedPoll(protocol)) = self;
        protocol
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Intent {
    None,
    Changes,
    Full,
}

/// What brings a caller to one revision.
pub(super) struct Transfer<'a> {
    pub(super) format: Format,
    pub(super) intent: Intent,
    pub(super) selector: &'a str,
    pub(super) number: u64,
    /// Whether every item's text is known to be JSON. A store may hold some that is not.
    pub(super) is_all_json: bool,
}

impl Transfer<'_> {
    /// All of a transfer that is not a full one.
    pub(super) fn changes(&self, items: &[Item]) -> Bytes {
        let [opening, _, closing] = self.frame();
        let text = in_memory(|out| {
            out.extend(opening.as_bytes());
            match self.format.protocol() {
                Protocol::Fdv1 => in_safe_order(items).try_for_each(|it| self.fdv1_event(it, out)),
                Protocol::Fdv2 => items.iter().try_for_each(|it| self.fdv2_event(it, out)),
            }?;
            out.write_all(closing.as_bytes())
        });
        match self.format.is_gzipped() {
            true => gzip::join([&Deflated::of(&text)]).concat().into(),
            false => text,
        }
    }

    /// What stands before the flags, between them and the segments, and after those.
    pub(super) fn frame(&self) -> [String; 3] {
        let is_stream = matches!(self.format, Format::Stream(_));
        match (self.format.protocol(), is_stream) {
            (Protocol::Fdv2, _) => self.fdv2_frame(is_stream),
            (Protocol::Fdv1, true) if self.intent != Intent::Full => Default::default(),
            (Protocol::Fdv1, true) => [
                concat!("event: put\ndata: ", r#"{"path":"/","data":{"flags":{"#),
                r#"},"segments":{"#,
                "}}}\n\n",
            ]
            .map(String::from),
            (Protocol::Fdv1, false) => {
                [r#"{"flags":{"#, r#"},"segments":{"#, "}}"].map(String::from)
            }
        }
    }

    fn fdv2_frame(&self, is_stream: bool) -> [String; 3] {
        let (code, reason) = match self.intent {
            Intent::None => ("none", "up-to-date"),
            Intent::Changes => ("xfer-changes", "stale"),
            Intent::Full => ("xfer-full", "payload-missing"),
        };
        let payload =
            json!({"id": "flags", "target": self.number, "intentCode": code, "reason": reason});
        let intent = json!({"payloads": [payload]});
        let state = json!({"state": self.selector, "version": self.number});
        let opening = match is_stream {
            true => format!("event: server-intent\ndata: {intent}\n\n"),
            false => format!(r#"{{"events":[{{"event":"server-intent","data":{intent}}}"#),
        };
        let closing = match (is_stream, self.intent) {
            (true, Intent::None) => String::new(),
            (true, _) => format!("event: payload-transferred\ndata: {state}\n\n"),
            (false, Intent::None) => "]}".to_owned(),
            (false, _) => format!(r#",{{"event":"payload-transferred","data":{state}}}]}}"#),
        };
        [opening, String::new(), closing]
    }

    /// Some of a full transfer's items, of one kind. `is_first` says that none stands before them.
    pub(super) fn items(&self, items: &[Item], is_first: bool) -> Bytes {
        in_memory(|out| {
            for (place, item) in items.iter().enumerate() {
                if self.format.protocol() == Protocol::Fdv2 {
                    self.fdv2_event(item, out)?;
                } else if let Some(json) = self.text_of(item) {
                    out.extend((place > 0 || !is_first).then_some(b','));
                    serde_json::to_writer(&mut *out, item.key)?;
                    write!(out, ":{json}")?;
                }
            }
            Ok(())
        })
    }

    fn fdv2_event(&self, item: &Item, out: &mut Vec<u8>) -> io::Result<()> {
        let (json, is_stream) = (self.text_of(item), matches!(self.format, Format::Stream(_)));
        let name = json.as_ref().map_or("delete-object", |_| "put-object");
        match is_stream {
            true => write!(out, "event: {name}\ndata: "),
            false => write!(out, r#",{{"event":"{name}","data":"#),
        }?;
        write!(out, r#"{{"kind":"{}","key":"#, item.kind)?;
        serde_json::to_writer(&mut *out, item.key)?;
        write!(out, r#","version":{}"#, item.version)?;
        if let Some(json) = json {
            write!(out, r#","object":{json}"#)?;
        }
        out.write_all(if is_stream { b"}\n\n" } else { b"}}" })
    }

    fn fdv1_event(&self, item: &Item, out: &mut Vec<u8>) -> io::Result<()> {
        let path = Value::from(format!("/{}s/{}", item.kind, item.key));
        let (name, member, value) = match self.text_of(item) {
            Some(json) => ("patch", "data", json),
            None => ("delete", "version", item.version.to_string().into()),
        };
        write!(
            out,
            "event: {name}\ndata: {{\"path\":{path},\"{member}\":{value}}}\n\n"
        )
    }

    fn text_of<'a>(&self, item: &Item<'a>) -> Option<Cow<'a, str>> {
        item.text().map(|text| one_line(text, self.is_all_json))
    }
}

fn in_memory(write: impl FnOnce(&mut Vec<u8>) -> io::Result<()>) -> Bytes {
    let mut bytes = Vec::new();
    write(&mut bytes).expect("writing to memory cannot fail");
    bytes.into_boxed_slice().into()
}

/// FDv1 applies each change by itself, so a segment comes before the flags that use it, and goes
/// after them.
fn in_safe_order<'a>(items: &'a [Item]) -> impl Iterator<Item = &'a Item<'a>> {
    let of = |kind| items.iter().filter(move |item| item.kind == kind);
    let puts = move |kind| of(kind).filter(|item| item.json.is_some());
    let deletions = move |kind| of(kind).filter(|item| item.json.is_none());
    puts(ItemKind::Segment)
        .chain(puts(ItemKind::Flag))
        .chain(deletions(ItemKind::Flag))
        .chain(deletions(ItemKind::Segment))
}

pub(super) fn is_json(text: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(text).is_ok()
}

/// An item's text, so that it cannot break what is around it.
fn one_line(text: Cow<'_, str>, is_known_json: bool) -> Cow<'_, str> {
    if !is_known_json && !is_json(&text) {
        Value::from(text).to_string().into()
    } else if text.contains('\n') || text.contains('\r') {
        text.replace(['\n', '\r'], " ").into()
    } else {
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_items_text_stays_on_its_line_and_within_its_event() {
        let one_line = |text: &'static str| one_line(text.into(), false);
        assert_eq!(
            one_line(r#"{"a": "x\ny", "b": 1.50}"#),
            r#"{"a": "x\ny", "b": 1.50}"#
        );
        assert_eq!(one_line("{\r\n\"a\": 1\n}"), r#"{  "a": 1 }"#);
        assert_eq!(one_line("1}\n\nevent: put"), r#""1}\n\nevent: put""#);
    }
}
