//! Waiting for flags.

use std::fmt;
use std::time::Duration;

use tokio::sync::oneshot;

use super::Client;
use crate::data_system::{Command, Outlook};
use crate::dataset::Freshness;
use crate::duration::{FOREVER, rounded};
use crate::runtime::within;
use crate::status::{LastError, State, Status};

pub(super) async fn ready(client: &Client, timeout: Duration) -> Result<(), NotReady> {
    let has_come = |status: &Status| status.facts.is_ready;
    wait(client, timeout, has_come, |_| false).await
}

pub(super) async fn any_flags(client: &Client, timeout: Duration) -> Result<(), NotReady> {
    // A store that answers may still have no flags.
    let has_come =
        |status: &Status| status.has_data() || (status.facts.is_ready && status.store().is_none());
    wait(client, timeout, has_come, |status| {
        status.facts.awaits_store
    })
    .await
}

/// Gives up early if no source will run in time, unless the flags `may_come_anyway`.
async fn wait(
    client: &Client,
    timeout: Duration,
    has_come: fn(&Status) -> bool,
    may_come_anyway: fn(&Status) -> bool,
) -> Result<(), NotReady> {
    let deadline = client.status().now.instant + timeout.min(FOREVER);
    let mut changes = client.status_changes();
    let decided = async {
        while let Some(status) = changes.changed().await {
            match status.facts.plan.outlook {
                _ if has_come(&status) => break,
                _ if may_come_anyway(&status) => {}
                Outlook::HeldUntil(time) if time > deadline => break,
                Outlook::Idle => break,
                Outlook::HeldUntil(_) | Outlook::Trying => {}
            }
        }
    };
    within(timeout, decided).await;
    match client.status() {
        status if has_come(&status) => Ok(()),
        status => Err(NotReady(status)),
    }
}

pub(super) async fn refreshed(
    client: &Client,
    max_age: Duration,
    timeout: Duration,
) -> Result<(), NotReady> {
    let is_fresh = |status: &Status| {
        status.facts.is_ready && status.facts.is_confirmed && status.stale_for() <= max_age
    };
    let asked = client.status();
    if is_fresh(&asked) {
        return Ok(());
    }
    let fetch = async {
        // The first round may have fetched its data before this call, so a second may be needed. A
        // third would bring no more, from a relay whose own flags are stale.
        for _ in 0..2 {
            if asked.state() == State::Off || !run_round(client).await {
                break;
            }
            let heard_at = client.reader.dataset().load().provenance.vouched_at();
            if heard_at.is_some_and(|heard| Freshness::as_of(heard).age(asked.now) <= max_age) {
                return true;
            }
        }
        false
    };
    let has_fetched = within(timeout, fetch).await == Some(true);
    match client.status() {
        status if has_fetched || is_fresh(&status) => Ok(()),
        status => Err(NotReady(status)),
    }
}

/// Whether a source succeeded.
async fn run_round(client: &Client) -> bool {
    let (answer, has_succeeded) = oneshot::channel();
    client.control.command(Command::Refresh(answer));
    has_succeeded.await == Ok(true)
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
                    rounded(time - status.now.instant)
                )?;
            }
            (_, Outlook::Idle) => f.write_str("no source delivered flags")?,
            (_, Outlook::Trying) if !status.has_data() => {
                f.write_str("no flags arrived in time")?
            }
            (_, Outlook::Trying) => f.write_str("fresh flags did not arrive in time")?,
        }
        status
            .last_error()
            .iter()
            .try_for_each(|error| write!(f, "; last error: {error}"))
    }
}

impl std::error::Error for NotReady {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&self.last_error()?.error)
    }
}
