//! Flags for the application's own tests.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::client::{Client, Hook, TrackInfo};
use crate::context::{Context, MAX_NESTING, cut_short, nests_within};
use crate::dataset::{Dataset, Family, Freshness, Supplier};
use crate::model::{ChangeSet, Item, ItemKind};

/// Flags that a test sets, behind a real [`Client`]. It needs no runtime, key or network, and
/// starts no thread.
///
/// ```
/// use flagkeel::testing::TestFlags;
/// use flagkeel::{Context, CustomEvent};
///
/// let (ada, bob) = (Context::user("ada")?, Context::user("bob")?);
/// let flags = TestFlags::new();
/// let client = flags.client(); // give this to the code under test
///
/// flags.set("new-checkout", false).set_for("new-checkout", &ada, true);
/// assert!(client.variation("new-checkout", &ada, false));
/// assert!(!client.variation("new-checkout", &bob, true));
///
/// client.track(CustomEvent::new("purchase").metric(19.5), &ada);
/// let tracked = flags.tracked();
/// assert_eq!((&*tracked[0].key, tracked[0].metric), ("purchase", Some(19.5)));
/// # Ok::<(), flagkeel::ContextError>(())
/// ```
#[derive(Debug)]
pub struct TestFlags {
    client: Client,
    /// Also keeps to the dataset's rule of one writer at a time.
    values: Mutex<HashMap<String, Values>>,
    tracked: TrackLog,
}

/// A call of [`Client::track`].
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

impl Default for TestFlags {
    fn default() -> Self {
        let tracked = TrackLog::default();
        let dataset = Dataset::detached();
        serve(&dataset, ChangeSet::full());
        Self {
            client: Client::detached(dataset, Arc::new(tracked.clone())),
            values: Mutex::default(),
            tracked,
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
    pub fn set(&self, key: &str, value: impl Into<Value>) -> &Self {
        self.edit(key, |values| {
            values.for_everyone = Some(cut_short(value.into()))
        })
    }

    /// Gives `value` to any context that has the kinds and keys of `context`. If several such
    /// calls fit, the latest wins. Others get what [`set`](Self::set) gave, or else their default.
    pub fn set_for(&self, key: &str, context: &Context, value: impl Into<Value>) -> &Self {
        self.edit(key, |values| {
            values
                .for_contexts
                .insert(0, (context.clone(), cut_short(value.into())))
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

    /// Everything tracked so far, in order.
    pub fn tracked(&self) -> Vec<Tracked> {
        self.tracked.0.lock().clone()
    }

    fn edit(&self, key: &str, edit: impl FnOnce(&mut Values)) -> &Self {
        let mut all = self.values.lock();
        let values = all.entry(key.to_owned()).or_default();
        edit(values);
        values.version += 1;
        self.commit(|changes| changes.put(ItemKind::Flag, key, &values.to_flag()))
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
        // With no value for everyone, the fallthrough names no variation, and so gives the default.
        json!({
            "version": self.version,
            "on": true,
            "clientSide": true,
            "variations": values.collect::<Vec<_>>(),
            "rules": self.for_contexts.iter().enumerate().map(rule).collect::<Value>(),
            "fallthrough": {"variation": self.for_contexts.len()},
        })
    }
}

#[derive(Clone, Debug, Default)]
struct TrackLog(Arc<Mutex<Vec<Tracked>>>);

impl Hook for TrackLog {
    fn after_track(&self, info: &TrackInfo<'_>) {
        self.0.lock().push(Tracked {
            key: info.key().to_owned(),
            context: info.context().clone(),
            data: info.data().clone(),
            metric: info.metric(),
        });
    }
}
