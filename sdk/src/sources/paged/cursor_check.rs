//! A first page with no cursor is the only page, or else the pointer to the cursor is misspelt.
//! With no total, a few more requests, called probes, can tell which.

use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use crate::retry::Doubling;

/// How many of a page's members are sent as the cursor.
const MAX_CANDIDATES: usize = 3;
/// Probes that found nothing are made again after this long.
const RECHECK_AFTER: Duration = Duration::from_secs(3600);
/// If a probe had no answer, the wait begins at this and doubles.
const RECHECKS_WHILE_UNANSWERED: Doubling = Doubling {
    first: Duration::from_secs(1),
    ceiling: RECHECK_AFTER,
};
/// What services call a cursor, in [`letters`], beside any name with `cursor`.
#[rustfmt::skip]
const CURSOR_NAMES: &[&str] = &[
    "after", "bookmark", "continuation", "continuationtoken", "continue", "lastid", "lastkey",
    "marker", "next", "nextid", "nextkey", "nextmarker", "nextoffset", "nextpage", "nextpagetoken",
    "nexttoken", "offset", "page", "pagetoken", "startafter", "startingafter",
];
/// What services call an object that holds a cursor.
#[rustfmt::skip]
const HOLDER_NAMES: &[&str] = &[
    "data", "links", "meta", "metadata", "pageinfo", "pagination", "paging",
    "responsemetadata", "result", "resultinfo",
];

pub(super) enum Probe {
    /// Sends the member at `pointer` as the cursor. No page of new records may come.
    Member { pointer: String, cursor: String },
    /// Asks for the first page in this size. If it comes full, it must have a cursor.
    Size(usize),
}

/// The probes for a page of `records` that has nothing at `pointer`, the most telling first.
/// `size` is what was asked for, if the service is told.
pub(super) fn probes(
    body: &Value,
    pointer: &str,
    records: usize,
    size: Option<usize>,
) -> Vec<Probe> {
    let steps = Vec::from_iter(pointer.split('/').skip(1).map(letters));
    let mut members = candidates(body, "", &steps);
    members.sort_by_cached_key(|(at, _)| {
        let name = letters(at.rsplit('/').next().unwrap_or_default());
        let is_near = steps.last().is_some_and(|last| is_near(&name, last));
        (!is_near, strsim::osa_distance(at, pointer))
    });
    let members = members.into_iter().take(MAX_CANDIDATES);
    let mut all =
        Vec::from_iter(members.map(|(pointer, cursor)| Probe::Member { pointer, cursor }));
    if size == Some(records) {
        all.push(Probe::Size(records + 1));
    }
    // A service that caps its pages sends no more records, but has a cursor under some name.
    if size.is_some() && records > 1 && has_text_outside_lists(body) {
        all.push(Probe::Size(records - 1));
    }
    all
}

/// The pointer and the value of each member that may be the cursor. Any other may be a secret,
/// which must not go into a URL.
fn candidates(json: &Value, pointer: &str, steps: &[String]) -> Vec<(String, String)> {
    let mut found = Vec::new();
    for (name, value) in json.as_object().into_iter().flatten() {
        let pointer = format!("{pointer}/{}", name.replace('~', "~0").replace('/', "~1"));
        let name = letters(name);
        let is_cursor = is_usual(&name) || steps.last().is_some_and(|last| is_near(&name, last));
        let is_holder = HOLDER_NAMES.contains(&&*name)
            || is_usual(&name)
            || steps.iter().any(|step| is_near(&name, step));
        match value {
            Value::String(text) if is_cursor && !text.is_empty() => {
                found.push((pointer, text.clone()))
            }
            Value::Number(number) if is_cursor => found.push((pointer, number.to_string())),
            Value::Object(_) if is_holder => found.extend(candidates(value, &pointer, steps)),
            _ => {}
        }
    }
    found
}

fn is_usual(name: &str) -> bool {
    CURSOR_NAMES.contains(&name) || name.contains("cursor")
}

fn is_near(name: &str, typed: &str) -> bool {
    let most = if typed.len() > 9 { 2 } else { 1 };
    name.chars().next() == typed.chars().next()
        && name.len().abs_diff(typed.len()) <= most
        && strsim::osa_distance(name, typed) <= most
}

/// A name without its case, and without what separates its words.
fn letters(name: &str) -> String {
    name.replace(['_', '-'], "").to_lowercase()
}

fn has_text_outside_lists(json: &Value) -> bool {
    match json {
        Value::String(text) => !text.is_empty(),
        Value::Object(members) => members.values().any(has_text_outside_lists),
        _ => false,
    }
}

/// The parts of a first page that must change for it to be probed again.
#[derive(PartialEq)]
pub(super) struct PageOutline {
    records: usize,
    candidates: Vec<String>,
}

impl PageOutline {
    pub(super) fn new(records: usize, probes: &[Probe]) -> Self {
        let candidates = probes.iter().filter_map(|probe| match probe {
            Probe::Member { pointer, .. } => Some(pointer.clone()),
            Probe::Size(_) => None,
        });
        let candidates = candidates.collect();
        Self {
            records,
            candidates,
        }
    }
}

/// Probes of one page that found no mistake. A probe that found one is made again with each load,
/// since the records may have changed between two requests.
pub(super) struct CursorCheck {
    pub(super) page: PageOutline,
    pub(super) made_at: Instant,
    /// How many times in a row some probe has had no answer.
    pub(super) unanswered: u32,
}

impl CursorCheck {
    pub(super) fn holds_for(&self, page: &PageOutline, now: Instant) -> bool {
        let earlier = self.unanswered.checked_sub(1);
        let wait = earlier.map_or(RECHECK_AFTER, |it| RECHECKS_WHILE_UNANSWERED.after(it));
        self.page == *page && now < self.made_at + wait
    }
}
