//! Waiting for flags.

use std::fmt;

use crate::duration::rounded;
use crate::status::{LastError, Outlook, State, Status};

/// The client has no fresh flags. The message names the source that failed last, and why.
#[derive(Clone, Debug)]
pub struct NotReady(pub(super) Status);

impl NotReady {
    /// The status when the wait ended.
    pub fn status(&self) -> &Status {
        &self.0
    }

    /// The latest failure, if there has been one.
    pub fn last_error(&self) -> Option<&LastError> {
        self.0.last_error()
    }
}

impl fmt::Display for NotReady {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(status) = self;
        match (status.state(), status.facts.plan.outlook) {
            (State::Off, _) => f.write_str("the client is closed")?,
            (_, Outlook::HeldUntil(time)) => {
                write!(
                    f,
                    "no source will be tried for {}",
                    rounded(time - status.now)
                )?;
            }
            (_, Outlook::Idle) => f.write_str("no source delivered flags")?,
            (_, Outlook::Trying) => f.write_str("fresh flags did not arrive in time")?,
        }
        status
            .last_error()
            .iter()
            .try_for_each(|error| write!(f, "; last error: {error}"))
    }
}

impl std::error::Error for NotReady {}
