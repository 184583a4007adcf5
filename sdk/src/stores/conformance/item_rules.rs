//! The rules for flags and segments. Each but the first two begins by replacing every item.

use std::slice;

use futures_util::future::try_join_all;
use tokio::task::yield_now;

use super::{
    Check, CheckResult, RACING_WRITERS, expect, expect_all, expect_each, flag, segment, swap,
    tombstone, with,
};
use crate::model::ItemKind::{Flag, Segment};
use crate::stores::{FlagStore, Swap};

pub(super) fn checks(store: &impl FlagStore) -> Vec<Check<'_>> {
    vec![
        (
            "only `replace_all` initializes a store, even with no items",
            Box::pin(initializes(store)),
        ),
        (
            "`replace_all` leaves just its items, whatever their versions",
            Box::pin(replaces(store)),
        ),
        (
            "an item that `replace_all` keeps is never missing",
            Box::pin(leaves_no_gap(store)),
        ),
        (
            "flags and segments with the same key are kept apart",
            Box::pin(keeps_kinds_apart(store)),
        ),
        (
            "keys and texts are kept byte for byte",
            Box::pin(keeps_bytes(store)),
        ),
        (
            "`upsert` writes only higher versions, of tombstones too",
            Box::pin(upserts(store)),
        ),
        (
            "of upserts at the same time, the highest version stays",
            Box::pin(settles_upserts(store)),
        ),
        (
            "`get_many` answers each key in order",
            Box::pin(gets_many(store)),
        ),
        (
            "`swap` adds, changes and removes, whatever the versions",
            Box::pin(swaps(store)),
        ),
        (
            "`swap` leaves a key alone that has changed since it was read",
            Box::pin(refuses_late_swaps(store)),
        ),
        (
            "more items than one page or batch holds are all kept",
            Box::pin(holds_many(store)),
        ),
    ]
}

pub(super) async fn starts_empty(store: &impl FlagStore) -> CheckResult {
    expect("`is_initialized`", store.is_initialized().await?, false)?;
    expect("`get`", store.get(Flag, "a").await?, None)?;
    let survey = store.survey().await?.unwrap_or_default();
    expect(
        "`survey`",
        (survey.is_initialized, survey.record),
        (false, None),
    )?;
    expect_all(store, &[]).await
}

async fn initializes(store: &impl FlagStore) -> CheckResult {
    store.upsert(&[flag("a", 1)]).await?;
    let is_initialized = store.is_initialized().await?;
    expect("after `upsert`, `is_initialized`", is_initialized, false)?;
    store.replace_all(&[]).await?;
    let is_initialized = store.is_initialized().await?;
    expect(
        "after `replace_all`, `is_initialized`",
        is_initialized,
        true,
    )?;
    let items = vec![flag("a", 1)];
    store.upsert(&items).await?;
    store.mark_initialized().await?;
    let found = store.get_all().await?;
    expect("after `mark_initialized`, `get_all`", found, items)
}

async fn replaces(store: &impl FlagStore) -> CheckResult {
    let old = [flag("a", 5), flag("gone", 5), segment("gone", 5)];
    store.replace_all(&old).await?;
    expect_each(store, &old).await?;
    let new = [flag("a", 1), tombstone(flag("b", 1))];
    store.replace_all(&new).await?;
    expect_each(store, &new).await?;
    expect(
        "for a removed flag, `get`",
        store.get(Flag, "gone").await?,
        None,
    )
}

async fn leaves_no_gap(store: &impl FlagStore) -> CheckResult {
    let at = |version| [flag("a", version), segment("a", version)];
    store.replace_all(&at(1)).await?;
    let replacing = async {
        for version in 2..8 {
            store.replace_all(&at(version)).await?;
        }
        Ok(())
    };
    let reading = async {
        loop {
            for kind in [Flag, Segment] {
                if store.get(kind, "a").await?.is_none() {
                    return Err(format!("`get` found no {kind} during `replace_all`").into());
                }
            }
            yield_now().await;
        }
    };
    let (mut replacing, mut reading) = (Box::pin(replacing), Box::pin(reading));
    tokio::select! {
        result = &mut replacing => result,
        // A write that was dropped halfway could spoil the next trial.
        result = &mut reading => replacing.await.and(result),
    }
}

async fn keeps_kinds_apart(store: &impl FlagStore) -> CheckResult {
    store.replace_all(&[flag("a", 9), flag("b", 1)]).await?;
    store.upsert(&[segment("a", 2)]).await?;
    expect(
        "for a flag's key, `get`",
        store.get(Segment, "b").await?,
        None,
    )?;
    expect_each(store, &[flag("a", 9), flag("b", 1), segment("a", 2)]).await
}

async fn keeps_bytes(store: &impl FlagStore) -> CheckResult {
    let member = "\n \"z\" : [1.0, 1e400, 18446744073709551617], \"a\": \"\\u00e9 é 🚩 ' \\\\\"";
    let keys = ["key", "KEY", "key ", "a:b/{c}*%'\"", "é🚩", "$inited"];
    let at = |version| keys.map(|key| with(flag(key, version), member));
    store.replace_all(&at(1)).await?;
    expect_each(store, &at(1)).await?;
    store.upsert(&at(2)).await?;
    expect_each(store, &at(2)).await
}

async fn upserts(store: &impl FlagStore) -> CheckResult {
    store.replace_all(&[flag("a", 9)]).await?;
    store.upsert(&[]).await?;
    let mut held = flag("a", 9);
    for (offered, is_written) in [
        (flag("a", 8), false),
        (with(flag("a", 9), r#""on":true"#), false),
        (flag("a", 10), true),
        (tombstone(flag("a", 11)), true),
        (flag("a", 10), false),
        (flag("a", 1 << 40), true),
    ] {
        store.upsert(&[offered.clone(), segment("new", 1)]).await?;
        if is_written {
            held = offered;
        }
        expect_each(store, &[held.clone(), segment("new", 1)]).await?;
    }
    Ok(())
}

async fn settles_upserts(store: &impl FlagStore) -> CheckResult {
    store.replace_all(&[]).await?;
    // One key's highest version sets out first, and the other's last.
    let offers = (1..=RACING_WRITERS).map(|n| [flag("a", n), flag("b", RACING_WRITERS + 1 - n)]);
    let offers: Vec<_> = offers.collect();
    try_join_all(offers.iter().map(|items| store.upsert(items))).await?;
    expect_each(
        store,
        &[flag("a", RACING_WRITERS), flag("b", RACING_WRITERS)],
    )
    .await
}

async fn gets_many(store: &impl FlagStore) -> CheckResult {
    let (a, b, c) = (flag("a", 1), flag("b", 2), segment("c", 3));
    store
        .replace_all(&[a.clone(), b.clone(), c.clone()])
        .await?;
    expect(
        "with no keys, `get_many`",
        store.get_many(&[]).await?,
        vec![],
    )?;
    for asked in [
        vec![Some(&b), Some(&c), None, Some(&a), Some(&b)],
        vec![Some(&c)],
        vec![None],
    ] {
        let keys = asked.iter().map(|item| match item {
            Some(item) => (item.kind, item.key.clone()),
            None => (Segment, "a".to_owned()),
        });
        let texts = asked.iter().map(|item| item.map(|item| item.json.clone()));
        let answers = store.get_many(&Vec::from_iter(keys)).await?;
        expect("`get_many`", answers, texts.collect())?;
    }
    Ok(())
}

async fn swaps(store: &impl FlagStore) -> CheckResult {
    let old = [flag("down", 6), flag("level", 2), segment("gone", 1)];
    let new = [
        flag("down", 1),
        with(flag("level", 2), r#""on":true"#),
        segment("new", 1),
    ];
    store.replace_all(&old).await?;
    expect("with nothing to do, `swap`", store.swap(&[]).await?, true)?;
    let swaps = [
        swap(&old[0], Some(&new[0])),
        swap(&old[1], Some(&new[1])),
        swap(&old[2], None),
        Swap {
            held: None,
            ..swap(&new[2], Some(&new[2]))
        },
    ];
    expect("`swap`", store.swap(&swaps).await?, true)?;
    expect_each(store, &new).await
}

async fn refuses_late_swaps(store: &impl FlagStore) -> CheckResult {
    let (read, held) = (flag("a", 5), with(flag("a", 5), r#""on":true"#));
    store.replace_all(slice::from_ref(&held)).await?;
    for late in [
        swap(&read, Some(&flag("a", 1))),
        swap(&read, None),
        swap(&flag("gone", 5), Some(&flag("gone", 1))),
    ] {
        expect("`swap`", store.swap(&[late]).await?, false)?;
    }
    // The default `swap` upserts these, and cannot tell whether they were made.
    for seen in [None, Some(flag("a", 1).json)] {
        let raise = swap(&read, Some(&flag("a", 2)));
        store
            .swap(&[Swap {
                held: seen,
                ..raise
            }])
            .await?;
    }
    expect_each(store, &[held]).await
}

async fn holds_many(store: &impl FlagStore) -> CheckResult {
    let padding = format!(r#""salt":"{}""#, "x".repeat(8000));
    let items = (0..250).map(|n| with(flag(&format!("flag-{n}"), 1), &padding));
    let items: Vec<_> = items.chain([segment("a", 1)]).collect();
    store.replace_all(&items).await?;
    expect_all(store, &items).await?;
    let (mut scanned, mut cursor) = store.scan(None).await?;
    while let Some(place) = cursor {
        let more;
        (more, cursor) = store.scan(Some(&place)).await?;
        scanned.extend(more);
    }
    let missed = items.iter().find(|item| !scanned.contains(item));
    expect("looking for what `scan` left out", missed, None)?;
    let keys: Vec<_> = items.iter().map(|it| (it.kind, it.key.clone())).collect();
    let answers = store.get_many(&keys).await?;
    let pairs = items.iter().zip(&answers);
    let right = pairs.filter(|(item, json)| json.as_ref() == Some(&item.json));
    expect(
        "counting `get_many`'s right answers",
        right.count(),
        items.len(),
    )?;
    store.replace_all(&items[..1]).await?;
    expect_all(store, &items[..1]).await
}
