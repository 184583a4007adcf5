//! Flags and segments, decoded leniently and compiled once so that evaluation parses nothing.

mod clause;
mod date;
mod flag;
mod item;
mod key;
mod key_set;
mod pattern;
mod re2;
mod rollout;
mod segment;
#[cfg(test)]
mod tests;
mod variation;
mod version;
mod wire;

pub(crate) use clause::{Clause, OPERATORS, Test};
pub(crate) use flag::Flag;
pub(crate) use item::{Definition, Entry, Item};
pub(crate) use key::Key;
pub(crate) use rollout::{Bucketing, Choice, Rollout};
pub(crate) use segment::{BigSegment, KeyList, Membership, Segment, SegmentRule};
pub(crate) use variation::Variation;
