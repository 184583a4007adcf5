//! Counts the reads that failed and gave their default, and warns once of each mistake behind them.
//! It also warns of a value whose fraction is cut off.
//!
//! A mistake is made on every request, so noting a known one takes no lock and allocates nothing.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use arc_swap::ArcSwap;
use crossbeam_utils::CachePadded;
use foldhash::HashSet;
use foldhash::quality::FixedState;
use thread_local::ThreadLocal;

use crate::eval::{EvalError, FlagEntry};
use crate::logging::{self, LogThrottle};
use crate::model::Snapshot;

/// How many mistakes of one sort get a line each. Any more share one line a minute.
const MAX_REMEMBERED: usize = 1000;
const MAX_KEY_LOGGED: usize = 256;
/// How much of a flag's text tells it from an edit that has kept its version and length.
const MAX_TEXT_COMPARED: usize = 4096;

#[derive(Debug, Default)]
pub(crate) struct Defaults {
    /// By error. Each thread has its own.
    counts: ThreadLocal<CachePadded<[AtomicU64; 5]>>,
    /// Keys can come from anywhere, so they are kept where they cannot crowd out the rest.
    unknown: Mistakes,
    unusable: Mistakes,
    cut: Mistakes,
}

impl Defaults {
    /// `cause` is called only for a warning.
    pub(super) fn note(
        &self,
        key: &str,
        flag: Option<&FlagEntry>,
        error: EvalError,
        cause: impl FnOnce() -> Option<Arc<str>>,
    ) {
        self.counts.get_or_default()[error as usize].fetch_add(1, Relaxed);
        let mistakes = match error {
            EvalError::FlagNotFound => &self.unknown,
            EvalError::WrongType | EvalError::MalformedFlag => &self.unusable,
            // The fault is not this flag's, and the status tells of it.
            EvalError::ClientNotReady | EvalError::StoreError => {
                return logging::debug!(?key, %error, "a flag gave its default");
            }
        };
        if let Some(times) = mistakes.count(identity(key, flag, error)) {
            let key = &key[..key.floor_char_boundary(MAX_KEY_LOGGED)];
            let (version, cause) = (flag.map(|flag| flag.version), cause());
            let (cause, times) = (cause.as_deref(), Some(times).filter(|times| *times > 1));
            logging::warn!(
                ?key,
                version,
                cause,
                times,
                "a flag gives its default: {error}"
            );
        }
    }

    /// Notes that a read as an integer has cut the fraction off `value`.
    #[cold]
    pub(super) fn note_cut(&self, snapshot: &Snapshot, key: &str, value: f64) {
        let flag = snapshot.find_flag(key);
        if let Some(times) = self.cut.count(identity(key, flag, EvalError::WrongType)) {
            let key = &key[..key.floor_char_boundary(MAX_KEY_LOGGED)];
            let version = flag.map(|flag| flag.version);
            let times = Some(times).filter(|times| *times > 1);
            logging::warn!(
                ?key,
                version,
                value,
                times,
                "a flag's value has a fraction, which is cut off to fit an integer"
            );
        }
    }

    /// How many reads have given their default for this error.
    #[cfg(any(test, feature = "metrics"))]
    pub(crate) fn count(&self, error: EvalError) -> u64 {
        let counts = self.counts.iter();
        counts.map(|each| each[error as usize].load(Relaxed)).sum()
    }
}

/// A flag file or an override can change a flag and leave its version, so the text counts too.
fn identity(key: &str, flag: Option<&FlagEntry>, error: EvalError) -> u64 {
    let revision = flag.map(|flag| {
        let text = flag.text().json.as_bytes();
        let start = &text[..text.len().min(MAX_TEXT_COMPARED)];
        (flag.version, text.len(), start)
    });
    FixedState::default().hash_one((key, error, revision))
}

#[derive(Debug, Default)]
struct Mistakes {
    logged: ArcSwap<HashSet<u64>>,
    beyond_the_limit: LogThrottle,
}

impl Mistakes {
    /// If a line is due, returns how many reads it stands for.
    fn count(&self, mistake: u64) -> Option<u64> {
        let logged = self.logged.load();
        if logged.contains(&mistake) {
            return None;
        }
        if logged.len() >= MAX_REMEMBERED {
            return self.beyond_the_limit.count(Instant::now());
        }
        let add = |logged: &Arc<HashSet<u64>>| {
            HashSet::from_iter(logged.iter().copied().chain([mistake]))
        };
        (!self.logged.rcu(add).contains(&mistake)).then_some(1)
    }
}
