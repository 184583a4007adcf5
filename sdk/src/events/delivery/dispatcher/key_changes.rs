//! What becomes of events that were recorded under a key that has since been replaced.
//!
//! They belong to that key's environment, and so they go with that key. They move to the key in
//! force only if the service or the application says that it opens the same environment, or if
//! theirs never opened any.

use std::time::Duration;

use tokio::time::Instant;

use super::batch::Batch;
use super::{Dispatcher, Loss};
use crate::sdk_key::SdkKey;

/// How long the events of a refused key wait to hear which environment the new one opens.
const MAX_WAIT_FOR_KEY: Duration = Duration::from_secs(3600);
/// Nothing announces that, so it is looked for: often at first, and then less so.
const FASTEST_CHECK: Duration = Duration::from_millis(20);
const SLOWEST_CHECK: Duration = Duration::from_secs(5);

/// An old key that the service no longer takes.
#[derive(Debug)]
pub(super) struct RefusedKey {
    pub(super) key: SdkKey,
    since: Instant,
}

impl Dispatcher {
    pub(super) fn use_key(&mut self, key: &SdkKey) {
        if self.key != *key {
            self.pauses.end_own();
            self.refused_keys.retain(|refused| refused.key != *key);
        }
        self.key = key.clone();
    }

    pub(super) fn old_key_refused(&mut self, now: Instant, key: &SdkKey) {
        if !self.refused_keys.iter().any(|refused| refused.key == *key) {
            let key = key.clone();
            self.refused_keys.push(RefusedKey { key, since: now });
        }
    }

    /// Whether there is no key that the batch can be sent with, for now.
    pub(super) fn awaits_key(&self, batch: &Batch) -> bool {
        let mut refused = self.refused_keys.iter();
        refused.any(|refused| refused.key == batch.key)
    }

    /// Moves the batches of old keys that may move, and drops those that can go nowhere.
    pub(super) fn settle_old_keys(&mut self, now: Instant) {
        let in_force = self.key.for_events();
        let environment = in_force.environment_id();
        let mut lost = 0;
        self.outbox.batches.retain_mut(|batch| {
            if batch.key == in_force {
                return true;
            }
            let theirs = batch.key.environment_id();
            let mut refusals = self.refused_keys.iter();
            let refusal = refusals.find(|refused| refused.key == batch.key);
            let was_mistaken = refusal.is_some() && theirs.is_none() && !batch.key.was_accepted();
            let is_same = match (&theirs, &environment) {
                (Some(theirs), Some(ours)) => theirs == ours,
                _ => refusal.is_some() && batch.key.is_sibling_of(&self.key),
            };
            if was_mistaken || is_same {
                batch.key = in_force.clone();
                return true;
            }
            let may_prove_the_same = theirs.is_some() && environment.is_none();
            let stays = refusal.is_none_or(|refusal| {
                may_prove_the_same
                    && self.closing.is_none()
                    && now < refusal.since + MAX_WAIT_FOR_KEY
            });
            lost += if stays { 0 } else { batch.amount() };
            stays
        });
        self.log.lost(now, Loss::OtherEnvironment, lost);
        self.refused_keys.retain(|refused| {
            refused.key != in_force && self.outbox.iter().any(|batch| batch.key == refused.key)
        });
    }

    pub(super) fn next_key_check(&self, now: Instant) -> Option<Instant> {
        let latest = self
            .refused_keys
            .iter()
            .map(|refused| refused.since)
            .max()?;
        Some(now + ((now - latest) / 4).clamp(FASTEST_CHECK, SLOWEST_CHECK))
    }
}
