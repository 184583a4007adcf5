//! The copies of the flags that a client holds, and which of them is served. No I/O.
//!
//! One copy is served, whole. A copy that arrives replaces it if it is the newer by [`is_newer`]:
//! by versions, then by age, then by rank. These cases are settled before that rule is asked:
//!
//! - An update on the connection that delivered the served copy always replaces it.
//! - A last-resort file never replaces another kind of copy, and any other kind replaces it.
//! - Environments are not compared. A source's flags for another environment are served at once.
//! - The service has the last word. Flags that a source heard from it after the served copy was
//!   last current win, even with lower versions.
//! - A store's copy is ignored while a source's is fresh. It always wins if there are no sources.
//!
//! A source's copy that loses is kept aside, and takes that source's deltas until it is the newer.

use std::mem;
use std::time::Duration;

use super::feed::Touched;
use super::order::{Recency, Versions, is_newer};
use super::{Basis, Freshness, Provenance, Rank, Supplier};
use crate::error::SourceError;
use crate::model::{ChangeSet, Contents, Key, Mark, RelayOverride};
use crate::runtime::Moment;
use crate::sdk_key::SdkKey;

/// A store's record is renewed each second, so it dates the flags no more closely than this.
const SAME_AGE: Duration = Duration::from_secs(2);
/// A relay that has been silent for longer has missed a heartbeat.
const RELAY_HEARTBEAT: Duration = Duration::from_secs(25);

#[derive(Clone, Debug)]
pub(super) struct Candidate {
    pub(super) contents: Contents,
    pub(super) provenance: Provenance,
    /// A number that no other contents of this dataset have had.
    pub(super) revision: u64,
}

#[derive(Debug)]
pub(super) struct Candidates {
    pub(super) served: Candidate,
    /// The sources' latest copy, while a newer one is served. Their deltas still build on it.
    displaced: Option<Candidate>,
    revisions: u64,
}

impl Candidates {
    pub(super) fn new(nothing: Provenance) -> Self {
        Self {
            served: Candidate {
                contents: Contents::default(),
                provenance: nothing,
                revision: 0,
            },
            displaced: None,
            revisions: 0,
        }
    }

    pub(super) fn next_revision(&mut self) -> u64 {
        self.revisions += 1;
        self.revisions
    }

    /// The sources' latest copy, or else the cache file's.
    pub(super) fn own(&self) -> &Candidate {
        self.displaced.as_ref().unwrap_or(&self.served)
    }

    pub(super) fn own_mut(&mut self) -> &mut Candidate {
        self.displaced.as_mut().unwrap_or(&mut self.served)
    }

    pub(super) fn all_mut(&mut self) -> impl Iterator<Item = &mut Candidate> {
        self.displaced.iter_mut().chain([&mut self.served])
    }

    /// The copy that a delta or a confirmation refers to. `what` names which, for the error.
    pub(super) fn base(
        &self,
        from: &Supplier,
        key: &SdkKey,
        what: &str,
    ) -> Result<&Candidate, SourceError> {
        if self.own().provenance.belongs_to(&from.family, key) {
            return Ok(self.own());
        }
        Err(SourceError::invalid_data(format_args!(
            "{what}, but it holds no full set of flags from this source"
        )))
    }

    /// Keeps a copy from a source or the cache file, and serves it unless it is the older.
    pub(super) fn offer_own(&mut self, mut own: Candidate, now: Moment) {
        let (ours, served) = (&mut own.provenance, &self.served.provenance);
        if self.displaced.is_none() && ours.connection == served.connection {
            // A relay that is not stale passes each change on as it hears of it.
            let is_relayed =
                ours.freshness == Freshness::Live && ours.heard != Some(Freshness::as_of(now));
            if is_relayed && differ_beneath_overrides(&own.contents, &self.served.contents) {
                ours.heard = Some(Freshness::as_of(now));
            }
            self.served = own;
            return;
        }
        self.displaced = None;
        let mut served = self.served.clone();
        self.take_overrides(&mut served, &own, now);
        if is_own_newer(&own, &served, now) {
            self.served = own;
        } else {
            if !own.provenance.is_foreign_to(&served.provenance) {
                served.provenance.key = own.provenance.key.clone();
            }
            (self.served, self.displaced) = (served, Some(own));
        }
    }

    /// Serves a store's copy, unless it is the older. Returns what differs from the store's last
    /// one.
    pub(super) fn offer_stored(
        &mut self,
        mut stored: Candidate,
        has_last_word: bool,
        now: Moment,
    ) -> Option<Touched> {
        let own = self.own().clone();
        self.take_overrides(&mut stored, &own, now);
        let versions = Versions::of(&stored.contents, &self.served.contents);
        let (ours, served) = (&mut stored.provenance, &self.served.provenance);
        if !has_last_word && !is_stored_newer(versions, ours, served, now) {
            return None;
        }
        // Stored flags that follow the served ones are at least as fresh as those were.
        let is_successor =
            served.rank == Rank::Store || (served.rank > Rank::LastResort && versions.has_higher);
        if ours.freshness.is_unknown() && is_successor {
            ours.freshness = served.heard().unwrap_or(served.freshness);
        }
        if served.rank != Rank::Store {
            let before = mem::replace(&mut self.served, stored);
            self.displaced.get_or_insert(before);
            return None;
        }
        let changed = stored.contents.differences(&self.served.contents);
        if changed.is_empty() {
            (stored.contents, stored.revision) =
                (self.served.contents.clone(), self.served.revision);
            stored.provenance.keep_audit_of(served);
        }
        self.served = stored;
        let entry = |(kind, key): (_, Key)| ((kind, key.as_str().to_owned()), 0);
        Some(changed.into_iter().map(entry).collect())
    }

    /// Gives `copy` the overrides of the relay that the client hears from, and no others. A relay's
    /// overrides thus begin and end whichever copy is served.
    fn take_overrides(&mut self, copy: &mut Candidate, own: &Candidate, now: Moment) {
        let source = &own.provenance;
        let silence = now.instant - source.seen_at.instant;
        let is_in_touch = source.connection.is_some()
            && silence <= RELAY_HEARTBEAT.saturating_add(source.poll_interval);
        if !is_in_touch || !copy.contents.has_data || source.is_foreign_to(&copy.provenance) {
            return;
        }
        let mut changes = ChangeSet::partial();
        for (kind, key) in own.contents.differences(&copy.contents) {
            let [theirs, held] = [own, &*copy].map(|it| {
                let text = it.contents.text_of(kind, key.as_str());
                text.filter(|text| !text.is_deleted).map(|text| text.json)
            });
            let beneath = held.and_then(override_in).map_or(held, |it| it.original);
            let laid_over = theirs.and_then(override_in).map(|it| it.over(beneath));
            match laid_over.as_deref().or(beneath) {
                wanted if wanted == held => {}
                Some(json) => changes.put_text(kind, key.as_str(), json.into()),
                None => changes.delete(kind, key.as_str(), 0),
            }
        }
        if !changes.changes.is_empty() {
            (copy.contents, copy.revision) = (copy.contents.after(changes), self.next_revision());
            copy.provenance.basis = Basis::default();
        }
    }
}

fn override_in(json: &str) -> Option<RelayOverride<'_>> {
    RelayOverride::of(json).filter(|_| Mark::of(json) == Some(Mark::Override))
}

/// Whether the two differ in more than overrides, and so in something that the service has said.
fn differ_beneath_overrides(ours: &Contents, theirs: &Contents) -> bool {
    ours.differences(theirs).iter().any(|(kind, key)| {
        let [ours, theirs] = [ours, theirs].map(|it| it.text_of(*kind, key.as_str())?.original());
        ours != theirs
    })
}

fn is_own_newer(own: &Candidate, served: &Candidate, now: Moment) -> bool {
    let (ours, theirs) = (&own.provenance, &served.provenance);
    if ours.connection.is_some() && ours.is_foreign_to(theirs) {
        return true;
    }
    if ours.rank.min(theirs.rank) <= Rank::LastResort {
        return ours.rank >= theirs.rank;
    }
    // The date in a cache file or a store may be from a wrong clock, so their arrival counts
    // instead.
    let arrival = Freshness::as_of(theirs.seen_at).age(now);
    let is_since_arrival = ours.heard().is_some_and(|heard| heard.age(now) <= arrival);
    if ours.was_heard_after(theirs, now) && (theirs.rank == Rank::Live || is_since_arrival) {
        return true;
    }
    let versions = Versions::of(&own.contents, &served.contents);
    // Flags with no date may have been current when they arrived.
    if versions.has_lower && theirs.heard.is_none() {
        return false;
    }
    // If both have the same flags, the source knows their age best, unless a store is being read.
    (!versions.differ && theirs.rank != Rank::Store) || is_newer_copy(versions, ours, theirs, now)
}

fn is_stored_newer(
    versions: Versions,
    ours: &Provenance,
    served: &Provenance,
    now: Moment,
) -> bool {
    if served.rank <= Rank::LastResort || ours.is_foreign_to(served) {
        return true;
    }
    if versions.differ && served.was_heard_after(ours, now) {
        return false;
    }
    // The store's reader has already ordered the copies that the record dates.
    let is_next = served.rank == Rank::Store && (ours.heard.is_some() || !versions.differ);
    is_next || is_newer_copy(versions, ours, served, now)
}

fn is_newer_copy(versions: Versions, ours: &Provenance, theirs: &Provenance, now: Moment) -> bool {
    let recency = |copy: &Provenance| {
        let margin = SAME_AGE * u32::from(copy.rank == Rank::Store);
        Recency {
            age: match versions.differ {
                true => copy.heard().map(|heard| heard.age(now)),
                false => Some(copy.freshness.age(now).saturating_add(margin)),
            },
            rank: copy.rank,
        }
    };
    is_newer(versions, recency(ours), recency(theirs))
}
