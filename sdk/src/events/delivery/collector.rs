//! Taking events from the recorder, each with the SDK key that it was recorded under.

use std::sync::Arc;
use std::{fmt, mem};

use arc_swap::ArcSwap;
use parking_lot::Mutex;

use super::dispatcher::KeyedEvents;
use crate::events::Recorder;
use crate::events::recorder::Recording;
use crate::sdk_key::SdkKey;

pub(super) struct Collector {
    pub(super) recorder: Arc<Recorder>,
    key: Arc<ArcSwap<SdkKey>>,
    /// The events recorded under earlier keys. The key changes only under this lock.
    set_aside: Mutex<Vec<(SdkKey, Recording)>>,
}

impl Collector {
    pub(super) fn new(recorder: Arc<Recorder>, key: Arc<ArcSwap<SdkKey>>) -> Self {
        Self {
            recorder,
            key,
            set_aside: Mutex::default(),
        }
    }

    /// The key in force.
    pub(super) fn key(&self) -> SdkKey {
        SdkKey::clone(&self.key.load())
    }

    /// Whatever was recorded before this call stays with the old key.
    pub(super) fn change_key(&self, current: &ArcSwap<SdkKey>, key: SdkKey) {
        let mut set_aside = self.set_aside.lock();
        let recording = self.recorder.take();
        let old_key = current.swap(Arc::new(key));
        if !recording.is_empty() {
            set_aside.push((old_key.for_events(), recording));
        }
        // The new key may open another environment, which has not been sent these contexts.
        self.recorder.forget_contexts();
    }

    /// About how many bytes [`collect`](Self::collect) has to work through.
    pub(super) fn size(&self) -> usize {
        let set_aside = self.set_aside.lock();
        let sizes = set_aside.iter().map(|(_, recording)| recording.size);
        sizes.sum::<usize>() + self.recorder.size()
    }

    /// Everything recorded, oldest first. The last entry has the key in force, and may be empty.
    pub(super) fn collect(&self) -> Vec<KeyedEvents> {
        let recordings = {
            let mut set_aside = self.set_aside.lock();
            set_aside.push((self.key(), self.recorder.take()));
            mem::take(&mut *set_aside)
        };
        let render = |(key, recording)| KeyedEvents {
            key,
            contents: self.recorder.render(recording),
        };
        recordings.into_iter().map(render).collect()
    }
}

impl fmt::Debug for Collector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Collector").finish_non_exhaustive()
    }
}
