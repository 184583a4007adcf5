//! Finding the attribute that a rule may have meant, when the context lacks the one that it names.

use compact_str::CompactString;
use serde_json::Value;

use super::reading::Redacting;
use super::step::AttributeName;
use crate::context::{Kind, Member};

/// One typo is allowed for each this many letters.
const LETTERS_PER_TYPO: usize = 4;
const MAX_TYPOS: usize = 2;

/// Prefers the closest spelling, and then the kind that was asked for.
pub(super) fn near_miss(
    context: Redacting<'_>,
    kind: &Kind,
    wanted: &[CompactString],
) -> Option<AttributeName> {
    let members = context.context.members().iter();
    let candidates = members.flat_map(|member| {
        let has_other_kind = member.kind != *kind;
        let paths = paths_in(context, member).into_iter();
        // Every kind has a key, so that of another is no hint unless the kinds are alike too.
        let may_be_meant = !has_other_kind
            || wanted != ["key"]
            || typos(kind.as_str(), member.kind.as_str()).is_some();
        paths.filter(move |_| may_be_meant).filter_map(move |path| {
            let whole = typos(&wanted.concat(), &path.concat());
            let last = typos(wanted.last()?, path.last()?).map(|typos| typos + 1);
            let distance = whole.into_iter().chain(last).min()?;
            Some((
                (distance, has_other_kind),
                AttributeName::new(&member.kind, &path),
            ))
        })
    });
    let (_, nearest) = candidates.min_by_key(|(rank, _)| *rank)?;
    Some(nearest)
}

/// Letter case and punctuation do not count. Returns `None` for names that are not alike.
fn typos(a: &str, b: &str) -> Option<usize> {
    let [a, b] = [a, b].map(|name| {
        name.to_lowercase()
            .replace(|c: char| !c.is_alphanumeric(), "")
    });
    let [a_length, b_length] = [&a, &b].map(|name| name.chars().count());
    let allowed = (a_length.max(b_length) / LETTERS_PER_TYPO).min(MAX_TYPOS);
    let distance = (a_length.abs_diff(b_length) <= allowed).then(|| strsim::osa_distance(&a, &b));
    distance.filter(|distance| *distance <= allowed)
}

/// The names inside a private object are part of its value, and are left out.
fn paths_in(context: Redacting<'_>, member: &Member) -> Vec<Vec<CompactString>> {
    let attributes = member.attributes.iter();
    let mut pending: Vec<_> = attributes
        .map(|(name, value)| (vec![name.into()], value.as_json()))
        .collect();
    let mut paths = vec![vec!["key".into()]];
    while let Some((path, value)) = pending.pop() {
        if let Some(Value::Object(object)) = value
            && !context.privacy.hides(member, &path)
        {
            let inside = object.iter().filter(|(_, value)| !value.is_null());
            pending.extend(
                inside.map(|(name, value)| ([&path[..], &[name.into()]].concat(), Some(value))),
            );
        }
        paths.push(path);
    }
    paths
}
