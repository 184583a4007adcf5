//! The shortcut for an event in the shape that services send: a line with its name, a line with its
//! data, and a blank line, each ended by a line feed.
//!
//! The parser would copy that data three times and look at it a byte at a time, which takes longer
//! than all the rest of a load.

use bytes::Bytes;
use eventsource_client::Event;

use crate::error::SourceError;

const NAME_FIELD: &[u8] = b"event: ";
const DATA_FIELD: &[u8] = b"\ndata: ";
const END: &[u8] = b"\n\n";

/// An event that has had that shape so far.
pub(super) struct PlainEvent {
    name: String,
    /// With as much of [`END`] as has come.
    data: Vec<u8>,
}

impl PlainEvent {
    /// Takes the first bytes of an event, unless they have another shape or end before the data.
    pub(super) fn begin(bytes: &[u8]) -> Option<Self> {
        let rest = bytes.strip_prefix(NAME_FIELD)?;
        let (name, rest) = rest.split_at(line_length(rest));
        let name = str::from_utf8(name).ok().filter(|name| !name.is_empty())?;
        let data = rest.strip_prefix(DATA_FIELD)?;
        let mut event = Self {
            name: name.to_owned(),
            data: Vec::new(),
        };
        event.extend(data).then_some(event)
    }

    /// Takes more bytes, unless they give it another shape.
    pub(super) fn extend(&mut self, bytes: &[u8]) -> bool {
        let fits = match self.data.last() {
            Some(b'\n') => bytes == b"\n",
            _ => END.starts_with(&bytes[line_length(bytes)..]),
        };
        if fits {
            self.data.extend_from_slice(bytes);
        }
        fits
    }

    /// The bytes that it has taken, for the parser.
    pub(super) fn into_bytes(self) -> [Bytes; 4] {
        let Self { name, data } = self;
        [
            NAME_FIELD.into(),
            name.into(),
            DATA_FIELD.into(),
            data.into(),
        ]
    }

    /// It must have had its blank line.
    pub(super) fn finish(mut self) -> Result<Event, SourceError> {
        self.data
            .truncate(self.data.len().saturating_sub(END.len()));
        let data = String::from_utf8(self.data)
            .map_err(|error| SourceError::unusable("not an event stream", error.utf8_error()))?;
        Ok(Event {
            event_type: self.name,
            data,
            id: None,
            retry: None,
        })
    }
}

fn line_length(bytes: &[u8]) -> usize {
    memchr::memchr2(b'\n', b'\r', bytes).unwrap_or(bytes.len())
}
