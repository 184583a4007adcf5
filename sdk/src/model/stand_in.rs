//! What takes the place of an item that cannot be decoded, or that a store cannot keep.

use std::borrow::Cow;

use serde_json::value::RawValue;
use serde_json::{Value, from_str, json};

use super::full_form::complete;
use super::{ItemKind, ItemText, Mark, Visibility};

/// The member in which a flag's stand-in keeps an outline of that flag.
const REPLACED: &str = "flagkeelReplaced";
/// How many bytes of a flag's variations a small stand-in keeps.
const KEPT_BYTES: usize = 16 * 1024;
/// It holds the position of a variation that is too long to keep, and equals no value.
const UNREADABLE: &str = "1e999";

impl<'a> ItemText<'a> {
    /// An item that every SDK accepts and none can evaluate, so that only the reads that reach it
    /// fail.
    pub(crate) fn stand_in(self, cause: &str) -> String {
        self.stand_in_keeping(usize::MAX, cause)
    }

    /// The same, for a store that has no room for this item.
    pub(crate) fn small_stand_in(self, cause: &str) -> String {
        self.stand_in_keeping(KEPT_BYTES, cause)
    }

    fn stand_in_keeping(self, bytes: usize, cause: &str) -> String {
        let bad_reference = json!({"contextKind": "user", "attribute": "//", "op": "in"});
        let mut item = match self.kind {
            ItemKind::Flag => json!({
                "on": true, "fallthrough": {"variation": 0},
                // The flag that it replaces may have been hidden from browsers and phones.
                "clientSideAvailability": {},
                // As a string, an odd value in it cannot trouble another SDK.
                REPLACED: self.outline(bytes),
            }),
            ItemKind::Segment => json!({"rules": [{"clauses": [bad_reference]}]}),
        };
        (item["key"], item["version"]) = (self.key.into(), self.version.into());
        complete(self.kind, &mut item);
        let (cause, members) = (Value::from(cause), item.to_string());
        let members = members.trim_start_matches('{');
        format!(r#"{{"flagkeel":"stand-in","cause":{cause},{members}"#)
    }

    /// The members of a flag that an override goes by: its visibility, and the variations that fit
    /// in `bytes`.
    fn outline(self, mut bytes: usize) -> String {
        let json = &self.replaced_json();
        let values = ItemText { json, ..self }.variation_texts();
        let kept = values.into_iter().map(|value| {
            let left = bytes.checked_sub(value.get().len());
            bytes = left.unwrap_or(bytes);
            left.map_or(UNREADABLE, |_| value.get())
        });
        let variations = Vec::from_iter(kept).join(",");
        let Visibility { browsers, phones } = Visibility::said_in(json).unwrap_or_default();
        let availability = json!({"usingEnvironmentId": browsers, "usingMobileKey": phones});
        let members = format!(r#""clientSide":{browsers},"clientSideAvailability":{availability}"#);
        format!(r#"{{"variations":[{variations}],{members}}}"#)
    }

    /// Why a stand-in is there. `None` for any other item.
    pub(super) fn cause_of_stand_in(self) -> Option<String> {
        Mark::of(self.json).filter(|mark| *mark == Mark::StandIn)?;
        from_str(self.member("cause")?).ok()
    }

    /// What a stand-in has kept of the flag that it replaces, or else this flag's own text. A
    /// stand-in shows by its lack of variations, since a relay may have given it a file's mark.
    pub(super) fn replaced_json(self) -> Cow<'a, str> {
        let kept = self.member(REPLACED).and_then(|it| from_str(it).ok());
        let kept = kept.filter(|_| self.variation_texts().is_empty());
        kept.map_or(self.json.into(), Cow::Owned)
    }

    /// A flag's variations, even if it cannot be decoded as a whole.
    pub(super) fn variation_texts(self) -> Vec<&'a RawValue> {
        from_str(self.member("variations").unwrap_or_default()).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stand_in_that_is_too_large_itself_passes_on_what_it_has_kept() {
        let variations = json!([1, "x".repeat(KEPT_BYTES), 3]);
        let json = json!({"rules": 7, "variations": variations, "clientSide": true}).to_string();
        let flag = |json| ItemText::parse(ItemKind::Flag, "gate", json).unwrap();
        let large = flag(&json).stand_in("it is odd");
        let small = flag(&large).small_stand_in("it is large");
        let kept = flag(&small).replaced_json();
        assert!(kept.starts_with(r#"{"variations":[1,1e999,3],"clientSide":true,"#));
    }
}
