//! One environment: its client, and what is published to its callers.

use std::sync::Arc;

use flagkeel::{Client, EventForwarder};
use subtle::ConstantTimeEq;
use tokio::sync::watch;

use super::body_budget::BodyBudget;
use super::config::{Limits, Upstream};
use super::flags::{Bulletin, Follower, Loans};
use super::tally::Usage;
use crate::output::Failure;

pub(super) struct Environment {
    pub(super) name: String,
    key: Option<String>,
    pub(super) client: Client,
    pub(super) forwarder: EventForwarder,
    pub(super) bodies: BodyBudget,
    pub(super) bulletin: watch::Sender<Bulletin>,
    pub(super) loans: Arc<Loans>,
    pub(super) usage: Usage,
}

impl Environment {
    /// Flags from a file are published by the time that this returns.
    pub(super) fn start(
        upstream: Upstream,
        limits: &Limits,
        event_requests: usize,
    ) -> Result<Arc<Self>, Failure> {
        let (name, key) = (upstream.name.clone(), upstream.key.clone());
        let client = upstream.start()?;
        let loans = Arc::new(Loans::default());
        let (follower, bulletin) = Follower::new(&name, &client, Arc::clone(&loans), *limits);
        tokio::spawn(follower.run());
        Ok(Arc::new(Self {
            name,
            key,
            forwarder: client
                .event_forwarder(limits.held_event_bytes)
                .max_requests(event_requests),
            bodies: BodyBudget::new(),
            client,
            bulletin,
            loans,
            usage: Usage::default(),
        }))
    }

    pub(super) fn opens_with(&self, given: &[u8]) -> bool {
        let is_given = |key: &String| key.as_bytes().ct_eq(given).into();
        self.key.as_ref().is_none_or(is_given)
    }

    pub(super) fn has_flags(&self) -> bool {
        self.bulletin.borrow().revision.is_some()
    }

    pub(super) fn end_streams(&self) {
        self.bulletin.send_modify(|it| it.is_closing = true);
    }

    /// Delivers the events that are held and writes the cache file, within the close timeout.
    pub(super) async fn close(&self) {
        if let Err(why) = self.client.close().await {
            tracing::warn!(environment = self.name, "{why}");
        }
    }
}
