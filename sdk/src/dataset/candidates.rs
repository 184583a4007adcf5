//! The copies of the flags that a client holds, and which of them is served. No I/O.
//!
//! One copy is served, whole. [`Candidates::offer_own`] takes a copy that is not a store's: a
//! source's, or at the start the cache file's. [`own_copy_wins`] lists the rules for it. A store
//! is read only [when it is wanted](time_until_store_is_wanted), and has [`stored_copy_wins`].
//! A source's copy that loses is kept aside, and takes that source's deltas until it wins.
//!
//! A copy has three times: when it was last known to be current (`freshness`), when the flag service
//! last sent or confirmed it (`heard`), and when it reached this process (`seen_at`). It is
//! *undated* if `heard` is unknown, as when the store was written by another SDK.

use std::cmp::Reverse;
use std::mem;
use std::time::Duration;

use super::feed::Touched;
use super::order::{Rank, Recency, Versions, is_newer};
use super::{Basis, Freshness, Provenance, Supplier};
use crate::error::SourceError;
use crate::model::{ChangeSet, Contents, Key, Mark, RelayOverride};
use crate::runtime::Moment;
use crate::sdk_key::SdkKey;

/// A store learns its flags' age only once a second, so it must be fresher by this much to win.
const STORE_HANDICAP: Duration = Duration::from_secs(2);
/// However short the cache time, a stream has this long to reconnect, and a poll to be answered.
const MIN_STORE_DELAY: Duration = Duration::from_secs(1);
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
    /// The [own](Self::own) copy, while another is served. The sources' deltas still build on it.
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

    /// The latest copy that is not a store's: a source's, the cache file's, or else the empty one.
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

    /// Keeps a copy from a source or the cache file, and serves it if it wins.
    pub(super) fn offer_own(&mut self, mut incoming: Candidate, now: Moment) {
        // An update on the connection that delivered the served copy always wins.
        let connection = incoming.provenance.connection;
        if self.displaced.is_none() && connection == self.served.provenance.connection {
            date_relayed_change(&mut incoming, &self.served, now);
            self.served = incoming;
            return;
        }
        self.displaced = None;
        let mut served = self.served.clone();
        self.take_overrides(&mut served, &incoming, now);
        if own_copy_wins(&incoming, &served, now) {
            self.served = incoming;
        } else {
            let loser = &incoming.provenance;
            if !loser.may_differ_in_environment(&served.provenance) {
                served.provenance.key = loser.key.clone();
            }
            (self.served, self.displaced) = (served, Some(incoming));
        }
    }

    /// Serves a store's copy if it wins, as it always does in a client with no sources. Returns what
    /// differs from the store's last copy.
    pub(super) fn offer_stored(
        &mut self,
        mut stored: Candidate,
        is_only_supplier: bool,
        now: Moment,
    ) -> Option<Touched> {
        let own = self.own().clone();
        self.take_overrides(&mut stored, &own, now);
        let versions = Versions::of(&stored.contents, &self.served.contents);
        let (incoming, served) = (&mut stored.provenance, &self.served.provenance);
        if !is_only_supplier && !stored_copy_wins(versions, incoming, served, now) {
            return None;
        }
        // Stored flags that follow the served ones are at least as fresh as those were.
        let is_successor =
            served.rank == Rank::Store || (served.rank > Rank::LastResort && versions.has_higher);
        if incoming.freshness.is_unknown() && is_successor {
            incoming.freshness = served.heard().unwrap_or(served.freshness);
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
        if !is_in_touch
            || !copy.contents.has_data
            || source.may_differ_in_environment(&copy.provenance)
        {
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

/// A relay says when it last heard from the service only now and then. But while it is not stale it
/// passes each change on at once, so a change that is not just an override was heard now.
fn date_relayed_change(incoming: &mut Candidate, served: &Candidate, now: Moment) {
    let copies = [&incoming.contents, &served.contents];
    let is_from_service = |(kind, key): &(_, Key)| {
        let [new, old] = copies.map(|it| it.text_of(*kind, key.as_str())?.original());
        new != old
    };
    let (provenance, just_now) = (&mut incoming.provenance, Some(Freshness::as_of(now)));
    if provenance.freshness == Freshness::Live
        && provenance.reported_heard != just_now
        && copies[0].differences(copies[1]).iter().any(is_from_service)
    {
        provenance.reported_heard = just_now;
    }
}

/// How long until a store should be read in place of the served copy: at once unless that is a
/// source's, and otherwise when it is staler than a cache time and a poll interval.
pub(super) fn time_until_store_is_wanted(
    served: &Provenance,
    cache_time: Duration,
    now: Moment,
) -> Option<Duration> {
    let delay = (cache_time.max(MIN_STORE_DELAY)).saturating_add(served.poll_interval);
    match (served.rank, served.freshness) {
        (Rank::Live, Freshness::Live) => None,
        (Rank::Live, freshness) => Some(delay.saturating_sub(freshness.age(now))),
        _ => Some(Duration::ZERO),
    }
}

/// The rules for a copy from a source or the cache file. The first that applies decides.
fn own_copy_wins(incoming: &Candidate, served: &Candidate, now: Moment) -> bool {
    let (incoming_flags, incoming) = (&incoming.contents, &incoming.provenance);
    let (served_flags, served) = (&served.contents, &served.provenance);
    // A source's flags for another environment win, since environments are never compared.
    if incoming.connection.is_some() && incoming.may_differ_in_environment(served) {
        return true;
    }
    // A last resort loses to every other kind of copy, and the empty copy loses to all.
    if incoming.rank.min(served.rank) <= Rank::LastResort {
        return incoming.rank >= served.rank;
    }
    // The service has the last word. The date in a cache file or a store may be from a wrong clock,
    // so the service must also have been heard since that copy arrived.
    let is_date_safe = served.rank == Rank::Live
        || is_heard_since(incoming, Freshness::as_of(served.seen_at), now);
    if has_last_word(incoming, served, now) && is_date_safe {
        return true;
    }
    // An undated copy may be the more recent, so one item at a lower version loses to it.
    let versions = Versions::of(incoming_flags, served_flags);
    if versions.has_lower && served.heard().is_none() {
        return false;
    }
    // Identical flags win, except that against a store's they must be the fresher.
    if !versions.differ {
        return served.rank != Rank::Store || is_fresher(incoming, served, now);
    }
    is_newer(versions, recency(incoming, now), recency(served, now))
}

/// The rules for a copy from a store. The first that applies decides.
fn stored_copy_wins(
    versions: Versions,
    incoming: &Provenance,
    served: &Provenance,
    now: Moment,
) -> bool {
    // The store's next copy wins if it is identical or dated. The store's reader offers a dated
    // copy only after checking that the store has not gone back.
    if served.rank == Rank::Store && (!versions.differ || incoming.heard().is_some()) {
        return true;
    }
    // It wins over another environment's flags, a last resort and the empty copy.
    if incoming.may_differ_in_environment(served) || served.rank <= Rank::LastResort {
        return true;
    }
    // Of identical flags, the fresher win.
    if !versions.differ {
        return is_fresher(incoming, served, now);
    }
    // The service has the last word.
    if has_last_word(served, incoming, now) {
        return false;
    }
    is_newer(versions, recency(incoming, now), recency(served, now))
}

/// Whether a source heard `copy` from the service after `other` was last current, or arrived if it
/// is undated. The service has then replaced `other`, whatever the versions are.
fn has_last_word(copy: &Provenance, other: &Provenance, now: Moment) -> bool {
    let arrival = Freshness::as_of(other.seen_at);
    let last_current = other.heard().map_or(arrival, |_| other.freshness);
    copy.rank == Rank::Live && is_heard_since(copy, last_current, now)
}

fn is_heard_since(copy: &Provenance, time: Freshness, now: Moment) -> bool {
    copy.heard().is_some_and(|it| it.age(now) <= time.age(now))
}

fn is_fresher(incoming: &Provenance, served: &Provenance, now: Moment) -> bool {
    let [incoming, served] = [incoming, served].map(|copy| {
        let handicap = STORE_HANDICAP * u32::from(copy.rank == Rank::Store);
        let age = copy.freshness.age(now).saturating_add(handicap);
        (Reverse(age), copy.rank)
    });
    incoming >= served
}

fn recency(copy: &Provenance, now: Moment) -> Recency {
    let (age, rank) = (copy.heard().map(|heard| heard.age(now)), copy.rank);
    Recency { age, rank }
}
