//! Text that looks like other text. It is compared byte for byte, so it would never match.

use icu_normalizer::ComposingNormalizerBorrowed;

use super::inspector::Inspector;
use crate::sources::files::tree::short;

/// What a copy from a web page or a chat brings along.
const INVISIBLE: [char; 7] = [
    '\u{a0}', '\u{ad}', '\u{200b}', '\u{200e}', '\u{202f}', '\u{2060}', '\u{feff}',
];

impl Inspector<'_> {
    /// Checks text that must equal a key or an attribute's value as a whole.
    pub(super) fn whole_text(&mut self, text: &str, place: &str) {
        let is_bare = !place.starts_with(['"', '\'']);
        let advice = if text.trim_matches([' ', '\t', '\r', '\n']) != text {
            "has a space at one end; remove it"
        } else if is_bare && place.contains([',', '\n']) {
            "is read as one value; list each by itself, or put quotes round it if it is one"
        } else {
            return self.partial_text(text, place);
        };
        self.refuse_if_typed(place, format!("{:?} {advice}", short(text)));
    }

    /// Checks text that is looked for in an attribute's value.
    pub(super) fn partial_text(&mut self, text: &str, place: &str) {
        let problem = if text.is_ascii() {
            return;
        } else if text.contains(INVISIBLE) {
            "has an invisible character or a no-break space"
        } else if !ComposingNormalizerBorrowed::new_nfc().is_normalized(text) {
            "has a letter and its accent as two characters, unlike typed text"
        } else {
            return;
        };
        self.refuse_if_typed(place, format!("{:?} {problem}; retype it", short(text)));
    }
}
