//! Waiting for flags.

use std::fmt;
use std::time::Duration;

use tokio::sync::oneshot;

use super::Client;
use crate::data_system::Command;
use crate::duration::{FOREVER, rounded};
use crate::runtime::{block_on, within};
use crate::status::{LastError, Outlook, State, Status};

impl Client {
    /// Waits until a source has delivered flags, or confirmed those in the cache file. With no
    /// sources, it waits until the store has answered, if there is one.
    ///
    /// # Errors
    ///
    /// When `timeout` has passed, or at once if every source is parked beyond it. The client keeps
    /// trying either way, and meanwhile serves cached or stored flags, or else the defaults.
    pub async fn ready(&self, timeout: Duration) -> Result<(), NotReady> {
        let deadline = self.control.board.now() + timeout.min(FOREVER);
        let mut changes = self.status_changes();
        let decided = async {
            while let Some(status) = changes.changed().await {
                match status.facts.plan.outlook {
                    _ if status.facts.is_initialised => break,
                    Outlook::HeldUntil(time) if time > deadline => break,
                    Outlook::Idle => break,
                    Outlook::HeldUntil(_) | Outlook::Trying => {}
                }
            }
        };
        within(timeout, decided).await;
        let status = self.status();
        if status.facts.is_initialised {
            Ok(())
        } else {
            Err(NotReady(status))
        }
    }

    /// Like [`ready`](Self::ready), for code that is not async.
    pub fn ready_blocking(&self, timeout: Duration) -> Result<(), NotReady> {
        block_on(self.ready(timeout))
    }

    /// Makes sure that the flags are no older than `max_age`, waiting up to `timeout` for that.
    ///
    /// With [`DataSystem::on_demand`](crate::DataSystem::on_demand) this is what fetches flags.
    /// Fresh flags cost no request, and callers at the same time share one. With synchronizers,
    /// which fetch by themselves, it only checks.
    ///
    /// # Errors
    ///
    /// If the flags are older and could not be fetched, or the source is sitting out a wait after
    /// a failure. The flags held are still served.
    pub async fn refresh(&self, max_age: Duration, timeout: Duration) -> Result<(), NotReady> {
        let is_fresh = |Status { facts, now, .. }: &Status| {
            facts.is_initialised
                && !facts.is_for_old_key
                && facts.freshness.age_by_either_clock(*now) <= max_age
        };
        let asked = self.status();
        if is_fresh(&asked) {
            return Ok(());
        }
        let fetch = async {
            while self.run_round().await {
                // If not, it joined a round whose data had come before this call.
                if self.status().facts.freshness.age(asked.now) <= max_age {
                    return true;
                }
            }
            false
        };
        let has_fetched = within(timeout, fetch).await == Some(true);
        let status = self.status();
        if has_fetched || is_fresh(&status) {
            Ok(())
        } else {
            Err(NotReady(status))
        }
    }

    /// Whether a source succeeded.
    async fn run_round(&self) -> bool {
        let (answer, has_succeeded) = oneshot::channel();
        self.command(Command::Refresh(answer));
        has_succeeded.await == Ok(true)
    }

    /// Like [`refresh`](Self::refresh), for code that is not async.
    pub fn refresh_blocking(&self, max_age: Duration, timeout: Duration) -> Result<(), NotReady> {
        block_on(self.refresh(max_age, timeout))
    }
}

/// The client has no fresh flags. The message names the source that failed last, and why.
#[derive(Clone, Debug)]
pub struct NotReady(Status);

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
