//! Watches a stream's bytes for what its parser cannot tell: where an event ends, how large it
//! is so far, whether it carries data, and what a relay says in its comments.

use std::mem;
use std::time::Duration;

/// Enough of a line to hold `event:` and any name that we know.
const HEAD_LENGTH: usize = 40;
/// A relay follows this with how old its own flags are, in milliseconds.
const STALENESS_COMMENT: &[u8] = b":stale-ms ";

#[derive(Debug)]
pub(super) struct Meter {
    data_events: &'static [&'static str],
    line_head: Vec<u8>,
    line_bytes: usize,
    event_bytes: usize,
    is_in_data_event: bool,
    new_data_bytes: usize,
    new_staleness: Option<Duration>,
    follows_carriage_return: bool,
}

/// What a chunk holds of the current event.
#[derive(Debug)]
pub(super) struct Reading {
    /// Where the blank line that ends it is.
    pub(super) end: Option<usize>,
    /// Its size, earlier chunks included.
    pub(super) event_bytes: usize,
}

impl Meter {
    pub(super) fn new(data_events: &'static [&'static str]) -> Self {
        Self {
            data_events,
            line_head: Vec::with_capacity(HEAD_LENGTH),
            line_bytes: 0,
            event_bytes: 0,
            is_in_data_event: false,
            new_data_bytes: 0,
            new_staleness: None,
            follows_carriage_return: false,
        }
    }

    pub(super) fn is_in_data_event(&self) -> bool {
        self.is_in_data_event
    }

    /// How many bytes of events that carry data have come since the last call.
    pub(super) fn take_data_bytes(&mut self) -> usize {
        mem::take(&mut self.new_data_bytes)
    }

    /// The staleness in the latest comment that has told of it, since the last call.
    pub(super) fn take_staleness(&mut self) -> Option<Duration> {
        self.new_staleness.take()
    }

    /// Reads `chunk` no further than the first blank line.
    pub(super) fn measure(&mut self, chunk: &[u8]) -> Reading {
        let (mut start, mut event_bytes) = (0, self.event_bytes);
        for end in memchr::memchr2_iter(b'\n', b'\r', chunk) {
            event_bytes = event_bytes.max(self.extend_line(&chunk[start..end]));
            start = end + 1;
            let follows = mem::replace(&mut self.follows_carriage_return, chunk[end] == b'\r');
            if follows && chunk[end] == b'\n' {
                continue;
            }
            if self.line_head.is_empty() {
                (self.event_bytes, self.is_in_data_event) = (0, false);
                let end = Some(end);
                return Reading { end, event_bytes };
            }
            self.end_line();
        }
        Reading {
            end: None,
            event_bytes: event_bytes.max(self.extend_line(&chunk[start..])),
        }
    }

    /// Gives the size of the event, with this line.
    fn extend_line(&mut self, text: &[u8]) -> usize {
        if !text.is_empty() {
            self.follows_carriage_return = false;
            self.line_head
                .extend(text.iter().take(HEAD_LENGTH - self.line_head.len()));
            self.line_bytes += text.len();
            if self.is_in_data_event && !self.line_head.starts_with(b":") {
                self.new_data_bytes += text.len();
            }
        }
        self.event_bytes + self.line_bytes
    }

    fn end_line(&mut self) {
        let line = &self.line_head;
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        if !line.starts_with(b":") {
            self.event_bytes += self.line_bytes;
        }
        if let Some(digits) = line.strip_prefix(STALENESS_COMMENT)
            && let Ok(millis) = String::from_utf8_lossy(digits).parse()
        {
            self.new_staleness = Some(Duration::from_millis(millis));
        }
        if let Some(name) = line.strip_prefix(b"event:") {
            let is_named = |known: &&str| known.as_bytes() == name.trim_ascii();
            self.is_in_data_event = self.data_events.iter().any(is_named);
            if self.is_in_data_event {
                self.new_data_bytes += self.line_bytes;
            }
        }
        self.line_head.clear();
        self.line_bytes = 0;
    }
}
