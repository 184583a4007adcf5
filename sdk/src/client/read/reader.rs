//! The one path that every read takes: hooks, evaluation, the type check, events.

use std::cell::LazyCell;
use std::convert::identity;
use std::sync::Arc;

use arc_swap::Guard;
use serde_json::Value;

use super::Hook;
use super::answer::{Answer, shortened};
use super::convert::Mismatch;
use super::defaults::Defaults;
use super::hooks::HookChain;
use crate::context::{Context, Privacy};
use crate::dataset::{Dataset, Served};
use crate::eval::{
    self, BigSegmentLookup, Cause, EvalError, FlagEntry, Outcome, PrerequisiteResult, Scope,
};
use crate::events::{Evaluation, Recorder};
use crate::model::Snapshot;
use crate::stores::{Lookups, Prefetched, Reading, StoredFlags};

/// What a [`Reader`] is made from.
pub(crate) struct ReaderParts {
    pub(crate) dataset: Arc<Dataset>,
    /// In the order of registration.
    pub(crate) hooks: Vec<Arc<dyn Hook>>,
    /// `None` if events are off.
    pub(crate) recorder: Option<Arc<Recorder>>,
    pub(crate) lookups: Lookups,
}

/// Everything that a flag read needs. Clones share it, and do not keep the client running.
#[derive(Clone, Debug)]
pub(crate) struct Reader(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    dataset: Arc<Dataset>,
    hooks: HookChain,
    recorder: Option<Arc<Recorder>>,
    lookups: Lookups,
    defaults: Defaults,
}

/// A flag if there is one, its outcome, and whether it is an override.
type Found<'s> = (Option<&'s FlagEntry>, Outcome, bool);

/// One call to read one flag.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub(super) method: &'static str,
    pub(in crate::client) key: &'a str,
    pub(super) context: &'a Context,
    /// Whether events carry the reason.
    with_reason: bool,
    /// Whether an integer refuses a number with a fraction.
    pub(super) is_exact: bool,
    /// Big segment memberships that were looked up in advance.
    pub(super) memberships: Option<&'a Prefetched>,
}

impl<'a> Request<'a> {
    /// `method` is the public method's name, for hooks.
    #[inline]
    pub(crate) fn new(method: &'static str, key: &'a str, context: &'a Context) -> Self {
        Self {
            method,
            key,
            context,
            with_reason: false,
            is_exact: false,
            memberships: None,
        }
    }

    #[inline]
    pub(in crate::client) fn with_reason(self) -> Self {
        Self {
            with_reason: true,
            ..self
        }
    }

    #[inline]
    pub(in crate::client) fn exact(self, is_exact: bool) -> Self {
        Self { is_exact, ..self }
    }
}

impl Reader {
    pub(crate) fn new(parts: ReaderParts) -> Self {
        Self(Arc::new(Shared {
            dataset: parts.dataset,
            hooks: HookChain::new(parts.hooks),
            recorder: parts.recorder,
            lookups: parts.lookups,
            defaults: Defaults::default(),
        }))
    }

    /// Tells hooks which environment the flags come from.
    pub(crate) fn set_environment_id(&self, id: &str) {
        self.0.hooks.set_environment_id(id);
    }

    pub(crate) fn dataset(&self) -> &Arc<Dataset> {
        &self.0.dataset
    }

    /// The flags to evaluate on, after a look at the store if this read has to wait for one.
    #[inline]
    pub(crate) fn snapshot(&self) -> Guard<Arc<Served>> {
        let served = self.0.dataset.load();
        match self.store_to_ask(&served) {
            None => served,
            Some(store) => store.flags(),
        }
    }

    /// The same, without blocking.
    pub(crate) async fn snapshot_async(&self) -> Arc<Served> {
        let served = self.0.dataset.current();
        match self.store_to_ask(&served) {
            None => served,
            Some(store) => store.flags_async().await,
        }
    }

    #[inline]
    fn store_to_ask(&self, served: &Served) -> Option<&Arc<StoredFlags>> {
        let store = self.0.lookups.flags.as_ref();
        store.filter(|store| store.is_waited_for(served))
    }

    pub(crate) fn lookups(&self) -> &Lookups {
        &self.0.lookups
    }

    pub(crate) fn recorder(&self) -> Option<&Arc<Recorder>> {
        self.0.recorder.as_ref()
    }

    pub(crate) fn defaults(&self) -> &Defaults {
        &self.0.defaults
    }

    pub(super) fn hooks(&self) -> &HookChain {
        &self.0.hooks
    }

    /// Reads a flag. The value is `None` if the caller is to use its default.
    ///
    /// `default` is called only when a hook or an event needs it. `keep` takes what the caller wants
    /// of the answer, since moving all of it costs a fifth of a simple read.
    #[inline(always)]
    pub(super) fn read<'s, T, K>(
        &self,
        snapshot: &'s Snapshot,
        request: Request<'_>,
        default: &dyn Fn() -> Value,
        convert: impl FnOnce(&'s Value) -> Result<T, Mismatch<'s>>,
        keep: impl FnOnce(Answer<'s>) -> K,
    ) -> (Option<T>, K) {
        if !self.0.hooks.is_empty() {
            let (value, answer) = self.read_with_hooks(snapshot, &request, default, convert);
            return (value, keep(answer));
        }
        let entry = snapshot.find_flag(request.key);
        // Each arm gets code of its own, so that the simplest read stays in registers.
        match entry.and_then(|entry| eval::same_for_everyone(snapshot, entry)) {
            Some(outcome) => {
                let found = (entry, outcome, false);
                self.conclude(snapshot, &request, found, default, convert, keep)
            }
            None => {
                let found = self.evaluate(snapshot, &request, entry);
                self.conclude(snapshot, &request, found, default, convert, keep)
            }
        }
    }

    #[inline(never)]
    fn read_with_hooks<'s, T>(
        &self,
        snapshot: &'s Snapshot,
        request: &Request<'_>,
        default: &dyn Fn() -> Value,
        convert: impl FnOnce(&'s Value) -> Result<T, Mismatch<'s>>,
    ) -> (Option<T>, Answer<'s>) {
        let series = self.0.hooks.before_evaluation(*request, default);
        let found = self.evaluate(snapshot, request, snapshot.find_flag(request.key));
        let (value, answer) = self.conclude(snapshot, request, found, default, convert, identity);
        series.after_evaluation(&answer);
        (value, answer)
    }

    /// Gives the outcome's value as a `T`, and records the read.
    #[inline(always)]
    fn conclude<'s, T, K>(
        &self,
        snapshot: &'s Snapshot,
        request: &Request<'_>,
        (entry, outcome, is_override): Found<'s>,
        default: &dyn Fn() -> Value,
        convert: impl FnOnce(&'s Value) -> Result<T, Mismatch<'s>>,
        keep: impl FnOnce(Answer<'s>) -> K,
    ) -> (Option<T>, K) {
        // Each way out makes its own, so that the usual one need not be in memory.
        let answer = || Answer {
            entry,
            outcome,
            is_override,
            cause: None,
        };
        let mismatch = match answer().json() {
            None => None,
            Some(json) => match convert(json) {
                Ok(value) => {
                    self.record(request, &answer(), default);
                    return (Some(value), keep(answer()));
                }
                Err(mismatch) => Some(mismatch),
            },
        };
        let answer = self.without_value(snapshot, request, answer(), mismatch);
        self.record(request, &answer, default);
        (None, keep(answer))
    }

    #[inline(always)]
    fn record(&self, request: &Request<'_>, answer: &Answer<'_>, default: &dyn Fn() -> Value) {
        if let Some(recorder) = &self.0.recorder {
            recorder.evaluation(&Evaluation {
                key: request.key,
                flag: answer.entry,
                context: request.context,
                outcome: answer.outcome,
                is_override: answer.is_override,
                default,
                with_reason: request.with_reason,
                prerequisite_of: None,
            });
        }
    }

    /// What flags are evaluated against.
    #[inline]
    pub(super) fn scope<'s>(
        &'s self,
        snapshot: &'s Snapshot,
        context: &'s Context,
        memberships: Option<&'s Prefetched>,
    ) -> Scope<'s> {
        let big_segments = match (memberships, &self.0.lookups.big_segments) {
            (Some(memberships), _) => Some(memberships as &dyn BigSegmentLookup),
            (None, store) => store.as_ref().map(|store| store as &dyn BigSegmentLookup),
        };
        Scope {
            snapshot,
            context,
            big_segments,
        }
    }

    #[inline(always)]
    fn evaluate<'s>(
        &self,
        snapshot: &'s Snapshot,
        request: &Request<'_>,
        entry: Option<&'s FlagEntry>,
    ) -> Found<'s> {
        let Some(found) = entry else {
            let error = self.why_missing(snapshot, request.key);
            return (None, Outcome::error(error), false);
        };
        let is_override = snapshot.is_overridden(&found.key);
        (entry, self.walk(snapshot, request, found), is_override)
    }

    /// Evaluates a flag step by step, and records its prerequisites.
    #[inline(never)]
    fn walk(&self, snapshot: &Snapshot, request: &Request<'_>, entry: &FlagEntry) -> Outcome {
        let mut record = |prerequisite: PrerequisiteResult<'_>| {
            self.record_prerequisite(request, &prerequisite);
        };
        let scope = self.scope(snapshot, request.context, request.memberships);
        eval::evaluate(scope, entry, &mut record)
    }

    /// Settles an answer that gave the caller no value.
    #[cold]
    fn without_value<'s>(
        &self,
        snapshot: &Snapshot,
        request: &Request<'_>,
        mut answer: Answer<'s>,
        mismatch: Option<Mismatch<'s>>,
    ) -> Answer<'s> {
        let (entry, mismatch) = (answer.entry, mismatch.zip(answer.json()));
        if mismatch.is_some() {
            answer.outcome = answer.outcome.wrong_type();
        }
        let Cause::Error(error) = answer.outcome.cause else {
            return answer;
        };
        let cause = LazyCell::new(|| match mismatch {
            Some((why, json)) => Some(shortened(why(json))),
            None => {
                let scope = self.scope(snapshot, request.context, request.memberships);
                let (_, steps) = eval::trace(scope, entry?, &Privacy::default());
                eval::why_malformed(&steps).map(shortened)
            }
        });
        let cause = || Option::clone(&cause);
        self.0.defaults.note(request.key, entry, error, cause);
        if request.with_reason || !self.0.hooks.is_empty() {
            answer.cause = cause();
        }
        answer
    }

    #[cold]
    pub(super) fn why_missing(&self, snapshot: &Snapshot, key: &str) -> EvalError {
        let stored = self.0.lookups.flags.as_ref();
        match stored.map(|stored| stored.note_missing(key)) {
            Some(Reading::Damaged) => EvalError::StoreError,
            _ if snapshot.has_data() => EvalError::FlagNotFound,
            Some(Reading::Empty) => EvalError::FlagNotFound,
            Some(Reading::Failing) => EvalError::StoreError,
            _ => EvalError::ClientNotReady,
        }
    }

    fn record_prerequisite(&self, request: &Request<'_>, prerequisite: &PrerequisiteResult<'_>) {
        if let Some(recorder) = &self.0.recorder {
            recorder.evaluation(&Evaluation {
                key: prerequisite.flag.key.as_str(),
                flag: Some(prerequisite.flag),
                context: request.context,
                outcome: prerequisite.outcome,
                is_override: prerequisite.is_override,
                default: &|| Value::Null,
                with_reason: request.with_reason,
                prerequisite_of: Some(prerequisite.of),
            });
        }
    }
}
