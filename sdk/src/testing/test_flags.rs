//! Flags for the application's own tests.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, json};

use crate::client::{Client, Detail, EvaluationInfo, Flag, Hook, HookData, Reason, TrackInfo};
use crate::context::{Context, MAX_NESTING, cut_short, nests_within};
use crate::dataset::{Dataset, Family, Freshness, Supplier};
use crate::model::{ChangeSet, Effect, Item, ItemKind};

/// Flags that a test sets, behind a real [`Client`]. It needs no runtime, key or network, and
/// starts no thread.
///
/// ```
/// use flagkeel::testing::TestFlags;
/// use flagkeel::{Context, CustomEvent, Flag};
///
/// const PAGE_SIZE: Flag<u32> = Flag::new("page-size", || 20);
///
/// let (ada, bob) = (Context::user("ada")?, Context::user("bob")?);
/// let flags = TestFlags::new();
/// let client = flags.client(); // give this to the code under test
///
/// flags.set("new-checkout", false).set_for("new-checkout", &ada, true);
/// assert!(client.variation("new-checkout", &ada, false));
/// assert!(!client.variation("new-checkout", &bob, true));
///
/// flags.set(&PAGE_SIZE, 50);
/// assert_eq!(client.get(&PAGE_SIZE, &bob), 50);
/// assert_eq!(flags.reads()[2].key, "page-size");
///
/// client.track(CustomEvent::new("purchase").metric(19.5), &ada);
/// let tracked = flags.tracked();
/// assert_eq!((&*tracked[0].key, tracked[0].metric), ("purchase", Some(19.5)));
/// # Ok::<(), flagkeel::ContextError>(())
/// ```
#[derive(Debug)]
pub struct TestFlags {
    client: Client,
    /// The values that were set. The lock also gives the dataset one writer at a time.
    values: Mutex<HashMap<String, Values>>,
    calls: Arc<CallLog>,
}

impl Default for TestFlags {
    fn default() -> Self {
        let calls = Arc::new(CallLog::default());
        let dataset = Dataset::detached();
        serve(&dataset, ChangeSet::full());
        Self {
            client: Client::detached(dataset, calls.clone()),
            values: Mutex::default(),
            calls,
        }
    }
}

impl TestFlags {
    /// No flags yet, so every read gives its default.
    pub fn new() -> Self {
        Self::default()
    }

    /// A client that reads these flags, and sees each change as soon as it is made.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// Gives `value` to everyone who has none of their own.
    ///
    /// `flag` is a key, or a [`Flag`](crate::Flag), which takes only a value of its own type.
    ///
    /// # Panics
    ///
    /// If a typed value cannot be written as JSON.
    #[track_caller]
    pub fn set<V>(&self, flag: &(impl FlagKey<V> + ?Sized), value: V) -> &Self {
        let (key, value) = flag.with_value(value);
        self.edit(key, |values| values.for_everyone = Some(cut_short(value)))
    }

    /// Gives `value` to any context that has the kinds and keys of `context`. If several such
    /// calls fit, the latest wins. Others get what [`set`](Self::set) gave, or else their default,
    /// with the reason `Fallthrough`.
    ///
    /// # Panics
    ///
    /// If a typed value cannot be written as JSON.
    #[track_caller]
    pub fn set_for<V>(
        &self,
        flag: &(impl FlagKey<V> + ?Sized),
        context: &Context,
        value: V,
    ) -> &Self {
        let (key, value) = flag.with_value(value);
        self.edit(key, |values| {
            values
                .for_contexts
                .insert(0, (context.clone(), cut_short(value)))
        })
    }

    /// Sets a flag in its wire format, for rules, rollouts and prerequisites.
    ///
    /// # Panics
    ///
    /// If `flag` cannot be decoded.
    #[track_caller]
    pub fn set_flag(&self, key: &str, flag: &Value) -> &Self {
        self.put(ItemKind::Flag, key, flag)
    }

    /// Sets a segment in its wire format.
    ///
    /// # Panics
    ///
    /// If `segment` cannot be decoded.
    #[track_caller]
    pub fn set_segment(&self, key: &str, segment: &Value) -> &Self {
        self.put(ItemKind::Segment, key, segment)
    }

    /// Removes a flag, so that reads give their default again.
    pub fn remove(&self, key: &str) -> &Self {
        let mut values = self.values.lock();
        values.remove(key);
        self.commit(|changes| changes.delete(ItemKind::Flag, key, 0))
    }

    /// Applies what a source [delivered](super::TestAttempt), so that a test can read those flags.
    pub fn apply(&self, changes: ChangeSet) -> &Self {
        let mut values = self.values.lock();
        if changes.is_full() {
            values.clear();
        }
        for (_, key, _) in changes.items().filter(|item| item.0 == ItemKind::Flag) {
            values.remove(key);
        }
        serve(self.client.reader().dataset(), changes);
        self
    }

    /// Every read of one flag so far, in order. Prerequisites and `all_flags` are not listed.
    pub fn reads(&self) -> Vec<FlagRead> {
        self.calls.reads.lock().clone()
    }

    /// Everything tracked so far, in order.
    pub fn tracked(&self) -> Vec<Tracked> {
        self.calls.tracked.lock().clone()
    }

    fn edit(&self, key: &str, edit: impl FnOnce(&mut Values)) -> &Self {
        let mut all = self.values.lock();
        let values = all.entry(key.to_owned()).or_default();
        edit(values);
        values.version += 1;
        self.commit(|changes| {
            changes.put(ItemKind::Flag, key, &values.to_flag());
            if let Some(Effect::Put(json)) = changes.changes.last_mut().map(|it| &mut it.effect) {
                json.falls_to_default = values.for_everyone.is_none();
            }
        })
    }

    #[track_caller]
    fn put(&self, kind: ItemKind, key: &str, item: &Value) -> &Self {
        assert!(
            nests_within(item, MAX_NESTING),
            "the {kind} {key:?} nests deeper than {MAX_NESTING} levels"
        );
        if let Some(cause) = Item::compile(kind, key, &item.to_string()).failure() {
            panic!("the {kind} {key:?} cannot be decoded: {cause}");
        }
        let mut values = self.values.lock();
        if kind == ItemKind::Flag {
            values.remove(key);
        }
        self.commit(|changes| changes.put(kind, key, item))
    }

    fn commit(&self, change: impl FnOnce(&mut ChangeSet)) -> &Self {
        let mut changes = ChangeSet::partial();
        change(&mut changes);
        serve(self.client.reader().dataset(), changes);
        self
    }
}

fn serve(dataset: &Dataset, changes: ChangeSet) {
    let supplier = Supplier::live("test", Family::Alone("test".into()));
    // Only a delta with nothing to build on is refused, and the first set is a full one.
    let _ = dataset.commit_now(changes, &supplier, Freshness::Live);
}

/// What `set` and `set_for` have said of one flag.
#[derive(Debug, Default)]
struct Values {
    for_everyone: Option<Value>,
    /// The latest first.
    for_contexts: Vec<(Context, Value)>,
    version: u64,
}

impl Values {
    fn to_flag(&self) -> Value {
        let rule = |(variation, (context, _)): (usize, &(Context, Value))| {
            let has_key = |kind| json!({"contextKind": kind, "attribute": "key", "op": "in", "values": [context.key(kind)]});
            json!({"variation": variation, "clauses": context.kinds().map(has_key).collect::<Value>()})
        };
        let values = self
            .for_contexts
            .iter()
            .map(|(_, value)| value)
            .chain(&self.for_everyone);
        let fallthrough = match self.for_everyone {
            Some(_) => json!({"variation": self.for_contexts.len()}),
            None => json!({}),
        };
        json!({
            "version": self.version,
            "on": true,
            "clientSide": true,
            "variations": values.collect::<Vec<_>>(),
            "rules": self.for_contexts.iter().enumerate().map(rule).collect::<Value>(),
            "fallthrough": fallthrough,
        })
    }
}

/// A read of one flag.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct FlagRead {
    /// The flag's key.
    pub key: String,
    /// Whom it was read for.
    pub context: Context,
    /// What the caller got, which may be its default.
    pub value: Value,
    /// Why.
    pub reason: Reason,
}

/// A call of [`Client::track`](crate::Client::track).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Tracked {
    /// The event's key.
    pub key: String,
    /// Whom it was about.
    pub context: Context,
    /// Its data, or null.
    pub data: Value,
    /// Its metric, if it had one.
    pub metric: Option<f64>,
}

/// The reads and `track` calls that the code under test has made.
#[derive(Debug, Default)]
pub(super) struct CallLog {
    pub(super) reads: Mutex<Vec<FlagRead>>,
    tracked: Mutex<Vec<Tracked>>,
}

impl Hook for CallLog {
    fn after_evaluation(&self, info: &EvaluationInfo<'_>, _: HookData, detail: &Detail<&Value>) {
        self.reads.lock().push(FlagRead {
            key: info.flag_key().to_owned(),
            context: info.context().clone(),
            value: detail.value.clone(),
            reason: detail.reason.clone(),
        });
    }

    fn after_track(&self, info: &TrackInfo<'_>) {
        self.tracked.lock().push(Tracked {
            key: info.key().to_owned(),
            context: info.context().clone(),
            data: info.data().clone(),
            metric: info.metric(),
        });
    }
}

/// Names a flag that can be set to a `V`: a key, which takes any JSON, or a [`Flag<V>`].
///
/// ```compile_fail,E0308
/// use flagkeel::{Flag, testing::TestFlags};
///
/// const PAGE_SIZE: Flag<u32> = Flag::new("page-size", || 20);
///
/// TestFlags::new().set(&PAGE_SIZE, "fifty"); // It takes only a `u32`.
/// ```
pub trait FlagKey<V> {
    /// The flag's key, and `value` as JSON.
    fn with_value(&self, value: V) -> (&str, Value);
}

impl<K: AsRef<str> + ?Sized, V: Into<Value>> FlagKey<V> for K {
    fn with_value(&self, value: V) -> (&str, Value) {
        (self.as_ref(), value.into())
    }
}

impl<V: Serialize> FlagKey<V> for Flag<V> {
    #[track_caller]
    fn with_value(&self, value: V) -> (&str, Value) {
        match serde_json::to_value(value) {
            Ok(value) => (self.key(), value),
            Err(cause) => panic!("the value for {self:?} cannot be written as JSON: {cause}"),
        }
    }
}
