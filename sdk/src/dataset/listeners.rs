//! Telling listeners which flags changed, without ever waiting for one.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use hashbrown::{HashMap, HashSet};
use parking_lot::Mutex;

use crate::model::{Key, Snapshot};

/// How many unread notices a listener may gather before those of deleted flags are let go.
const SPARE_NOTICES: usize = 10_000;

/// The flag that a listener follows, or `None` for all of them.
type Topic = Option<Key>;

#[derive(Debug, Default)]
pub(crate) struct Listeners(Arc<Mutex<Registry>>);

#[derive(Debug, Default)]
struct Registry {
    topics: HashMap<Topic, HashMap<u64, Arc<Mutex<Inbox>>>>,
    next_id: u64,
    closed: bool,
}

/// One listener's unread notices, in order and with each flag at most once.
#[derive(Debug, Default)]
struct Inbox {
    queue: VecDeque<Key>,
    queued: HashSet<Key>,
    /// The length of the queue when it was last pruned.
    pruned_to: usize,
    waker: Option<Waker>,
    closed: bool,
}

/// A listener's end. Dropping it stops the notices.
#[derive(Debug)]
pub(crate) struct Subscription {
    registry: Arc<Mutex<Registry>>,
    topic: Topic,
    id: u64,
    inbox: Arc<Mutex<Inbox>>,
}

impl Listeners {
    /// Follows one flag, or with `None` every flag.
    pub(crate) fn subscribe(&self, topic: Topic) -> Subscription {
        let mut registry = self.0.lock();
        let inbox = Arc::new(Mutex::new(Inbox {
            closed: registry.closed,
            ..Inbox::default()
        }));
        let id = registry.next_id;
        registry.next_id += 1;
        registry
            .topics
            .entry(topic.clone())
            .or_default()
            .insert(id, Arc::clone(&inbox));
        Subscription {
            registry: Arc::clone(&self.0),
            topic,
            id,
            inbox,
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.lock().topics.is_empty()
    }

    /// Tells listeners that these flags may evaluate differently on `snapshot`.
    pub(crate) fn notify(&self, flags: Vec<Key>, snapshot: &Snapshot) {
        let registry = self.0.lock();
        if registry.closed || registry.topics.is_empty() || flags.is_empty() {
            return;
        }
        let inboxes = |topic: &Topic| {
            registry
                .topics
                .get(topic)
                .into_iter()
                .flat_map(HashMap::values)
        };
        let mut wakers = Vec::new();
        for inbox in inboxes(&None) {
            let mut inbox = inbox.lock();
            inbox.prune(snapshot);
            wakers.extend(inbox.post(&flags));
        }
        for topic in flags.into_iter().map(Some) {
            wakers.extend(inboxes(&topic).filter_map(|inbox| inbox.lock().post(topic.as_slice())));
        }
        // Waking can drop a task, and with it a subscription, which takes this lock.
        drop(registry);
        wakers.into_iter().for_each(Waker::wake);
    }

    /// Ends every subscription, once it has read the notices that it holds.
    pub(crate) fn close(&self) {
        let mut registry = self.0.lock();
        registry.closed = true;
        let mut wakers = Vec::new();
        for inbox in registry.topics.values().flat_map(HashMap::values) {
            let mut inbox = inbox.lock();
            inbox.closed = true;
            wakers.extend(inbox.waker.take());
        }
        drop(registry);
        wakers.into_iter().for_each(Waker::wake);
    }
}

impl Inbox {
    fn post(&mut self, flags: &[Key]) -> Option<Waker> {
        let unqueued = flags.iter().filter(|&key| self.queued.insert(key.clone()));
        self.queue.extend(unqueued.cloned());
        self.waker.take()
    }

    /// Drops the notices of deleted flags. Those of existing flags are bounded by their number.
    fn prune(&mut self, snapshot: &Snapshot) {
        self.pruned_to = self.pruned_to.min(self.queue.len());
        if self.queue.len() > 2 * self.pruned_to + SPARE_NOTICES {
            self.queued.retain(|key| snapshot.flag(key).is_some());
            self.queue.retain(|key| self.queued.contains(key));
            self.pruned_to = self.queue.len();
        }
    }
}

impl Subscription {
    pub(crate) fn poll_next(&self, cx: &Context<'_>) -> Poll<Option<Key>> {
        let mut inbox = self.inbox.lock();
        if let Some(key) = inbox.queue.pop_front() {
            inbox.queued.remove(&key);
            return Poll::Ready(Some(key));
        }
        if inbox.closed {
            return Poll::Ready(None);
        }
        inbox.waker = Some(cx.waker().clone());
        Poll::Pending
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut registry = self.registry.lock();
        if let Some(inboxes) = registry.topics.get_mut(&self.topic) {
            inboxes.remove(&self.id);
            if inboxes.is_empty() {
                registry.topics.remove(&self.topic);
            }
        }
    }
}
