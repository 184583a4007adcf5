//! Watches a stream's bytes for what its parser cannot tell: how large the unfinished event is,
//! and whether it carries data.

/// Enough of a line to hold `event:` and any name that we know.
const HEAD_LENGTH: usize = 40;

#[derive(Debug)]
pub(super) struct Meter {
    data_events: &'static [&'static str],
    line_head: Vec<u8>,
    line_bytes: usize,
    event_bytes: usize,
    is_in_data_event: bool,
    follows_carriage_return: bool,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Reading {
    pub(super) largest_event: usize,
    pub(super) has_data_bytes: bool,
}

impl Meter {
    pub(super) fn new(data_events: &'static [&'static str]) -> Self {
        Self {
            data_events,
            line_head: Vec::with_capacity(HEAD_LENGTH),
            line_bytes: 0,
            event_bytes: 0,
            is_in_data_event: false,
            follows_carriage_return: false,
        }
    }

    pub(super) fn is_in_data_event(&self) -> bool {
        self.is_in_data_event
    }

    pub(super) fn measure(&mut self, chunk: &[u8]) -> Reading {
        let mut reading = Reading::default();
        let mut start = 0;
        for end in memchr::memchr2_iter(b'\n', b'\r', chunk) {
            self.extend_line(&chunk[start..end], &mut reading);
            if !(self.follows_carriage_return && chunk[end] == b'\n') {
                self.end_line(&mut reading);
            }
            self.follows_carriage_return = chunk[end] == b'\r';
            start = end + 1;
        }
        self.extend_line(&chunk[start..], &mut reading);
        reading
    }

    fn extend_line(&mut self, text: &[u8], reading: &mut Reading) {
        if text.is_empty() {
            return;
        }
        self.follows_carriage_return = false;
        self.line_head
            .extend(text.iter().take(HEAD_LENGTH - self.line_head.len()));
        self.line_bytes += text.len();
        reading.largest_event = reading
            .largest_event
            .max(self.event_bytes + self.line_bytes);
        reading.has_data_bytes |= self.is_in_data_event && !self.line_head.starts_with(b":");
    }

    fn end_line(&mut self, reading: &mut Reading) {
        if self.line_head.is_empty() {
            (self.event_bytes, self.is_in_data_event) = (0, false);
        } else if !self.line_head.starts_with(b":") {
            self.event_bytes += self.line_bytes;
        }
        if let Some(name) = self.line_head.strip_prefix(b"event:") {
            let is_named = |known: &&str| known.as_bytes() == name.trim_ascii();
            self.is_in_data_event = self.data_events.iter().any(is_named);
            reading.has_data_bytes |= self.is_in_data_event;
        }
        self.line_head.clear();
        self.line_bytes = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The totals of `text`, read in pieces of each size.
    fn readings(text: &str) -> impl Iterator<Item = (usize, bool, bool)> {
        (1..=text.len()).map(|size| {
            let mut meter = Meter::new(&["put"]);
            let all: Vec<_> = text
                .as_bytes()
                .chunks(size)
                .map(|c| meter.measure(c))
                .collect();
            let largest = all
                .iter()
                .map(|reading| reading.largest_event)
                .max()
                .unwrap();
            (
                largest,
                all.iter().any(|reading| reading.has_data_bytes),
                meter.is_in_data_event(),
            )
        })
    }

    #[test]
    fn heartbeats_are_not_data_and_do_not_add_up() {
        let text = ":ping\n:ping\n:ping\n:ping\n:ping\nevent: beat\ndata: 1\n\n";
        assert!(readings(text).all(|totals| totals == (18, false, false)));
    }

    #[test]
    fn an_event_counts_across_lines_with_any_line_end() {
        for end in ["\n", "\r", "\r\n"] {
            let open = ["event: put", "data: 12", "data: 34"].join(end);
            assert!(readings(&open).all(|totals| totals == (26, true, true)));
            let closed = format!("{open}{end}{end}");
            assert!(readings(&closed).all(|totals| totals == (26, true, false)));
        }
    }

    #[test]
    fn a_comment_inside_an_event_is_not_data() {
        let mut meter = Meter::new(&["put"]);
        assert!(meter.measure(b"event: put\n").has_data_bytes);
        assert!(!meter.measure(b":ping\n").has_data_bytes);
    }
}
