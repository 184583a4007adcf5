//! How many connections are open at one time, and on what terms.
//!
//! Nobody knows whose a connection is before its first request. So in a relay that serves browsers
//! and phones, each counts as a public one until it shows an SDK key. Once the public slots are
//! taken, newcomers get a spare slot, and an SDK key moves them to a regular one.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::relay::config::Limits;

/// How many callers past the limit are heard at one time. Any more wait in the listener's backlog.
const MAX_SPARE_SLOTS: usize = 1024;
/// The file descriptors kept for upstream and for files.
const OTHER_DESCRIPTORS: usize = 384;
/// The time for a caller past the limit to ask, and for any caller to read its last answer.
pub(super) const SHORT_TIMEOUT: Duration = Duration::from_secs(2);
/// The same timeout while spare slots are short, so that many silent callers cannot hold up the backlog.
const TIMEOUT_UNDER_LOAD: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Admission {
    Served,
    /// There are too many connections. This one is read, unless it is silent for `idle_limit`.
    PastLimit {
        idle_limit: Duration,
    },
}

pub(super) struct Slots {
    regular: Arc<Semaphore>,
    spare: Arc<Semaphore>,
    spare_count: usize,
    /// A public connection needs one of these as well as a regular slot.
    public: Arc<Semaphore>,
    /// Fewer than the public slots, so that polls and events still find some.
    public_streams: Arc<Semaphore>,
}

/// What one connection holds.
pub(in crate::relay) struct Slot {
    slots: Arc<Slots>,
    held: Mutex<Held>,
}

#[derive(Default)]
struct Held {
    regular: Option<OwnedSemaphorePermit>,
    spare: Option<OwnedSemaphorePermit>,
    public: Option<OwnedSemaphorePermit>,
    public_streams: Option<OwnedSemaphorePermit>,
}

impl Slots {
    /// Raises the limit on open files. Reaching that would cut off upstream and the cache file too.
    pub(super) fn new(limits: &Limits, reserved: usize) -> io::Result<Self> {
        let wanted = limits.connections;
        let needed = wanted + MAX_SPARE_SLOTS + OTHER_DESCRIPTORS + reserved;
        let descriptors = rlimit::increase_nofile_limit(needed as u64)? as usize;
        let (regular, spare) = share_out(descriptors.saturating_sub(reserved), wanted);
        if regular < wanted {
            tracing::info!("the limit on open files leaves room for {regular} connections");
        }
        let public = public_share(regular, limits.public_connections);
        Ok(Self {
            public: Arc::new(Semaphore::new(public)),
            public_streams: Arc::new(Semaphore::new(most_of(public))),
            regular: Arc::new(Semaphore::new(regular)),
            spare: Arc::new(Semaphore::new(spare)),
            spare_count: spare,
        })
    }

    /// Waits for a slot. Hanging up when there is none would turn health checks away with the rest.
    pub(super) async fn take(self: &Arc<Self>, may_be_public: bool) -> (Admission, Slot) {
        let wait_for = async |slots: &Arc<Semaphore>| Arc::clone(slots).acquire_owned().await.ok();
        let regular = async {
            let public = match may_be_public {
                true => wait_for(&self.public).await,
                false => None,
            };
            (public, wait_for(&self.regular).await)
        };
        let mut held = Held::default();
        let admission = tokio::select! {
            biased;
            both = regular => {
                (held.public, held.regular) = both;
                Admission::Served
            }
            spare = wait_for(&self.spare) => {
                held.spare = spare;
                self.past_limit()
            }
        };
        let (slots, held) = (Arc::clone(self), Mutex::new(held));
        (admission, Slot { slots, held })
    }

    fn past_limit(&self) -> Admission {
        let taken = self.spare_count - self.spare.available_permits();
        let are_spares_short = taken > self.spare_count / 8;
        let idle_limit = if are_spares_short {
            TIMEOUT_UNDER_LOAD
        } else {
            SHORT_TIMEOUT
        };
        Admission::PastLimit { idle_limit }
    }
}

impl Slot {
    pub(in crate::relay) fn is_regular(&self) -> bool {
        self.held.lock().regular.is_some()
    }

    /// For a request with an SDK key. Returns whether there is room.
    pub(in crate::relay) fn take_for_server(&self) -> bool {
        let mut held = self.held.lock();
        (held.public, held.public_streams) = (None, None);
        self.make_regular(&mut held)
    }

    /// The same for a public request. A load balancer may send both kinds on one connection.
    pub(in crate::relay) fn take_for_public(&self) -> bool {
        let mut held = self.held.lock();
        held.public_streams = None;
        held.public = (held.public.take()).or_else(|| try_take(&self.slots.public, 1));
        held.public.is_some() && self.make_regular(&mut held)
    }

    /// For a public stream that counts as `weight` streams, until the connection's next request.
    pub(in crate::relay) fn take_for_stream(&self, weight: u32) -> bool {
        let mut held = self.held.lock();
        held.public_streams = try_take(&self.slots.public_streams, weight);
        held.public_streams.is_some()
    }

    fn make_regular(&self, held: &mut Held) -> bool {
        held.regular = (held.regular.take()).or_else(|| try_take(&self.slots.regular, 1));
        held.spare.take_if(|_| held.regular.is_some());
        held.regular.is_some()
    }
}

fn try_take(slots: &Arc<Semaphore>, count: u32) -> Option<OwnedSemaphorePermit> {
    Arc::clone(slots).try_acquire_many_owned(count).ok()
}

/// Some slots are always left for server-side SDKs, whatever the limit on open files has done.
fn public_share(regular: usize, wanted: Option<usize>) -> usize {
    wanted.unwrap_or(regular / 2).clamp(1, most_of(regular))
}

/// Nine tenths, and at least one.
fn most_of(count: usize) -> usize {
    (count - count.div_ceil(10)).max(1)
}

/// Returns how many regular slots and how many spare ones there are descriptors for.
fn share_out(descriptors: usize, wanted: usize) -> (usize, usize) {
    let all = descriptors - OTHER_DESCRIPTORS.min(descriptors / 2);
    let spare = all.saturating_sub(wanted).max(all.div_ceil(8));
    let spare = spare.min(MAX_SPARE_SLOTS);
    (wanted.min(all - spare), spare)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_low_limit_on_open_files_leaves_slots_of_both_kinds() {
        assert_eq!(share_out(1 << 20, 50_000), (50_000, 1024));
        assert_eq!(share_out(32_768, 50_000), (31_360, 1024));
        assert_eq!(share_out(1024, 50_000), (560, 80));
        assert_eq!(share_out(1024, 100), (100, 540));
        assert_eq!(share_out(64, 50_000), (28, 4));
    }

    #[test]
    fn public_callers_never_get_every_slot() {
        assert_eq!(public_share(50_000, None), 25_000);
        assert_eq!(public_share(50_000, Some(40_000)), 40_000);
        assert_eq!(public_share(560, Some(40_000)), 504);
    }
}
