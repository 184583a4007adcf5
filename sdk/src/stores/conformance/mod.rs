//! The rules that every [`FlagStore`] must keep, as a suite that anyone can run on their own.

mod item_rules;
mod record_rules;

use std::collections::BTreeMap;
use std::error::Error;
use std::fmt::{self, Debug};

use futures_util::future::BoxFuture;
use serde_json::json;

use super::worker::{BULK_LIMIT, guarded};
use super::{FlagStore, StoreError, StoredItem, Swap};
use crate::model::ItemKind;

/// How many writers race.
const RACING_WRITERS: u64 = 6;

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
    checks.extend(record_rules::probe_checks(store));
    run(checks).await
}

async fn run(checks: Vec<Check<'_>>) -> Result<(), ConformanceError> {
    let mut broken = Vec::new();
    for (rule, check) in checks {
        if let Err(error) = guarded(BULK_LIMIT, check).await {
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

fn flag(key: &str, version: u64) -> StoredItem {
    StoredItem {
        kind: ItemKind::Flag,
        key: key.to_owned(),
        json: json!({"key": key, "version": version}).to_string(),
    }
}

fn segment(key: &str, version: u64) -> StoredItem {
    StoredItem {
        kind: ItemKind::Segment,
        ..flag(key, version)
    }
}

/// `item`, with one more member.
fn with(mut item: StoredItem, member: &str) -> StoredItem {
    item.json.insert_str(1, &format!("{member},"));
    item
}

fn tombstone(item: StoredItem) -> StoredItem {
    with(item, r#""deleted":true"#)
}

/// The swap of `held` for `new`.
fn swap(held: &StoredItem, new: Option<&StoredItem>) -> Swap {
    Swap {
        kind: held.kind,
        key: held.key.clone(),
        held: Some(held.json.clone()),
        json: new.map(|item| item.json.clone()),
    }
}

fn expect<T: PartialEq + Debug>(what: &str, got: T, expected: T) -> CheckResult {
    if got == expected {
        return Ok(());
    }
    let [got, expected] = [got, expected].map(|value| format!("{value:?}"));
    Err(format!("{what} gave {got:.200}, and should give {expected:.200}").into())
}

/// Checks that `get_all` gives exactly these items.
async fn expect_all(store: &impl FlagStore, items: &[StoredItem]) -> CheckResult {
    let all = store.get_all().await?;
    let mut rest = BTreeMap::from_iter(all.iter().map(|it| ((it.kind, &it.key), &it.json)));
    for StoredItem { kind, key, json } in items {
        let what = format!("for the {kind} `{key}`, `get_all`");
        expect(&what, rest.remove(&(*kind, key)), Some(json))?;
    }
    if let Some(((kind, key), _)) = rest.first_key_value() {
        return Err(format!("`get_all` gave the {kind} `{key}`, which should not be there").into());
    }
    expect("counting `get_all`'s items", all.len(), items.len())
}

/// The same, and that `get` gives each.
async fn expect_each(store: &impl FlagStore, items: &[StoredItem]) -> CheckResult {
    for StoredItem { kind, key, json } in items {
        let what = format!("for the {kind} `{key}`, `get`");
        expect(&what, store.get(*kind, key).await?.as_ref(), Some(json))?;
    }
    expect_all(store, items).await
}
