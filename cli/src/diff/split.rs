//! How a choice divides contexts among outcomes, and which shares move between two choices.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use super::definition::{Attribute, Bucketing, Choice};

const TOTAL_WEIGHT: f32 = 100_000.0;
/// A bucket can be exactly 1.
const END: f32 = 1.0_f32.next_up();

/// What a context gets.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Outcome<'a> {
    /// A flag's value, as canonical JSON.
    Value(&'a str),
    /// A segment's or a prerequisite's answer.
    Answer(&'static str),
    /// The default in the program's code.
    Default,
}

impl Serialize for Outcome<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Value(json) => {
                let json: Option<&RawValue> = serde_json::from_str(json).ok();
                serializer.collect_map([("value", json)])
            }
            Self::Answer(answer) => answer.serialize(serializer),
            Self::Default => "default".serialize(serializer),
        }
    }
}

#[derive(Clone, PartialEq)]
pub(super) struct Split<'a> {
    /// `None` if everyone gets one outcome.
    bucketing: Option<&'a Bucketing>,
    /// Each takes the buckets below its bound that no earlier one took. Neighbours differ.
    spans: Vec<(f32, Outcome<'a>)>,
}

#[derive(Clone, Serialize)]
pub(super) struct Share<'a> {
    pub(super) outcome: Outcome<'a>,
    pub(super) percent: f64,
}

#[derive(Clone, Serialize)]
pub(super) struct Move<'a> {
    pub(super) from: Outcome<'a>,
    pub(super) to: Outcome<'a>,
    /// It is 0 if only the rounding of a bound moves anyone.
    pub(super) percent: f64,
}

impl<'a> Split<'a> {
    pub(super) fn all(outcome: Outcome<'a>) -> Self {
        Self {
            bucketing: None,
            spans: vec![(END, outcome)],
        }
    }

    pub(super) fn of(choice: &'a Choice, outcome: &dyn Fn(Option<i64>) -> Outcome<'a>) -> Self {
        let (bucketing, shares) = match choice {
            Choice::Malformed => return Self::all(outcome(None)),
            Choice::Fixed(variation) => return Self::all(outcome(Some(*variation))),
            Choice::Rollout(bucketing, shares) => (bucketing, shares),
        };
        let mut spans = Vec::<(f32, Outcome<'_>)>::new();
        // The bounds are added up in 32-bit floats, as the evaluator does it.
        let mut sum = 0.0;
        for (position, &(variation, weight)) in shares.iter().enumerate() {
            sum += weight as f32 / TOTAL_WEIGHT;
            let is_last = position + 1 == shares.len();
            let bound = if is_last { END } else { sum.min(END) };
            if bound > spans.last().map_or(0.0, |(start, _)| *start) {
                let outcome = outcome(Some(variation));
                spans.pop_if(|(_, before)| *before == outcome);
                spans.push((bound, outcome));
            }
        }
        let bucketing = (spans.len() > 1).then_some(bucketing);
        Self { bucketing, spans }
    }

    pub(super) fn shares(&self) -> Vec<Share<'a>> {
        let shares = self.sizes().into_iter().map(|(outcome, size)| Share {
            outcome,
            percent: percent(size),
        });
        shares.filter(|share| share.percent > 0.0).collect()
    }

    /// The member whose change places every context anew, if there is one.
    pub(super) fn dealt_afresh_by(&self, new: &Self) -> Option<&'static str> {
        let (old, new) = self.bucketing.zip(new.bucketing)?;
        Some(match (&old.salt, &new.salt) {
            _ if old == new => return None,
            _ if old.by.kind != new.by.kind => "contextKind",
            _ if old.by != new.by => "bucketBy",
            (Some((_, old)), Some((_, new))) if old != new => "salt",
            (Some(_), Some(_)) => "key",
            _ => "seed",
        })
    }

    /// The shares that move. There are none only if every context keeps its outcome.
    pub(super) fn moves(&self, new: &Self) -> Vec<Move<'a>> {
        let sizes = match self.dealt_afresh_by(new) {
            Some(_) => self.independent_pairs(new),
            None => self.overlaps(new),
        };
        let moved = sizes.into_iter().filter(|((from, to), _)| from != to);
        let mut moves = Vec::from_iter(moved.map(|((from, to), size)| Move {
            from,
            to,
            percent: percent(size),
        }));
        if moves.iter().any(|it| it.percent > 0.0) {
            moves.retain(|it| it.percent > 0.0);
        }
        moves.sort_by(|a, b| a.percent.total_cmp(&b.percent));
        moves
    }

    /// Contexts that lack an attribute are all in bucket 0, and so move as one. An outcome is `None`
    /// on a side that divides them by another attribute.
    pub(super) fn moves_of_unplaced(
        &self,
        new: &Self,
    ) -> Vec<(&'a Attribute, [Option<Outcome<'a>>; 2])> {
        let mut attributes =
            Vec::from_iter([new, self].iter().filter_map(|it| Some(&it.bucketing?.by)));
        attributes.dedup();
        let moves = attributes.into_iter().map(|by| {
            let outcome = |split: &Self| {
                let is_unplaced = split.bucketing.is_none_or(|it| it.by == *by);
                Some(split.spans.first()?.1).filter(|_| is_unplaced)
            };
            (by, [outcome(self), outcome(new)])
        });
        // A segment's rule takes no context that lacks its kind.
        let is_segment = matches!(self.spans.first(), Some((_, Outcome::Answer("in" | "out"))));
        let can_lack = |by: &Attribute| by.reference != "key" || (by.kind != "user" && !is_segment);
        moves
            .filter(|(by, [from, to])| can_lack(by) && from != to)
            .collect()
    }

    fn sizes(&self) -> BTreeMap<Outcome<'a>, f64> {
        let (mut sizes, mut start) = (BTreeMap::new(), 0.0);
        for &(end, outcome) in &self.spans {
            *sizes.entry(outcome).or_default() += f64::from(end) - f64::from(start);
            start = end;
        }
        sizes
    }

    fn independent_pairs(&self, new: &Self) -> BTreeMap<(Outcome<'a>, Outcome<'a>), f64> {
        let (mut pairs, new) = (BTreeMap::new(), new.sizes());
        for (from, before) in self.sizes() {
            pairs.extend(new.iter().map(|(to, after)| ((from, *to), before * after)));
        }
        pairs
    }

    fn overlaps(&self, new: &Self) -> BTreeMap<(Outcome<'a>, Outcome<'a>), f64> {
        let (mut overlaps, mut start) = (BTreeMap::new(), 0.0);
        let (mut old, mut new) = (self.spans.iter().peekable(), new.spans.iter().peekable());
        while let (Some(&&(old_end, from)), Some(&&(new_end, to))) = (old.peek(), new.peek()) {
            let end = old_end.min(new_end);
            *overlaps.entry((from, to)).or_default() += f64::from(end) - f64::from(start);
            start = end;
            old.next_if(|_| old_end == end);
            new.next_if(|_| new_end == end);
        }
        overlaps
    }
}

/// To the thousandth of a percent, which is the unit of weights.
fn percent(size: f64) -> f64 {
    (size * f64::from(TOTAL_WEIGHT)).round() / 1000.0
}
