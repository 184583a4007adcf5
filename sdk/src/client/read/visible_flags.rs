//! The flags that one kind of SDK may see, evaluated on its behalf.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::OptionFuture;

use super::all_flags::FlagState;
use super::{FlagResult, Reader};
use crate::context::Context;
use crate::eval::SharedResults;
use crate::model::{ItemKind, ItemText, Key, Mark, Snapshot};
use crate::stores::{Asker, Prefetched};

/// A kind of SDK, which decides the flags that it may see.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SdkKind {
    /// It sees flags with `clientSideAvailability.usingEnvironmentId`, or else with `clientSide`.
    Browser,
    /// It sees flags with `clientSideAvailability.usingMobileKey`, or with no such object.
    Mobile,
    /// It sees every flag.
    Server,
}

/// The flags that one kind of SDK may see, as of one moment. Clones are cheap.
///
/// An override is as visible as the flag beneath it. Evaluating runs no hooks and records no events.
///
/// ```
/// use flagkeel::{Context, SdkKind, testing::TestFlags};
///
/// let source = TestFlags::new();
/// let client = source.set("limit", 25).set("banner", "blue").client();
/// let mut flags = client.visible_flags(SdkKind::Browser);
/// assert_eq!(flags.catch_up(), ["banner", "limit"]);
///
/// source.set("limit", 50);
/// let changed = flags.catch_up();
/// let results = flags.only(&changed).for_context(&Context::user("u-17")?);
/// let mut json = Vec::new();
/// results.iter().for_each(|result| result.write_json(&mut json, false));
/// assert!(json.starts_with(br#"{"value":50,"#));
/// # Ok::<(), flagkeel::ContextError>(())
/// ```
#[derive(Clone, Debug)]
pub struct VisibleFlags {
    reader: Reader,
    pub(super) to: SdkKind,
    pub(super) snapshot: Arc<Snapshot>,
    /// Sorted by key.
    flags: Arc<[Listed]>,
}

#[derive(Clone, Debug)]
struct Listed {
    key: Key,
    version: u64,
    needs_lookup: bool,
}

/// [`VisibleFlags`] with a context to evaluate them for.
#[derive(Clone, Debug)]
pub struct VisibleResults {
    flags: VisibleFlags,
    context: Context,
    memberships: Option<Prefetched>,
}

impl VisibleFlags {
    pub(crate) fn new(reader: &Reader, to: SdkKind) -> Self {
        Self {
            reader: reader.clone(),
            to,
            snapshot: Arc::default(),
            flags: Arc::default(),
        }
    }

    /// Returns false until it has caught up with a client that has flags.
    pub fn is_valid(&self) -> bool {
        self.snapshot.has_data()
    }

    /// Tells whether there is nothing to catch up with.
    pub fn is_current(&self) -> bool {
        self.newer().is_none()
    }

    /// Moves on to the flags that the client has now.
    ///
    /// Returns, in order, the key of each visible flag whose result may have changed, and of each
    /// that is no longer visible. After a full transfer this decodes every flag, so it can be slow.
    pub fn catch_up(&mut self) -> Vec<String> {
        let Some(newer) = self.newer() else {
            return Vec::new();
        };
        let suspects = newer.flags_changed_since(&self.snapshot);
        self.snapshot = newer;
        let changes = suspects.iter().map(|key| (key.as_str(), self.listed(key)));
        let changes = BTreeMap::from_iter(
            changes.filter(|(key, now)| now.is_some() || self.find(key).is_some()),
        );
        if !changes.is_empty() {
            let kept = (self.flags.iter()).filter(|it| !changes.contains_key(it.key.as_str()));
            let mut flags = Vec::from_iter(kept.chain(changes.values().flatten()).cloned());
            flags.sort_by(|a, b| a.key.as_str().cmp(b.key.as_str()));
            self.flags = flags.into();
        }
        changes.into_keys().map(str::to_owned).collect()
    }

    /// Lists each flag's key and version, in the order of the keys. An override has the version of
    /// the flag beneath it.
    pub fn iter(&self) -> impl Iterator<Item = (&str, u64)> {
        self.flags.iter().map(|it| (it.key.as_str(), it.version))
    }

    /// Lists the flags that depend on the client's big segment store. Their results can change
    /// though [`catch_up`](Self::catch_up) finds nothing.
    pub fn needing_lookups(&self) -> impl Iterator<Item = &str> {
        let flags = self.flags.iter().filter(|it| it.needs_lookup);
        flags.map(|it| it.key.as_str())
    }

    /// Selects the flags that have one of these keys, so that no others are evaluated. To follow
    /// changes, catch up with the whole and select again.
    #[must_use]
    pub fn only(&self, keys: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let found = keys.into_iter().filter_map(|key| self.find(key.as_ref()));
        let sorted = BTreeMap::from_iter(found.map(|it| (it.key.as_str(), it)));
        Self {
            flags: sorted.into_values().cloned().collect(),
            ..self.clone()
        }
    }

    /// Like [`Client::for_context`](crate::Client::for_context).
    pub fn for_context(&self, context: &Context) -> VisibleResults {
        VisibleResults {
            flags: self.clone(),
            context: context.clone(),
            memberships: None,
        }
    }

    /// Like [`Client::for_context_async`](crate::Client::for_context_async). It asks the store only
    /// if one of these flags needs that. Lookups for browsers and phones have a cache of their own.
    pub async fn for_context_async(&self, context: &Context) -> VisibleResults {
        let store = self.reader.lookups().big_segments.as_ref();
        let store = store.filter(|_| self.needing_lookups().next().is_some());
        let asker = match self.to {
            SdkKind::Browser | SdkKind::Mobile => Asker::FrontEnd,
            SdkKind::Server => Asker::Server,
        };
        VisibleResults {
            memberships: OptionFuture::from(store.map(|it| it.memberships(asker, context))).await,
            ..self.for_context(context)
        }
    }

    pub(super) fn shows(&self, key: &Key) -> bool {
        let visibility = || self.snapshot.visibility(key);
        let real = || self.snapshot.contents.real_item(ItemKind::Flag, key);
        // A relay of an earlier release does not say that a file's flags are hidden.
        let is_unsaid = |it: ItemText<'_>| {
            Mark::of(it.json) == Some(Mark::File) && !it.json.contains("clientSideAvailability")
        };
        match self.to {
            SdkKind::Browser => visibility().browsers,
            SdkKind::Mobile => visibility().phones && real().is_some_and(|it| !is_unsaid(it)),
            SdkKind::Server => true,
        }
    }

    fn newer(&self) -> Option<Arc<Snapshot>> {
        let served = self.reader.dataset().load();
        let is_newer = served.has_data() && !Arc::ptr_eq(&served.snapshot, &self.snapshot);
        is_newer.then(|| Arc::clone(&served.snapshot))
    }

    fn find(&self, key: &str) -> Option<&Listed> {
        let found = self.flags.binary_search_by(|it| it.key.as_str().cmp(key));
        self.flags.get(found.ok()?)
    }

    fn listed(&self, key: &Key) -> Option<Listed> {
        let entry = self.snapshot.flag(key).filter(|_| self.shows(key))?;
        let has_store = self.reader.lookups().big_segments.is_some();
        Some(Listed {
            key: key.clone(),
            version: self.real_version(key).unwrap_or(entry.version),
            needs_lookup: has_store && self.snapshot.reaches_big_segment(key),
        })
    }

    fn real_version(&self, key: &Key) -> Option<u64> {
        let real = self.snapshot.contents.real_item(ItemKind::Flag, key)?;
        Some(real.version)
    }
}

impl VisibleResults {
    /// Evaluates each flag, in the order of the keys.
    pub fn iter(&self) -> impl Iterator<Item = FlagResult<'_>> {
        let (flags, memberships) = (&self.flags, self.memberships.as_ref());
        let scope = (flags.reader).scope(&flags.snapshot, &self.context, memberships);
        let mut shared = SharedResults::default();
        flags.flags.iter().filter_map(move |listed| {
            let entry = flags.snapshot.flag(&listed.key)?;
            Some(FlagResult {
                among: flags,
                entry,
                version: listed.version,
                state: FlagState::of(scope, entry, &mut shared),
            })
        })
    }
}
