//! Which of a context's values may be shown.

use compact_str::CompactString;

use super::{AttributeRef, Member};

/// What a client keeps private in every context.
#[derive(Clone, Debug, Default)]
pub(crate) struct Privacy {
    pub(crate) hides_all: bool,
    pub(crate) references: Vec<AttributeRef>,
}

impl Privacy {
    /// Tells whether the value at this path of custom attributes is private, or lies in one that is.
    pub(crate) fn hides(&self, member: &Member, path: &[CompactString]) -> bool {
        let mut private = self.references.iter().chain(&member.private);
        self.hides_all
            || private.any(|private| private.is_valid() && path.starts_with(private.path()))
    }
}
