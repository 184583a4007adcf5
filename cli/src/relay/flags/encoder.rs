//! Encoding an environment's flags for those who wait, one transfer at a time.
//!
//! Callers wait in a queue, and hold no revision meanwhile. Each is sent the latest one, or one that
//! was encoded while it waited. So none gets older flags than the relay had when it asked, and work
//! cannot pile up, however fast the flags change.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hyper::header::HeaderValue;
use tokio::runtime::Handle;
use tokio::sync::{Mutex, watch};

use super::buckets::Buckets;
use super::{Extent, Format, Payload, Precedence, Published, ReaderBudget, Revision, Staleness};

/// After so long in the queue a caller is sent all the flags, since others can share those.
const LONG_WAIT: Duration = Duration::from_secs(1);

pub(in crate::relay) struct Encoder {
    published: watch::Receiver<Published>,
    budget: Arc<ReaderBudget>,
    /// The environment's own runtime, so that no other environment waits for its work.
    runtime: Handle,
    formats: parking_lot::Mutex<HashMap<Format, Arc<Queues>>>,
}

/// The callers of one format. Only the first of each queue looks for room.
#[derive(Default)]
struct Queues {
    newcomers: Mutex<()>,
    running: Mutex<()>,
    full: Arc<Mutex<FullTransfers>>,
}

impl Queues {
    fn of(&self, precedence: Precedence) -> &Mutex<()> {
        match precedence {
            Precedence::Newcomer => &self.newcomers,
            Precedence::Running => &self.running,
        }
    }
}

#[derive(Default)]
struct FullTransfers {
    buckets: Buckets,
    last: Option<Encoded>,
}

/// A transfer, and what a caller must be told of it.
#[derive(Clone)]
pub(in crate::relay) struct Encoded {
    pub(in crate::relay) payload: Payload,
    pub(in crate::relay) extent: Extent,
    pub(in crate::relay) revision: u64,
    pub(in crate::relay) etag: HeaderValue,
    /// The age of these flags, once there are newer ones.
    pub(in crate::relay) staleness: Staleness,
}

/// The latest revision, at one moment.
struct Latest(Arc<Revision>, Staleness);

impl Latest {
    fn encoded(&self, extent: Extent, payload: Payload) -> Encoded {
        Encoded {
            payload,
            extent,
            revision: self.0.number,
            etag: self.0.etag.clone(),
            staleness: self.1,
        }
    }

    fn ready(&self, format: Format, extent: Extent) -> Option<Encoded> {
        Some(self.encoded(extent, self.0.ready(format, extent)?))
    }
}

impl Encoder {
    pub(in crate::relay) fn new(
        published: watch::Receiver<Published>,
        budget: Arc<ReaderBudget>,
        runtime: Handle,
    ) -> Self {
        Self {
            published,
            budget,
            runtime,
            formats: parking_lot::Mutex::default(),
        }
    }

    /// What to send a caller who `lacks` so much of a revision. It is `None` if there are no flags.
    pub(in crate::relay) async fn transfer(
        &self,
        format: Format,
        precedence: Precedence,
        lacks: impl Fn(&Revision) -> Extent,
    ) -> Option<Encoded> {
        let look = || {
            let latest = self.latest()?;
            let extent = latest.0.affordable(format, lacks(&latest.0));
            Some((latest.ready(format, extent), extent, latest))
        };
        let (oldest, precedence, began) = match look()? {
            (Some(encoded), ..) => return Some(encoded),
            (None, Extent::Everything, latest) => (latest.0.number, precedence, Instant::now()),
            (None, _, latest) => (latest.0.number, Precedence::Running, Instant::now()),
        };
        let queues = Arc::clone(self.formats.lock().entry(format).or_default());
        let _first = queues.of(precedence).lock().await;
        let is_late = began.elapsed() > LONG_WAIT;
        let to_send = |extent| if is_late { Extent::Everything } else { extent };
        let (ready, extent, _) = look()?;
        let is_all = to_send(extent) == Extent::Everything;
        let last = queues.full.lock().await.last.clone();
        if let Some(shared) = ready.or(last.filter(|last| is_all && last.revision >= oldest)) {
            return Some(shared);
        }

        match is_all {
            true => self.budget.room_for_all(format, precedence).await,
            false => self.budget.room_for_changes().await,
        }
        let mut full = Arc::clone(&queues.full).lock_owned().await;
        let (ready, extent, latest) = look()?;
        if ready.is_some() {
            return ready;
        }
        let (extent, budget) = (to_send(extent), Arc::clone(&self.budget));
        // The blocking task owns the lock, since the caller may hang up.
        let work = self.runtime.spawn_blocking(move || {
            if let Extent::LastSteps(steps) = extent {
                return latest.encoded(extent, latest.0.encode_last(format, steps));
            }
            let encoded = latest.encoded(extent, latest.0.encode_all(format, &mut full.buckets));
            budget.set_current(format, &encoded.payload);
            full.last.insert(encoded).clone()
        });
        work.await.ok()
    }

    fn latest(&self) -> Option<Latest> {
        let published = self.published.borrow();
        let staleness = published.staleness.ageing_from(Instant::now());
        Some(Latest(published.revision.clone()?, staleness))
    }
}
