//! The rules for a probe, and for its revision if the store gives one.

use futures_util::future::try_join;

use super::samples::{expect, flag, segment, swap, tombstone, with};
use super::{Check, CheckResult};
use crate::stores::{FlagStore, StoreError};

pub(super) fn checks(store: &impl FlagStore) -> Vec<Check<'_>> {
    vec![
        ("`probe` agrees with `survey`", Box::pin(agrees(store))),
        (
            "the revision changes with every write of an item",
            Box::pin(follows_writes(store)),
        ),
        (
            "the revision stays while no item is written",
            Box::pin(rests(store)),
        ),
    ]
}

async fn agrees(store: &impl FlagStore) -> CheckResult {
    store.replace_all(&[flag("a", 1)]).await?;
    let probed = store.probe().await?.map(|probe| probe.survey);
    expect("`probe`", probed, store.survey().await?)
}

async fn follows_writes(store: &impl FlagStore) -> CheckResult {
    let (first, same_version) = (flag("a", 1), with(flag("a", 1), r#""on":true"#));
    let old = [first.clone(), segment("a", 1)];
    store.replace_all(&old).await?;
    let mut seen = Vec::from_iter(revision(store).await?);
    let mut expect_new = |write: &str, revision: Option<u64>| -> CheckResult {
        if revision.is_some_and(|revision| seen.contains(&revision)) {
            return Err(format!("after {write}, `probe` gave a revision from before it").into());
        }
        seen.extend(revision);
        Ok(())
    };
    store.swap(&[swap(&first, Some(&same_version))]).await?;
    expect_new("`swap`", revision(store).await?)?;
    store.upsert(&[flag("a", 2)]).await?;
    expect_new("`upsert` of a flag", revision(store).await?)?;
    store.upsert(&[tombstone(segment("a", 2))]).await?;
    expect_new("`upsert` of a segment", revision(store).await?)?;
    store.swap(&[swap(&flag("a", 2), None)]).await?;
    expect_new("a removal", revision(store).await?)?;
    store.replace_all(&old).await?;
    // A reader and a writer may probe through one value, and each must learn of the write.
    let (one, other) = try_join(revision(store), revision(store)).await?;
    expect_new("`replace_all`", one)?;
    expect_new("`replace_all`", other.filter(|_| other != one))
}

async fn rests(store: &impl FlagStore) -> CheckResult {
    store.replace_all(&[flag("a", 1)]).await?;
    let Some(before) = store.probe().await? else {
        return Ok(());
    };
    store.get_all().await?;
    let held = before.survey.record.as_deref();
    store.swap_record(held, "probed").await?;
    let what = "after `get_all` and `swap_record`, `probe`";
    expect(what, revision(store).await?, before.revision)
}

async fn revision(store: &impl FlagStore) -> Result<Option<u64>, StoreError> {
    Ok(store.probe().await?.and_then(|probe| probe.revision))
}
