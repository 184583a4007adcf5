//! Reasons, in words. All text from flags and contexts goes through [`Markup::literal`].

use std::collections::BTreeSet;

use serde_json::Value;

use super::definition::{Attribute, Clause};
use super::reason::{Member, Place, Reason};
use super::split::{Move, Outcome, Share};

/// How many entries of a list are shown, and how many characters of a value.
const MAX_LISTED: usize = 10;
const MAX_CHARS: usize = 100;
/// How many characters are shown before the first one in which two long values differ.
const LEAD: usize = 30;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Markup {
    Plain,
    Markdown,
}

impl Markup {
    pub(super) fn reason(self, reason: &Reason<'_>) -> String {
        match reason {
            Reason::Switched { on: true } => "it is turned on".into(),
            Reason::Switched { on: false } => "it is turned off".into(),
            Reason::Shares {
                place,
                dealt_afresh_by,
                moves,
            } => {
                let cause =
                    dealt_afresh_by.map(|it| format!("a new {it} deals everyone afresh, so "));
                let (place, moves) = (self.place(place), self.moves(moves));
                format!("{place}: {}{moves}", cause.unwrap_or_default())
            }
            Reason::Unplaced {
                place,
                lacking,
                from,
                to,
            } => {
                let (place, lacking) = (self.place(place), self.attribute(lacking));
                let change = match (*from, *to) {
                    (Some(from), Some(to)) => format!("go {}", self.passage(from, to)),
                    (Some(from), _) => format!("no longer all get {}", self.outcome(from)),
                    (_, to) => format!("now get {}", self.outcome(to.unwrap_or(Outcome::Default))),
                };
                format!("{place}: all who lack {lacking} {change}")
            }
            Reason::Keys {
                context_kind,
                keys,
                from,
                to,
            } => {
                let change = match (*from, *to) {
                    (Some(from), Some(to)) => self.passage(from, to),
                    (Some(from), _) => format!("no longer listed as {}", self.outcome(from)),
                    (_, to) => format!(
                        "now listed as {}",
                        self.outcome(to.unwrap_or(Outcome::Default))
                    ),
                };
                let keys = listed(keys.iter(), |key| self.key(key));
                format!("{} {keys}: {change}", self.literal(context_kind))
            }
            Reason::TargetOrder {
                context_kind,
                before,
            } => format!(
                "a target of {} is now tried before one of {}",
                self.literal(context_kind),
                self.literal(before)
            ),
            Reason::RuleAdded { place, gives } => {
                format!("{}: now gives {}", self.place(place), self.shares(gives))
            }
            Reason::RuleRemoved { place, gave } => {
                format!(
                    "former {}: no longer gives {}",
                    self.place(place),
                    self.shares(gave)
                )
            }
            Reason::RuleOrder { place, after } => {
                format!("{}: now tried after rule {after}", self.place(place))
            }
            Reason::Clauses {
                rule,
                removed,
                added,
            } => format!("rule {rule}: {}", self.edits(removed, added)),
            Reason::Segment { rule, key } => {
                format!("rule {rule}: segment {} has other members", self.key(key))
            }
            Reason::PrerequisiteAdded {
                key,
                needs,
                otherwise,
            } => format!(
                "prerequisite {}: must now be on and give {}, or the context gets {}",
                self.key(key),
                self.outcome(*needs),
                self.outcome(*otherwise)
            ),
            Reason::PrerequisiteRemoved { key } => {
                format!("prerequisite {}: no longer needed", self.key(key))
            }
            Reason::Prerequisite {
                key, needed, needs, ..
            } if needed != needs => {
                let passage = self.passage(*needed, *needs);
                format!(
                    "prerequisite {}: the value needed goes {passage}",
                    self.key(key)
                )
            }
            Reason::Prerequisite { key, .. } => {
                format!("prerequisite {}: other contexts meet it", self.key(key))
            }
            Reason::Member(member) => format!("{}, which may decide values", self.member(member)),
            Reason::Unproven => {
                "it reaches something malformed or too complex, so any edit may change it".into()
            }
            Reason::Visibility {
                clients,
                is_visible,
            } => format!(
                "{clients} may {} see it",
                if *is_visible { "now" } else { "no longer" }
            ),
            Reason::Events(member) => format!("events: {}", self.member(member)),
        }
    }

    fn place(self, place: &Place<'_>) -> String {
        match place {
            Place::Everyone => "everyone".into(),
            Place::Fallthrough => "everyone else".into(),
            Place::PrerequisiteUnmet => "where a prerequisite is unmet".into(),
            Place::Rule { rule, clauses } => {
                let clauses = Vec::from_iter(clauses.iter().map(|it| self.clause(it)));
                format!("rule {rule} ({})", clauses.join(" and "))
            }
        }
    }

    fn moves(self, moves: &[Move<'_>]) -> String {
        let mut verb = " go";
        listed(moves.iter(), |it| {
            let (verb, passage) = (std::mem::take(&mut verb), self.passage(it.from, it.to));
            match it.percent {
                0.0 => format!("under 0.001%{verb} {passage}"),
                percent => format!("{percent}%{verb} {passage}"),
            }
        })
    }

    fn shares(self, shares: &[Share<'_>]) -> String {
        listed(shares.iter(), |share| match shares.len() {
            1 => self.outcome(share.outcome),
            _ => format!("{} to {}%", self.outcome(share.outcome), share.percent),
        })
    }

    /// A clause that only gains or loses values is not quoted whole, which could hide them.
    fn edits(self, removed: &[&Clause], added: &[&Clause]) -> String {
        let (mut removed, mut edits) = (removed.to_vec(), Vec::new());
        for new in added {
            let is_list = |it: &Clause| it.values.len() + it.segments.len() > 1;
            let is_alike =
                |old: &&Clause| self.test(old) == self.test(new) && (is_list(old) || is_list(new));
            let Some(old) = removed
                .iter()
                .position(is_alike)
                .map(|at| removed.remove(at))
            else {
                edits.push(format!("now needs {}", self.clause(new)));
                continue;
            };
            let (before, after) = (operands(old), operands(new));
            let parts = [("gains", &after - &before), ("loses", &before - &after)];
            let parts = parts.iter().filter(|(_, values)| !values.is_empty());
            let parts = Vec::from_iter(
                parts.map(|(verb, values)| format!("{verb} {}", self.values(values))),
            );
            edits.push(format!(
                "the list for {} {}",
                self.test(new),
                parts.join(" and ")
            ));
        }
        edits.extend((removed.iter()).map(|old| format!("no longer needs {}", self.clause(old))));
        edits.join("; ")
    }

    fn clause(self, clause: &Clause) -> String {
        format!("{} {}", self.test(clause), self.values(&operands(clause)))
    }

    fn test(self, clause: &Clause) -> String {
        let not = if clause.negate { "not " } else { "" };
        let operator = self.literal(&format!("{not}{}", clause.operator));
        match &clause.attribute {
            Some(attribute) => format!("{} {operator}", self.attribute(attribute)),
            None => operator,
        }
    }

    fn values(self, values: &BTreeSet<String>) -> String {
        listed(values.iter(), |json| self.value(json, 0))
    }

    fn attribute(self, Attribute { kind, reference }: &Attribute) -> String {
        match &**kind {
            "" | "user" => self.literal(reference),
            _ => self.literal(&format!("{kind} {reference}")),
        }
    }

    fn member(self, Member { path, from, to }: &Member<'_>) -> String {
        let [from, to] = [from, to].map(|it| it.map_or(Outcome::Answer("unset"), Outcome::Value));
        let path = self.literal(path.trim_start_matches('/'));
        format!("{path} goes {}", self.passage(from, to))
    }

    /// "from false to true". Long values are shown from shortly before they differ.
    pub(super) fn passage(self, from: Outcome<'_>, to: Outcome<'_>) -> String {
        let (Outcome::Value(from), Outcome::Value(to)) = (from, to) else {
            return format!("from {} to {}", self.outcome(from), self.outcome(to));
        };
        let common = (from.chars().zip(to.chars()))
            .take_while(|(a, b)| a == b)
            .count();
        let is_long = [from, to].iter().any(|it| it.chars().count() > MAX_CHARS);
        let skipped = if is_long {
            common.saturating_sub(LEAD)
        } else {
            0
        };
        format!(
            "from {} to {}",
            self.value(from, skipped),
            self.value(to, skipped)
        )
    }

    pub(super) fn outcome(self, outcome: Outcome<'_>) -> String {
        match outcome {
            Outcome::Value(json) => self.value(json, 0),
            Outcome::Answer(answer) => answer.into(),
            Outcome::Default => "the default in code".into(),
        }
    }

    fn value(self, json: &str, skipped: usize) -> String {
        let mut rest = json.chars().skip(skipped);
        let shown = String::from_iter(rest.by_ref().take(MAX_CHARS));
        let [before, after] =
            [skipped > 0, rest.next().is_some()].map(|it| if it { "..." } else { "" });
        self.literal(&format!("{before}{shown}{after}"))
    }

    pub(super) fn key(self, key: &str) -> String {
        self.literal(&Value::from(key).to_string())
    }

    /// Text that can neither steer a terminal nor hide, and that Markdown takes for code. Only in
    /// code does GitHub leave `@name`, `#7` and URLs alone.
    fn literal(self, text: &str) -> String {
        let mut shown = String::new();
        for character in text.chars() {
            match is_visible(character) {
                true => shown.push(character),
                false => shown.extend(character.escape_default()),
            }
        }
        if self == Self::Plain {
            return shown;
        }
        let longest = shown.split(|it| it != '`').map(str::len).max();
        match longest.unwrap_or_default() {
            0 if !shown.is_empty() => format!("`{shown}`"),
            longest => format!("{0} {shown} {0}", "`".repeat(longest + 1)),
        }
    }
}

fn is_visible(character: char) -> bool {
    match character.is_ascii() {
        true => !character.is_ascii_control(),
        // The letter is there because an accent at the start of a text would be escaped too.
        false => format!("a{character}").escape_debug().count() == 2,
    }
}

fn operands(clause: &Clause) -> BTreeSet<String> {
    let segments = clause
        .segments
        .iter()
        .map(|key| Value::from(&**key).to_string());
    segments.chain(clause.values.iter().cloned()).collect()
}

fn listed<T>(entries: impl ExactSizeIterator<Item = T>, show: impl FnMut(T) -> String) -> String {
    let count = entries.len();
    let shown = Vec::from_iter(entries.take(MAX_LISTED).map(show)).join(", ");
    match count {
        0 => "nothing".into(),
        1..=MAX_LISTED => shown,
        _ => format!("{shown} and {} more", count - MAX_LISTED),
    }
}
