//! The fields that each part of a flag or segment has.

use Expected::{Anything, Bool, Count, Date, Index, Integer, List, Map, Text};

/// What a field holds.
#[derive(Clone, Copy)]
pub(super) enum Expected {
    Bool,
    Text,
    /// A whole number, 0 or more.
    Count,
    /// A count that is a position among a flag's variations.
    Index,
    Integer,
    /// A day, as `2030-01-31`.
    Date,
    Anything,
    List(&'static Expected),
    Map(&'static Shape),
}

pub(super) struct Shape {
    /// What a message calls it.
    pub(super) noun: &'static str,
    pub(super) fields: &'static [(&'static str, Expected)],
}

impl Shape {
    pub(super) fn names(&self) -> impl Iterator<Item = &'static str> + Clone {
        self.fields.iter().map(|(name, _)| *name)
    }
}

macro_rules! shapes {
    ($($shape:ident, $noun:literal { $($name:literal: $expected:expr,)* })*) => {$(
        pub(super) const $shape: Shape = Shape { noun: $noun, fields: &[$(($name, $expected)),*] };
    )*};
}

shapes! {
    FLAG, "a flag" {
        "on": Bool,
        "variations": List(&Anything),
        "offVariation": Index,
        "fallthrough": Map(&FALLTHROUGH),
        "rules": List(&Map(&RULE)),
        "targets": List(&Map(&TARGET)),
        "contextTargets": List(&Map(&TARGET)),
        "prerequisites": List(&Map(&PREREQUISITE)),
        "key": Text,
        "version": Count,
        "deleted": Bool,
        "salt": Text,
        "trackEvents": Bool,
        "trackEventsFallthrough": Bool,
        "excludeFromSummaries": Bool,
        "debugEventsUntilDate": Count,
        "samplingRatio": Count,
        "migration": Map(&MIGRATION),
        "clientSide": Bool,
        "clientSideAvailability": Map(&AVAILABILITY),
        "expires": Date,
    }
    FALLTHROUGH, "`fallthrough`" {
        "variation": Index,
        "rollout": Map(&ROLLOUT),
    }
    RULE, "a flag's rule" {
        "clauses": List(&Map(&CLAUSE)),
        "variation": Index,
        "rollout": Map(&ROLLOUT),
        "id": Text,
        "trackEvents": Bool,
    }
    CLAUSE, "a clause" {
        "attribute": Text,
        "op": Text,
        "values": List(&Anything),
        "negate": Bool,
        "contextKind": Text,
    }
    ROLLOUT, "a rollout" {
        "variations": List(&Map(&SHARE)),
        "kind": Text,
        "contextKind": Text,
        "bucketBy": Text,
        "seed": Integer,
    }
    SHARE, "a rollout's share" {
        "variation": Index,
        "weight": Count,
        "untracked": Bool,
    }
    TARGET, "a target" {
        "values": List(&Text),
        "variation": Index,
        "contextKind": Text,
    }
    PREREQUISITE, "a prerequisite" {
        "key": Text,
        "variation": Index,
    }
    MIGRATION, "`migration`" {
        "checkRatio": Count,
    }
    AVAILABILITY, "`clientSideAvailability`" {
        "usingEnvironmentId": Bool,
        "usingMobileKey": Bool,
    }
    SEGMENT, "a segment" {
        "included": List(&Text),
        "excluded": List(&Text),
        "rules": List(&Map(&SEGMENT_RULE)),
        "includedContexts": List(&Map(&CONTEXT_LIST)),
        "excludedContexts": List(&Map(&CONTEXT_LIST)),
        "unbounded": Bool,
        "unboundedContextKind": Text,
        "generation": Count,
        "key": Text,
        "version": Count,
        "deleted": Bool,
        "salt": Text,
    }
    SEGMENT_RULE, "a segment's rule" {
        "clauses": List(&Map(&CLAUSE)),
        "weight": Count,
        "bucketBy": Text,
        "rolloutContextKind": Text,
        "id": Text,
    }
    CONTEXT_LIST, "a list of contexts" {
        "contextKind": Text,
        "values": List(&Text),
    }
    VISIBLE_TO, "`visibleTo`" {
        "browsers": List(&Text),
        "phones": List(&Text),
    }
    UNCHECKED, "`unchecked`" {
        "flags": List(&Text),
        "segments": List(&Text),
    }
}

/// Where a field belongs that changes who gets what, and that wrong indentation can move.
pub(super) fn home_of(name: &str) -> Option<&'static str> {
    Some(match name {
        "on" | "offVariation" | "fallthrough" | "targets" | "contextTargets" | "prerequisites" => {
            FLAG.noun
        }
        "rules" => "a flag or a segment",
        "clauses" => "a rule, under `rules`",
        "rollout" => "`fallthrough` or a flag's rule",
        "attribute" | "op" | "negate" => "a clause, under `clauses`",
        "weight" => "a rollout's share or a segment's rule",
        "bucketBy" | "seed" => ROLLOUT.noun,
        "included" | "excluded" => SEGMENT.noun,
        _ => return None,
    })
}
