//! How many connections are open at one time, and on what terms.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// How many callers past the limit are heard at one time. Any more wait in the listener's backlog.
const MAX_SPARE_PLACES: usize = 1024;
/// For upstream and for files.
const OTHER_DESCRIPTORS: usize = 384;
/// For a caller past the limit to ask, and for any caller to read its last answer.
pub(super) const BRIEFLY: Duration = Duration::from_secs(2);
/// The same while spare places are short, so that a silent crowd cannot hold up the backlog.
const IN_A_CROWD: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Admission {
    Served,
    /// There are too many. It gets one answer, if it is never silent for longer than `patience`.
    PastLimit {
        patience: Duration,
    },
}

pub(super) struct Places {
    regular: Arc<Semaphore>,
    spare: Arc<Semaphore>,
    spare_count: usize,
}

impl Places {
    /// Raises the limit on open files. Reaching that would cut off upstream and the cache file too.
    pub(super) fn new(wanted: usize, reserved: usize) -> io::Result<Self> {
        let needed = wanted + MAX_SPARE_PLACES + OTHER_DESCRIPTORS + reserved;
        let descriptors = rlimit::increase_nofile_limit(needed as u64)? as usize;
        let (regular, spare) = share_out(descriptors.saturating_sub(reserved), wanted);
        if regular < wanted {
            tracing::info!("the limit on open files leaves room for {regular} connections");
        }
        Ok(Self {
            regular: Arc::new(Semaphore::new(regular)),
            spare: Arc::new(Semaphore::new(spare)),
            spare_count: spare,
        })
    }

    /// Waits for a place. Hanging up for want of one would turn health checks away with the rest.
    pub(super) async fn take(&self) -> (Admission, OwnedSemaphorePermit) {
        let (admission, place) = tokio::select! {
            biased;
            place = Arc::clone(&self.regular).acquire_owned() => (Admission::Served, place),
            place = Arc::clone(&self.spare).acquire_owned() => (self.past_limit(), place),
        };
        (admission, place.expect("nothing closes the semaphores"))
    }

    fn past_limit(&self) -> Admission {
        let taken = self.spare_count - self.spare.available_permits();
        let is_crowded = taken > self.spare_count / 8;
        let patience = if is_crowded { IN_A_CROWD } else { BRIEFLY };
        Admission::PastLimit { patience }
    }
}

/// Returns how many regular places and how many spare ones there are descriptors for.
fn share_out(descriptors: usize, wanted: usize) -> (usize, usize) {
    let all = descriptors - OTHER_DESCRIPTORS.min(descriptors / 2);
    let spare = all.saturating_sub(wanted).max(all.div_ceil(8));
    let spare = spare.min(MAX_SPARE_PLACES);
    (wanted.min(all - spare), spare)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_low_limit_on_open_files_leaves_places_of_both_kinds() {
        assert_eq!(share_out(1 << 20, 50_000), (50_000, 1024));
        assert_eq!(share_out(32_768, 50_000), (31_360, 1024));
        assert_eq!(share_out(1024, 50_000), (560, 80));
        assert_eq!(share_out(1024, 100), (100, 540));
        assert_eq!(share_out(64, 50_000), (28, 4));
    }
}
