//! Passing over JSON while checking its syntax.
//!
//! Nearly all the time of a load goes here. `serde_json` skips at a third of this speed.
//!
//! Each function takes a position, and gives the one after what it has passed over, or `None` if
//! that is malformed.

use smallvec::SmallVec;

const LOW_BITS: u64 = u64::from_le_bytes([0x01; 8]);
const HIGH_BITS: u64 = u64::from_le_bytes([0x80; 8]);

#[inline]
pub(super) fn space(json: &[u8], mut at: usize) -> usize {
    while json.get(at).is_some_and(|byte| is_space(*byte)) {
        at += 1;
    }
    at
}

/// This byte, after any white space.
#[inline(always)]
pub(super) fn token(json: &[u8], at: usize, byte: u8) -> Option<usize> {
    if json.get(at) == Some(&byte) {
        return Some(at + 1);
    }
    let at = space(json, at);
    (json.get(at) == Some(&byte)).then_some(at + 1)
}

/// Any value, of any depth.
#[inline]
pub(super) fn value(json: &[u8], at: usize) -> Option<usize> {
    match json.get(at)? {
        b'[' | b'{' => nested(json, at),
        _ => scalar(json, at),
    }
}

fn nested(json: &[u8], mut at: usize) -> Option<usize> {
    // The byte that closes the innermost list or object, and those of the ones around it.
    let (mut closer, mut outer) = (0, SmallVec::<[u8; 32]>::new());
    loop {
        match *json.get(at)? {
            b'"' => at = rest_of_string(json, at + 1)?,
            opener @ (b'[' | b'{') => {
                let own = if opener == b'[' { b']' } else { b'}' };
                if let Some(end) = token(json, at + 1, own) {
                    at = end;
                } else {
                    outer.push(closer);
                    closer = own;
                    at = before_value(json, at + 1, closer)?;
                    continue;
                }
            }
            byte if is_space(byte) => {
                at += 1;
                continue;
            }
            _ => at = scalar(json, at)?,
        }
        loop {
            if closer == 0 {
                return Some(at);
            }
            let byte = *json.get(at)?;
            at += 1;
            match byte {
                b',' => break,
                _ if byte == closer => closer = outer.pop()?,
                _ if is_space(byte) => {}
                _ => return None,
            }
        }
        at = before_value(json, at, closer)?;
    }
}

/// In an object, a name and its colon.
#[inline(always)]
fn before_value(json: &[u8], at: usize, closer: u8) -> Option<usize> {
    match closer {
        b'}' => token(json, rest_of_string(json, token(json, at, b'"')?)?, b':'),
        _ => Some(at),
    }
}

#[inline(always)]
fn scalar(json: &[u8], at: usize) -> Option<usize> {
    match json.get(at..)? {
        [b'"', ..] => rest_of_string(json, at + 1),
        [b't', b'r', b'u', b'e', ..] | [b'n', b'u', b'l', b'l', ..] => Some(at + 4),
        [b'f', b'a', b'l', b's', b'e', ..] => Some(at + 5),
        _ => number(json, at),
    }
}

/// A string, from after its opening quote.
#[inline(always)]
pub(super) fn rest_of_string(json: &[u8], mut at: usize) -> Option<usize> {
    loop {
        // Eight bytes at a time, up to one that needs a look.
        while let Some(word) = json.get(at..)?.first_chunk() {
            let stops = stops_in(u64::from_le_bytes(*word));
            if stops != 0 {
                at += stops.trailing_zeros() as usize / 8;
                break;
            }
            at += word.len();
        }
        at = match json.get(at)? {
            b'"' => return Some(at + 1),
            b'\\' => escape(json, at + 1)?,
            ..b' ' => return None,
            _ => at + 1,
        };
    }
}

/// Its lowest set bit is in the first byte that is a quote, a backslash or a control character.
#[inline(always)]
fn stops_in(word: u64) -> u64 {
    let below = |word: u64, limit: u64| word.wrapping_sub(LOW_BITS * limit) & !word;
    let equal = |byte: u8| below(word ^ (LOW_BITS * u64::from(byte)), 1);
    (equal(b'"') | equal(b'\\') | below(word, 0x20)) & HIGH_BITS
}

#[cold]
fn escape(json: &[u8], at: usize) -> Option<usize> {
    let is_hex = |digits: &[u8]| digits.iter().all(u8::is_ascii_hexdigit);
    match json.get(at)? {
        b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't' => Some(at + 1),
        b'u' => is_hex(json.get(at + 1..at + 5)?).then_some(at + 5),
        _ => None,
    }
}

#[inline]
fn number(json: &[u8], mut at: usize) -> Option<usize> {
    let digits = |from: usize| {
        let rest = json.get(from..)?.iter();
        let count = rest.take_while(|byte| byte.is_ascii_digit()).count();
        (count > 0).then_some(from + count)
    };
    at += usize::from(json.get(at) == Some(&b'-'));
    at = match json.get(at)? {
        b'0' => at + 1,
        _ => digits(at)?,
    };
    if json.get(at) == Some(&b'.') {
        at = digits(at + 1)?;
    }
    if let Some(b'e' | b'E') = json.get(at) {
        at = digits(at + 1 + usize::from(matches!(json.get(at + 1), Some(b'+' | b'-'))))?;
    }
    Some(at)
}

#[inline(always)]
fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\n' | b'\r' | b'\t')
}
