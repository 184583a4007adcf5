//! Every flag's value for one context, in the form that browser SDKs start from.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use hashbrown::HashMap;
use serde_json::Value;

use super::Detail;
use super::answer::Answer;
use crate::duration::unix_millis;
use crate::eval::{self, FlagEntry, Outcome, Scope, SharedResults};
use crate::model::{FlagList, Snapshot};

/// What [`Client::all_flags`](crate::Client::all_flags) includes. By default: every flag, and only the reasons that
/// experiments need.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct AllFlagsOptions {
    client_side_only: bool,
    pub(super) with_reasons: bool,
    pub(super) details_only_for_tracked_flags: bool,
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

/// Every flag's value for one context. [`to_json`](Self::to_json) writes it as browser SDKs
/// bootstrap from it, and it serializes to the same. By default it has server-only flags too, so
/// for a page use [`Client::bootstrap_json`](crate::Client::bootstrap_json).
///
/// A flag that failed or has no variation is null.
///
/// ```
/// use flagkeel::{AllFlagsOptions, Client, Context};
///
/// fn list(client: &Client, user: &Context) {
///     for (key, value) in client.all_flags(user, AllFlagsOptions::new()).iter() {
///         println!("{key} is {value}");
///     }
/// }
/// ```
#[derive(Clone)]
pub struct AllFlags {
    flags: FlagList,
    /// One for each of the flags, in their order, so that no key or value is copied.
    states: Vec<FlagState>,
    /// The same by the address of the flag's entry, once one has been looked up.
    by_address: OnceLock<HashMap<usize, FlagState>>,
    pub(super) options: AllFlagsOptions,
    /// Unix milliseconds.
    pub(super) now: u64,
}

#[derive(Clone, Copy)]
pub(super) struct FlagState {
    pub(super) outcome: Outcome,
    /// How many of the flag's own prerequisites were evaluated. They are always its first.
    pub(super) prerequisites: usize,
    pub(super) is_override: bool,
}

impl AllFlags {
    /// `scope` is on `snapshot`.
    pub(super) fn evaluate(
        snapshot: Arc<Snapshot>,
        scope: Scope<'_>,
        options: AllFlagsOptions,
    ) -> Self {
        let flags = FlagList::new(snapshot, options.client_side_only);
        let (mut states, mut shared) = (Vec::new(), SharedResults::default());
        if flags.snapshot.has_data() {
            (flags.iter()).for_each(|entry| states.push(FlagState::of(scope, entry, &mut shared)));
        }
        Self {
            flags,
            states,
            by_address: OnceLock::new(),
            options,
            now: unix_millis(SystemTime::now()),
        }
    }

    /// Returns false if the client was offline or had no flags yet. There are then no values.
    pub fn is_valid(&self) -> bool {
        self.flags.snapshot.has_data()
    }

    /// Returns one flag's value, with how it was reached.
    pub fn get(&self, key: &str) -> Option<Detail<&Value>> {
        let entry = self.flags.snapshot.find_flag(key)?;
        let answer = self.state(entry)?.answer(entry);
        Some(answer.detail(value_of(&answer)))
    }

    /// Lists each flag's key and value, in no set order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.states()
            .map(|(entry, state)| (entry.key.as_str(), value_of(&state.answer(entry))))
    }

    /// Like [`iter`](Self::iter), and also says how each value was reached.
    #[inline]
    pub fn details(&self) -> impl Iterator<Item = (&str, Detail<&Value>)> {
        self.states().map(|(entry, state)| {
            let answer = state.answer(entry);
            (entry.key.as_str(), answer.detail(value_of(&answer)))
        })
    }

    pub(super) fn flag_count(&self) -> usize {
        self.states.len()
    }

    fn state(&self, entry: &FlagEntry) -> Option<FlagState> {
        let by_address = self.by_address.get_or_init(|| {
            let states = self.states();
            states
                .map(|(entry, state)| (address(entry), state))
                .collect()
        });
        by_address.get(&address(entry)).copied()
    }

    pub(super) fn states(&self) -> impl Iterator<Item = (&FlagEntry, FlagState)> {
        // Unlike `zip`, this lets a caller's `for_each` run as one loop for each table of flags.
        let mut states = self.states.iter();
        (self.flags.iter()).filter_map(move |entry| Some((entry, *states.next()?)))
    }
}

impl FlagState {
    pub(super) fn of<'s>(
        scope: Scope<'s>,
        entry: &'s FlagEntry,
        shared: &mut SharedResults,
    ) -> Self {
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

    #[inline]
    pub(super) fn answer(self, entry: &FlagEntry) -> Answer<'_> {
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

#[inline(always)]
pub(super) fn value_of<'s>(answer: &Answer<'s>) -> &'s Value {
    answer.json().unwrap_or(&Value::Null)
}

impl fmt::Debug for AllFlags {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}
