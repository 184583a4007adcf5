//! Items for the suite to write, and checks of what a store then holds.

use std::collections::BTreeMap;
use std::fmt::Debug;

use serde_json::json;

use super::CheckResult;
use crate::model::ItemKind;
use crate::stores::{FlagStore, StoredItem, Swap};

/// How many writers race.
pub(super) const RACING_WRITERS: u64 = 6;

pub(super) fn flag(key: &str, version: u64) -> StoredItem {
    StoredItem {
        kind: ItemKind::Flag,
        key: key.to_owned(),
        json: json!({"key": key, "version": version}).to_string(),
    }
}

pub(super) fn segment(key: &str, version: u64) -> StoredItem {
    StoredItem {
        kind: ItemKind::Segment,
        ..flag(key, version)
    }
}

/// `item`, with one more member.
pub(super) fn with(mut item: StoredItem, member: &str) -> StoredItem {
    item.json.insert_str(1, &format!("{member},"));
    item
}

pub(super) fn tombstone(item: StoredItem) -> StoredItem {
    with(item, r#""deleted":true"#)
}

/// The swap of `held` for `new`.
pub(super) fn swap(held: &StoredItem, new: Option<&StoredItem>) -> Swap {
    Swap {
        kind: held.kind,
        key: held.key.clone(),
        held: Some(held.json.clone()),
        json: new.map(|item| item.json.clone()),
    }
}

pub(super) fn expect<T: PartialEq + Debug>(what: &str, got: T, expected: T) -> CheckResult {
    if got == expected {
        return Ok(());
    }
    let [got, expected] = [got, expected].map(|value| format!("{value:?}"));
    Err(format!("{what} gave {got:.200}, and should give {expected:.200}").into())
}

/// Checks that `get_all` gives exactly these items.
pub(super) async fn expect_all(store: &impl FlagStore, items: &[StoredItem]) -> CheckResult {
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
pub(super) async fn expect_each(store: &impl FlagStore, items: &[StoredItem]) -> CheckResult {
    for StoredItem { kind, key, json } in items {
        let what = format!("for the {kind} `{key}`, `get`");
        expect(&what, store.get(*kind, key).await?.as_ref(), Some(json))?;
    }
    expect_all(store, items).await
}
