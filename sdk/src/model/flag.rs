//! A compiled flag.

use std::collections::HashMap;
use std::sync::Arc;

use super::fast_path::FastPath;
use super::item::{DecodeError, Definition};
use super::pattern::PatternCompiler;
use super::rollout::Salt;
use super::wire::{Int, WireChoice, WireFlag, WirePrerequisite, WireRule, WireTarget, list, text};
use super::{Choice, Clause, Clauses, Key, KeyList, Variation, Visibility, read_item};
use crate::context::Kind;
use crate::model::ItemKind;

#[derive(Debug)]
pub(crate) struct CompiledFlag {
    pub(crate) on: bool,
    pub(crate) variations: Box<[Variation]>,
    /// Whether a variation was written as a float. The values do not show it, since `5.0` is `5` there.
    pub(crate) has_floats: bool,
    pub(crate) off_variation: Option<u32>,
    pub(crate) prerequisites: Box<[Prerequisite]>,
    /// In the order they are tried.
    pub(crate) targets: Box<[Target]>,
    pub(crate) rules: Box<[Rule]>,
    pub(crate) fallthrough: Choice,
    visibility: Visibility,
    pub(crate) analytics: Analytics,
}

/// What a flag asks of analytics events.
#[derive(Debug)]
pub(crate) struct Analytics {
    pub(crate) track_events: bool,
    pub(crate) track_fallthrough: bool,
    pub(crate) exclude_from_summaries: bool,
    /// Unix milliseconds, or 0 if the flag is not being debugged.
    pub(crate) debug_until: u64,
    /// One event in this many is kept, and none if it is 0.
    pub(crate) sampling_ratio: u64,
    /// One migration read in this many is checked for consistency, and none if it is 0.
    pub(crate) check_ratio: u64,
}

#[derive(Debug)]
pub(crate) struct Prerequisite {
    pub(crate) key: Key,
    /// The key again, in the form that a reason can share.
    pub(crate) name: Arc<str>,
    pub(crate) variation: u32,
}

#[derive(Debug)]
pub(crate) struct Target {
    pub(crate) keys: KeyList,
    pub(crate) variation: u32,
}

#[derive(Debug)]
pub(crate) struct Rule {
    pub(crate) id: Option<Arc<str>>,
    pub(crate) clauses: Clauses,
    pub(crate) choice: Choice,
    pub(crate) track_events: bool,
}

impl Definition for CompiledFlag {
    const KIND: ItemKind = ItemKind::Flag;

    fn fall_through_to_default(&mut self) {
        self.fallthrough = Choice::NoValue;
    }

    fn decode(key: &str, json: &str, patterns: PatternCompiler) -> Result<Self, DecodeError> {
        Self::compile(key, read_item(json, &mut String::new())?, patterns)
    }

    fn fast_path(&self) -> FastPath {
        FastPath::of(self)
    }

    fn visibility(&self) -> Visibility {
        self.visibility
    }

    fn references(&self) -> impl Iterator<Item = (ItemKind, &Key)> {
        let flags = self
            .prerequisites
            .iter()
            .map(|needed| (ItemKind::Flag, &needed.key));
        let segments = self
            .rules
            .iter()
            .flat_map(|rule| &rule.clauses)
            .flat_map(Clause::segments);
        flags.chain(segments.map(|key| (ItemKind::Segment, key)))
    }
}

impl CompiledFlag {
    fn compile(
        key: &str,
        flag: WireFlag<'_>,
        mut patterns: PatternCompiler,
    ) -> Result<Self, DecodeError> {
        let salt = Salt {
            key: flag.key.as_deref().unwrap_or(key),
            salt: text(&flag.salt),
        };
        let visibility = Visibility::new(flag.client_side_availability.as_ref(), flag.client_side);
        Ok(Self {
            analytics: Analytics::compile(&flag),
            on: flag.on.unwrap_or_default(),
            has_floats: flag
                .variations
                .iter()
                .flatten()
                .any(|it| is_float(it.get())),
            variations: list(flag.variations)
                .map(Variation::new)
                .collect::<Result<_, _>>()
                .map_err(|error| format!("in a variation: {error}"))?,
            off_variation: flag.off_variation.map(Int::index),
            prerequisites: list(flag.prerequisites)
                .map(Prerequisite::compile)
                .collect(),
            targets: Target::merge(flag.targets, flag.context_targets),
            rules: list(flag.rules)
                .map(|rule| Rule::compile(rule, salt, &mut patterns))
                .collect::<Result<_, _>>()?,
            fallthrough: Choice::compile(flag.fallthrough.unwrap_or_default(), salt),
            visibility,
        })
    }
}

fn is_float(json: &str) -> bool {
    json.starts_with(|first| matches!(first, '-' | '0'..='9')) && json.contains(['.', 'e', 'E'])
}

impl Analytics {
    fn compile(flag: &WireFlag<'_>) -> Self {
        let check_ratio = flag
            .migration
            .as_ref()
            .and_then(|migration| migration.check_ratio);
        Self {
            track_events: flag.track_events.unwrap_or_default(),
            track_fallthrough: flag.track_events_fallthrough.unwrap_or_default(),
            exclude_from_summaries: flag.exclude_from_summaries.unwrap_or_default(),
            debug_until: flag.debug_events_until_date.map_or(0, Int::unsigned),
            sampling_ratio: flag.sampling_ratio.map_or(1, Int::unsigned),
            check_ratio: check_ratio.map_or(1, Int::unsigned),
        }
    }
}

impl Prerequisite {
    fn compile(prerequisite: WirePrerequisite<'_>) -> Self {
        let key = text(&prerequisite.key);
        Self {
            key: Key::new(key),
            name: key.into(),
            variation: prerequisite.position(),
        }
    }
}

impl Target {
    fn compile(target: WireTarget<'_>) -> Self {
        Self {
            variation: target.variation.unwrap_or_default().index(),
            keys: KeyList::compile(target),
        }
    }

    /// Context targets, if there are any, set the order. A user entry among them that has no keys
    /// stands for the first user target with its variation.
    fn merge(
        users: Option<Vec<WireTarget<'_>>>,
        contexts: Option<Vec<WireTarget<'_>>>,
    ) -> Box<[Self]> {
        let users = list(users).map(Self::compile);
        if contexts.as_ref().is_none_or(Vec::is_empty) {
            return users.collect();
        }
        let mut by_variation = HashMap::new();
        for target in users {
            by_variation.entry(target.variation).or_insert(target);
        }
        let resolve = |target: Self| {
            if target.keys.kind == Kind::User && target.keys.is_empty() {
                // A second stand-in for the same target could match nobody that the first missed.
                by_variation.remove(&target.variation)
            } else {
                Some(target)
            }
        };
        list(contexts)
            .map(Self::compile)
            .filter_map(resolve)
            .collect()
    }
}

impl Rule {
    fn compile(
        rule: WireRule<'_>,
        salt: Salt<'_>,
        patterns: &mut PatternCompiler,
    ) -> Result<Self, &'static str> {
        let choice = WireChoice {
            variation: rule.variation,
            rollout: rule.rollout,
        };
        Ok(Self {
            id: rule
                .id
                .as_deref()
                .filter(|id| !id.is_empty())
                .map(Arc::from),
            clauses: Clause::compile_all(rule.clauses, patterns)?,
            choice: Choice::compile(choice, salt),
            track_events: rule.track_events.unwrap_or_default(),
        })
    }
}
