//! Reading many flags for one context, all as of one moment.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{AllFlags, AllFlagsOptions, Detail, Flag, Reader, Request};
use crate::client::Client;
use crate::context::Context;
use crate::store::Snapshot;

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
}

impl Client {
    /// Takes the flags as they are now, for reading with one context.
    pub fn for_context(&self, context: &Context) -> ContextView {
        ContextView::new(self.reader(), context)
    }
}

impl ContextView {
    pub(crate) fn new(reader: &Reader, context: &Context) -> Self {
        Self {
            reader: reader.clone(),
            snapshot: reader.store().snapshot(),
            context: context.clone(),
        }
    }

    /// Returns the context that flags are evaluated for.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// Like [`Client::get`].
    #[inline]
    pub fn get<'a, T: Deserialize<'a> + Serialize>(&'a self, flag: &Flag<T>) -> T {
        let request = Request::new("get", flag.key, &self.context);
        self.reader
            .read_or_else(&self.snapshot, request, flag.default)
            .0
    }

    /// Like [`Client::variation`]. `T` may borrow from the flag, as `&str` does.
    #[inline]
    pub fn variation<'a, T: Deserialize<'a> + Serialize>(&'a self, key: &str, default: T) -> T {
        let request = Request::new("variation", key, &self.context);
        self.reader.read_or(&self.snapshot, request, default).0
    }

    /// Like [`Client::detail`].
    pub fn detail<'a, T: Deserialize<'a> + Serialize>(&'a self, flag: &Flag<T>) -> Detail<T> {
        let request = Request::new("detail", flag.key, &self.context).with_reason();
        let (value, answer) = self
            .reader
            .read_or_else(&self.snapshot, request, flag.default);
        answer.detail(value)
    }

    /// Like [`Client::variation_detail`].
    pub fn variation_detail<'a, T: Deserialize<'a> + Serialize>(
        &'a self,
        key: &str,
        default: T,
    ) -> Detail<T> {
        let request = Request::new("variation_detail", key, &self.context).with_reason();
        let (value, answer) = self.reader.read_or(&self.snapshot, request, default);
        answer.detail(value)
    }

    /// Borrows a flag's value as JSON, whatever its type and size.
    pub fn json<'a>(&'a self, key: &str, default: &'a Value) -> &'a Value {
        let request = Request::new("json", key, &self.context);
        let (value, _) = self
            .reader
            .read(&self.snapshot, request, &|| default.clone(), Some);
        value.unwrap_or(default)
    }

    /// Like [`Client::all_flags`].
    pub fn all_flags(&self, options: AllFlagsOptions) -> AllFlags {
        AllFlags::evaluate(
            &self.reader,
            Arc::clone(&self.snapshot),
            &self.context,
            options,
        )
    }
}
