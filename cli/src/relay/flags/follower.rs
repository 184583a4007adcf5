//! The task that publishes each change of an environment's flags and staleness.

use std::sync::Arc;
use std::time::{Duration, Instant};

use flagkeel::{Client, FlagChanges, FlagSet, State, StatusChanges, Update, Updates};
use futures_util::FutureExt;
use tokio::sync::watch;
use tokio::time::{MissedTickBehavior, interval_at};

use super::catalog::Catalog;
use super::overriding::Overrides;
use super::{Published, Revision, Staleness};
use crate::relay::config::Limits;

/// Well within the 30 seconds after which some proxies close a quiet connection.
const HEARTBEAT: Duration = Duration::from_secs(20);

pub(in crate::relay) struct Follower {
    client: Client,
    updates: Updates,
    statuses: StatusChanges,
    /// Only this stream announces a change of overrides.
    flag_changes: FlagChanges,
    published: watch::Sender<Published>,
    limits: Limits,
    flags: Option<FlagSet>,
    catalog: Option<Catalog>,
    state: State,
    /// The staleness that streams were last told.
    told: Staleness,
}

impl Follower {
    /// Any flags that the client already has are published at once.
    pub(in crate::relay) fn new(
        client: &Client,
        limits: Limits,
    ) -> (Self, watch::Sender<Published>) {
        let staleness = Staleness::of(&client.status(), Instant::now());
        let published = watch::Sender::new(Published {
            revision: None,
            staleness,
            environment_id: None,
            heartbeats: 0,
            is_closing: false,
        });
        let mut follower = Self {
            client: client.clone(),
            updates: client.updates(),
            statuses: client.status_changes(),
            flag_changes: client.flag_changes(),
            published: published.clone(),
            limits,
            flags: None,
            catalog: None,
            state: State::Initializing,
            told: staleness,
        };
        follower.catch_up(None, false);
        (follower, published)
    }

    pub(in crate::relay) async fn run(mut self) {
        let mut heartbeat = interval_at((Instant::now() + HEARTBEAT).into(), HEARTBEAT);
        heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let (update, is_heartbeat_due) = tokio::select! {
                Some(update) = self.updates.changed() => (Some(update), false),
                Some(_) = self.statuses.changed() => (None, false),
                Some(_) = self.flag_changes.changed() => (None, false),
                _ = heartbeat.tick() => (None, true),
            };
            self.catch_up(update, is_heartbeat_due);
        }
    }

    fn catch_up(&mut self, update: Option<Update>, is_heartbeat_due: bool) {
        while let Some(Some(_)) = self.flag_changes.changed().now_or_never() {}
        // The status is read first, so that it never vouches for an update that is still to be
        // sent.
        let (status, at) = (self.client.status(), Instant::now());
        let revision = self.next_revision(update);
        let staleness = match self.flags.as_ref().is_some_and(FlagSet::is_last_resort) {
            true => Staleness::last_resort(at),
            false => Staleness::of(&status, at),
        };
        let heartbeats = u64::from(is_heartbeat_due || staleness.differs_from(self.told));
        if heartbeats > 0 {
            self.told = staleness;
        }
        let environment_id = self.client.environment_id();

        let mut replaced = None;
        self.published.send_if_modified(|published| {
            published.environment_id = environment_id.and_then(|id| id.try_into().ok());
            published.staleness = staleness;
            published.heartbeats += heartbeats;
            replaced = revision
                .clone()
                .and_then(|new| published.revision.replace(new));
            revision.is_some() || heartbeats > 0
        });
        if std::mem::replace(&mut self.state, status.state()) != self.state {
            tracing::info!("the state is now {}", self.state);
        }
    }

    /// Each update becomes a revision, since a caller from another replica may hold any of them.
    fn next_revision(&mut self, mut first: Option<Update>) -> Option<Arc<Revision>> {
        let (published, mut latest) = (self.published.borrow().revision.clone(), None);
        let (overrides, held) = (Overrides::of(&self.client), self.catalog.as_ref());
        // Catalogs share overrides that have not changed, so that nothing compares them again.
        let (overrides, mut are_overrides_new) = match held.map(|it| &it.overrides) {
            Some(held) if **held == overrides => (Arc::clone(held), false),
            held => (Arc::new(overrides), held.is_some()),
        };
        loop {
            let update = first
                .take()
                .or_else(|| self.updates.changed().now_or_never()?);
            if let Some(update) = &update {
                self.flags = Some(update.snapshot().clone());
            } else if !are_overrides_new {
                return latest;
            }
            are_overrides_new = false;
            let (flags, before) = (self.flags.clone()?, self.catalog.as_ref());
            let catalog = Catalog::new(flags, &overrides, before, update.as_ref());
            self.catalog = Some(catalog.clone());
            let next = match latest.as_ref().or(published.as_ref()) {
                Some(last) => last.followed_by(catalog, update.as_ref(), &self.limits),
                None => Some(Revision::first(catalog)),
            };
            latest = next.map(Arc::new).or(latest);
        }
    }
}
