//! Guessing which name was meant.

/// For each of our names, what people and other flag systems call it, in [`letters`].
#[rustfmt::skip]
const OTHER_WORDS: &[(&str, &[&str])] = &[
    ("flags", &["features", "featureflags", "toggles"]),
    ("flagValues", &["values", "overrides"]),
    ("on", &["enabled", "enable", "active", "state", "off", "disabled"]),
    ("offVariation", &["offvalue", "offvariant"]),
    ("fallthrough", &["default", "defaultvariation", "defaultvariant", "defaultrule", "fallback"]),
    ("prerequisites", &["requires", "dependson", "dependencies", "prereqs"]),
    ("expires", &["expiry", "expiration", "expireson", "expirydate", "expirationdate"]),
    ("rules", &["targeting"]),
    ("clauses", &["conditions", "condition", "constraints", "when", "if", "match", "where"]),
    ("variation", &["variant", "value", "serve", "then", "index"]),
    ("variations", &["variants", "values", "value", "weights"]),
    ("rollout", &["percent", "percentage", "split"]),
    ("weight", &["percent", "percentage", "rollout"]),
    ("attribute", &["attr", "property", "field"]),
    ("op", &["operator", "operation"]),
    ("negate", &["not", "invert", "inverted", "inverse", "negation"]),
    ("contextKind", &["kind", "context"]),
    ("rolloutContextKind", &["contextkind"]),
    ("values", &["keys", "users"]),
    ("included", &["keys", "users", "members", "values"]),
    ("key", &["flag"]),
    ("in", &["eq", "equal", "equals", "is", "oneof", "isoneof", "anyof", "=", "=="]),
    ("matches", &["match", "regex", "regexp", "pattern", "=~"]),
    ("contains", &["includes"]),
    ("startsWith", &["prefix", "beginswith"]),
    ("endsWith", &["suffix"]),
    ("lessThan", &["lt", "<"]),
    ("lessThanOrEqual", &["le", "lte", "<="]),
    ("greaterThan", &["gt", ">"]),
    ("greaterThanOrEqual", &["ge", "gte", ">="]),
    ("segmentMatch", &["segment", "insegment"]),
];

pub(super) struct Guess<'a> {
    pub(super) name: &'a str,
    /// It differs by at most one letter, besides case and punctuation.
    pub(super) is_close: bool,
}

/// The one of our `names` that `typed` misspells, or is another word for.
pub(super) fn meant(
    typed: &str,
    names: impl Iterator<Item = &'static str> + Clone,
) -> Option<Guess<'static>> {
    let word = letters(typed);
    let synonym = OTHER_WORDS.iter().find(|(name, words)| {
        words.contains(&word.as_str()) && names.clone().any(|known| known == *name)
    });
    let synonym = synonym.map(|(name, _)| Guess {
        name,
        is_close: false,
    });
    match nearest(typed, names) {
        Some(guess) if guess.is_close => Some(guess),
        guess => synonym.or(guess),
    }
}

/// The one of `names` that `typed` misspells.
pub(super) fn nearest<'a>(typed: &str, names: impl Iterator<Item = &'a str>) -> Option<Guess<'a>> {
    let typed = letters(typed);
    let most = match typed.len() {
        0..=2 | 100.. => 0,
        3..=6 => 1,
        _ => 2,
    };
    let distances = names.filter_map(|name| {
        let known = letters(name);
        let is_in_reach = known.len().abs_diff(typed.len()) <= most;
        is_in_reach.then(|| (strsim::osa_distance(&typed, &known), name))
    });
    let (distance, name) = distances.min().filter(|(distance, _)| *distance <= most)?;
    let is_close = distance <= 1;
    Some(Guess { name, is_close })
}

/// A name without its case, and without what separates its words.
pub(super) fn letters(name: &str) -> String {
    name.replace(['_', '-', ' '], "").to_lowercase()
}
