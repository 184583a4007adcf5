//! Reading many flags for one context, all as of one moment.

use std::sync::Arc;

use futures_util::future::{OptionFuture, join};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::convert::to_json;
use super::{AllFlags, AllFlagsOptions, CustomEvent, Detail, Flag, Reader, Request};
use crate::context::Context;
use crate::model::Snapshot;
use crate::stores::{Asker, Lookups, Prefetched};

/// The flags of one moment, for one context.
///
/// Updates that arrive later do not show, so a request that reads through one view never sees half
/// of a change. Reads run hooks and record events as the client's do, and can borrow from the flag
/// instead of copying. A view keeps its flags in memory, so make one for each request.
///
/// ```
/// use flagkeel::{Client, Context};
///
/// fn greeting(client: &Client, user: &Context) -> String {
///     let flags = client.for_context(user);
///     let word: &str = flags.variation("greeting", "Hello");
///     let mark = if flags.variation("excited", false) { '!' } else { '.' };
///     format!("{word}{mark}")
/// }
/// ```
#[derive(Clone, Debug)]
pub struct ContextView {
    reader: Reader,
    snapshot: Arc<Snapshot>,
    context: Context,
    memberships: Option<Prefetched>,
}

impl ContextView {
    pub(crate) fn new(reader: &Reader, context: &Context) -> Self {
        Self {
            reader: reader.clone(),
            snapshot: Arc::clone(&reader.snapshot().snapshot),
            context: context.clone(),
            memberships: None,
        }
    }

    /// Does every lookup in a store now, so that no read of the view blocks.
    pub(crate) async fn looked_up(reader: &Reader, context: &Context) -> Self {
        let Lookups {
            flags,
            big_segments,
        } = reader.lookups();
        if flags.is_none() && big_segments.is_none() {
            return Self::new(reader, context);
        }
        // Boxed, so that the future stays small for a client with no store.
        Box::pin(Self::from_stores(reader, context)).await
    }

    async fn from_stores(reader: &Reader, context: &Context) -> Self {
        let big_segments = reader.lookups().big_segments.as_ref();
        let memberships = big_segments.map(|store| store.memberships(Asker::Server, context));
        let memberships = OptionFuture::from(memberships);
        let (served, memberships) = join(reader.snapshot_async(), memberships).await;
        Self {
            reader: reader.clone(),
            snapshot: Arc::clone(&served.snapshot),
            context: context.clone(),
            memberships,
        }
    }

    #[inline]
    fn request<'a>(&'a self, method: &'static str, key: &'a str) -> Request<'a> {
        let mut request = Request::new(method, key, &self.context);
        request.memberships = self.memberships.as_ref();
        request
    }

    /// Returns the context that flags are evaluated for.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// Like [`Client::get`](crate::Client::get).
    #[inline]
    pub fn get<'a, T: Deserialize<'a> + Serialize>(&'a self, flag: &Flag<T>) -> T {
        let request = self.request("get", flag.key).exact(flag.is_exact);
        self.reader
            .value_or_else(&self.snapshot, request, flag.default)
    }

    /// Like [`Client::variation`](crate::Client::variation). `T` may borrow from the flag, as `&str` does.
    #[inline]
    pub fn variation<'a, T: Deserialize<'a> + Serialize>(&'a self, key: &str, default: T) -> T {
        let request = self.request("variation", key);
        self.reader.value_or(&self.snapshot, request, default)
    }

    /// Like [`Client::detail`](crate::Client::detail).
    pub fn detail<'a, T: Deserialize<'a> + Serialize>(&'a self, flag: &Flag<T>) -> Detail<T> {
        let request = self.request("detail", flag.key).with_reason();
        let request = request.exact(flag.is_exact);
        let (value, answer) = self
            .reader
            .read_or_else(&self.snapshot, request, flag.default);
        answer.detail(value)
    }

    /// Like [`Client::variation_detail`](crate::Client::variation_detail).
    pub fn variation_detail<'a, T: Deserialize<'a> + Serialize>(
        &'a self,
        key: &str,
        default: T,
    ) -> Detail<T> {
        let request = self.request("variation_detail", key).with_reason();
        let (value, answer) = self.reader.read_or(&self.snapshot, request, default);
        answer.detail(value)
    }

    /// Borrows a flag's value as JSON, whatever its type and size.
    pub fn json<'a>(&'a self, key: &str, default: &'a Value) -> &'a Value {
        let request = self.request("json", key);
        let (value, ()) = self
            .reader
            .read(&self.snapshot, request, &|| to_json(default), Ok, drop);
        value.unwrap_or(default)
    }

    /// Tells whether one of a flag's variations, or of its override's, is a number that was written
    /// as a float, such as `0.5` or `1.0`. Reads give `1.0` as `1`, so ask this before you pass a
    /// value on to a language that tells the two apart. It records no event.
    ///
    /// ```
    /// use flagkeel::{Context, testing::TestFlags};
    ///
    /// let client = TestFlags::new().set("share", 0.5).set("limit", 5).client();
    /// let flags = client.for_context(&Context::user("u-17")?);
    /// assert!(flags.has_floats("share") && !flags.has_floats("limit"));
    /// # Ok::<(), flagkeel::ContextError>(())
    /// ```
    pub fn has_floats(&self, key: &str) -> bool {
        self.snapshot.find_flag(key).is_some_and(|entry| {
            let original = self.snapshot.original_flag(&entry.key);
            let mut flags = entry.live().into_iter().chain(original);
            flags.any(|flag| flag.has_floats)
        })
    }

    /// Like [`Client::track`](crate::Client::track), for this view's context.
    pub fn track(&self, event: impl Into<CustomEvent>) {
        self.reader.track(event.into(), &self.context);
    }

    /// Like [`Client::all_flags`](crate::Client::all_flags).
    pub fn all_flags(&self, options: AllFlagsOptions) -> AllFlags {
        let scope = self
            .reader
            .scope(&self.snapshot, &self.context, self.memberships.as_ref());
        AllFlags::evaluate(Arc::clone(&self.snapshot), scope, options)
    }

    /// Like [`Client::bootstrap_json`](crate::Client::bootstrap_json).
    pub fn bootstrap_json(&self) -> String {
        let options = AllFlagsOptions::new().client_side_only(true);
        self.all_flags(options).to_json()
    }
}
