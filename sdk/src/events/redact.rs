//! What events say about a context.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::ops::Not;

use serde::Serialize;
use serde_json::Value;

use crate::context::{AttributeRef, Context, Member, StoredValue};

/// What a kind of event does with the anonymous members of its context.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Anonymous {
    /// Treats them like any other.
    Keep,
    /// Sends their keys and no attributes.
    Strip,
    /// Leaves them out if the settings say so, and otherwise keeps them.
    Describe,
}

#[derive(Debug)]
pub(super) struct Redactor {
    all_private: bool,
    /// Sorted by [`attribute_of`].
    private: Vec<AttributeRef>,
    omit_anonymous: bool,
}

/// A context with its private values gone.
#[derive(Serialize)]
pub(super) struct Redacted<'a> {
    kind: &'a str,
    #[serde(flatten)]
    only: Option<RedactedMember<'a>>,
    #[serde(flatten)]
    several: BTreeMap<&'a str, RedactedMember<'a>>,
}

#[derive(Serialize)]
struct RedactedMember<'a> {
    key: &'a str,
    #[serde(skip_serializing_if = "Not::not")]
    anonymous: bool,
    #[serde(flatten)]
    attributes: BTreeMap<&'a str, Shown<'a>>,
    #[serde(rename = "_meta", skip_serializing_if = "Option::is_none")]
    meta: Option<Meta>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Shown<'a> {
    Whole(StoredValue<'a>),
    WithoutPrivateParts(Value),
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Meta {
    redacted_attributes: Vec<String>,
}

impl Redactor {
    pub(super) fn new(
        all_private: bool,
        mut private: Vec<AttributeRef>,
        omit_anonymous: bool,
    ) -> Self {
        private.sort_by(|a, b| attribute_of(a).cmp(&attribute_of(b)));
        Self {
            all_private,
            private,
            omit_anonymous,
        }
    }

    /// The members that `index` and `identify` events describe.
    #[inline]
    pub(super) fn described<'a>(&self, context: &'a Context) -> impl Iterator<Item = &'a Member> {
        context
            .members()
            .iter()
            .filter(|member| !(member.anonymous && self.omit_anonymous))
    }

    pub(super) fn redact<'a>(&self, context: &'a Context, anonymous: Anonymous) -> Redacted<'a> {
        let members: Vec<_> = match anonymous {
            Anonymous::Describe => self.described(context).collect(),
            Anonymous::Keep | Anonymous::Strip => context.members().iter().collect(),
        };
        let redact = |member: &'a Member| {
            let strip = member.anonymous && anonymous == Anonymous::Strip;
            self.redact_member(member, self.all_private || strip)
        };
        match members[..] {
            [member] => Redacted {
                kind: member.kind.as_str(),
                only: Some(redact(member)),
                several: BTreeMap::new(),
            },
            _ => Redacted {
                kind: "multi",
                only: None,
                several: members
                    .iter()
                    .map(|member| (member.kind.as_str(), redact(member)))
                    .collect(),
            },
        }
    }

    fn redact_member<'a>(&self, member: &'a Member, everything: bool) -> RedactedMember<'a> {
        let mut own: Vec<_> = member.private.iter().collect();
        own.sort_by_key(|reference| attribute_of(reference));
        let mut attributes = BTreeMap::new();
        let mut removed = Vec::new();
        for (name, value) in member.attributes.iter() {
            let mut references: Vec<_> = about(name, &self.private)
                .chain(about(name, &own))
                .collect();
            // Outer values go first, so that what was inside them is not listed too.
            references.sort_by_key(|reference| reference.path().len());
            if everything
                || references
                    .first()
                    .is_some_and(|outer| outer.path().len() == 1)
            {
                removed.push(AttributeRef::literal(name).as_str().to_owned());
                continue;
            }
            if references.is_empty() {
                attributes.insert(name, Shown::Whole(value));
                continue;
            }
            let mut json = value.to_json();
            let found = references
                .into_iter()
                .filter(|reference| remove_inside(&mut json, reference).is_some());
            removed.extend(found.map(|reference| reference.as_str().to_owned()));
            attributes.insert(name, Shown::WithoutPrivateParts(json));
        }
        RedactedMember {
            key: member.key(),
            anonymous: member.anonymous,
            attributes,
            meta: (!removed.is_empty()).then_some(Meta {
                redacted_attributes: removed,
            }),
        }
    }
}

/// The name of the attribute that a reference names, or leads into.
fn attribute_of(reference: &AttributeRef) -> Option<&str> {
    reference.path().first().map(|name| name.as_str())
}

/// The references to one attribute, out of a list that is sorted by [`attribute_of`].
fn about<'a>(
    name: &'a str,
    sorted: &'a [impl Borrow<AttributeRef>],
) -> impl Iterator<Item = &'a AttributeRef> {
    let start = sorted.partition_point(|reference| attribute_of(reference.borrow()) < Some(name));
    let from_start = sorted[start..].iter().map(Borrow::borrow);
    from_start.take_while(move |reference| attribute_of(reference) == Some(name))
}

/// Removes what the reference names from inside its attribute.
fn remove_inside(attribute: &mut Value, reference: &AttributeRef) -> Option<Value> {
    let [_, steps @ .., last] = reference.path() else {
        return None;
    };
    let parent = steps
        .iter()
        .try_fold(attribute, |at, step| at.get_mut(step.as_str()))?;
    parent.as_object_mut()?.remove(last.as_str())
}
