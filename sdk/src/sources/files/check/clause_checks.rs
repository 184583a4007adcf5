//! Checks that a clause can match, since one that cannot matches everyone once it is negated.

use super::inspector::Inspector;
use super::links::ItemLink;
use super::operands::mistake_in;
use super::spelling;
use crate::context::{AttributeRef, Context};
use crate::model::{ItemKind, OPERATORS, is_date, is_pattern, is_version};
use crate::sources::files::tree::{Element, Parsed, short, ticked};

/// A smaller number of milliseconds is before March 1973, and so is seconds or a date's digits.
const EARLIEST_MILLIS: f64 = 1e11;

impl<'a> Inspector<'a> {
    pub(super) fn clauses(&mut self, rule: &'a Element<'a>) {
        let text = "the rule has no `clauses`, so it would match everyone; add some, or write \
                    `clauses: []` if that is meant";
        // A segment's rule with only a weight is a share of everyone.
        if rule.field("clauses").is_some() || rule.get("weight").is_none() {
            self.require(rule, "clauses", rule.source, text);
        }
        for clause in rule.maps("clauses") {
            self.clause(clause);
        }
    }

    /// A segment's rule with a weight lets the contexts outside its share go on.
    pub(super) fn rules_in_reach(&mut self, item: &'a Element<'a>) {
        let takes_everyone =
            |rule: &&Element<'_>| rule.has_empty_list("clauses") && rule.get("weight").is_none();
        let mut from_there = item.maps("rules").skip_while(|rule| !takes_everyone(rule));
        if let Some(rule) = from_there.nth(1) {
            let text = "the rule would never be tried, since the one above has `clauses: []` and \
                        matches everyone; move that one to the end";
            self.refuse_if_typed(rule.source, text);
        }
    }

    fn clause(&mut self, clause: &'a Element<'a>) {
        let place = clause.source;
        let text = "the clause has no `op`; add one, such as `op: in`";
        if let Some(operator) = self.require(clause, "op", place, text) {
            self.operator(operator, clause.is_true("negate"));
        }
        let text = "the clause has no `values`; list what it compares with";
        self.require(clause, "values", place, text);
        if clause.has_empty_list("values") && clause.is_true("negate") {
            let text = "the clause is negated and its `values` are empty, so it rules nobody out; \
                        list some, or remove the clause";
            self.refuse_if_typed(place, text);
        }
        let (operator, attribute) = (clause.text("op"), clause.text("attribute"));
        if OPERATORS.contains(&operator) && operator != "segmentMatch" {
            let text = "the clause has no `attribute`; name what it compares";
            let named = self.require(clause, "attribute", place, text);
            if let Some(empty) = named.filter(|name| name.as_text() == Some("")) {
                self.refuse(empty.source, text);
            }
            self.attribute(clause, "attribute", "contextKind");
            self.kind(clause);
        }
        for value in clause.list("values") {
            let attribute = attribute.trim_start_matches('/');
            self.operand(operator, attribute, value);
            if let Some(mistake) = mistake_in(operator, attribute, value) {
                self.refuse_if_typed(value.source, format!("{value} {mistake}"));
            }
            match (operator, value.as_text()) {
                ("in", Some(text)) => self.whole_text(text, value.source),
                ("startsWith" | "endsWith" | "contains", Some(text)) => {
                    self.partial_text(text, value.source)
                }
                _ => {}
            }
        }
    }

    fn operator(&mut self, operator: &Element<'_>, is_negated: bool) {
        let Some(name) = operator.as_text().filter(|name| !OPERATORS.contains(name)) else {
            return;
        };
        let unknown = format!("unknown operator {}", ticked(name));
        let guess = |name: &str| Some(spelling::meant(name, OPERATORS.into_iter())?.name);
        let advice = match (guess(name), opposite(name).and_then(|name| guess(&name))) {
            (_, Some(known)) => format!("write `{known}` with `negate: true`"),
            (Some(known), _) => format!("write `{known}`"),
            _ if self.is_from_service && !is_negated => {
                return self
                    .warn_once_in_file(operator.source, format!("{unknown} matches nothing"));
            }
            _ => format!("write one of {}", OPERATORS.join(", ")),
        };
        self.refuse(operator.source, format!("{unknown}; {advice}"));
    }

    fn operand(&mut self, operator: &str, attribute: &str, value: &'a Element<'a>) {
        let (text, number) = (value.as_text(), value.as_number());
        let is_scalar = text.is_some() || number.is_some() || value.as_bool().is_some();
        let wanted = match operator {
            // These have been reported.
            _ if matches!(
                value.content,
                Parsed::Unreadable(_) | Parsed::Omitted | Parsed::Word(_)
            ) =>
            {
                return;
            }
            "in" if !is_scalar => "text, a number or a boolean",
            "in" if matches!(attribute, "key" | "name" | "kind") && text.is_none() => {
                "text for this attribute; put quotes round it"
            }
            "in" if attribute == "anonymous" && value.as_bool().is_none() => {
                "true or false for this attribute, without quotes"
            }
            "startsWith" | "endsWith" | "contains" | "matches" | "segmentMatch"
                if text.is_none() =>
            {
                "text; put quotes round it"
            }
            "segmentMatch" => {
                return self
                    .links
                    .extend(ItemLink::new(ItemKind::Segment, value, None));
            }
            "matches" if !text.is_some_and(is_pattern) => {
                "a valid pattern in RE2's syntax, which has no look-around; write `.*` for any \
                 text, and put `\\` before a bracket that stands for itself"
            }
            "lessThan" | "lessThanOrEqual" | "greaterThan" | "greaterThanOrEqual" => {
                match (number, attribute) {
                    (None, _) => {
                        "a number, without quotes; versions and dates have operators \
                                  of their own"
                    }
                    (_, "key" | "name") => {
                        let text = format!(
                            "`{attribute}` is text, so `{operator}` never holds for it; compare an attribute that is a number"
                        );
                        return self.refuse_if_typed(value.source, text);
                    }
                    _ => return,
                }
            }
            "before" | "after" => match number {
                Some(millis) if millis <= 0.0 || millis >= EARLIEST_MILLIS => return,
                Some(_) if self.is_from_service => return,
                Some(_) => {
                    "Unix milliseconds, not seconds, or a time like \"2030-01-31T00:00:00Z\""
                }
                None if text.is_some_and(is_date) => return,
                None => "a date, a `T`, a time and a zone, as in \"2030-01-31T00:00:00Z\"",
            },
            "semVerEqual" | "semVerLessThan" | "semVerGreaterThan"
                if !text.is_some_and(is_version) =>
            {
                "a version in quotes and with no `v`, like \"2.1.0\""
            }
            _ => return,
        };
        let text = format!("`{operator}` can never match {value}; it needs {wanted}");
        self.refuse_if_typed(value.source, text);
    }

    /// Checks the attribute in the field `name`, which is a path only if `kind` is there too.
    pub(super) fn attribute(&mut self, map: &'a Element<'a>, name: &str, kind: &'static str) {
        let (Some(attribute), path) = (map.get(name), map.text(name)) else {
            return;
        };
        self.whole_text(path, attribute.source);
        // Only a warning, since a program may set an attribute of that name itself.
        if matches!(path, "targetingKey" | "/targetingKey") {
            let text = "OpenFeature's `targetingKey` becomes the context's key, so no context has \
                        it as an attribute; write `key`";
            self.warn(attribute.source, text.into());
        }
        if !path.starts_with('/') || self.is_explained(map, kind) {
            return;
        }
        let (place, quoted) = (attribute.source, short(path));
        if map.text(kind).is_empty() {
            let advice = format!("is read as a path only beside `{kind}`; add `{kind}: user`");
            self.refuse_if_typed(place, format!("{quoted:?} {advice}"));
        } else if !AttributeRef::new(path).is_valid() {
            let advice = "leave no part empty, and write ~0 for ~ and ~1 for /";
            self.refuse(place, format!("{quoted:?} is not a valid path; {advice}"));
        }
    }

    /// Checks the map's `contextKind`, and returns the kind that it names.
    pub(super) fn kind(&mut self, map: &'a Element<'a>) -> &'a str {
        self.kind_in(map, "contextKind")
    }

    pub(super) fn kind_in(&mut self, map: &'a Element<'a>, name: &str) -> &'a str {
        let kind = match map.text(name) {
            "" | "user" => return "user",
            kind => kind,
        };
        let place = map.get(name).unwrap_or(map).source;
        if Context::builder("key").kind(kind).build().is_err() {
            let text = format!(
                "no context can be of the kind {}; name one kind, such as `user`, in letters, \
                 digits, `.`, `_` and `-`",
                ticked(kind)
            );
            self.refuse_if_typed(place, text);
        } else if kind.eq_ignore_ascii_case("user") {
            self.refuse_if_typed(
                place,
                format!("the kind `{kind}` is not `user`; write `user`"),
            );
        }
        kind
    }
}

/// The operator that `notIn` or `!=` denies.
fn opposite(operator: &str) -> Option<String> {
    let name = spelling::letters(operator);
    let positive = match &*name {
        "ne" | "neq" | "nin" | "isnot" | "<>" => Some("in"),
        name => ["doesnot", "isnot", "not", "!"]
            .iter()
            .find_map(|prefix| name.strip_prefix(prefix)),
    };
    positive.map(str::to_owned)
}
