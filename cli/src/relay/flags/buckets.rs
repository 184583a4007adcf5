//! Full transfers, encoded bucket by bucket.
//!
//! An item's key decides its bucket, and only a bucket with a change is encoded again. So both the
//! work for a revision, and the memory that its slow readers hold, follow the size of the change.

use std::hash::BuildHasher;

use bytes::Bytes;
use flagkeel::sources::ItemKind;
use foldhash::quality::FixedState;

use super::catalog::Item;
use super::gzip::{self, Deflated};
use super::payload::Payload;
use super::wire::Transfer;

/// A smaller bucket would compress badly, since gzip looks back 32 KiB.
const BUCKET_BYTES: usize = 64 << 10;
/// The most buckets of each kind. Every number of buckets is a power of two, and so divides this.
const MAX_BUCKETS: usize = 1024;
const KINDS: [ItemKind; 2] = [ItemKind::Flag, ItemKind::Segment];

/// For each kind and each of the most buckets that there can be, the last revision to change it.
#[derive(Clone)]
pub(super) struct LastChanges(Box<[[u64; MAX_BUCKETS]; 2]>);

impl LastChanges {
    pub(super) fn none() -> Self {
        Self(Box::new([[0; MAX_BUCKETS]; 2]))
    }

    pub(super) fn with(&self, changes: &[Item], revision: u64) -> Self {
        let mut next = self.clone();
        for item in changes {
            next.0[place_of(item.kind)][bucket_of(item, MAX_BUCKETS)] = revision;
        }
        next
    }

    fn of(&self, kind: ItemKind, bucket: usize, buckets: usize) -> u64 {
        let parts = self.0[place_of(kind)][bucket..].iter().step_by(buckets);
        parts.copied().max().unwrap_or(0)
    }
}

fn place_of(kind: ItemKind) -> usize {
    usize::from(kind != KINDS[0])
}

fn bucket_of(item: &Item, buckets: usize) -> usize {
    FixedState::default().hash_one(item.key) as usize & (buckets - 1)
}

/// The encoded buckets of one format, by kind.
#[derive(Default)]
pub(super) struct Buckets([Vec<Option<Bucket>>; 2]);

struct Bucket {
    revision: u64,
    /// No item stands before it, which in FDv1 saves it a comma.
    is_first: bool,
    part: Part,
}

enum Part {
    Plain(Bytes),
    Deflated(Deflated),
}

impl Part {
    fn of(text: Bytes, transfer: &Transfer) -> Self {
        match transfer.format.is_gzipped() {
            true => Self::Deflated(Deflated::of(&text)),
            false => Self::Plain(text),
        }
    }
}

impl Buckets {
    /// `transfer` must be in the format of the last call, and of no earlier revision.
    pub(super) fn encode<'a>(
        &mut self,
        transfer: &Transfer,
        items: impl Iterator<Item = Item<'a>>,
        changes: &LastChanges,
    ) -> Payload {
        let (flags, segments): (Vec<_>, _) = items.partition(|item| item.kind == KINDS[0]);
        for (kind, items) in KINDS.into_iter().zip([flags, segments]) {
            self.renew(transfer, kind, items, changes);
        }
        let frame = transfer.frame().map(|text| Part::of(text.into(), transfer));
        let [flags, segments] = self.0.each_ref().map(|of_kind| {
            let buckets = of_kind.iter().flatten();
            buckets.map(|bucket| &bucket.part)
        });
        let parts = [&frame[0]].into_iter().chain(flags);
        let parts = parts.chain([&frame[1]]).chain(segments).chain([&frame[2]]);
        let (mut plain, mut deflated) = (Vec::new(), Vec::new());
        parts.for_each(|part| match part {
            Part::Plain(text) => plain.push(text.clone()),
            Part::Deflated(blocks) => deflated.push(blocks),
        });
        Payload::new(match transfer.format.is_gzipped() {
            true => gzip::join(deflated),
            false => plain,
        })
    }

    fn renew(
        &mut self,
        transfer: &Transfer,
        kind: ItemKind,
        items: Vec<Item>,
        changes: &LastChanges,
    ) {
        let buckets = &mut self.0[place_of(kind)];
        let bytes = items.iter().filter_map(|item| item.json).map(str::len);
        let count = count_for(bytes.sum(), buckets.len());
        if count != buckets.len() {
            *buckets = Vec::from_iter((0..count).map(|_| None));
        }
        let mut contents = vec![Vec::new(); count];
        for item in items {
            contents[bucket_of(&item, count)].push(item);
        }
        let mut is_first = true;
        for (place, (bucket, items)) in buckets.iter_mut().zip(contents).enumerate() {
            let changed = changes.of(kind, place, count);
            bucket.take_if(|it| it.revision < changed || it.is_first != is_first);
            bucket.get_or_insert_with(|| Bucket {
                revision: transfer.number,
                is_first,
                part: Part::of(transfer.items(&items, is_first), transfer),
            });
            is_first &= items.is_empty();
        }
    }
}

/// How many buckets to have. Another number costs a whole encoding, so one that is near is kept.
fn count_for(bytes: usize, present: usize) -> usize {
    let best = (bytes / BUCKET_BYTES).next_power_of_two().min(MAX_BUCKETS);
    match present == best || present == 2 * best {
        true => present,
        false => best,
    }
}
