//! The open streams, and what each is still being told.

use bytes::Bytes;
use tokio::sync::mpsc;

use super::hangup::{Hangup, HangupSender};
use super::store::Format;
use super::wire::HEARTBEAT;

/// A client this many updates behind has stopped reading. Its stream is ended, to bound memory.
const BACKLOG: usize = 100_000;

/// How much a stream hears, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Feed {
    Nothing,
    Heartbeats,
    Everything,
}

#[derive(Debug)]
struct Stream {
    format: Format,
    feed: Feed,
    sender: mpsc::Sender<Bytes>,
    hangups: HangupSender,
}

#[derive(Debug, Default)]
pub(crate) struct Streams(Vec<Stream>);

impl Streams {
    pub(crate) fn open(
        &mut self,
        format: Format,
        feed: Feed,
        hangups: HangupSender,
    ) -> mpsc::Receiver<Bytes> {
        let (sender, receiver) = mpsc::channel(BACKLOG);
        self.0.retain(|stream| !stream.sender.is_closed());
        self.0.push(Stream {
            format,
            feed,
            sender,
            hangups,
        });
        receiver
    }

    /// Sends to each stream what `render` gives for its format, rendering only what is needed.
    pub(crate) fn send(&mut self, mut render: impl FnMut(Format) -> Bytes) {
        for format in [Format::Stream, Format::Fdv1Stream] {
            let listens =
                |stream: &Stream| stream.format == format && stream.feed == Feed::Everything;
            if self.0.iter().any(listens) {
                self.send_where(&render(format), listens);
            }
        }
    }

    pub(crate) fn heartbeat(&mut self) {
        self.send_where(&HEARTBEAT, |stream| stream.feed >= Feed::Heartbeats);
    }

    pub(crate) fn silence(&mut self) {
        self.0
            .iter_mut()
            .for_each(|stream| stream.feed = Feed::Nothing);
    }

    pub(crate) fn end(&mut self) {
        self.0.clear();
    }

    pub(crate) fn end_format(&mut self, format: Format) {
        self.0.retain(|stream| stream.format != format);
    }

    /// The senders are kept, since dropping one would race the reset with a clean end.
    pub(crate) fn reset(&mut self) {
        self.silence();
        for stream in self.0.iter().filter(|stream| !stream.sender.is_closed()) {
            stream.hangups.hang_up(Hangup::Reset);
        }
    }

    fn send_where(&mut self, bytes: &Bytes, listens: impl Fn(&Stream) -> bool) {
        self.0
            .retain(|stream| !listens(stream) || stream.sender.try_send(bytes.clone()).is_ok());
    }
}
