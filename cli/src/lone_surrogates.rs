//! Half a surrogate pair, which JavaScript leaves in a text that it cuts within an emoji.
//! `serde_json` refuses the whole of any JSON that has one.
//!
//! The library repairs flags by decoding each string, with a private type. A request's body is
//! repaired as bytes, so that one with no such half is not copied.

use std::borrow::Cow;

/// The length of an escape such as `\ud83d`.
const ESCAPE: usize = 6;

/// The same JSON with U+FFFD for each half, as in flags.
pub(crate) fn replaced(json: &[u8]) -> Cow<'_, [u8]> {
    let mut mended = Cow::Borrowed(json);
    if !json.contains(&b'\\') {
        return mended;
    }
    let unit_at = |place: usize| {
        let digits = json.get(place..place + ESCAPE)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let mut place = 0;
    while let Some(byte) = json.get(place) {
        if *byte != b'\\' {
            place += 1;
            continue;
        }
        place += match (unit_at(place), unit_at(place + ESCAPE)) {
            (Some(0xD800..0xDC00), Some(0xDC00..0xE000)) => 2 * ESCAPE,
            (Some(0xD800..0xE000), _) => {
                mended.to_mut()[place..place + ESCAPE].copy_from_slice(b"\\ufffd");
                ESCAPE
            }
            _ => 2,
        };
    }
    mended
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_halves_are_replaced() {
        for (json, text) in [
            (r#""Zoe \ud83d""#, "Zoe \u{fffd}"),
            (r#""\uDE00\ud83d\ud83d\ude00""#, "\u{fffd}\u{fffd}😀"),
            (r#""\\ud83d \u00e9""#, "\\ud83d é"),
            (r#""\ud83d\\ude00""#, "\u{fffd}\\ude00"),
        ] {
            let read: String = serde_json::from_slice(&replaced(json.as_bytes())).unwrap();
            assert_eq!(read, text);
        }
        assert_eq!(*replaced(br#""\ud8"#), *br#""\ud8"#);
    }
}
