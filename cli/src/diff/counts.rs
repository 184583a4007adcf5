//! How many of a file's contexts go from each value to each other, by the real evaluator.

use std::cmp::Reverse;

use flagkeel::sources::ItemKind;
use serde_json::Value;

use super::compare::Change;
use super::side::Side;
use crate::context_file::ContextFile;
use crate::context_needs::ContextNeeds;
use crate::eval_contexts::value_of;
use crate::output::Failure;

const MAX_KEYS: usize = 3;

pub(super) struct Counts {
    pub(super) contexts: usize,
    /// For each change, with the largest first. A segment has none.
    pub(super) groups: Vec<Vec<Group>>,
}

/// The contexts with one old and one new value. `None` is the default in a program's code.
pub(super) struct Group {
    pub(super) values: [Option<Value>; 2],
    pub(super) count: usize,
    /// The keys of the group's first contexts.
    pub(super) keys: Vec<String>,
}

impl Counts {
    pub(super) fn of(
        mut file: ContextFile,
        sides: &[Side; 2],
        changes: &[Change<'_>],
    ) -> Result<Self, Failure> {
        let flags = changes.iter().filter(|it| it.kind == ItemKind::Flag);
        let keys = Vec::from_iter(flags.map(|it| it.key));
        let mut needs = ContextNeeds::of(&sides.each_ref().map(|it| &it.items), &keys);
        let mut groups = Vec::from_iter(changes.iter().map(|_| Vec::<Group>::new()));
        let mut contexts = 0;
        while let Some(context) = file.next()? {
            contexts += 1;
            needs.check(&context, &file);
            let views = sides.each_ref().map(|it| it.client.for_context(&context));
            for (key, groups) in keys.iter().zip(&mut groups) {
                let values = views.each_ref().map(|view| value_of(view, key));
                let is_its = |it: &Group| it.values.each_ref().map(Option::as_ref) == values;
                let at = groups.iter().position(is_its).unwrap_or_else(|| {
                    groups.push(Group {
                        values: values.map(Option::<&Value>::cloned),
                        count: 0,
                        keys: Vec::new(),
                    });
                    groups.len() - 1
                });
                groups[at].count += 1;
                if groups[at].keys.len() < MAX_KEYS {
                    groups[at].keys.push(context.canonical_key().into());
                }
            }
        }
        needs.finish();
        for groups in &mut groups {
            groups.sort_by_key(|group| Reverse(group.count));
        }
        Ok(Self { contexts, groups })
    }
}
