//! Flags and segments, decoded leniently and compiled once, when they are first read.

mod change_set;
mod clause;
mod date;
mod difference;
mod fast_path;
mod flag;
mod full_form;
mod item;
mod key;
mod key_set;
mod mark;
mod mend;
mod operands;
mod operator_text;
mod pattern;
mod rollout;
mod scanner;
mod segment;
mod shared_text;
mod snapshot;
mod syntax;
#[cfg(test)]
mod tests;
mod variation;
mod version;
mod visibility;
mod wire;

pub(crate) use change_set::{Change, Effect, tombstone};
pub use change_set::{ChangeSet, ItemKind};
pub(crate) use clause::{Clause, OPERATORS, Operator, Test};
pub(crate) use difference::{constant_value, differences, has_other_variations, references};
pub(crate) use flag::{CompiledFlag, Prerequisite, Target};
pub(crate) use item::{Definition, Entry, Item, ItemText};
pub(crate) use key::Key;
pub(crate) use mark::{Mark, RelayOverride, stand_in};
pub(crate) use mend::{LossyText, read_item, read_roughly};
pub(crate) use operands::{is_date, is_pattern, is_version};
pub(crate) use rollout::{Bucketing, Choice, Rollout, Share};
pub(crate) use scanner::{ItemJson, Scanner};
pub(crate) use segment::{ExternalList, KeyList, Segment, SegmentMembers, SegmentRule};
pub(crate) use snapshot::{Contents, Retire, Snapshot};
pub(crate) use variation::Variation;
pub(crate) use visibility::Visibility;
