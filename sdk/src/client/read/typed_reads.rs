//! Reading a flag as the caller's type, with a default.

use std::convert::identity;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::answer::Answer;
use super::convert::{Mismatch, from_json, to_json};
use super::reader::{Reader, Request};
use crate::model::Snapshot;

impl Reader {
    /// Reads a flag as a `T`, or gives `default`.
    #[inline]
    pub(crate) fn read_or<'s, T: Deserialize<'s> + Serialize>(
        &self,
        snapshot: &'s Snapshot,
        request: Request<'_>,
        default: T,
    ) -> (T, Answer<'s>) {
        let (value, answer) = self.read(
            snapshot,
            request,
            &|| to_json(&default),
            self.converter(snapshot, &request),
            identity,
        );
        (value.unwrap_or(default), answer)
    }

    /// Like [`read_or`](Self::read_or), with a default that is made only if it is needed.
    #[inline]
    pub(in crate::client) fn read_or_else<'s, T: Deserialize<'s> + Serialize>(
        &self,
        snapshot: &'s Snapshot,
        request: Request<'_>,
        default: fn() -> T,
    ) -> (T, Answer<'s>) {
        let (value, answer) = self.read(
            snapshot,
            request,
            &|| to_json(&default()),
            self.converter(snapshot, &request),
            identity,
        );
        (value.unwrap_or_else(default), answer)
    }

    /// Like [`read_or`](Self::read_or), for a caller who wants only the value.
    #[inline]
    pub(in crate::client) fn value_or<'s, T: Deserialize<'s> + Serialize>(
        &self,
        snapshot: &'s Snapshot,
        request: Request<'_>,
        default: T,
    ) -> T {
        let (value, ()) = self.read(
            snapshot,
            request,
            &|| to_json(&default),
            self.converter(snapshot, &request),
            drop,
        );
        value.unwrap_or(default)
    }

    /// Like [`read_or_else`](Self::read_or_else), for a caller who wants only the value.
    #[inline]
    pub(in crate::client) fn value_or_else<'s, T: Deserialize<'s> + Serialize>(
        &self,
        snapshot: &'s Snapshot,
        request: Request<'_>,
        default: fn() -> T,
    ) -> T {
        let (value, ()) = self.read(
            snapshot,
            request,
            &|| to_json(&default()),
            self.converter(snapshot, &request),
            drop,
        );
        value.unwrap_or_else(default)
    }

    /// Gives a value as a `T`, and warns if that cuts off a fraction.
    #[inline(always)]
    fn converter<'s, T: Deserialize<'s>>(
        &self,
        snapshot: &Snapshot,
        request: &Request<'_>,
    ) -> impl FnOnce(&'s Value) -> Result<T, Mismatch<'s>> {
        #[inline(always)]
        move |json| {
            from_json(json, |value| {
                if !request.is_exact {
                    self.defaults().note_cut(snapshot, request.key, value);
                }
                !request.is_exact
            })
        }
    }
}
