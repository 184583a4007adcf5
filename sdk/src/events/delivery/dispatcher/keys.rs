//! What becomes of events that were recorded under a key that has since been replaced.
//!
//! They belong to that key's environment, and so they go with that key. They move to the key in
//! force only if the service or the application says that it opens the same environment, or if
//! theirs never opened any.

use std::mem;
use std::time::Duration;

use tokio::time::Instant;

use super::batch::Batch;
use super::outbox::Outbox;
use crate::sdk_key::SdkKey;

/// How long the events of a refused key wait to hear which environment the new one opens.
const MAX_WAIT_FOR_KEY: Duration = Duration::from_secs(3600);
/// Nothing announces the new key's environment, so it is polled: often at first, and then less so.
const FASTEST_CHECK: Duration = Duration::from_millis(20);
const SLOWEST_CHECK: Duration = Duration::from_secs(5);

/// An old key that the service no longer takes.
#[derive(Debug)]
struct RefusedKey {
    key: SdkKey,
    since: Instant,
}

/// The SDK key in force, and the old ones that the service has refused.
#[derive(Debug)]
pub(super) struct Keys {
    pub(super) current: SdkKey,
    refused: Vec<RefusedKey>,
}

impl Keys {
    pub(super) fn new(current: SdkKey) -> Self {
        let refused = Vec::new();
        Self { current, refused }
    }

    /// Returns whether the key is another than before.
    pub(super) fn set_current(&mut self, key: &SdkKey) -> bool {
        let is_new = mem::replace(&mut self.current, key.clone()) != *key;
        if is_new {
            self.refused.retain(|refused| refused.key != *key);
        }
        is_new
    }

    /// Whether `key` opens the same environment as the current one.
    pub(super) fn is_of_current_environment(&self, key: &SdkKey) -> bool {
        match key.environment_id().zip(self.current.environment_id()) {
            Some((theirs, ours)) => theirs == ours,
            None => key.is_sibling_of(&self.current),
        }
    }

    pub(super) fn note_refusal(&mut self, now: Instant, key: &SdkKey) {
        if !self.refused.iter().any(|refused| refused.key == *key) {
            let key = key.clone();
            self.refused.push(RefusedKey { key, since: now });
        }
    }

    /// Whether the batch's key has been refused, so that it cannot be sent for now.
    pub(super) fn awaits_key(&self, batch: &Batch) -> bool {
        let mut refused = self.refused.iter();
        refused.any(|refused| refused.key == batch.key)
    }

    /// Moves the batches of old keys that may move, and drops those that can go nowhere. Returns
    /// the amount lost.
    pub(super) fn settle(&mut self, now: Instant, outbox: &mut Outbox, is_closing: bool) -> u64 {
        let in_force = self.current.for_events();
        let environment = in_force.environment_id();
        let mut lost = 0;
        outbox.batches.retain_mut(|batch| {
            if batch.key == in_force {
                return true;
            }
            let theirs = batch.key.environment_id();
            let mut refusals = self.refused.iter();
            let refusal = refusals.find(|refused| refused.key == batch.key);
            let was_mistaken = refusal.is_some() && theirs.is_none() && !batch.key.was_accepted();
            let is_same = match (&theirs, &environment) {
                (Some(theirs), Some(ours)) => theirs == ours,
                _ => refusal.is_some() && batch.key.is_sibling_of(&self.current),
            };
            if was_mistaken || is_same {
                batch.key = in_force.clone();
                return true;
            }
            let may_prove_the_same = theirs.is_some() && environment.is_none();
            let stays = refusal.is_none_or(|refusal| {
                may_prove_the_same && !is_closing && now < refusal.since + MAX_WAIT_FOR_KEY
            });
            lost += if stays { 0 } else { batch.amount() };
            stays
        });
        self.refused.retain(|refused| {
            refused.key != in_force && outbox.iter().any(|batch| batch.key == refused.key)
        });
        lost
    }

    pub(super) fn next_check(&self, now: Instant) -> Option<Instant> {
        let latest = self.refused.iter().map(|refused| refused.since).max()?;
        Some(now + ((now - latest) / 4).clamp(FASTEST_CHECK, SLOWEST_CHECK))
    }
}
