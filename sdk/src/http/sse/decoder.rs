//! From a stream's bytes to its events, with no I/O.

use std::mem;
use std::time::Duration;

use bytes::Bytes;
use eventsource_client::Event;

use super::meter::{Meter, Reading};
use super::parser::Parser;
use crate::error::SourceError;
use crate::http::check_size;

#[derive(Debug)]
pub(crate) enum StreamItem {
    Event(Event),
    /// Bytes of events that carry data have arrived, and all complete events have been given out.
    DataBytes {
        count: usize,
        /// The last such event is still incomplete.
        mid_event: bool,
    },
    /// A relay says how old its own flags are. All events before that have been given out.
    Staleness(Duration),
}

pub(super) struct Decoder {
    unread: Bytes,
    max_event: usize,
    meter: Meter,
    parser: Parser,
}

impl Decoder {
    pub(super) fn new(
        max_event: usize,
        data_events: &'static [&'static str],
    ) -> Result<Self, SourceError> {
        Ok(Self {
            unread: Bytes::new(),
            max_event,
            meter: Meter::new(data_events),
            parser: Parser::new()?,
        })
    }

    /// Hands over more bytes, once `next` has given `None`.
    pub(super) fn push(&mut self, chunk: Bytes) {
        self.unread = chunk;
    }

    /// The parser gets one event at a time, so that a bad one cannot take with it the good ones
    /// that arrived in the same chunk.
    pub(super) fn next(&mut self) -> Result<Option<StreamItem>, SourceError> {
        while !self.unread.is_empty() {
            let Reading { end, event_bytes } = self.meter.measure(&self.unread);
            check_size("a stream event", event_bytes, self.max_event)?;
            let event = match end {
                Some(end) => self.parser.finish(self.unread.split_to(end + 1), end)?,
                None => self.parser.feed([mem::take(&mut self.unread)])?,
            };
            if let Some(event) = event {
                return Ok(Some(StreamItem::Event(event)));
            }
        }
        if let Some(age) = self.meter.take_staleness() {
            return Ok(Some(StreamItem::Staleness(age)));
        }
        let mid_event = self.meter.is_in_data_event();
        let count = self.meter.take_data_bytes();
        Ok((count > 0).then_some(StreamItem::DataBytes { count, mid_event }))
    }
}
