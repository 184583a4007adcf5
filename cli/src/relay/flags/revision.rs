//! One state of the flags, and its encodings. Each is made once, when it is first asked for.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use flagkeel::Update;
use hyper::header::HeaderValue;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::buckets::{Buckets, LastChanges};
use super::catalog::{Catalog, Item, OWN_SELECTOR_PREFIX};
use super::history::{History, Step};
use super::wire::{Intent, Transfer, is_json};
use super::{Format, Payload, Protocol};
use crate::relay::config::Limits;

/// How much a caller has to be sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::relay) enum Extent {
    Nothing,
    LastSteps(usize),
    Everything,
}

#[derive(Default)]
struct Encodings {
    kept: HashMap<(Format, Extent), Payload>,
    /// The size of those that are changes.
    change_bytes: usize,
    max_change_bytes: usize,
}

pub(in crate::relay) struct Revision {
    /// One more than that of the revision before, in this process.
    pub(in crate::relay) number: u64,
    /// The same at every replica that has these flags.
    pub(in crate::relay) etag: HeaderValue,
    selector: Arc<str>,
    digest: u128,
    pub(super) catalog: Catalog,
    history: History,
    last_changes: LastChanges,
    /// Each item is checked as it arrives, so that no encoding has to parse it again.
    is_all_json: bool,
    encodings: Mutex<Encodings>,
}

impl Revision {
    pub(super) fn first(catalog: Catalog) -> Self {
        let digest = catalog
            .items()
            .map(Item::digest)
            .fold(0, u128::wrapping_add);
        let selector = catalog
            .selector()
            .map_or_else(|| own_selector(digest), Arc::from);
        let is_all_json = catalog.items().filter_map(|item| item.json).all(is_json);
        Self {
            is_all_json,
            ..Self::new(1, selector, digest, catalog)
        }
    }

    fn new(number: u64, selector: Arc<str>, digest: u128, catalog: Catalog) -> Self {
        // A poll's body has the selector too.
        let hash = Sha256::new().chain_update(digest.to_be_bytes());
        let hash = hash.chain_update(&*selector).finalize();
        let hash = u128::from_be_bytes(std::array::from_fn(|index| hash[index]));
        let etag = HeaderValue::try_from(format!("W/\"{hash:032x}\""));
        Self {
            number,
            etag: etag.expect("hexadecimal digits can stand in a header"),
            selector,
            digest,
            catalog,
            history: History::default(),
            last_changes: LastChanges::none(),
            is_all_json: false,
            encodings: Mutex::default(),
        }
    }

    /// `None` if callers would see no difference.
    pub(super) fn followed_by(
        &self,
        catalog: Catalog,
        update: Option<&Update>,
        limits: &Limits,
    ) -> Option<Self> {
        let changes = self.catalog.changes_to(&catalog, update);
        let digest = changes.iter().fold(self.digest, |sum, (before, after)| {
            let added = after.json.map_or(0, |_| after.digest());
            sum.wrapping_add(added)
                .wrapping_sub(before.map_or(0, Item::digest))
        });
        let selector = catalog
            .selector()
            .filter(|it| !self.names_other_flags(it, digest));
        let selector = selector.map_or_else(|| own_selector(digest), Arc::from);
        if changes.is_empty() && selector == self.selector {
            return None;
        }
        let mut next = Self::new(self.number + 1, selector, digest, catalog.clone());
        let items = Vec::from_iter(changes.iter().map(|(_, after)| *after));
        next.last_changes = self.last_changes.with(&items, next.number);
        next.is_all_json = self.is_all_json && items.iter().filter_map(|it| it.json).all(is_json);
        if self.history.can_take(&changes, &catalog) {
            let events = |protocol| {
                let transfer = next.transfer(Format::Stream(protocol), Intent::Changes);
                transfer.changes(&items)
            };
            let touched = items.iter();
            let step = Step {
                from_selector: Arc::clone(&self.selector),
                from_digest: self.digest,
                touched: touched
                    .map(|it| ((it.kind, it.key.into()), it.version))
                    .collect(),
                fdv1: events(Protocol::Fdv1),
                fdv2: events(Protocol::Fdv2),
            };
            next.history = self.history.with(step, &items, limits);
            next.encodings.get_mut().max_change_bytes = limits.history_bytes;
        }
        Some(next)
    }

    /// Whether this selector has named other flags, whose holder would be told that it is current.
    fn names_other_flags(&self, selector: &str, digest: u128) -> bool {
        let earlier = self.history.steps.iter();
        let earlier = earlier.map(|step| (&*step.from_selector, step.from_digest));
        let mut known = earlier.chain([(&*self.selector, self.digest)]);
        known.any(|(name, named)| name == selector && named != digest)
    }

    /// How much to send a caller whose selector is the one that `is_held` picks.
    pub(in crate::relay) fn extent_for(&self, is_held: impl Fn(&str) -> bool) -> Extent {
        if is_held(&self.selector) {
            return Extent::Nothing;
        }
        let mut newest_first = self.history.steps.iter().rev();
        let place = newest_first.position(|step| is_held(&step.from_selector));
        place.map_or(Extent::Everything, |place| Extent::LastSteps(place + 1))
    }

    /// The stream's events that lead on from an earlier revision, if the history has them.
    pub(in crate::relay) fn step_from(&self, number: u64, protocol: Protocol) -> Option<Bytes> {
        let steps = &self.history.steps;
        let place = steps
            .len()
            .checked_sub(self.number.checked_sub(number)? as usize)?;
        Some(steps.get(place)?.events(protocol))
    }

    /// What a caller who lacks `extent` is sent, which is everything if there is no room to keep
    /// those changes.
    pub(super) fn affordable(&self, format: Format, extent: Extent) -> Extent {
        let Extent::LastSteps(steps) = extent else {
            return extent;
        };
        let encodings = self.encodings.lock();
        let is_affordable = encodings.kept.contains_key(&(format, extent))
            || encodings.change_bytes + self.history.bytes_of_last(steps)
                <= encodings.max_change_bytes;
        match is_affordable {
            true => extent,
            false => Extent::Everything,
        }
    }

    /// An encoding that is made already, or takes no time.
    pub(super) fn ready(&self, format: Format, extent: Extent) -> Option<Payload> {
        let kept = self.encodings.lock().kept.get(&(format, extent)).cloned();
        kept.or_else(|| {
            let transfer = self.transfer(format, Intent::None);
            (extent == Extent::Nothing)
                .then(|| self.keep(format, extent, transfer.changes(&[]).into()))
        })
    }

    /// `buckets` has what was encoded of earlier revisions in this format.
    pub(super) fn encode_all(&self, format: Format, buckets: &mut Buckets) -> Payload {
        let transfer = self.transfer(format, Intent::Full);
        let payload = buckets.encode(&transfer, self.catalog.items(), &self.last_changes);
        self.keep(format, Extent::Everything, payload)
    }

    pub(super) fn encode_last(&self, format: Format, steps: usize) -> Payload {
        let touched = self.history.touched_in_last(steps);
        let items = touched.iter().map(|((kind, key), version)| {
            self.catalog.get(*kind, key).unwrap_or(Item {
                kind: *kind,
                key,
                version: *version,
                json: None,
                mark: None,
                is_own: false,
            })
        });
        let transfer = self.transfer(format, Intent::Changes);
        let bytes = transfer.changes(&Vec::from_iter(items));
        self.encodings.lock().change_bytes += bytes.len();
        self.keep(format, Extent::LastSteps(steps), bytes.into())
    }

    fn keep(&self, format: Format, extent: Extent, payload: Payload) -> Payload {
        let mut encodings = self.encodings.lock();
        encodings.kept.insert((format, extent), payload.clone());
        payload
    }

    fn transfer(&self, format: Format, intent: Intent) -> Transfer<'_> {
        Transfer {
            format,
            intent,
            selector: &self.selector,
            number: self.number,
            is_all_json: self.is_all_json,
        }
    }
}

/// For flags that upstream has no name for. It needs no escaping in a URL.
fn own_selector(digest: u128) -> Arc<str> {
    format!("{OWN_SELECTOR_PREFIX}{digest:032x}").into()
}
