//! Why an item is listed, in the form that `--json` prints.

use std::rc::Rc;

use serde::Serialize;

use super::definition::{Attribute, Clause};
use super::plan::Step;
use super::split::{Move, Outcome, Share};

#[derive(Clone, Serialize)]
#[serde(
    tag = "reason",
    rename_all = "camelCase",
    rename_all_fields = "camelCase"
)]
pub(super) enum Reason<'a> {
    Switched {
        on: bool,
    },
    Shares {
        #[serde(flatten)]
        place: Place<'a>,
        #[serde(skip_serializing_if = "Option::is_none")]
        dealt_afresh_by: Option<&'static str>,
        moves: Vec<Move<'a>>,
    },
    /// Contexts that lack the attribute by which a rollout divides. An outcome is `None` on a side that
    /// divides them by another.
    Unplaced {
        #[serde(flatten)]
        place: Place<'a>,
        lacking: &'a Attribute,
        from: Option<Outcome<'a>>,
        to: Option<Outcome<'a>>,
    },
    /// An outcome is `None` on the side that does not list the keys.
    Keys {
        context_kind: &'a str,
        keys: Vec<&'a str>,
        from: Option<Outcome<'a>>,
        to: Option<Outcome<'a>>,
    },
    TargetOrder {
        context_kind: &'a str,
        before: &'a str,
    },
    RuleAdded {
        #[serde(flatten)]
        place: Place<'a>,
        gives: Vec<Share<'a>>,
    },
    RuleRemoved {
        #[serde(flatten)]
        place: Place<'a>,
        gave: Vec<Share<'a>>,
    },
    RuleOrder {
        #[serde(flatten)]
        place: Place<'a>,
        after: usize,
    },
    Clauses {
        rule: usize,
        #[serde(skip)]
        removed: Vec<&'a Clause>,
        #[serde(skip)]
        added: Vec<&'a Clause>,
    },
    Segment {
        rule: usize,
        key: &'a str,
    },
    PrerequisiteAdded {
        key: &'a str,
        needs: Outcome<'a>,
        otherwise: Outcome<'a>,
    },
    PrerequisiteRemoved {
        key: &'a str,
    },
    /// The prerequisite is now met by other contexts, for these reasons.
    Prerequisite {
        key: &'a str,
        needed: Outcome<'a>,
        needs: Outcome<'a>,
        #[serde(skip)]
        reasons: Rc<[Self]>,
    },
    /// A member that is compared only by its text.
    Member(Member<'a>),
    /// The item may fail to evaluate, and something that it reaches was edited.
    Unproven,
    Visibility {
        clients: &'static str,
        is_visible: bool,
    },
    Events(Member<'a>),
}

impl Reason<'_> {
    pub(super) fn is_about_values(&self) -> bool {
        !matches!(self, Self::Visibility { .. } | Self::Events(_))
    }

    /// The reasons of a prerequisite. They are shown one level deep, since their number could
    /// double with each level.
    pub(super) fn inner(&self) -> &[Self] {
        match self {
            Self::Prerequisite { reasons, .. } => reasons,
            _ => &[],
        }
    }
}

/// The contexts that a reason is about.
#[derive(Clone, Serialize)]
#[serde(tag = "place", rename_all = "camelCase")]
pub(super) enum Place<'a> {
    Everyone,
    Fallthrough,
    PrerequisiteUnmet,
    Rule {
        rule: usize,
        #[serde(skip)]
        clauses: Vec<&'a Clause>,
    },
}

impl<'a> Place<'a> {
    pub(super) fn of(rule: &Step<'a>) -> Self {
        Self::Rule {
            rule: rule.index,
            clauses: rule.clauses.iter().copied().collect(),
        }
    }
}

#[derive(Clone, Serialize)]
pub(super) struct Member<'a> {
    pub(super) path: &'a str,
    #[serde(skip)]
    pub(super) from: Option<&'a str>,
    #[serde(skip)]
    pub(super) to: Option<&'a str>,
}
