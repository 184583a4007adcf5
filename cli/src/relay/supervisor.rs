//! Keeping the running environments as the configuration has them.

use std::sync::Arc;
use std::time::Duration;

use flagkeel::Client;
use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::BoxStream;
use tokio::sync::oneshot;
use tokio::task::{JoinHandle, JoinSet, block_in_place};
use tokio::time::{sleep, timeout};

use super::Relay;
use super::config::{ConfigFollower, Upstream};
use super::descriptors::EventSockets;
use super::directory::{CallerKey, Directory, Entry, PublicAccess};
use super::environment::{Environment, Successor};
use super::logging::span_of;
use super::server::LAST_REQUESTS;
use crate::output::Failure;

const POLL_INTERVAL: Duration = Duration::from_millis(500);

pub(super) struct Supervisor {
    relay: Arc<Relay>,
    config: ConfigFollower,
    sockets: EventSockets,
    slots: Vec<Slot>,
    /// Each ends with what its environment lost.
    retiring: JoinSet<Option<String>>,
}

/// One environment of the configuration.
struct Slot {
    wanted: Arc<Upstream>,
    keys: Vec<Arc<CallerKey>>,
    public: PublicAccess,
    running: Option<Running>,
    /// Why it does not run as it is `wanted`.
    failure: Option<String>,
}

#[derive(Clone)]
struct Running {
    /// The settings that the environment started with. Its keys may have changed since.
    settings: Arc<Upstream>,
    environment: Arc<Environment>,
}

/// A supervisor at work.
pub(super) struct Supervision {
    relay: Arc<Relay>,
    stop: oneshot::Sender<()>,
    task: JoinHandle<JoinSet<Option<String>>>,
}

impl Supervisor {
    /// An environment of a configuration file that cannot start is tried again, and holds up no other.
    pub(super) fn start(
        relay: &Arc<Relay>,
        config: ConfigFollower,
        sockets: EventSockets,
    ) -> Result<Self, Failure> {
        let is_from_file = config.has_file();
        let mut supervisor = Self {
            relay: Arc::clone(relay),
            config,
            sockets,
            slots: Vec::new(),
            retiring: JoinSet::new(),
        };
        supervisor.apply();
        match supervisor.slots.iter().find_map(|it| it.failure.clone()) {
            Some(failure) if !is_from_file => Err(Failure::Misuse(failure)),
            _ => Ok(supervisor),
        }
    }

    pub(super) fn follow(mut self, mut hangups: BoxStream<'static, ()>) -> Supervision {
        let (relay, (stop, mut stopped)) = (Arc::clone(&self.relay), oneshot::channel());
        let task = tokio::spawn(async move {
            loop {
                let is_asked = tokio::select! {
                    biased;
                    _ = &mut stopped => return self.retiring,
                    Some(()) = hangups.next() => true,
                    Some(_) = self.retiring.join_next() => continue,
                    () = sleep(POLL_INTERVAL) => false,
                };
                block_in_place(|| self.look(is_asked));
            }
        });
        Supervision { relay, stop, task }
    }

    fn look(&mut self, is_asked: bool) {
        let has_changed = self.config.look(is_asked);
        if has_changed || self.slots.iter().any(|it| it.failure.is_some()) {
            self.apply();
        }
        if is_asked {
            let running = self.slots.iter().flat_map(|it| &it.running);
            running.for_each(|it| it.environment.client.retry_now());
        }
        // This is logged last, so that whoever waits for the line can rely on it.
        if has_changed && !self.config.is_refused() {
            tracing::info!("the configuration has been read again");
        }
    }

    fn apply(&mut self) {
        let wanted = self.config.current().upstreams.clone();
        self.sockets.share_among(wanted.len());
        let before = std::mem::take(&mut self.slots);
        let had = Vec::from_iter(before.iter().map(|it| &*it.wanted));
        let places = predecessors(&wanted, &had);
        let slots = wanted.into_iter().zip(&places);
        self.slots = slots
            .map(|(upstream, place)| self.slot_for(upstream, place.map(|it| &before[it])))
            .collect();
        self.publish();
        // Callers that are sent away find the new directory when they come back.
        for (place, old) in before.into_iter().enumerate() {
            let next = places.iter().position(|it| *it == Some(place));
            let retirement = old.hand_over_to(next.map(|it| &self.slots[it]));
            if let Some((environment, successor)) = retirement {
                self.retiring.spawn(retire(environment, successor));
            }
        }
    }

    fn slot_for(&self, wanted: Arc<Upstream>, before: Option<&Slot>) -> Slot {
        let _span = span_of(&wanted.name).entered();
        let old_keys = || before.iter().flat_map(|it| &it.keys);
        let keys = wanted.caller_keys().map(|text| {
            let kept = old_keys().find(|it| it.text.as_deref() == text).cloned();
            kept.unwrap_or_else(|| CallerKey::new(text.map(str::to_owned)))
        });
        let public = before.map(|it| it.public.clone()).unwrap_or_default();
        let before = before.filter(|it| it.wanted.shares_key_with(&wanted) || it.running.is_none());
        let old = before.and_then(|it| Some((&*it.wanted, it.running.as_ref()?)));
        let outcome = match old {
            Some((_, old)) if old.settings.differs_only_in_keys(&wanted) => Ok(old.clone()),
            _ => self.start_environment(&wanted, old.map(|(_, it)| &it.environment.client)),
        };
        let (running, failure) = match outcome {
            Ok(running) => (Some(running), None),
            Err(why) => (old.map(|(_, it)| it.clone()), Some(why)),
        };
        if let Some(((had, _), running)) = old.zip(running.as_ref())
            && let Some(key) = wanted.sdk_key()
            && (running
                .environment
                .client
                .set_sdk_keys(key, wanted.accept_keys()))
            .is_ok()
            && had.sdk_key() != Some(key)
        {
            tracing::info!("the environment has a new `sdk_key`");
        }
        if let Some(Running { environment, .. }) = &running {
            (environment.public_forwarders).follow(&environment.client, &wanted.front);
        }
        let is_new = |why: &&String| before.is_none_or(|it| it.failure.as_ref() != Some(why));
        if let Some(error) = failure
            .as_ref()
            .filter(is_new)
            .filter(|_| self.config.has_file())
        {
            match running {
                Some(_) => tracing::error!(error, "the environment keeps its last good settings"),
                None => tracing::error!(error, "the environment cannot start until this is mended"),
            }
        }
        Slot {
            keys: keys.collect(),
            public: public.changed_to(&wanted.front),
            wanted,
            running,
            failure,
        }
    }

    fn start_environment(
        &self,
        upstream: &Arc<Upstream>,
        replaced: Option<&Client>,
    ) -> Result<Running, String> {
        // Without its overrides, it would switch back on what someone has switched off.
        upstream.check_overrides()?;
        let (name, span) = (upstream.name.clone(), span_of(&upstream.name));
        let client = upstream.start(span.clone(), replaced)?;
        let started = Environment::start(
            name,
            span,
            client,
            &self.relay.limits,
            self.relay.public_threads.clone(),
            self.sockets.requests,
        );
        let environment = started.map_err(|why| why.to_string())?;
        match replaced {
            Some(_) => tracing::info!("the environment has its new settings"),
            None => tracing::info!("the environment has started"),
        }
        let settings = Arc::clone(upstream);
        Ok(Running {
            settings,
            environment,
        })
    }

    fn publish(&self) {
        let entry = |slot: &Slot| Entry {
            name: slot.wanted.name.clone(),
            keys: slot.keys.clone(),
            public: slot.public.clone(),
            environment: slot.running.as_ref().map(|it| Arc::clone(&it.environment)),
            is_start_failing: slot.failure.is_some(),
        };
        let config = self.config.current();
        self.relay.directory.store(Arc::new(Directory {
            entries: self.slots.iter().map(entry).collect(),
            tls: config.tls.as_ref().map(|tls| tls.acceptor.clone()),
            drain_delay: config.drain_delay,
            is_config_refused: self.config.is_refused(),
            needs_restart: self.config.needs_restart().to_vec(),
        }));
    }
}

impl Slot {
    fn all_keys(&self) -> impl Iterator<Item = &Arc<CallerKey>> {
        self.keys.iter().chain(self.public.keys().map(|it| it.0))
    }

    /// Ends the streams that `next` does not take over. If the environment is to be retired,
    /// returns it and the successor that takes its events.
    fn hand_over_to(self, next: Option<&Self>) -> Option<(Arc<Environment>, Option<Successor>)> {
        let Running {
            settings,
            environment,
        } = self.running.clone()?;
        let running = next.and_then(|it| it.running.as_ref());
        if running.is_some_and(|it| Arc::ptr_eq(&it.environment, &environment)) {
            let kept = || next.iter().flat_map(|it| it.all_keys());
            for key in self.all_keys() {
                if !kept().any(|it| Arc::ptr_eq(it, key)) {
                    tracing::info!(parent: &environment.span, "a key is removed, and its streams end");
                    key.remove();
                    environment.wake_streams();
                }
            }
            return None;
        }
        environment.end_streams();
        if next.is_some_and(|it| it.wanted.shares_key_with(&self.wanted)) {
            return Some((
                environment,
                running.and_then(|it| it.environment.as_successor()),
            ));
        }
        tracing::info!(parent: &environment.span, "the environment is removed, with all its keys");
        let same_service = next.filter(|it| it.wanted.has_same_service(&settings));
        let key = same_service.and_then(|it| it.wanted.sdk_key());
        Some((environment, key.map(|key| Successor::Key(key.to_owned()))))
    }
}

impl Supervision {
    /// Ends all streams, and closes every environment once the `last_requests` have been answered.
    /// It says which events were lost by that.
    pub(super) async fn stop(self, last_requests: impl Future<Output = ()>) -> Vec<String> {
        drop(self.stop);
        // A look at a file system that hangs must not cost the events.
        let retiring = timeout(LAST_REQUESTS, self.task).await;
        let retiring = retiring.ok().and_then(Result::ok).unwrap_or_default();
        let directory = self.relay.directory.load_full();
        let environments = || directory.entries.iter().flat_map(|it| &it.environment);
        environments().for_each(|it| it.end_streams());
        let rotating = directory.entries.iter().filter(|it| it.keys.len() > 1);
        let proofs = rotating
            .flat_map(|it| &it.environment)
            .map(|it| it.prove_key());
        tokio::join!(last_requests, join_all(proofs));
        let closing = join_all(environments().map(|it| it.close(None)));
        let (closed, retired) = tokio::join!(closing, retiring.join_all());
        closed.into_iter().chain(retired).flatten().collect()
    }
}

/// For each of the `wanted` environments, the position of the one that it replaces.
fn predecessors(wanted: &[Arc<Upstream>], had: &[&Upstream]) -> Vec<Option<usize>> {
    let likenesses: [fn(&Upstream, &Upstream) -> bool; 4] = [
        |new, old| new.sdk_key() == old.sdk_key(),
        |new, old| new.shares_key_with(old) && new.name == old.name,
        |new, old| new.shares_key_with(old),
        |new, old| new.name == old.name,
    ];
    let mut places = vec![None; wanted.len()];
    for is_like in likenesses {
        for (index, new) in wanted.iter().enumerate() {
            let is_free = |place: &usize| !places.contains(&Some(*place));
            let found = (0..had.len())
                .filter(is_free)
                .find(|it| is_like(new, had[*it]));
            places[index] = places[index].or(found);
        }
    }
    places
}

async fn retire(environment: Arc<Environment>, successor: Option<Successor>) -> Option<String> {
    // Each request under way holds the environment, and may bring events yet.
    let unused = async {
        while Arc::strong_count(&environment) > 1 {
            sleep(Duration::from_millis(20)).await;
        }
    };
    let _ = timeout(LAST_REQUESTS, unused).await;
    environment.close(successor).await
}
