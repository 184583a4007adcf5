//! The contexts that have been described lately, and so need no new `index` event.

use std::collections::VecDeque;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;

/// The table is allocated whole, so a larger capacity is lowered to this.
const MAX_CAPACITY: usize = 1 << 20;
/// Short probes, and always an empty slot to end one.
const SLOTS_PER_CONTEXT: usize = 4;

const EMPTY: u64 = 0;
/// Set in a slot when its context is met again.
const USED: u64 = 1;
/// Set in every tag, so that none looks like an empty slot.
const OCCUPIED: u64 = 2;

/// A bounded set of context hashes that lets go of those not used lately.
///
/// A true LRU list is written on every hit, so threads would queue for it. This gives second
/// chances instead: a hit marks its slot once and from then on only reads, and eviction passes over
/// a marked context, unmarking it.
#[derive(Debug)]
pub(super) struct Seen {
    /// An open-addressed table. Lookups take no lock, and may miss a tag that is being moved.
    slots: Box<[AtomicU64]>,
    /// The tags held, next to be evicted first. Only the holder of this lock adds or moves tags.
    order: CachePadded<Mutex<VecDeque<u64>>>,
    capacity: usize,
}

impl Seen {
    pub(super) fn new(capacity: usize) -> Self {
        let capacity = capacity.min(MAX_CAPACITY);
        let slots = (capacity * SLOTS_PER_CONTEXT).next_power_of_two();
        Self {
            slots: (0..slots).map(|_| AtomicU64::new(EMPTY)).collect(),
            order: CachePadded::default(),
            capacity,
        }
    }

    /// Remembers a context, and tells whether it is new.
    #[inline(always)]
    pub(super) fn insert(&self, identity: u64) -> bool {
        let tag = identity & !USED | OCCUPIED;
        !self.touch(tag) && (self.capacity == 0 || self.admit(tag))
    }

    pub(super) fn clear(&self) {
        let mut order = self.order.lock();
        order.clear();
        self.slots
            .iter()
            .for_each(|slot| slot.store(EMPTY, Relaxed));
    }

    #[inline(always)]
    fn touch(&self, tag: u64) -> bool {
        let Some((at, held)) = self.find(tag) else {
            return false;
        };
        if held & USED == 0 {
            // If the tag has just been moved, the mark is lost, which costs one `index` at worst.
            let _ = self
                .slot(at)
                .compare_exchange(tag, tag | USED, Relaxed, Relaxed);
        }
        true
    }

    #[inline(never)]
    fn admit(&self, tag: u64) -> bool {
        let mut order = self.order.lock();
        if self.touch(tag) {
            return false;
        }
        if order.len() >= self.capacity {
            self.evict(&mut order);
        }
        if let Some((at, _)) = self.probe(self.home(tag)).find(|(_, held)| *held == EMPTY) {
            self.slot(at).store(tag, Relaxed);
            order.push_back(tag);
        }
        true
    }

    fn evict(&self, order: &mut VecDeque<u64>) {
        // Other threads can mark contexts as fast as this unmarks them, so it makes one round.
        let mut chances = order.len();
        while let Some(tag) = order.pop_front() {
            match self.find(tag) {
                Some((at, held)) if held & USED != 0 && chances > 0 => {
                    chances -= 1;
                    self.slot(at).store(tag, Relaxed);
                    order.push_back(tag);
                }
                Some((at, _)) => return self.vacate(at),
                None => return,
            }
        }
    }

    /// Empties a slot, and moves back the tags whose probes would otherwise stop at the gap.
    fn vacate(&self, mut gap: usize) {
        for (at, held) in self.probe(gap + 1).take_while(|(_, held)| *held != EMPTY) {
            let distance_from = |from: usize| self.wrap(at.wrapping_sub(from));
            if distance_from(self.home(held)) >= distance_from(gap) {
                self.slot(gap).store(held, Relaxed);
                gap = at;
            }
        }
        self.slot(gap).store(EMPTY, Relaxed);
    }

    #[inline(always)]
    fn find(&self, tag: u64) -> Option<(usize, u64)> {
        let mut run = self
            .probe(self.home(tag))
            .take_while(|(_, held)| *held != EMPTY);
        run.find(|(_, held)| held & !USED == tag)
    }

    /// Every slot's position and content, from `start` round.
    #[inline]
    fn probe(&self, start: usize) -> impl Iterator<Item = (usize, u64)> {
        (start..start + self.slots.len()).map(|at| (at, self.slot(at).load(Relaxed)))
    }

    #[inline]
    fn home(&self, tag: u64) -> usize {
        self.wrap((tag >> 32) as usize)
    }

    #[inline]
    fn slot(&self, at: usize) -> &AtomicU64 {
        &self.slots[self.wrap(at)]
    }

    #[inline]
    fn wrap(&self, at: usize) -> usize {
        at & (self.slots.len() - 1)
    }
}
