//! Warns of a position in `variations` that a reader could take for the value.

use super::inspector::Inspector;
use crate::sources::files::tree::Element;

impl<'a> Inspector<'a> {
    /// One warning tells the flag's writer all that there is to know.
    pub(super) fn misleading_indexes(&mut self, flag: &'a Element<'a>) {
        let choices = || {
            flag.get("fallthrough")
                .into_iter()
                .chain(flag.maps("rules"))
        };
        let rollouts = choices().filter_map(|choice| choice.get("rollout"));
        let givers = choices()
            .chain(rollouts.flat_map(|rollout| rollout.maps("variations")))
            .chain(flag.maps("targets"))
            .chain(flag.maps("contextTargets"));
        let indexes = givers.filter_map(|giver| giver.get("variation"));
        let variations = flag.list("variations");
        let mut indexes = indexes.chain(flag.get("offVariation"));
        indexes.any(|index| self.misleading_index(index, variations));
    }

    /// Warns, and returns true, if `index` is one of a list of whole numbers, but gives another.
    pub(super) fn misleading_index(&mut self, index: &Element<'_>, values: &[Element<'_>]) -> bool {
        let Some(number) = index.as_count().filter(|_| !self.is_from_service) else {
            return false;
        };
        let is_number = |value: &Element<'_>| value.as_count() == Some(number);
        let given = usize::try_from(number).ok().and_then(|at| values.get(at));
        let is_whole = |value: &Element<'_>| value.as_number().is_some_and(|n| n.fract() == 0.0);
        let given = given.filter(|given| !is_number(given) && values.iter().all(is_whole));
        let Some((given, position)) = given.zip(values.iter().position(is_number)) else {
            return false;
        };
        let text = format!(
            "{number} is a position in `variations`, and gives {given}; for the value {number}, \
             write {position}"
        );
        self.warn(index.source, text);
        true
    }
}
