//! Streams of changes to flags and to their values.

use std::future::poll_fn;
use std::mem;
use std::pin::Pin;
use std::task::{self, Poll, ready};

use futures_core::Stream;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::convert::to_json;
use super::{Flag, Reader, Request};
use crate::client::Client;
use crate::context::{Context, same_json};
use crate::model::Key;
use crate::store::Subscription;
use crate::stores::Need;

impl Client {
    /// Streams the key of each flag whose definition changes, or that depends on a flag or segment
    /// that does. Its value may well be the same.
    pub fn flag_changes(&self) -> FlagChanges {
        FlagChanges::new(self.reader())
    }

    /// Follows a flag's value for one context.
    ///
    /// ```
    /// use flagkeel::{Client, Context, Flag};
    ///
    /// const WORKERS: Flag<usize> = Flag::new("workers", || 4);
    ///
    /// async fn follow(client: &Client, service: Context) {
    ///     let mut workers = client.watch(&WORKERS, service);
    ///     println!("starting {} workers", workers.current());
    ///     while let Some(change) = workers.changed().await {
    ///         println!("going from {} workers to {}", change.old, change.new);
    ///     }
    /// }
    /// ```
    pub fn watch<T>(&self, flag: &Flag<T>, context: Context) -> Watch<T>
    where
        T: DeserializeOwned + Serialize + Clone,
    {
        self.watch_variation(flag.key, context, flag.default_value())
    }

    /// Like [`watch`](Self::watch), for a key that is known only at run time.
    pub fn watch_variation<T>(&self, key: &str, context: Context, default: T) -> Watch<T>
    where
        T: DeserializeOwned + Serialize + Clone,
    {
        Watch::new(self.reader(), key, context, default)
    }
}

/// A [`Stream`] of the keys of flags that may have changed, from [`Client::flag_changes`].
///
/// Updates never wait for it. A flag that changes several times before the stream is read is
/// reported once. The stream ends when the client closes.
#[derive(Debug)]
#[must_use = "dropping it stops the notices"]
pub struct FlagChanges(Subscription);

impl FlagChanges {
    pub(super) fn new(reader: &Reader) -> Self {
        Self(reader.store().listeners().subscribe(None))
    }

    /// Waits for the next key. Returns `None` once the client has closed. It is cancel safe.
    pub async fn changed(&mut self) -> Option<String> {
        poll_fn(|cx| Pin::new(&mut *self).poll_next(cx)).await
    }
}

impl Stream for FlagChanges {
    type Item = String;

    fn poll_next(self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Option<String>> {
        self.0
            .poll_next(cx)
            .map(|key| key.map(|key| key.as_str().to_owned()))
    }
}

/// A [`Stream`] of changes to one flag's value for one context, from [`Client::watch`].
///
/// Updates never wait for it. The flag is evaluated when the stream is read, as an ordinary read
/// with hooks and events, so a slow reader skips to the latest value. The stream ends when the
/// client closes.
#[derive(Debug)]
#[must_use = "dropping it stops the notices"]
pub struct Watch<T> {
    watched: Watched<T>,
    notices: Subscription,
    value: T,
    /// What `value` was made from. It decides what counts as a change.
    json: Value,
}

/// A change in a watched flag's value.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ValueChange<T> {
    /// The value that the stream last reported, or started with.
    pub old: T,
    /// The value now.
    pub new: T,
}

#[derive(Debug)]
struct Watched<T> {
    reader: Reader,
    key: Key,
    context: Context,
    default: T,
}

impl<T: DeserializeOwned + Serialize + Clone> Watched<T> {
    fn read(&self) -> (T, Value) {
        let request = Request::new("watch", self.key.as_str(), &self.context);
        let snapshot = self.reader.snapshot(Need::Flag(request.key));
        let (value, answer) = self
            .reader
            .read_or(&snapshot, request, self.default.clone());
        let json = answer
            .json()
            .cloned()
            .unwrap_or_else(|| to_json(&self.default));
        (value, json)
    }
}

impl<T: DeserializeOwned + Serialize + Clone> Watch<T> {
    pub(super) fn new(reader: &Reader, key: &str, context: Context, default: T) -> Self {
        let watched = Watched {
            reader: reader.clone(),
            key: Key::new(key),
            context,
            default,
        };
        // Subscribing first leaves no gap in which a change could be missed.
        let notices = reader
            .store()
            .listeners()
            .subscribe(Some(watched.key.clone()));
        let (value, json) = watched.read();
        Self {
            watched,
            notices,
            value,
            json,
        }
    }

    /// Returns the value that the stream last reported, or started with.
    pub fn current(&self) -> &T {
        &self.value
    }

    /// Waits for the value to change. Returns `None` once the client has closed. It is cancel safe.
    pub async fn changed(&mut self) -> Option<ValueChange<T>> {
        poll_fn(|cx| Pin::new(&mut *self).poll_next(cx)).await
    }
}

impl<T> Unpin for Watch<T> {}

impl<T: DeserializeOwned + Serialize + Clone> Stream for Watch<T> {
    type Item = ValueChange<T>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Option<Self::Item>> {
        while ready!(self.notices.poll_next(cx)).is_some() {
            let (new, json) = self.watched.read();
            if !same_json(&json, &self.json) {
                self.json = json;
                let old = mem::replace(&mut self.value, new.clone());
                return Poll::Ready(Some(ValueChange { old, new }));
            }
        }
        Poll::Ready(None)
    }
}
