//! The FDv2 protocol: a state machine from events to reports, with no I/O.

mod messages;
#[cfg(test)]
mod tests;

use std::time::Duration;

use self::messages::{Intent, Message};
use super::{ChangeSet, FailureDetail, Report, SourceError, one_line};
use crate::http::check_size;
use crate::logging;

/// The events whose bytes belong to a transfer.
pub(super) const DATA_EVENTS: &[&str] = &[
    "server-intent",
    "put-object",
    "delete-object",
    "payload-transferred",
];

/// Relay Proxy's offline mode calls every state `offline`, and answers `none` to it whatever its
/// flags have become.
pub(crate) fn is_selector(state: &str) -> bool {
    state != "offline"
}

/// What an event leads to, if anything.
#[derive(Debug)]
pub(super) enum Step {
    Report(Report),
    /// The server gave up on what it was sending, and goes on.
    ServerError(String),
    Goodbye(Goodbye),
}

#[derive(Debug)]
pub(super) struct Goodbye {
    reason: String,
    /// `Some` directs the client to FDv1.
    fallback_seconds: Option<f64>,
}

impl Goodbye {
    pub(super) fn directive(&self) -> Option<Report> {
        let ttl = |seconds| Report::Directive(Duration::try_from_secs_f64(seconds).ok());
        self.fallback_seconds.map(ttl)
    }

    pub(super) fn error(&self) -> SourceError {
        SourceError::network(format_args!("the server said goodbye ({})", self.reason))
    }

    /// On a stream, a goodbye is an ordinary end.
    pub(super) fn end_of_stream(&self) -> SourceError {
        logging::debug!(reason = %one_line(&self.reason), "the server ended the stream");
        self.error().with_detail(FailureDetail::Goodbye)
    }
}

/// The state of one connection, or of one poll body.
#[derive(Debug)]
pub(super) struct Session {
    /// `None` until the first intent.
    buffer: Option<ChangeSet>,
    /// Since the last success. What is skipped or thrown away counts too, or a transfer that
    /// starts over again and again would never end.
    transfer_bytes: usize,
    max_transfer: usize,
    is_mid_transfer: bool,
}

impl Session {
    pub(super) fn new(max_transfer: usize) -> Self {
        Self {
            buffer: None,
            transfer_bytes: 0,
            max_transfer,
            is_mid_transfer: false,
        }
    }

    pub(super) fn is_mid_transfer(&self) -> bool {
        self.is_mid_transfer
    }

    /// After an error the session must be dropped.
    pub(super) fn handle(&mut self, name: &str, data: &str) -> Result<Option<Step>, SourceError> {
        if DATA_EVENTS.contains(&name) {
            self.transfer_bytes += data.len();
            check_size("the transfer", self.transfer_bytes, self.max_transfer)?;
        }
        self.take(Message::parse(name, data)?)
    }

    fn take(&mut self, event: Message) -> Result<Option<Step>, SourceError> {
        Ok(match event {
            Message::Ignored => None,
            Message::Intent(intent) => {
                self.buffer = Some(match intent {
                    Intent::Full => ChangeSet::full(),
                    Intent::Changes | Intent::None => ChangeSet::partial(),
                });
                self.is_mid_transfer = true;
                (intent == Intent::None).then(|| self.settle(Report::Current))
            }
            Message::Change(change) => {
                if let Some(buffer) = &mut self.buffer {
                    buffer.changes.push(change);
                    self.is_mid_transfer = true;
                }
                None
            }
            Message::Transferred { state } => {
                let mut changes = self.buffer.replace(ChangeSet::partial()).ok_or_else(|| {
                    SourceError::invalid_data(
                        "`payload-transferred` came before any `server-intent`",
                    )
                })?;
                if is_selector(&state) {
                    changes.set_selector(state);
                }
                Some(self.settle(Report::Data(changes)))
            }
            // The transfer stays open. If the server never sends it again it stalls, and the
            // next connection asks for what was lost.
            Message::Error { reason } => {
                self.buffer
                    .iter_mut()
                    .for_each(|buffer| buffer.changes.clear());
                Some(Step::ServerError(reason))
            }
            Message::Goodbye(goodbye) => Some(Step::Goodbye(goodbye)),
        })
    }

    fn settle(&mut self, success: Report) -> Step {
        (self.transfer_bytes, self.is_mid_transfer) = (0, false);
        Step::Report(success)
    }
}

/// Reads a poll's body into `reports`, which hold good even if a later event fails the poll.
pub(super) fn read_poll(body: Vec<u8>, reports: &mut Vec<Report>) -> Result<(), SourceError> {
    let mut session = Session::new(usize::MAX);
    for event in messages::poll_events(body)? {
        let is_unsettled = reports.is_empty() || session.is_mid_transfer();
        match session.take(event?)? {
            None => {}
            Some(Step::Report(report)) => reports.push(report),
            Some(Step::ServerError(reason)) if is_unsettled => {
                let message = format_args!("the server reported an error ({reason})");
                return Err(SourceError::invalid_data(message));
            }
            Some(Step::ServerError(_)) => {}
            Some(Step::Goodbye(goodbye)) => {
                reports.extend(goodbye.directive());
                return if is_unsettled {
                    Err(goodbye.error())
                } else {
                    Ok(())
                };
            }
        }
    }
    if reports.is_empty() || session.is_mid_transfer() {
        return Err(SourceError::invalid_data(
            "the response ends without a complete transfer",
        ));
    }
    Ok(())
}
