//! Typed flags, and the client's methods that read one flag.

use std::fmt;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Detail, Request};
use crate::client::Client;
use crate::context::Context;
use crate::stores::Need;

/// A flag's key, type and default, declared once.
///
/// `T` is any type that serde can read from the flag's JSON. It must also be `Serialize`, because
/// analytics events and hooks report the default.
///
/// ```
/// use flagkeel::Flag;
///
/// const NEW_CHECKOUT: Flag<bool> = Flag::new("new-checkout", || false);
/// const REGIONS: Flag<Vec<String>> = Flag::new("regions", Vec::new);
///
/// assert_eq!(NEW_CHECKOUT.key(), "new-checkout");
/// assert!(REGIONS.default_value().is_empty());
/// ```
pub struct Flag<T> {
    pub(super) key: &'static str,
    pub(super) default: fn() -> T,
}

impl<T> Flag<T> {
    /// Declares a flag. `default` is called only when its value is needed.
    pub const fn new(key: &'static str, default: fn() -> T) -> Self {
        Self { key, default }
    }

    /// Returns the flag's key.
    pub const fn key(&self) -> &'static str {
        self.key
    }

    /// Returns what a read gives when the flag cannot be evaluated.
    pub fn default_value(&self) -> T {
        (self.default)()
    }
}

impl<T> Clone for Flag<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Flag<T> {}

impl<T> fmt::Debug for Flag<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Flag").field(&self.key).finish()
    }
}

impl Client {
    /// Returns a flag's value for a context.
    ///
    /// This never fails, and waits only if it needs a [store](crate::stores). It gives the flag's
    /// default if there are no flags yet, or the flag is missing or malformed, or its value does
    /// not fit `T`. An integer type takes any number in its range, cut toward zero.
    ///
    /// ```
    /// use flagkeel::{Client, Context, Flag};
    ///
    /// const PAGE_SIZE: Flag<u32> = Flag::new("page-size", || 20);
    ///
    /// fn page_size(client: &Client, user: &Context) -> u32 {
    ///     client.get(&PAGE_SIZE, user)
    /// }
    /// ```
    #[inline]
    pub fn get<T: DeserializeOwned + Serialize>(&self, flag: &Flag<T>, context: &Context) -> T {
        let (reader, request) = (self.reader(), Request::new("get", flag.key, context));
        reader
            .read_or_else(
                &reader.snapshot(Need::Flag(request.key)),
                request,
                flag.default,
            )
            .0
    }

    /// Like [`get`](Self::get), for a key that is known only at run time.
    #[inline]
    pub fn variation<T: DeserializeOwned + Serialize>(
        &self,
        key: &str,
        context: &Context,
        default: T,
    ) -> T {
        let (reader, request) = (self.reader(), Request::new("variation", key, context));
        reader
            .read_or(&reader.snapshot(Need::Flag(request.key)), request, default)
            .0
    }

    /// Like [`get`](Self::get), and also says how the value was reached.
    pub fn detail<T: DeserializeOwned + Serialize>(
        &self,
        flag: &Flag<T>,
        context: &Context,
    ) -> Detail<T> {
        let request = Request::new("detail", flag.key, context).with_reason();
        let snapshot = self.reader().snapshot(Need::Flag(request.key));
        let (value, answer) = self.reader().read_or_else(&snapshot, request, flag.default);
        answer.detail(value)
    }

    /// Like [`variation`](Self::variation), and also says how the value was reached.
    pub fn variation_detail<T: DeserializeOwned + Serialize>(
        &self,
        key: &str,
        context: &Context,
        default: T,
    ) -> Detail<T> {
        let request = Request::new("variation_detail", key, context).with_reason();
        let snapshot = self.reader().snapshot(Need::Flag(request.key));
        let (value, answer) = self.reader().read_or(&snapshot, request, default);
        answer.detail(value)
    }
}
