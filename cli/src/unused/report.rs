//! What `unused` lists: one line for each finding, which begins with its kind.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::{self, Write};

use anstyle::Style;
use flagkeel::sources::ItemKind;

use super::items::{ItemId, Items};
use super::one_value::OneValue;
use super::scan::{Evidence, Found};
use crate::generate::names::plain_constant_name;
use crate::output::{BOLD, ERROR, WARNING, counted, printable};

/// The most characters of a value that are shown.
const MAX_SHOWN: usize = 60;

/// Returns how many flags are unused. `now` is in RFC 3339 and UTC.
pub(super) fn write(
    items: &Items<'_>,
    found: &Found<'_>,
    now: &str,
    out: &mut dyn Write,
) -> io::Result<usize> {
    let flags = || items.flags.keys().copied().zip(&found.evidence);
    let needed = |least| items.needed_by(flags().filter(|(_, it)| it.0 >= least).map(|it| it.0));
    let (used, maybe_used) = (needed(Evidence::Use), needed(Evidence::Part));
    let referrers = items.referrers();
    let first_removed = |item| {
        let list = |it| format!("; remove {} first", listed(it));
        referrers.get(&item).map(list).unwrap_or_default()
    };
    let (mut unused, mut unsure) = (Vec::new(), Vec::new());
    for (key, (evidence, path)) in flags() {
        let (flag, path) = ((ItemKind::Flag, key), path.display());
        let why = match evidence {
            _ if used.contains(&flag) => continue,
            Evidence::Part => format!(": {path} may build its key from parts"),
            Evidence::CamelCase => format!(": {path} has its key in camel case"),
            Evidence::FormerConstant => {
                format!(
                    ": {path} has {}, which may be its constant",
                    plain_constant_name(key)
                )
            }
            _ if maybe_used.contains(&flag) => ": a flag that may be used needs it".into(),
            Evidence::Prose => format!(", though {path} mentions it{}", first_removed(flag)),
            _ => first_removed(flag),
        };
        let list = if maybe_used.contains(&flag) {
            &mut unsure
        } else {
            &mut unused
        };
        list.push(format!("flag {key:?}{why}"));
    }
    let segments: Vec<_> = (items.segments.keys())
        .map(|key| (ItemKind::Segment, *key))
        .filter(|segment| !maybe_used.contains(segment))
        .map(|segment| format!("segment {:?}{}", segment.1, first_removed(segment)))
        .collect();
    let mut one_value = OneValue::new(&items.flags);
    let constant = items.flags.keys().filter_map(|key| {
        Some(format!(
            "flag {key:?} gives everyone {}",
            shortened(one_value.of(key)?)
        ))
    });
    let expired = items.flags.iter().filter_map(|(key, flag)| {
        let expires = flag.value("expires");
        let date = expires.as_str().filter(|date| is_past(date, now))?;
        Some(format!("flag {key:?} was to go by {date}"))
    });
    lines(out, ERROR, "unused", unused.iter().chain(&segments))?;
    lines(out, WARNING, "maybe used", &unsure)?;
    lines(out, WARNING, "expired", expired)?;
    lines(out, BOLD, "one value", constant)?;
    writeln!(
        out,
        "Searched {} for {}: {}, {}",
        counted(found.sources, "source file"),
        counted(items.flags.len(), "flag"),
        counted(unused.len(), "unused flag"),
        counted(segments.len(), "unused segment"),
    )?;
    Ok(unused.len())
}

fn lines(
    out: &mut dyn Write,
    style: Style,
    kind: &str,
    lines: impl IntoIterator<Item: Display>,
) -> io::Result<()> {
    (lines.into_iter())
        .try_for_each(|line| writeln!(out, "{style}{kind}:{style:#} {}", printable(line)))
}

fn listed(items: &BTreeSet<ItemId<'_>>) -> String {
    let names = items.iter().map(|(kind, key)| format!("{kind} {key:?}"));
    Vec::from_iter(names).join(", ")
}

fn shortened(mut text: String) -> String {
    if let Some((end, _)) = text.char_indices().nth(MAX_SHOWN) {
        text.replace_range(end.., "...");
    }
    text
}

/// A flag expires when its day has ended in UTC. Such dates sort as their texts do.
fn is_past(date: &str, now: &str) -> bool {
    let is_date = |day: &&str| humantime::parse_rfc3339(&format!("{day}T00:00:00Z")).is_ok();
    date.get(..10)
        .filter(is_date)
        .is_some_and(|day| Some(day) < now.get(..10))
}

#[cfg(test)]
mod tests {
    use super::is_past;

    #[test]
    fn a_flag_expires_when_its_day_has_ended() {
        assert!(!is_past("2026-03-31", "2026-03-31T23:59:59Z"));
        assert!(is_past("2026-03-31", "2026-04-01T00:00:00Z"));
        assert!(!is_past("1 of these days", "2026-04-01T00:00:00Z"));
    }
}
