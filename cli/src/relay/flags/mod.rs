//! From a client's updates to the bytes that callers are sent.

mod bare_items;
mod buckets;
mod catalog;
mod encoder;
mod follower;
mod gzip;
mod history;
mod overriding;
mod own_item;
mod payload;
mod reader_budget;
mod readers;
mod revision;
mod staleness;
mod wire;

use std::sync::Arc;

use hyper::header::HeaderValue;

pub(super) use self::bare_items::{BareItems, BareJson, Wanted};
pub(super) use self::encoder::Encoder;
pub(super) use self::follower::Follower;
pub(super) use self::payload::{Payload, is_small};
pub(super) use self::reader_budget::{PayloadFrames, Precedence, ReaderBudget};
pub(super) use self::revision::{Extent, Revision};
pub(super) use self::staleness::Staleness;
pub(super) use self::wire::{Format, Protocol};

/// The state that an environment publishes to its callers. Streams wake whenever it is announced.
#[derive(Clone)]
pub(super) struct Published {
    /// `None` until there are flags.
    pub(super) revision: Option<Arc<Revision>>,
    pub(super) staleness: Staleness,
    pub(super) environment_id: Option<HeaderValue>,
    /// Streams send a comment whenever this has risen.
    pub(super) heartbeats: u64,
    pub(super) is_closing: bool,
}
