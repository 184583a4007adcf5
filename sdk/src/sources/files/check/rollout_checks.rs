//! Checks that a rollout gives each variation the share that it seems to.

use super::inspector::Inspector;
use crate::sources::files::tree::{Element, ticked};

/// The weight of everyone.
pub(super) const WHOLE: u64 = 100_000;

impl<'a> Inspector<'a> {
    pub(super) fn rollout(&mut self, flag: &'a Element<'a>, rollout: &'a Element<'a>) {
        if !rollout.is_map() {
            return;
        }
        self.kind(rollout);
        self.rollout_kind(rollout);
        let text = "the rollout has no `variations`; list each `variation` with its `weight`";
        let Some(shares) = self.require(rollout, "variations", rollout.source, text) else {
            return;
        };
        let mut total = Some(0_u64);
        for share in shares.elements() {
            let weight = self.share(flag, share);
            total = total.zip(weight).map(|(sum, w)| sum.saturating_add(w));
        }
        self.variety(shares.elements());
        match (shares.elements(), total) {
            ([], _) => self.refuse(shares.source, text),
            // Thirds, say, cannot add up exactly.
            (all, Some(total)) if total.abs_diff(WHOLE) < all.len() as u64 => {}
            ([first, rest @ ..], Some(total)) => {
                let place = first.get("weight").unwrap_or(first).source;
                self.refuse(place, wrong_total(total, rest.is_empty()));
            }
            (_, None) => {}
        }
    }

    fn variety(&mut self, shares: &[Element<'a>]) {
        let given = |share: &Element<'_>| share.get("variation")?.as_count();
        if let [_, .., last] = shares
            && given(last).is_some()
            && shares.iter().all(|share| given(share) == given(last))
        {
            let text = "every share gives the same variation, so everyone gets it; change one";
            self.refuse_if_typed(last.source, text);
        }
    }

    fn rollout_kind(&mut self, rollout: &'a Element<'a>) {
        let place_of = |name| rollout.get(name).unwrap_or(rollout).source;
        match (rollout.text("kind"), rollout.text("bucketBy")) {
            ("experiment", "" | "key") => {}
            ("experiment", _) => self.refuse_if_typed(
                place_of("bucketBy"),
                "an experiment always divides contexts by their key; remove `bucketBy`",
            ),
            ("" | "rollout", "anonymous") => self.refuse_if_typed(
                place_of("bucketBy"),
                "a boolean cannot divide contexts, so everyone gets the first share; remove \
                 `bucketBy`",
            ),
            ("" | "rollout", _) => self.attribute(rollout, "bucketBy", "contextKind"),
            (kind, _) => {
                let text = format!(
                    "{} is no kind of rollout; write `experiment` or `rollout`, and name a kind \
                     of context with `contextKind`",
                    ticked(kind)
                );
                self.refuse(place_of("kind"), text);
            }
        }
    }

    /// Returns its weight.
    fn share(&mut self, flag: &'a Element<'a>, share: &'a Element<'a>) -> Option<u64> {
        if !share.is_map() {
            return None;
        }
        let text = "the share has no `variation`; add the position of the one that it gives";
        let variation = self.require(share, "variation", share.source, text);
        self.index(flag, variation);
        let text = "the share has no `weight`; add one, such as 25000 for 25%";
        self.require(share, "weight", share.source, text)?
            .as_count()
    }
}

fn wrong_total(total: u64, is_alone: bool) -> String {
    let advice = match total {
        _ if is_alone && total < WHOLE && total > 100 => format!(
            "the last share takes all the rest, so add one with the weight {}",
            WHOLE - total
        ),
        ..=100 => "they are thousandths of a percent, so write 25000 for 25%".into(),
        _ => "change them so that they do".into(),
    };
    format!("the rollout's weights add up to {total}, and must add up to {WHOLE}; {advice}")
}
