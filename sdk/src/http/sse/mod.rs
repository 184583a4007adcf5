//! Server-sent events, read with a timeout and a size limit.

mod decoder;
mod meter;
mod parser;
mod plain_event;
#[cfg(test)]
mod tests;

use std::time::Duration;

use tokio::task::yield_now;
use tokio::time::{Instant, timeout};

use self::decoder::Decoder;
pub(crate) use self::decoder::StreamItem;
use super::{RelayAges, Reply};
use crate::duration::rounded;
use crate::error::{FailureDetail, SourceError};

/// A flagkeel relay sends a comment every 20 seconds, so this is three missed and a margin.
const RELAY_SILENCE: Duration = Duration::from_secs(65);
/// A read wakes this often, to notice that the process has been stopped,
const TICK: Duration = Duration::from_secs(5);
/// which it takes to have happened if it wakes this much too late.
const MAX_OVERRUN: Duration = Duration::from_secs(1);

/// A read that has to wait this long has taken all that was waiting,
const DRAINED: Duration = Duration::from_millis(100);
/// and so have the reads of a busy stream once they have waited this long together.
const DRAINED_WHILE_BUSY: Duration = Duration::from_secs(1);

pub(crate) struct EventStream {
    decoder: Decoder,
    reply: Reply,
    read_timeout: Duration,
    /// Whether the server hears of each change at once. Only a relay says that it does not.
    is_live: bool,
    /// The process has been stopped, and what it reads may have been waiting since then.
    backlog_since: Option<Instant>,
    /// How long reads have waited for bytes since the stop.
    idle_for: Duration,
    /// What a comment that gives no ages stands for, once a stop has had to be declared.
    plain_ages: Option<RelayAges>,
}

impl EventStream {
    /// `data_events` names the events that carry data, as opposed to heartbeats and the like.
    pub(crate) fn new(
        reply: Reply,
        read_timeout: Duration,
        data_events: &'static [&'static str],
    ) -> Result<Self, SourceError> {
        let declared = RelayAges::of(&reply);
        Ok(Self {
            decoder: Decoder::new(reply.max_transfer, data_events)?,
            reply,
            read_timeout: declared.map_or(read_timeout, |_| read_timeout.min(RELAY_SILENCE)),
            is_live: declared.is_none_or(|ages| ages.stale.is_zero()),
            backlog_since: None,
            idle_for: Duration::ZERO,
            plain_ages: None,
        })
    }

    /// The next item. A stream has no good end, so its closing is an error too.
    pub(crate) async fn next(&mut self) -> Result<StreamItem, SourceError> {
        loop {
            match self.decoder.next()? {
                Some(StreamItem::Heartbeat(ages)) => return Ok(self.heartbeat(ages)),
                Some(item) => return Ok(item),
                None => {}
            }
            // A large transfer is always ready to be read, and would keep timers from firing. A
            // yield in this task would not help: the report just made has already woken it.
            let _ = tokio::spawn(yield_now()).await;
            if let Some(ages) = self.read().await? {
                return Ok(StreamItem::Heartbeat(Some(ages)));
            }
        }
    }

    fn heartbeat(&mut self, ages: Option<RelayAges>) -> StreamItem {
        self.is_live = ages.map_or(self.is_live, |ages| ages.stale.is_zero());
        let waited = self
            .backlog_since
            .map_or(Duration::ZERO, |since| since.elapsed());
        StreamItem::Heartbeat(ages.or(self.plain_ages).map(|ages| ages.older_by(waited)))
    }

    /// Gives the decoder more bytes, or says how a stop of this process changes the flags' ages.
    async fn read(&mut self) -> Result<Option<RelayAges>, SourceError> {
        let began = Instant::now();
        loop {
            let (since, left) = (
                Instant::now(),
                self.read_timeout.saturating_sub(began.elapsed()),
            );
            let until_drained = DRAINED.min(DRAINED_WHILE_BUSY.saturating_sub(self.idle_for));
            let tick = left.min(self.backlog_since.map_or(TICK, |_| until_drained));
            let outcome = timeout(tick, self.reply.chunk()).await;
            let silence = began.elapsed();
            if silence > self.read_timeout || (outcome.is_err() && silence == self.read_timeout) {
                let text = format!("the stream was silent for {}", rounded(silence));
                return Err(
                    SourceError::network(text).with_detail(FailureDetail::SilentFor(silence))
                );
            }
            let was_stopped = since.elapsed() > tick + MAX_OVERRUN;
            self.idle_for += since.elapsed();
            if was_stopped {
                self.idle_for = Duration::ZERO;
                self.backlog_since.get_or_insert(began);
                self.plain_ages = RelayAges::of(&self.reply)
                    .is_none()
                    .then(RelayAges::default);
            }
            let waited = self
                .backlog_since
                .map(|since| RelayAges::default().older_by(since.elapsed()));
            let declared = waited.filter(|_| self.is_live);
            let Ok(chunk) = outcome else {
                if was_stopped || self.backlog_since.take().is_none() {
                    continue;
                }
                return Ok(declared.map(|ages| RelayAges {
                    stale: Duration::ZERO,
                    ..ages
                }));
            };
            let closed = || SourceError::network("the server closed the stream");
            let chunk = chunk.and_then(|chunk| chunk.ok_or_else(closed));
            self.decoder.push(chunk.map_err(|error| match waited {
                Some(ages) => error.with_detail(FailureDetail::SilentFor(ages.stale)),
                None => error,
            })?);
            return Ok(declared);
        }
    }
}
