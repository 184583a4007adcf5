//! Every flag's value for one context, in the form that browser SDKs start from.

use std::fmt;
use std::ops::Not;
use std::sync::Arc;
use std::time::SystemTime;

use hashbrown::HashMap;
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::verdict::Answer;
use super::{Detail, Reason};
use crate::duration::unix_millis;
use crate::eval::{self, FlagEntry, Outcome, Scope, SharedResults};
use crate::model::Snapshot;

const VALID: &str = "$valid";
const STATE: &str = "$flagsState";

/// What [`Client::all_flags`](crate::Client::all_flags) includes. By default: every flag, and only the reasons that
/// experiments need.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct AllFlagsOptions {
    client_side_only: bool,
    with_reasons: bool,
    details_only_for_tracked_flags: bool,
}

impl AllFlagsOptions {
    /// Starts from the defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps only the flags that are marked for client-side SDKs. Use it for what a browser gets.
    pub fn client_side_only(mut self, on: bool) -> Self {
        self.client_side_only = on;
        self
    }

    /// Puts every flag's reason in the JSON.
    pub fn with_reasons(mut self, on: bool) -> Self {
        self.with_reasons = on;
        self
    }

    /// Leaves versions and reasons out of the JSON for flags that send no event of their own.
    pub fn details_only_for_tracked_flags(mut self, on: bool) -> Self {
        self.details_only_for_tracked_flags = on;
        self
    }
}

/// Every flag's value for one context. It serializes to the JSON that browser SDKs bootstrap from.
///
/// A flag that failed or has no variation is null.
///
/// ```
/// use flagkeel::{AllFlagsOptions, Client, Context};
///
/// fn bootstrap(client: &Client, user: &Context) -> serde_json::Result<String> {
///     let options = AllFlagsOptions::new().client_side_only(true);
///     serde_json::to_string(&client.all_flags(user, options))
/// }
/// ```
#[derive(Clone)]
pub struct AllFlags {
    snapshot: Arc<Snapshot>,
    /// By the address of the flag's entry, so that no key or value is copied. `None` if the client
    /// was not ready.
    states: Option<HashMap<usize, FlagState>>,
    options: AllFlagsOptions,
    /// Unix milliseconds.
    now: u64,
}

#[derive(Clone, Copy)]
struct FlagState {
    outcome: Outcome,
    /// How many of the flag's own prerequisites were evaluated. They are always its first.
    prerequisites: usize,
    is_override: bool,
}

impl AllFlags {
    /// `scope` is on `snapshot`.
    pub(super) fn evaluate(
        snapshot: Arc<Snapshot>,
        scope: Scope<'_>,
        options: AllFlagsOptions,
    ) -> Self {
        // An override is as visible to browsers as the flag it stands in for.
        let wanted = |entry: &&FlagEntry| {
            !options.client_side_only
                || snapshot
                    .original_flag(&entry.key)
                    .is_some_and(|flag| flag.client_side)
        };
        let states = snapshot.has_data().then(|| {
            // Listing the flags first lets the table be allocated once.
            let flags: Vec<_> = snapshot.flags().filter(wanted).collect();
            let mut shared = SharedResults::default();
            flags
                .into_iter()
                .map(|entry| (address(entry), FlagState::of(scope, entry, &mut shared)))
                .collect()
        });
        Self {
            snapshot,
            states,
            options,
            now: unix_millis(SystemTime::now()),
        }
    }

    /// Returns false if the client was offline or had no flags yet. There are then no values.
    pub fn is_valid(&self) -> bool {
        self.states.is_some()
    }

    /// Returns one flag's value, with how it was reached.
    pub fn get(&self, key: &str) -> Option<Detail<&Value>> {
        let entry = self.snapshot.find_flag(key)?;
        let answer = self.state(entry)?.answer(entry);
        Some(answer.detail(value_of(&answer)))
    }

    /// Lists each flag's key and value, in no set order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.states()
            .map(|(entry, state)| (entry.key.as_str(), value_of(&state.answer(entry))))
    }

    /// Like [`iter`](Self::iter), and also says how each value was reached.
    pub fn details(&self) -> impl Iterator<Item = (&str, Detail<&Value>)> {
        self.states().map(|(entry, state)| {
            let answer = state.answer(entry);
            (entry.key.as_str(), answer.detail(value_of(&answer)))
        })
    }

    fn state(&self, entry: &FlagEntry) -> Option<FlagState> {
        self.states.as_ref()?.get(&address(entry)).copied()
    }

    fn states(&self) -> impl Iterator<Item = (&FlagEntry, FlagState)> {
        self.snapshot
            .flags()
            .filter_map(|entry| Some((entry, self.state(entry)?)))
    }

    fn metadata<'a>(&self, entry: &'a FlagEntry, state: FlagState) -> Metadata<'a> {
        let (flag, outcome) = (entry.live(), state.outcome);
        let track_events =
            outcome.tracks_reason || flag.is_some_and(|flag| flag.analytics.track_events);
        let debug_until = flag.map_or(0, |flag| flag.analytics.debug_until);
        let details =
            !self.options.details_only_for_tracked_flags || track_events || debug_until > self.now;
        let with_reason = details && (self.options.with_reasons || outcome.tracks_reason);
        let prerequisites = flag.into_iter().flat_map(|flag| &flag.prerequisites);
        Metadata {
            variation: outcome.variation.filter(|_| !state.is_override),
            version: details.then_some(entry.version),
            reason: with_reason.then(|| outcome.reason(flag)),
            track_events,
            track_reason: outcome.tracks_reason,
            debug_events_until_date: (debug_until > 0).then_some(debug_until),
            prerequisites: prerequisites
                .take(state.prerequisites)
                .map(|needed| &*needed.name)
                .collect(),
        }
    }
}

impl FlagState {
    fn of<'s>(scope: Scope<'s>, entry: &'s FlagEntry, shared: &mut SharedResults) -> Self {
        let mut prerequisites = 0;
        let outcome = eval::evaluate_sharing(scope, entry, shared, &mut |prerequisite| {
            prerequisites += usize::from(Arc::ptr_eq(prerequisite.of, entry));
        });
        Self {
            outcome,
            prerequisites,
            is_override: scope.snapshot.is_overridden(&entry.key),
        }
    }

    fn answer(self, entry: &FlagEntry) -> Answer<'_> {
        Answer {
            entry: Some(entry),
            outcome: self.outcome,
            is_override: self.is_override,
            cause: None,
        }
    }
}

fn address(entry: &FlagEntry) -> usize {
    Arc::as_ptr(entry).addr()
}

fn value_of<'s>(answer: &Answer<'s>) -> &'s Value {
    answer.json().unwrap_or(&Value::Null)
}

impl Serialize for AllFlags {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        for (key, value) in self.iter().filter(|(key, _)| ![VALID, STATE].contains(key)) {
            map.serialize_entry(key, value)?;
        }
        map.serialize_entry(STATE, &AllMetadata(self))?;
        map.serialize_entry(VALID, &self.is_valid())?;
        map.end()
    }
}

struct AllMetadata<'a>(&'a AllFlags);

impl Serialize for AllMetadata<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(all) = self;
        serializer.collect_map(
            all.states()
                .map(|(entry, state)| (entry.key.as_str(), all.metadata(entry, state))),
        )
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Metadata<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    variation: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<Reason>,
    #[serde(skip_serializing_if = "Not::not")]
    track_events: bool,
    #[serde(skip_serializing_if = "Not::not")]
    track_reason: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    debug_events_until_date: Option<u64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    prerequisites: Vec<&'a str>,
}

impl fmt::Debug for AllFlags {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}
