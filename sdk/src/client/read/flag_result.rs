//! One flag's result, as client-side SDKs read it.

use std::fmt;
use std::sync::Arc;

use serde_json::Value;

use super::all_flags::{FlagState, value_of};
use super::bootstrap::{write, write_value};
use super::{Detail, Reason, ReasonKind, SdkKind, VisibleFlags};
use crate::eval::{BigSegmentsStatus, FlagEntry};
use crate::model::{CompiledFlag, Key};

/// What one of the [`VisibleFlags`] gives to one context.
pub struct FlagResult<'a> {
    pub(super) among: &'a VisibleFlags,
    pub(super) entry: &'a FlagEntry,
    pub(super) version: u64,
    pub(super) state: FlagState,
}

impl<'a> FlagResult<'a> {
    /// Returns the flag's key.
    pub fn key(&self) -> &'a str {
        self.entry.key.as_str()
    }

    /// Returns the flag's version. An override has that of the flag beneath it.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// Returns the value, with how it was reached. The reason hides what
    /// [`write_json`](Self::write_json) hides.
    pub fn detail(&self) -> Detail<&'a Value> {
        let answer = self.state.answer(self.entry);
        Detail {
            reason: self.reason(),
            cause: None,
            ..answer.detail(value_of(&answer))
        }
    }

    /// Like [`ContextView::has_floats`](crate::ContextView::has_floats).
    pub fn has_floats(&self) -> bool {
        let original = self.among.snapshot.original_flag(&self.entry.key);
        let mut flags = self.entry.live().into_iter().chain(original);
        flags.any(|flag| flag.has_floats)
    }

    /// Tells whether an SDK is to send an event for each read of this result.
    pub fn is_tracked(&self) -> bool {
        let is_flag_tracked = self.counted().is_some_and(|it| it.analytics.track_events);
        is_flag_tracked || self.state.outcome.tracks_reason()
    }

    /// Tells whether it needed a big segment that could not be read.
    pub fn has_store_error(&self) -> bool {
        self.state.outcome.big_segments == Some(BigSegmentsStatus::StoreError)
    }

    /// Appends the object that client-side SDKs read, on one line, without its key and versions.
    /// An experiment's result has its reason in any case.
    ///
    /// A browser or a phone is told no hidden flag's key and no rule's ID. In a reason each is an
    /// empty string, since some SDKs need the member.
    pub fn write_json(&self, json: &mut Vec<u8>, with_reason: bool) {
        let (state, outcome) = (self.state, self.state.outcome);
        json.extend_from_slice(br#"{"value":"#);
        write_value(json, self.entry, state);
        json.extend_from_slice(br#","variation":"#);
        // An override's index would pass for one of the service's.
        write(json, &outcome.variation().filter(|_| !state.is_override));
        if self.is_tracked() {
            json.extend_from_slice(br#","trackEvents":true"#);
        }
        if outcome.tracks_reason() {
            json.extend_from_slice(br#","trackReason":true"#);
        }
        if with_reason || outcome.tracks_reason() {
            json.extend_from_slice(br#","reason":"#);
            write(json, &self.reason());
        }
        if let Some(analytics) = self.counted().map(|flag| &flag.analytics) {
            if analytics.debug_until > 0 {
                json.extend_from_slice(br#","debugEventsUntilDate":"#);
                write(json, &analytics.debug_until);
            }
            if analytics.sampling_ratio != 1 {
                json.extend_from_slice(br#","samplingRatio":"#);
                write(json, &analytics.sampling_ratio);
            }
        }
        let prerequisites = self.prerequisites();
        if !prerequisites.is_empty() {
            json.extend_from_slice(br#","prerequisites":"#);
            write(json, &prerequisites);
        }
        json.push(b'}');
    }

    /// The flag whose wishes for analytics hold. A read that an override had a part in has no events.
    fn counted(&self) -> Option<&CompiledFlag> {
        let flag = self.entry.live();
        flag.filter(|_| !self.state.outcome.is_override_affected)
    }

    fn prerequisites(&self) -> Vec<&str> {
        let all = self.entry.live().map_or(&[][..], |it| &it.prerequisites);
        let evaluated = all.iter().take(self.state.prerequisites);
        let visible = evaluated.filter(|it| self.among.shows(&it.key));
        visible.map(|it| &*it.name).collect()
    }

    fn reason(&self) -> Reason {
        let mut reason = self.state.outcome.reason(self.entry.live());
        match &mut reason.kind {
            ReasonKind::RuleMatch { rule_id, .. } => {
                let shown = rule_id.take().filter(|_| self.among.to == SdkKind::Server);
                *rule_id = Some(shown.unwrap_or_default());
            }
            ReasonKind::PrerequisiteFailed { prerequisite_key }
                if !self.among.shows(&Key::new(prerequisite_key)) =>
            {
                *prerequisite_key = Arc::default();
            }
            _ => {}
        }
        reason
    }
}

impl fmt::Debug for FlagResult<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut json = Vec::new();
        self.write_json(&mut json, true);
        write!(f, "{:?}: {}", self.key(), String::from_utf8_lossy(&json))
    }
}
