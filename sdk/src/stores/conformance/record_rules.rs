//! The rules for the survey and the record, which hold only if a store keeps one.

use futures_util::future::try_join_all;

use super::samples::{RACING_WRITERS, expect, expect_all, flag, segment, tombstone};
use super::{Check, CheckResult};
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
    trial: impl Future<Output = CheckResult>,
) -> CheckResult {
    match store.survey().await? {
        Some(_) => trial.await,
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
