//! Server-sent events, read with a timeout and a size limit.

mod meter;
mod parser;

use std::mem;
use std::time::Duration;

use eventsource_client::Event;
use tokio::time::timeout;

use self::meter::Meter;
use self::parser::Parser;
use super::{Reply, check_size};
use crate::duration::rounded;
use crate::sources::{Circumstance, SourceError};

#[derive(Debug)]
pub(crate) enum StreamItem {
    Event(Event),
    /// Bytes of events that carry data have arrived, and all complete events have been given out.
    DataBytes {
        /// The last such event is still incomplete.
        mid_event: bool,
    },
}

pub(crate) struct EventStream {
    reply: Reply,
    read_timeout: Duration,
    meter: Meter,
    parser: Parser,
    has_new_data_bytes: bool,
}

impl EventStream {
    /// `data_events` names the events that carry data, as opposed to heartbeats and the like.
    pub(crate) fn new(
        reply: Reply,
        read_timeout: Duration,
        data_events: &'static [&'static str],
    ) -> Result<Self, SourceError> {
        let (meter, parser) = (Meter::new(data_events), Parser::new()?);
        Ok(Self {
            reply,
            read_timeout,
            meter,
            parser,
            has_new_data_bytes: false,
        })
    }

    /// The next item. A stream has no good end, so its closing is an error too.
    pub(crate) async fn next(&mut self) -> Result<StreamItem, SourceError> {
        loop {
            if let Some(event) = self.parser.next_event()? {
                return Ok(StreamItem::Event(event));
            }
            if mem::take(&mut self.has_new_data_bytes) {
                return Ok(StreamItem::DataBytes {
                    mid_event: self.meter.is_in_data_event(),
                });
            }
            self.read().await?;
        }
    }

    async fn read(&mut self) -> Result<(), SourceError> {
        let limit = self.read_timeout;
        let silence = |_| {
            SourceError::network(format_args!("the stream was silent for {}", rounded(limit)))
                .under(Circumstance::SilentFor(limit))
        };
        let chunk = timeout(limit, self.reply.chunk())
            .await
            .map_err(silence)??;
        let chunk = chunk.ok_or_else(|| SourceError::network("the server closed the stream"))?;
        let reading = self.meter.measure(&chunk);
        check_size(
            "a stream event",
            reading.largest_event,
            self.reply.max_transfer,
        )?;
        self.has_new_data_bytes = reading.has_data_bytes;
        self.parser.push(chunk);
        Ok(())
    }
}
