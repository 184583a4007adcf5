//! Named values whose names and texts lie end to end in one buffer, so that setting one is a copy
//! and no allocation.

use std::cmp::Ordering;
use std::mem;

use serde_json::Value;
use smallvec::SmallVec;

use super::StoredValue;
use super::name_tags::NameTags;

/// Room for a typical context's attributes, and for their names and texts.
const USUAL_COUNT: usize = 8;
const USUAL_BYTES: usize = 192;
/// Positions in the buffer have 32 bits. A context with more is refused when it is built.
const MAX_BYTES: usize = u32::MAX as usize;

/// Values can be found by name only once they are [sorted](Self::sort).
#[derive(Clone, Default)]
// What a lookup needs comes first.
#[repr(C)]
pub(crate) struct Attributes {
    tags: NameTags,
    text: String,
    slots: SmallVec<[Slot; USUAL_COUNT]>,
    /// The values that are not text.
    pub(super) others: SmallVec<[Value; 2]>,
}

/// Where a name lies in the buffer. A value that is text follows it there.
#[derive(Clone, Copy)]
struct Slot {
    start: u32,
    name_end: u32,
    end: u32,
    /// The value's position among the others, or [`TEXT`].
    other: u32,
}

const TEXT: u32 = u32::MAX;

impl Attributes {
    #[inline(always)]
    pub(crate) fn push_text(&mut self, name: &str, text: &str) {
        self.push_name(name);
        self.set_last_text(text);
    }

    #[inline]
    pub(crate) fn push_json(&mut self, name: &str, json: Value) {
        self.push_name(name);
        self.set_last_json(json);
    }

    /// Adds a name, whose value is an empty text until it is set.
    #[inline(always)]
    pub(super) fn push_name(&mut self, name: &str) {
        if self.text.capacity() == 0 {
            self.text = String::with_capacity(USUAL_BYTES);
        }
        let start = self.text.len() as u32;
        self.text.push_str(name);
        let end = self.text.len() as u32;
        self.slots.push(Slot {
            start,
            name_end: end,
            end,
            other: TEXT,
        });
    }

    #[inline(always)]
    pub(super) fn set_last_text(&mut self, text: &str) {
        self.text.push_str(text);
        if let Some(slot) = self.slots.last_mut() {
            slot.end = self.text.len() as u32;
        }
    }

    #[inline]
    pub(super) fn set_last_json(&mut self, json: Value) {
        if let Value::String(text) = &json {
            self.set_last_text(text);
        } else if let Some(slot) = self.slots.last_mut() {
            slot.other = self.others.len() as u32;
            if self.others.len() == self.others.capacity() {
                self.others
                    .reserve(USUAL_COUNT.saturating_sub(self.others.len()));
            }
            self.others.push(json);
        }
    }

    /// Puts the names in a fixed order. Of a name that is repeated, the last value stays.
    pub(super) fn sort(&mut self) {
        let text = &self.text;
        let order = |a: &Slot, b: &Slot| by_name(a.name(text), b.name(text));
        if !self.slots.is_sorted_by(|a, b| order(a, b).is_lt()) {
            self.slots.sort_by(order);
            self.slots.dedup_by(|later, kept| {
                let is_same = order(later, kept).is_eq();
                if is_same {
                    *kept = *later;
                }
                is_same
            });
        }
        self.tags = NameTags::of(self.slots.iter().map(|slot| slot.name(text)));
    }

    /// Frees the values that were replaced or removed, and the room that a large buffer has spare.
    #[inline]
    pub(super) fn compact(&mut self) {
        let live_others = self.slots.iter().filter(|it| it.other != TEXT).count();
        let is_small = self.text.capacity() <= USUAL_BYTES && !self.slots.spilled();
        if !is_small || live_others < self.others.len() {
            self.copy_afresh(live_others);
        } else if self.slots.is_empty() {
            self.text = String::new();
        }
    }

    fn copy_afresh(&mut self, live_others: usize) {
        let length = |slot: &Slot| slot.end.saturating_sub(slot.start) as usize;
        let mut copy = Self {
            tags: self.tags,
            text: String::with_capacity(self.slots.iter().map(length).sum()),
            slots: SmallVec::with_capacity(self.slots.len()),
            others: SmallVec::with_capacity(live_others),
        };
        for slot in &self.slots {
            copy.push_name(slot.name_text(&self.text));
            match self.others.get_mut(slot.other as usize) {
                Some(json) => copy.set_last_json(mem::take(json)),
                None => copy.set_last_text(slot.text(&self.text)),
            }
        }
        *self = copy;
    }

    /// Keeps the values that `keep` wants. They must be sorted again afterwards.
    #[inline]
    pub(super) fn retain(&mut self, mut keep: impl FnMut(&str, StoredValue<'_>) -> bool) {
        let (text, others) = (&self.text, &self.others);
        (self.slots).retain(|slot| keep(slot.name_text(text), slot.value(text, others)));
    }

    #[inline(always)]
    pub(super) fn position(&self, name: &str) -> Option<usize> {
        let name = name.as_bytes();
        let first = self.tags.first_candidate(name);
        match self.slots.get(first)?.name(&self.text) == name {
            true => Some(first),
            false => self.search(name),
        }
    }

    #[inline(never)]
    fn search(&self, name: &[u8]) -> Option<usize> {
        let order = |slot: &Slot| by_name(slot.name(&self.text), name);
        self.slots.binary_search_by(order).ok()
    }

    #[inline(always)]
    pub(super) fn get(&self, name: &str) -> Option<StoredValue<'_>> {
        self.at(self.position(name)?)
    }

    #[inline(always)]
    pub(super) fn at(&self, position: usize) -> Option<StoredValue<'_>> {
        Some(self.slots.get(position)?.value(&self.text, &self.others))
    }

    /// Takes out the value at a position, and leaves the name.
    pub(super) fn take(&mut self, position: usize) -> Value {
        match self
            .other_at(position)
            .and_then(|it| self.others.get_mut(it))
        {
            Some(json) => mem::take(json),
            None => self.slots[position].value(&self.text, &[]).to_json(),
        }
    }

    /// Where the value at a position is among the [others](Self::others), unless it is text.
    pub(super) fn other_at(&self, position: usize) -> Option<usize> {
        let other = self.slots.get(position)?.other;
        (other != TEXT).then_some(other as usize)
    }

    pub(super) fn remove(&mut self, position: usize) {
        self.slots.remove(position);
        self.sort();
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, StoredValue<'_>)> {
        let (text, others) = (&self.text, &self.others);
        (self.slots.iter()).map(|slot| (slot.name_text(text), slot.value(text, others)))
    }

    pub(super) fn len(&self) -> usize {
        self.slots.len()
    }

    pub(super) fn is_too_large(&self) -> bool {
        self.text.len() > MAX_BYTES
    }

    /// The bytes that the names and texts take, and the other values.
    pub(crate) fn held(&self) -> (usize, &[Value]) {
        let bytes = self.text.capacity() + size_of_val(self.slots.as_slice());
        (bytes + size_of_val(self.others.as_slice()), &self.others)
    }
}

impl Slot {
    #[inline(always)]
    fn name(self, text: &str) -> &[u8] {
        let range = self.start as usize..self.name_end as usize;
        text.as_bytes().get(range).unwrap_or_default()
    }

    #[inline(always)]
    fn name_text(self, text: &str) -> &str {
        let range = self.start as usize..self.name_end as usize;
        text.get(range).unwrap_or_default()
    }

    #[inline(always)]
    fn text(self, text: &str) -> &str {
        let range = self.name_end as usize..self.end as usize;
        text.get(range).unwrap_or_default()
    }

    #[inline(always)]
    fn value<'a>(self, text: &'a str, others: &'a [Value]) -> StoredValue<'a> {
        match others.get(self.other as usize) {
            Some(json) => StoredValue::Json(json),
            None => StoredValue::Text(self.text(text)),
        }
    }
}

/// Lengths come first, since they settle most comparisons.
#[inline(always)]
fn by_name(a: &[u8], b: &[u8]) -> Ordering {
    a.len().cmp(&b.len()).then_with(|| a.iter().cmp(b))
}
