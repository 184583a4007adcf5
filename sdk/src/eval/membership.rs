//! Membership of big segments, which a separate store keeps.

use std::collections::HashMap;
use std::sync::Arc;

use super::BigSegmentsStatus;
use crate::context::Context;
use crate::model::ExternalList;

/// Finds the big segments that name a context. One evaluation asks at most once for each key.
pub(crate) trait BigSegmentLookup {
    /// `key` is the context's plain key.
    fn membership(&self, key: &str) -> LookupResult;
}

/// The big segment store's answer for one key.
#[derive(Clone, Debug)]
pub(crate) struct LookupResult {
    pub(crate) status: BigSegmentsStatus,
    /// Whether the key is included or excluded, by segment reference such as `beta.g7`.
    pub(crate) segments: Option<Arc<HashMap<String, bool>>>,
}

/// What one evaluation has learned of big segments.
pub(super) struct BigSegmentMemo<'a> {
    lookup: Option<&'a dyn BigSegmentLookup>,
    answers: Vec<(&'a str, LookupResult)>,
    pub(super) worst: Option<BigSegmentsStatus>,
}

impl<'a> BigSegmentMemo<'a> {
    #[inline]
    pub(super) fn new(lookup: Option<&'a dyn BigSegmentLookup>) -> Self {
        Self {
            lookup,
            answers: Vec::new(),
            worst: None,
        }
    }

    /// Returns `None` if it is for the segment's rules to say.
    pub(super) fn includes(
        &mut self,
        segment: &ExternalList,
        context: &'a Context,
    ) -> Option<bool> {
        let Some(reference) = &segment.reference else {
            self.note(BigSegmentsStatus::NotConfigured);
            return Some(false);
        };
        let Some(member) = context.member(&segment.kind) else {
            return Some(false);
        };
        let membership = self.membership(member.key())?;
        membership.segments.as_ref()?.get(&**reference).copied()
    }

    fn membership(&mut self, key: &'a str) -> Option<&LookupResult> {
        let Some(lookup) = self.lookup else {
            self.note(BigSegmentsStatus::NotConfigured);
            return None;
        };
        if !self.answers.iter().any(|(asked, _)| *asked == key) {
            self.answers.push((key, lookup.membership(key)));
        }
        let (_, membership) = self.answers.iter().find(|(asked, _)| *asked == key)?;
        self.worst = self.worst.max(Some(membership.status));
        Some(membership)
    }

    fn note(&mut self, status: BigSegmentsStatus) {
        self.worst = self.worst.max(Some(status));
    }
}
