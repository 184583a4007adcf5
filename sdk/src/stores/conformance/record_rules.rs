//! The rules for the survey, the record, the probe and its revision. Each holds only for a store
//! that has them.

use futures_util::future::{try_join, try_join_all};

use super::{
    Check, CheckResult, RACING_WRITERS, expect, expect_all, flag, segment, swap, tombstone, with,
};
use crate::stores::{FlagStore, ItemCounts, StoreError};

const LONGEST_RECORD: usize = 32 * 1024;

pub(super) fn checks(store: &impl FlagStore) -> Vec<Check<'_>> {
    vec![
        (
            "`survey` agrees with the items",
            Box::pin(if_surveyed(store, surveys(store))),
        ),
        (
            "`swap_record` sets the record only if it is still the one that was read",
            Box::pin(if_surveyed(store, swaps_records(store))),
        ),
        (
            "of swaps of the record at the same time, one is made",
            Box::pin(if_surveyed(store, settles_records(store))),
        ),
        (
            "the record is no item, and outlasts `replace_all`",
            Box::pin(if_surveyed(store, keeps_the_record(store))),
        ),
    ]
}

async fn if_surveyed(
    store: &impl FlagStore,
    check: impl Future<Output = CheckResult>,
) -> CheckResult {
    match store.survey().await? {
        Some(_) => check.await,
        None => Ok(()),
    }
}

async fn surveys(store: &impl FlagStore) -> CheckResult {
    let items = [flag("a", 1), tombstone(flag("b", 1)), segment("a", 1)];
    store.replace_all(&items).await?;
    let survey = store.survey().await?.unwrap_or_default();
    expect("its `is_initialized`", survey.is_initialized, true)?;
    let (flags, segments) = (2, 1);
    let counts = survey.counts.map(|_| ItemCounts { flags, segments });
    expect("its `counts`", survey.counts, counts)
}

async fn swaps_records(store: &impl FlagStore) -> CheckResult {
    let mut held = record(store).await?;
    for new in [" first\n".to_owned(), "é".repeat(LONGEST_RECORD / 2)] {
        let was_set = store.swap_record(Some("another"), &new).await?;
        expect("after a change, `swap_record`", was_set, false)?;
        let was_set = store.swap_record(held.as_deref(), &new).await?;
        expect("`swap_record`", was_set, true)?;
        let was_set = store.swap_record(None, "another").await?;
        expect("expecting no record, `swap_record`", was_set, false)?;
        held = Some(new);
        expect("`survey`", &record(store).await?, &held)?;
    }
    Ok(())
}

async fn settles_records(store: &impl FlagStore) -> CheckResult {
    let held = record(store).await?;
    let offers: Vec<_> = (0..RACING_WRITERS).map(|n| format!("rival {n}")).collect();
    let swaps = offers
        .iter()
        .map(|new| store.swap_record(held.as_deref(), new));
    let outcomes = try_join_all(swaps).await?.into_iter().zip(offers);
    let winners = Vec::from_iter(outcomes.filter_map(|(was_set, new)| was_set.then_some(new)));
    expect("counting those that returned true", winners.len(), 1)?;
    expect("`survey`", record(store).await?.as_ref(), winners.first())
}

async fn keeps_the_record(store: &impl FlagStore) -> CheckResult {
    store.replace_all(&[]).await?;
    let held = record(store).await?;
    store.swap_record(held.as_deref(), "kept").await?;
    expect_all(store, &[]).await?;
    store.replace_all(&[flag("a", 1)]).await?;
    expect("`survey`", record(store).await?.as_deref(), Some("kept"))
}

async fn record(store: &impl FlagStore) -> Result<Option<String>, StoreError> {
    Ok(store.survey().await?.and_then(|survey| survey.record))
}

pub(super) fn probe_checks(store: &impl FlagStore) -> Vec<Check<'_>> {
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
