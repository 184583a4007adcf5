//! The flag service that a fleet sees. It answers at once or never, so it spreads nothing out.

use std::time::Duration;

use crate::data_system::tests::rig::{Fault, secs};

pub(super) const STREAM_SLOT: usize = 0;
pub(super) const FDV1_STREAM_SLOT: usize = 2;
const FDV1_POLL_SLOT: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Trouble {
    Refused,
    /// Every stream falls silent after the same heartbeat, and new requests get no answer.
    Hanging,
    /// The same, but in the middle of an update.
    Stalled,
    StreamRefused,
    Unauthorized,
    Throttled,
    Directed,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Scenario {
    pub(super) title: &'static str,
    pub(super) trouble: Trouble,
    pub(super) length: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reply {
    Data,
    Failure(Fault),
    Directive(Duration),
    /// Part of a transfer, and no more.
    Fragment,
}

impl Scenario {
    pub(super) const fn new(title: &'static str, trouble: Trouble, minutes: u64) -> Self {
        Self {
            title,
            trouble,
            length: secs(minutes * 60),
        }
    }

    /// What becomes of the streams that are open when the fault begins, and when.
    pub(super) fn onset(self) -> (Duration, Reply) {
        match self.trouble {
            Trouble::Hanging => (secs(300), Reply::Failure(Fault::Silence(secs(300)))),
            Trouble::Stalled => (Duration::ZERO, Reply::Fragment),
            Trouble::Directed => (Duration::ZERO, Reply::Directive(secs(300))),
            _ => (Duration::ZERO, Reply::Failure(Fault::Network)),
        }
    }

    /// What becomes of a request made at `time`, and how much later.
    pub(super) fn reply(self, time: Duration, slot: usize, timeout: Duration) -> (Duration, Reply) {
        let reply = match self.trouble {
            _ if time >= self.length => Reply::Data,
            Trouble::Hanging | Trouble::Stalled => {
                return (timeout, Reply::Failure(Fault::SlowResponse));
            }
            Trouble::StreamRefused if !matches!(slot, STREAM_SLOT | FDV1_STREAM_SLOT) => {
                Reply::Data
            }
            Trouble::Refused | Trouble::StreamRefused => Reply::Failure(Fault::Network),
            Trouble::Unauthorized => Reply::Failure(Fault::Status(401)),
            Trouble::Throttled => Reply::Failure(Fault::Busy(429, secs(60))),
            Trouble::Directed if matches!(slot, FDV1_STREAM_SLOT | FDV1_POLL_SLOT) => Reply::Data,
            Trouble::Directed => Reply::Directive(secs(300)),
        };
        (Duration::ZERO, reply)
    }
}
