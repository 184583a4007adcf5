//! Updates of the flags as subscribers see them, and handing each out without waiting for any.

use std::borrow::Cow;
use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker};

use futures_core::Stream;
use parking_lot::Mutex;

use super::{Family, Origin, Rank, Served};
use crate::model::{Change, ChangeSet, Contents, Effect, ItemKind, ItemText};
use crate::model::{hashed_full_form, item_hash};

/// How many deltas a subscriber may fall behind before it is given everything instead.
const BACKLOG: usize = 64;

/// Who a subscriber is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Audience {
    Application,
    /// A writer of the cache file or a store, which is also told when only the provenance changes.
    Writer,
}

#[derive(Debug, Default)]
pub(super) struct Feed {
    subscribers: Vec<(Audience, Weak<Mutex<Unread>>)>,
    is_closed: bool,
}

#[derive(Debug, Default)]
struct Unread {
    updates: VecDeque<Update>,
    waker: Option<Waker>,
    is_closed: bool,
}

impl Feed {
    pub(super) fn subscribe(&mut self, audience: Audience, first: Option<Update>) -> Updates {
        let unread = Arc::new(Mutex::new(Unread {
            updates: first.into_iter().collect(),
            waker: None,
            is_closed: self.is_closed,
        }));
        self.subscribers
            .retain(|(_, unread)| unread.strong_count() > 0);
        self.subscribers.push((audience, Arc::downgrade(&unread)));
        Updates(unread)
    }

    pub(super) fn has_application(&self) -> bool {
        self.unread()
            .any(|(audience, _)| audience == Audience::Application)
    }

    /// Gives the wakers, for the caller to wake once it holds no lock.
    pub(super) fn post(&self, update: &Update) -> Vec<Waker> {
        let post = |(_, unread): (_, Arc<Mutex<Unread>>)| unread.lock().push(update.clone());
        self.unread().filter_map(post).collect()
    }

    /// Like [`post`](Self::post), for an update that changes no item.
    pub(super) fn post_provenance(&self, update: &Update) -> Vec<Waker> {
        let writers = self
            .unread()
            .filter(|(audience, _)| *audience == Audience::Writer);
        writers
            .filter_map(|(_, unread)| unread.lock().amend(update.clone()))
            .collect()
    }

    pub(super) fn close(&mut self) -> Vec<Waker> {
        let close = |(_, unread): (_, Arc<Mutex<Unread>>)| {
            let mut unread = unread.lock();
            unread.is_closed = true;
            unread.waker.take()
        };
        let wakers = self.unread().filter_map(close).collect();
        self.is_closed = true;
        wakers
    }

    fn unread(&self) -> impl Iterator<Item = (Audience, Arc<Mutex<Unread>>)> {
        let subscribers = self.subscribers.iter().filter(|_| !self.is_closed);
        subscribers.filter_map(|(audience, unread)| Some((*audience, unread.upgrade()?)))
    }
}

impl Unread {
    /// The updates that wait share the latest one's flags, so they hold little else in memory.
    fn push(&mut self, mut update: Update) -> Option<Waker> {
        if update.is_full() || self.updates.len() >= BACKLOG {
            self.updates.clear();
            update.touched = None;
        }
        self.updates.push_back(update);
        self.waker.take()
    }

    fn amend(&mut self, update: Update) -> Option<Waker> {
        match self.updates.back_mut() {
            Some(last) => last.snapshot = update.snapshot,
            None => self.updates.push_back(update),
        }
        self.waker.take()
    }
}

/// A [`Stream`] of each change of the flags that a client serves, from
/// [`Client::updates`](crate::Client::updates).
///
/// The first update is a full one. The client never waits for this stream: a reader that falls 64
/// updates behind gets one full update in their place. The stream ends when the client closes.
#[derive(Debug)]
#[must_use = "dropping it stops the updates"]
pub struct Updates(Arc<Mutex<Unread>>);

impl Updates {
    /// Waits for the next update. Returns `None` once the client has closed. It is cancel safe.
    pub async fn changed(&mut self) -> Option<Update> {
        poll_fn(|cx| Pin::new(&mut *self).poll_next(cx)).await
    }

    /// Waits until an update is waiting, and leaves it there.
    pub(crate) async fn arrival(&mut self) {
        poll_fn(|cx| {
            let mut unread = self.0.lock();
            if !unread.updates.is_empty() {
                return Poll::Ready(());
            }
            unread.waker = Some(cx.waker().clone());
            Poll::Pending
        })
        .await;
    }

    /// Takes the updates that are waiting.
    pub(crate) fn drain(&mut self) -> VecDeque<Update> {
        std::mem::take(&mut self.0.lock().updates)
    }
}

impl Stream for Updates {
    type Item = Update;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Update>> {
        let mut unread = self.0.lock();
        match unread.updates.pop_front() {
            None if !unread.is_closed => {
                unread.waker = Some(cx.waker().clone());
                Poll::Pending
            }
            next => Poll::Ready(next),
        }
    }
}

/// The items that a delta names, each with the version of its deletion if it has been removed.
pub(super) type Touched = BTreeMap<(ItemKind, String), u64>;

pub(super) fn touched_by(delta: &ChangeSet) -> Touched {
    let entry = |Change { kind, key, effect }: &Change| match effect {
        Effect::Put(_) => ((*kind, key.clone()), 0),
        Effect::Delete { version } => ((*kind, key.clone()), *version),
    };
    delta.changes.iter().map(entry).collect()
}

/// One change of the flags that a client serves, from [`Client::updates`](crate::Client::updates).
#[derive(Clone, Debug)]
pub struct Update {
    /// `None` if everything is replaced.
    pub(super) touched: Option<Arc<Touched>>,
    pub(super) snapshot: FlagSet,
}

impl Update {
    /// Whether this replaces everything. If not, it builds on the update before it.
    pub fn is_full(&self) -> bool {
        self.touched.is_none()
    }

    /// Every item of a full update, or else each item that was put or deleted, in no set order.
    pub fn changes(&self) -> impl Iterator<Item = RawItem<'_>> {
        let everything = self.is_full().then(|| self.snapshot.items());
        let touched = self.touched.iter().flat_map(|touched| touched.iter());
        let changed = touched.map(|((kind, key), &version)| {
            let deletion = ItemText::deletion(*kind, key, version);
            RawItem(
                self.snapshot
                    .contents()
                    .text_of(*kind, key)
                    .unwrap_or(deletion),
            )
        });
        everything.into_iter().flatten().chain(changed)
    }

    /// All the flags and segments after this update.
    pub fn snapshot(&self) -> &FlagSet {
        &self.snapshot
    }
}

/// All the flags and segments of one moment, as the JSON text that was received. The client's own
/// overrides are not among them, and a relay's are [marked](RawItem::mark). Clones are cheap, and keep the flags in memory.
#[derive(Clone)]
pub struct FlagSet(pub(crate) Arc<Served>);

impl FlagSet {
    /// Every flag and segment, in no set order. Those that could not be decoded are here too.
    pub fn items(&self) -> impl Iterator<Item = RawItem<'_>> {
        let texts = self.contents().texts();
        texts.filter(|text| !text.is_deleted).map(RawItem)
    }

    /// One flag or segment.
    pub fn get(&self, kind: ItemKind, key: &str) -> Option<RawItem<'_>> {
        let text = self.contents().text_of(kind, key);
        text.filter(|text| !text.is_deleted).map(RawItem)
    }

    /// The flag service's name for this data, if it came over FDv2 with one.
    pub fn selector(&self) -> Option<&str> {
        let provenance = &self.0.provenance;
        let selector = provenance.basis.selector.as_deref();
        selector.filter(|_| provenance.family == Some(Family::Fdv2))
    }

    /// Where the data came from.
    pub fn origin(&self) -> Option<&Origin> {
        self.0.provenance.origin.as_ref()
    }

    /// Whether they came over LaunchDarkly's protocols. Any others may lack what other SDKs need,
    /// which [`RawItem::full_json`] adds.
    pub fn is_from_service(&self) -> bool {
        self.0.provenance.is_from_service()
    }

    /// Whether they were read from this client's own flag files.
    pub fn is_from_files(&self) -> bool {
        self.0.provenance.family == Some(Family::Files)
    }

    /// Whether they come from a flag file that is served only while there is nothing better.
    /// Nobody has confirmed such flags, and their age is not known.
    pub fn is_last_resort(&self) -> bool {
        self.0.provenance.rank == Rank::LastResort
    }

    pub(crate) fn contents(&self) -> &Contents {
        &self.0.contents
    }
}

impl fmt::Debug for FlagSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FlagSet")
            .field("origin", &self.origin())
            .field("selector", &self.selector())
            .finish_non_exhaustive()
    }
}

/// A flag or segment as it was received, or its deletion.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RawItem<'a>(ItemText<'a>);

impl<'a> RawItem<'a> {
    /// An item in wire format. `None` if `json` is not a JSON object.
    pub fn parse(kind: ItemKind, key: &'a str, json: &'a str) -> Option<Self> {
        ItemText::parse(kind, key, json).map(Self)
    }

    /// Flag or segment.
    pub fn kind(&self) -> ItemKind {
        self.0.kind
    }

    /// Its key.
    pub fn key(&self) -> &'a str {
        self.0.key
    }

    /// Its version, or that of its deletion.
    pub fn version(&self) -> u64 {
        self.0.version
    }

    /// Its wire format, or `None` if it has been deleted.
    pub fn json(&self) -> Option<&'a str> {
        (!self.0.is_deleted).then_some(self.0.json)
    }

    /// The same in the full form that LaunchDarkly's service sends, from which any SDK gets the
    /// values that flagkeel does. An item that cannot be decoded becomes one that any SDK accepts
    /// and none can evaluate. The [`fingerprint`](Self::fingerprint) stays the same.
    pub fn full_json(&self) -> Option<Cow<'a, str>> {
        (!self.0.is_deleted).then(|| hashed_full_form(self.0))
    }

    /// Its part of the [fingerprint](crate::Status::fingerprint).
    pub fn fingerprint(&self) -> u64 {
        item_hash(self.0)
    }

    /// What flagkeel has made it from, unless it is as its source wrote it: `override` for a relay's
    /// override, `passed-on` for that of a relay further upstream, `file` for an item of a relay's
    /// flag file, `rewritten` for a [full form](Self::full_json) in other words, or `stand-in` for
    /// an item that could not be kept.
    pub fn mark(&self) -> Option<&'a str> {
        self.0.mark_name()
    }

    /// Its wire format without what a flagkeel relay has added, such as an override. It is `None` too for
    /// an override that lies over nothing.
    pub fn original_json(&self) -> Option<Cow<'a, str>> {
        let original = self.0.original().filter(|it| !it.is_deleted);
        original.map(ItemText::unmarked)
    }
}
