//! The order of writes in a database that cannot make them all at once.

use crate::model::{ItemKind, ItemText};

/// A stage is begun only once the one before it is done, so no flag is left referring to a segment
/// that is not there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum WriteStage {
    Segments,
    Flags,
    SegmentDeletions,
}

impl WriteStage {
    #[cfg(any(feature = "redis", feature = "dynamodb"))]
    pub(super) const IN_ORDER: [Self; 3] = [Self::Segments, Self::Flags, Self::SegmentDeletions];

    /// When to store `json`, or to remove the key if there is none.
    pub(super) fn of(kind: ItemKind, json: Option<&str>) -> Self {
        match kind {
            ItemKind::Flag => Self::Flags,
            ItemKind::Segment if json.is_none_or(is_tombstone) => Self::SegmentDeletions,
            ItemKind::Segment => Self::Segments,
        }
    }
}

fn is_tombstone(json: &str) -> bool {
    ItemText::stored(ItemKind::Segment, "", json).is_some_and(|item| item.is_deleted)
}
