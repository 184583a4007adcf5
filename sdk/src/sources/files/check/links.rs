//! Checks of what flags and segments say about each other, across all the files.

use std::collections::{BTreeMap, HashMap};

use super::flag::{out_of_range, warn_of_misleading_index};
use super::inspector::{Inspector, ItemId};
use super::spelling;
use crate::model::ItemKind;
use crate::sources::files::tree::{Element, short};

/// How deep evaluation follows prerequisites and segments.
const MAX_CHAIN: usize = 100;
/// Looking for a near miss reads every key, so it is done only so often.
const MAX_GUESSES: usize = 50;

/// A prerequisite, or a segment in a clause.
pub(super) struct ItemLink<'a> {
    to: ItemId<'a>,
    place: &'a str,
    variation: Option<&'a Element<'a>>,
}

impl<'a> ItemLink<'a> {
    pub(super) fn new(
        kind: ItemKind,
        key: &'a Element<'a>,
        variation: Option<&'a Element<'a>>,
    ) -> Option<Self> {
        Some(Self {
            to: (kind, key.as_text()?),
            place: key.source,
            variation,
        })
    }
}

/// The parts of an item that the checks of links to it need.
pub(super) struct Outline<'a> {
    pub(super) file: usize,
    pub(super) is_from_service: bool,
    pub(super) offer: Offer<'a>,
    pub(super) links: Vec<ItemLink<'a>>,
}

#[derive(Clone, Copy)]
pub(super) enum Offer<'a> {
    Deleted,
    Variations(&'a [Element<'a>]),
    /// It is a `false` under `flagValues`.
    PlainFalse,
    /// It is a segment, is unchecked, or has mistakes of its own.
    Unknown,
}

pub(super) type Outlines<'a> = BTreeMap<ItemId<'a>, Outline<'a>>;

/// Checks that each link leads to something.
pub(super) fn check_link_targets<'a>(cx: &mut Inspector<'a>, items: &Outlines<'a>) {
    let mut guesses = 0..MAX_GUESSES;
    for (id, outline) in items {
        (cx.file, cx.item) = (outline.file, Some(*id));
        cx.is_from_service = outline.is_from_service;
        for link in &outline.links {
            let offer = items.get(&link.to).map(|target| target.offer);
            match offer.filter(|offer| !matches!(offer, Offer::Deleted)) {
                Some(offer) => check_needed_variation(cx, link, offer),
                None => refuse_missing(cx, link, guesses.next().map(|_| items)),
            }
        }
    }
}

fn refuse_missing<'a>(
    cx: &mut Inspector<'a>,
    link: &ItemLink<'a>,
    candidates: Option<&Outlines<'a>>,
) {
    let (kind, key) = link.to;
    let others = candidates.into_iter().flat_map(Outlines::keys);
    let others = others.filter(|id| id.0 == kind && id.1 != key);
    let advice = match spelling::nearest(key, others.map(|id| id.1)) {
        Some(guess) => format!("write {:?}, or define it", short(guess.name)),
        None => format!("define it under `{kind}s`"),
    };
    let text = format!("no file has the {kind} {:?}; {advice}", short(key));
    cx.refuse_if_typed(link.place, text);
}

fn check_needed_variation<'a>(cx: &mut Inspector<'a>, link: &ItemLink<'a>, offer: Offer<'a>) {
    let Some((variation, position)) = link.variation.and_then(|v| Some((v, v.as_count()?))) else {
        return;
    };
    let owner = format!("the flag {:?}", short(link.to.1));
    match offer {
        Offer::Variations(values) => {
            warn_of_misleading_index(cx, variation, values);
            if let Some(text) = out_of_range(position, values.len(), &owner) {
                cx.refuse_if_typed(variation.source, text);
            }
        }
        Offer::PlainFalse => {
            let text = format!(
                "{owner} is under `flagValues`, where false is its only variation and cannot \
                 turn this flag off; define it under `flags`"
            );
            cx.refuse(variation.source, text);
        }
        Offer::Deleted | Offer::Unknown => {}
    }
}

/// Checks that no chain of links comes back on itself or is too long to follow. The walk keeps
/// its own stack, since a chain can be as long as the file.
pub(super) fn check_chains<'a>(cx: &mut Inspector<'a>, items: &Outlines<'a>) {
    // `None` while the item is on the path.
    let mut lengths = HashMap::<ItemId<'a>, Option<usize>>::new();
    for (&start, outline) in items.iter().filter(|(_, item)| !item.links.is_empty()) {
        if lengths.contains_key(&start) {
            continue;
        }
        lengths.insert(start, None);
        let mut path = vec![(start, outline, outline.links.iter())];
        while let Some((id, outline, links)) = path.last_mut() {
            (cx.file, cx.item) = (outline.file, Some(*id));
            let Some(link) = links.next() else {
                let length = longest_chain(cx, outline, &lengths);
                lengths.insert(*id, Some(length));
                path.pop();
                continue;
            };
            match (lengths.get(&link.to), items.get(&link.to)) {
                (Some(None), _) => {
                    let (kind, key) = (link.to.0, short(link.to.1));
                    let text =
                        format!("the {kind} {key:?} leads back to this one; break the cycle");
                    cx.refuse(link.place, text);
                }
                (None, Some(next)) => {
                    lengths.insert(link.to, None);
                    path.push((link.to, next, next.links.iter()));
                }
                _ => {}
            }
        }
    }
}

fn longest_chain<'a>(
    cx: &mut Inspector<'a>,
    outline: &Outline<'a>,
    lengths: &HashMap<ItemId<'a>, Option<usize>>,
) -> usize {
    let through = |link: &ItemLink<'a>| Some(((*lengths.get(&link.to)?)? + 1, link.place));
    let Some((length, place)) = outline.links.iter().filter_map(through).max() else {
        return 0;
    };
    if length == MAX_CHAIN + 1 {
        let text = format!(
            "prerequisites and segments nest more than {MAX_CHAIN} deep from here; shorten \
             the chain"
        );
        cx.refuse(place, text);
    }
    length
}
