//! What is held under a key: the text as received and, once it has been read, what it compiles to.

use std::error::Error;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Once, OnceLock};

use super::fast_path::FastPath;
use super::pattern::PatternCompiler;
use super::shared_text::SharedText;
use super::{CompiledFlag, ItemJson, ItemKind, Key, Scanner, Segment, Visibility, item_hash};
use crate::logging;

/// A decoding error can quote a value of any length.
const MAX_CAUSE_CHARS: usize = 200;
/// A larger item would hold up the read that compiled it for milliseconds, so it is compiled on
/// arrival.
pub(super) const MAX_LAZY_BYTES: usize = 256 << 10;

pub(crate) type DecodeError = Box<dyn Error>;

/// A flag or a segment.
pub(crate) trait Definition: Sized {
    const KIND: ItemKind;

    /// See [`ItemJson::falls_to_default`].
    fn fall_through_to_default(&mut self) {}

    fn decode(key: &str, json: &str, patterns: PatternCompiler) -> Result<Self, DecodeError>;

    fn fast_path(&self) -> FastPath {
        FastPath::default()
    }

    fn visibility(&self) -> Visibility {
        Visibility::default()
    }

    /// The flags and segments that evaluating this one may look up, with repeats.
    fn references(&self) -> impl Iterator<Item = (ItemKind, &Key)>;
}

/// One version of a flag or segment. A process reads few of an environment's flags, so each is
/// compiled at its first read.
#[derive(Debug)]
// What a read needs comes first, so that it shares a line of the processor's cache.
#[repr(C)]
pub(crate) struct Entry<T> {
    pub(crate) key: Key,
    compiled: OnceLock<Compiled<T>>,
    is_deleted: bool,
    falls_to_default: bool,
    pub(crate) version: u64,
    /// As received, for the cache file, a store and the feed of updates.
    pub(crate) json: SharedText,
    /// There is no diagnosis for an item that is sound and refers to nothing, as most do.
    checked: OnceLock<(Option<Arc<Diagnosis>>, Visibility)>,
    /// Its [`item_hash`](fn@item_hash), or 0 until that is asked for.
    hash: AtomicU64,
}

/// There is no definition for a tombstone, or an item that cannot be decoded.
type Compiled<T> = (Option<Arc<T>>, FastPath);

/// What is kept of a check of an item.
#[derive(Debug)]
enum Diagnosis {
    References(Box<[(ItemKind, Key)]>),
    Undecodable { cause: Box<str>, logged: Once },
}

impl<T: Definition> Entry<T> {
    pub(super) fn new(key: Key, json: ItemJson) -> Self {
        Self {
            key,
            version: json.version,
            is_deleted: json.is_deleted,
            falls_to_default: json.falls_to_default,
            json: json.text,
            compiled: OnceLock::new(),
            checked: OnceLock::new(),
            hash: AtomicU64::new(0),
        }
    }

    /// An entry that is compiled at once.
    pub(crate) fn compile(key: &str, json: &str) -> Self {
        let entry = Self::new(Key::new(key), Box::<str>::from(json).into());
        entry.compile_ahead();
        entry
    }

    /// Compiles it, and its cheap patterns too, so that no read will have to.
    pub(super) fn compile_ahead(&self) {
        if !self.is_compiled() {
            self.compile_with(PatternCompiler::new());
        }
    }

    /// `None` for a tombstone, or an item that cannot be decoded.
    #[inline]
    pub(crate) fn live(&self) -> Option<&T> {
        self.compiled().0.as_deref()
    }

    #[inline(always)]
    pub(crate) fn fast_path(&self) -> FastPath {
        self.compiled().1
    }

    /// Why the item cannot be decoded, if it cannot.
    pub(crate) fn failure(&self) -> Option<&str> {
        match self.diagnosis()? {
            Diagnosis::Undecodable { cause, .. } => Some(cause),
            Diagnosis::References(_) => None,
        }
    }

    /// Logs that the item cannot be decoded, unless it can or that has been done.
    pub(super) fn log_failure(&self) {
        if let Some(Diagnosis::Undecodable { cause, logged }) = self.diagnosis() {
            let mut is_first = false;
            logged.call_once(|| is_first = true);
            if is_first {
                logging::error!(
                    kind = %T::KIND,
                    key = ?self.key,
                    ?cause,
                    "an item cannot be decoded; flags that reach it give their default"
                );
            }
        }
    }

    pub(crate) fn references(&self) -> impl Iterator<Item = (ItemKind, &Key)> {
        let references = match self.diagnosis() {
            Some(Diagnosis::References(references)) => &references[..],
            _ => &[],
        };
        references.iter().map(|(kind, key)| (*kind, key))
    }

    pub(crate) fn text(&self) -> ItemText<'_> {
        ItemText {
            kind: T::KIND,
            key: self.key.as_str(),
            version: self.version,
            json: &self.json,
            is_deleted: self.is_deleted,
        }
    }

    /// Its [`item_hash`](fn@item_hash), or 0 for a tombstone. Working that out, which is done once, takes the
    /// length of its text from `budget`. Returns `None` if that is too little.
    pub(super) fn hash(&self, budget: &mut usize) -> Option<u64> {
        if !self.is_deleted && self.hash.load(Relaxed) == 0 {
            *budget = budget.checked_sub(self.json.len())?;
            self.hash.store(item_hash(self.text()), Relaxed);
        }
        Some(self.hash.load(Relaxed))
    }

    #[inline(always)]
    fn compiled(&self) -> &Compiled<T> {
        self.compiled.get().unwrap_or_else(|| self.compile_now())
    }

    /// A read builds only the patterns that it reaches.
    #[cold]
    fn compile_now(&self) -> &Compiled<T> {
        self.compile_with(PatternCompiler::checking())
    }

    /// Threads that get here together each do the work, so that none waits for another.
    fn compile_with(&self, patterns: PatternCompiler) -> &Compiled<T> {
        let definition = self.decode(patterns).map(Arc::new);
        let fast_path = definition.as_deref().map(T::fast_path).unwrap_or_default();
        self.compiled.get_or_init(|| (definition, fast_path))
    }

    /// Nobody sees a tombstone, or an item that cannot be decoded. Asking keeps nothing compiled.
    pub(super) fn visibility(&self) -> Visibility {
        self.checked().map(|(_, it)| *it).unwrap_or_default()
    }

    fn diagnosis(&self) -> Option<&Diagnosis> {
        self.checked()?.0.as_deref()
    }

    fn checked(&self) -> Option<&(Option<Arc<Diagnosis>>, Visibility)> {
        if self.checked.get().is_none() {
            self.decode(PatternCompiler::checking());
        }
        self.checked.get()
    }

    /// Notes the result of the check too.
    fn decode(&self, patterns: PatternCompiler) -> Option<T> {
        let decoded = (!self.is_deleted).then(|| {
            // Serde would also take a list for a struct.
            if !self.json.trim_start().starts_with('{') {
                return Err(format!("a {} must be a JSON object", T::KIND).into());
            }
            if let Some(cause) = self.text().cause_of_stand_in() {
                return Err(cause.into());
            }
            let mut definition = T::decode(self.key.as_str(), &self.json, patterns)?;
            if self.falls_to_default {
                definition.fall_through_to_default();
            }
            Ok(definition)
        });
        if self.checked.get().is_none() {
            let diagnosis = decoded.as_ref().and_then(Diagnosis::of).map(Arc::new);
            let visibility = decoded.iter().flatten().map(T::visibility).next();
            (self.checked).get_or_init(|| (diagnosis, visibility.unwrap_or_default()));
        }
        decoded?.ok()
    }
}

impl<T> Entry<T> {
    #[inline]
    pub(crate) fn is_deleted(&self) -> bool {
        self.is_deleted
    }

    /// Whether a read has reached it.
    pub(super) fn is_compiled(&self) -> bool {
        self.compiled.get().is_some()
    }

    /// The same entry, with a copy of its text in place of a part of a transfer.
    pub(super) fn with_own_text(&self) -> Self {
        Self {
            key: self.key.clone(),
            json: self.json.clone().into_own(),
            compiled: self.compiled.clone(),
            checked: self.checked.clone(),
            hash: self.hash.load(Relaxed).into(),
            ..*self
        }
    }
}

impl Diagnosis {
    fn of<T: Definition>(decoded: &Result<T, DecodeError>) -> Option<Self> {
        match decoded {
            Ok(definition) => {
                let references = definition.references();
                let owned: Box<[_]> = references.map(|(kind, key)| (kind, key.clone())).collect();
                (!owned.is_empty()).then_some(Self::References(owned))
            }
            Err(failure) => Some(Self::Undecodable {
                cause: failure.to_string().chars().take(MAX_CAUSE_CHARS).collect(),
                logged: Once::new(),
            }),
        }
    }
}

/// An entry of either kind, without what it compiled to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ItemText<'a> {
    pub(crate) kind: ItemKind,
    pub(crate) key: &'a str,
    pub(crate) version: u64,
    pub(crate) json: &'a str,
    pub(crate) is_deleted: bool,
}

impl<'a> ItemText<'a> {
    /// A deletion that has no text.
    pub(crate) fn deletion(kind: ItemKind, key: &'a str, version: u64) -> Self {
        Self {
            kind,
            key,
            version,
            json: "",
            is_deleted: true,
        }
    }

    /// `None` if `json` is not a JSON object.
    pub(crate) fn parse(kind: ItemKind, key: &'a str, json: &'a str) -> Option<Self> {
        let mut scanner = Scanner::copying(json);
        let header = scanner
            .is_at_object()
            .then(|| scanner.whole(Scanner::header));
        let (version, is_deleted) = header?.ok()?;
        Some(Self {
            kind,
            key,
            version,
            json,
            is_deleted,
        })
    }

    /// The same for a store's text. Some SDKs write `null` there for a tombstone.
    pub(crate) fn stored(kind: ItemKind, key: &'a str, json: &'a str) -> Option<Self> {
        match json.trim() {
            "null" => Some(Self::deletion(kind, key, 0)),
            _ => Self::parse(kind, key, json),
        }
    }

    /// `None` if it has none, or an empty one.
    pub(crate) fn salt(&self) -> Option<String> {
        let salt: String = serde_json::from_str(self.member("salt")?).ok()?;
        Some(salt).filter(|salt| !salt.is_empty())
    }

    /// The text of one member, whatever the others hold. Of a repeated member, the last counts.
    pub(super) fn member(&self, wanted: &str) -> Option<&'a str> {
        let mut found = None;
        let read = Scanner::copying(self.json).object(|scanner, name| {
            let value = scanner.raw()?;
            found = (name == wanted).then_some(value).or(found);
            Ok(())
        });
        read.ok().and(found)
    }
}

impl<T> AsRef<Key> for Entry<T> {
    fn as_ref(&self) -> &Key {
        &self.key
    }
}

/// An entry of either kind. Clones share it.
#[derive(Clone, Debug)]
pub(crate) enum Item {
    Flag(Arc<Entry<CompiledFlag>>),
    Segment(Arc<Entry<Segment>>),
}

impl Item {
    pub(crate) fn compile(kind: ItemKind, key: &str, json: &str) -> Self {
        match kind {
            ItemKind::Flag => Self::Flag(Arc::new(Entry::compile(key, json))),
            ItemKind::Segment => Self::Segment(Arc::new(Entry::compile(key, json))),
        }
    }

    pub(crate) fn text(&self) -> ItemText<'_> {
        match self {
            Self::Flag(flag) => flag.text(),
            Self::Segment(segment) => segment.text(),
        }
    }

    /// Why the item could not be decoded, if it could not.
    pub(crate) fn failure(&self) -> Option<&str> {
        match self {
            Self::Flag(flag) => flag.failure(),
            Self::Segment(segment) => segment.failure(),
        }
    }

    /// The flags and segments that this item refers to directly, with repeats.
    #[cfg(test)]
    pub(crate) fn references(&self) -> Vec<(ItemKind, &Key)> {
        match self {
            Self::Flag(flag) => flag.references().collect(),
            Self::Segment(segment) => segment.references().collect(),
        }
    }
}
