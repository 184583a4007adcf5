//! What takes the place of an item that cannot be decoded, or that a store cannot keep.

use std::borrow::Cow;

use serde_json::value::RawValue;
use serde_json::{Value, from_str, json};

use super::full_form::complete;
use super::{ItemKind, ItemText, Mark, Visibility};

/// The member in which a flag's stand-in keeps its [`outline`].
const REPLACED: &str = "flagkeelReplaced";
/// How many bytes of a flag's variations its stand-in keeps, in equal shares.
const KEPT_BYTES: usize = 16 * 1024;
/// It holds the position of a variation that is too long to keep, and equals no value.
const UNREADABLE: &str = "1e999";

/// An item that every SDK accepts and none can evaluate, so that only the reads that reach it fail.
pub(crate) fn stand_in(kind: ItemKind, key: &str, version: u64, json: &str, cause: &str) -> String {
    let bad_reference = json!({"contextKind": "user", "attribute": "//", "op": "in"});
    let mut item = match kind {
        ItemKind::Flag => json!({
            "on": true, "fallthrough": {"variation": 0},
            // The flag that it replaces may have been hidden from browsers and phones.
            "clientSideAvailability": {},
            // As a string, an odd value in it cannot trouble another SDK.
            REPLACED: ItemText::parse(kind, key, json).map(outline),
        }),
        ItemKind::Segment => json!({"rules": [{"clauses": [bad_reference]}]}),
    };
    (item["key"], item["version"]) = (key.into(), version.into());
    complete(kind, &mut item);
    let (cause, members) = (Value::from(cause), item.to_string());
    let members = members.trim_start_matches('{');
    format!(r#"{{"flagkeel":"stand-in","cause":{cause},{members}"#)
}

/// The members of a flag that an override of it goes by: its variations and its visibility.
fn outline(flag: ItemText<'_>) -> String {
    let values = flag.variation_texts();
    let share = KEPT_BYTES / values.len().max(1);
    let kept = values.iter().map(|value| match value.get() {
        text if text.len() <= share => text,
        _ => UNREADABLE,
    });
    let variations = Vec::from_iter(kept).join(",");
    let Visibility { browsers, phones } = Visibility::said_in(flag.json).unwrap_or_default();
    let availability = json!({"usingEnvironmentId": browsers, "usingMobileKey": phones});
    format!(
        r#"{{"variations":[{variations}],"clientSide":{browsers},"clientSideAvailability":{availability}}}"#
    )
}

impl<'a> ItemText<'a> {
    /// Why a stand-in is there. `None` for any other item.
    pub(super) fn cause_of_stand_in(self) -> Option<String> {
        Mark::of(self.json).filter(|mark| *mark == Mark::StandIn)?;
        from_str(self.member("cause")?).ok()
    }

    /// What a stand-in has kept of the flag that it replaces, or else this flag's own text. The
    /// mark is not asked, since a relay gives the stand-in for a file's flag that of the file.
    pub(super) fn replaced_json(self) -> Cow<'a, str> {
        let kept = self.member(REPLACED).and_then(|it| from_str(it).ok());
        kept.map_or(self.json.into(), Cow::Owned)
    }

    /// A flag's variations, even if it cannot be decoded as a whole.
    pub(super) fn variation_texts(self) -> Vec<&'a RawValue> {
        from_str(self.member("variations").unwrap_or_default()).unwrap_or_default()
    }
}
