//! The rules that every [`FlagStore`] must keep, as a suite that anyone can run on their own.

mod item_rules;
mod probe_rules;
mod record_rules;
mod samples;

use std::error::Error;
use std::fmt;

use futures_util::future::BoxFuture;

use super::worker::{BULK_LIMIT, guarded};
use super::{FlagStore, StoreError};

type CheckResult = Result<(), StoreError>;
type Check<'a> = (&'static str, BoxFuture<'a, CheckResult>);

/// Tries a store against every rule that the SDK relies on. Call it from a test, on tokio.
///
/// The store must be new and empty, as under a fresh prefix. One that holds anything is refused and
/// left as it was. The suite writes about 2 MB, and leaves some of it behind.
///
/// ```no_run
/// # async fn test(store: impl flagkeel::stores::FlagStore) {
/// flagkeel::stores::check_flag_store(&store).await.unwrap();
/// # }
/// ```
///
/// # Errors
///
/// If the store breaks any rule. A call that fails, panics or hangs breaks the rule that made it.
pub async fn check_flag_store(store: &impl FlagStore) -> Result<(), ConformanceError> {
    let is_empty = Box::pin(item_rules::starts_empty(store));
    run(vec![("a new store is empty and not initialized", is_empty)]).await?;
    let mut checks = item_rules::checks(store);
    checks.extend(record_rules::checks(store));
    checks.extend(probe_rules::checks(store));
    run(checks).await
}

async fn run(checks: Vec<Check<'_>>) -> Result<(), ConformanceError> {
    let mut broken = Vec::new();
    for (rule, trial) in checks {
        if let Err(error) = guarded(BULK_LIMIT, trial).await {
            let evidence = error.to_string();
            broken.push(BrokenRule { rule, evidence });
        }
    }
    match broken.is_empty() {
        true => Ok(()),
        false => Err(ConformanceError { broken }),
    }
}

/// The report of [`check_flag_store`] on a store that breaks its rules.
#[derive(Clone)]
pub struct ConformanceError {
    broken: Vec<BrokenRule>,
}

/// A rule that a store did not keep.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BrokenRule {
    /// What a store must do.
    pub rule: &'static str,
    /// What this one did.
    pub evidence: String,
}

impl ConformanceError {
    /// Each broken rule, in the order that they were tried.
    pub fn broken_rules(&self) -> &[BrokenRule] {
        &self.broken
    }
}

impl fmt::Display for ConformanceError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the store breaks these rules:")?;
        let mut broken = self.broken.iter();
        broken.try_for_each(|it| write!(f, "\n- {}: {}", it.rule, it.evidence))
    }
}

/// The same as `Display`, since `unwrap` and a test's `?` print this.
impl fmt::Debug for ConformanceError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Error for ConformanceError {}
