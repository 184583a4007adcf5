//! Finds the flags that one text names. It knows no language, so a comment counts too.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::io::{self, Read};
use std::ops::Range;

use aho_corasick::{AhoCorasick, BuildError};

use super::spelling::{Form, Spellings};

const CHUNK: u64 = 1 << 20;
/// More than is ever looked at on either side of a match.
const CONTEXT: usize = 16;
/// A file with one of these gets flags from LaunchDarkly's React SDK.
const REACT: [&str; 3] = ["useFlags", "withLDConsumer", "LDFlagSet"];
/// How a placeholder in a string begins and ends, in one language or another.
const OPENERS: [&[u8]; 5] = [b"{", b"$", b"%", b"#{", br"\("];
const CLOSERS: [&[u8]; 5] = [b"}", b")", b"%s", b"%d", b"%v"];
/// How strings are joined, in one language or another.
const JOINERS: &[u8] = b"+.&|~<>";

pub(super) struct Search {
    automaton: AhoCorasick,
    /// For each pattern but those of `REACT`, which come last.
    meanings: Vec<Vec<(Form, usize)>>,
}

/// The matches in a text so far. Each is a pattern, and the form in which it stood.
#[derive(Default)]
struct Matches {
    found: HashSet<(usize, Form)>,
    is_react: bool,
}

/// Each flag that a text names, and how.
#[derive(Default)]
pub(super) struct Named {
    pub(super) flags: Vec<(Form, usize)>,
    pub(super) is_react: bool,
}

impl Search {
    pub(super) fn new(spellings: Spellings) -> Result<Self, BuildError> {
        let (mut patterns, meanings): (Vec<_>, _) = spellings.into_iter().unzip();
        patterns.extend(REACT.map(Vec::from));
        let automaton = AhoCorasick::new(patterns)?;
        Ok(Self {
            automaton,
            meanings,
        })
    }

    /// A text of any size is read a piece at a time.
    pub(super) fn find(&self, mut text: impl Read, is_rust: bool) -> io::Result<Named> {
        let margin = self.automaton.max_pattern_len() + CONTEXT;
        let (mut piece, mut from, mut matches) = (Vec::new(), 0, Matches::default());
        loop {
            let wanted = CHUNK + 2 * margin as u64;
            let is_last = ((&mut text).take(wanted).read_to_end(&mut piece)? as u64) < wanted;
            let to = piece.len() - if is_last { 0 } else { margin };
            self.find_in(&piece, from..to, is_rust, &mut matches);
            if is_last {
                break;
            }
            piece.drain(..to - margin);
            from = margin;
        }
        let flags = matches.found.into_iter().flat_map(|(pattern, form)| {
            self.meanings[pattern].iter().filter(move |it| it.0 == form)
        });
        Ok(Named {
            flags: flags.copied().collect(),
            is_react: matches.is_react,
        })
    }

    /// Judges the matches that begin in `starts`. The rest of `text` is their context.
    fn find_in(&self, text: &[u8], starts: Range<usize>, is_rust: bool, matches: &mut Matches) {
        let mut keys = Vec::new();
        for found in self.automaton.find_overlapping_iter(text) {
            let pattern = found.pattern().as_usize();
            let Some(meanings) = self.meanings.get(pattern) else {
                matches.is_react = true;
                continue;
            };
            let (before, after) = (&text[..found.start()], &text[found.end()..]);
            let is_word = !ends_in_word(before) && !begins_with_word(after);
            let is_judged = starts.contains(&found.start());
            for form in meanings.chunk_by(|a, b| a.0 == b.0).map(|run| run[0].0) {
                let counts = match form {
                    Form::Key => {
                        if is_word && !is_hyphenated(before, &text[found.range()], after) {
                            keys.push(found);
                        }
                        false
                    }
                    _ if !is_judged => false,
                    Form::Constant | Form::FormerConstant => {
                        is_word && (is_rust || before.ends_with(b"::"))
                    }
                    Form::CamelCase => is_word,
                    Form::CamelCaseMember => {
                        is_word && (before.ends_with(b"lags.") || before.ends_with(b"lags?."))
                    }
                    Form::Beginning => is_quote(before.last()) && is_continued(after),
                    Form::Ending => is_quote(after.first()) && is_continuation(before),
                    Form::Part => is_quote(before.last()) && is_quote(after.first()),
                };
                if counts {
                    matches.found.insert((pattern, form));
                }
            }
        }
        // A dot, a colon or a space may end a key, as in `flags.search.value`, but not one that is
        // part of a longer key, as `search` is of `search.v2`.
        keys.sort_by_key(|key| (key.start(), Reverse(key.end())));
        let mut reached = 0;
        for key in keys {
            if key.end() > reached && starts.contains(&key.start()) {
                matches.found.insert((key.pattern().as_usize(), Form::Key));
            }
            reached = reached.max(key.end());
        }
    }
}

/// Whether the rest of a string is put in here, by a placeholder or by joining another to it.
fn is_continued(after: &[u8]) -> bool {
    let is_joined = after.split_first().is_some_and(|(quote, rest)| {
        is_quote(Some(quote))
            && rest
                .trim_ascii_start()
                .first()
                .is_some_and(|it| JOINERS.contains(it))
    });
    is_joined || OPENERS.iter().any(|it| after.starts_with(it))
}

fn is_continuation(before: &[u8]) -> bool {
    let is_joined = before.split_last().is_some_and(|(quote, rest)| {
        is_quote(Some(quote))
            && rest
                .trim_ascii_end()
                .last()
                .is_some_and(|it| JOINERS.contains(it))
    });
    is_joined || CLOSERS.iter().any(|it| before.ends_with(it))
}

/// Whether a hyphen joins the key to another word. None does in `${CART:-new-cart}` or `flags.limit-1`.
fn is_hyphenated(before: &[u8], key: &[u8], after: &[u8]) -> bool {
    let is_member = before.ends_with(b".") && !key.contains(&b'-');
    before.strip_suffix(b"-").is_some_and(ends_in_word)
        || (!is_member && after.strip_prefix(b"-").is_some_and(begins_with_word))
}

fn is_quote(byte: Option<&u8>) -> bool {
    matches!(byte, Some(b'"' | b'\'' | b'`'))
}

fn is_word_character(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn begins_with_word(text: &[u8]) -> bool {
    let first = text[..text.len().min(4)].utf8_chunks().next();
    first.is_some_and(|it| it.valid().starts_with(is_word_character))
}

/// An escape such as `\n`, `\x22`, `\u0022` or `%22` is no word.
fn ends_in_word(text: &[u8]) -> bool {
    match text {
        [.., b'\\', b'n' | b'r' | b't']
        | [.., b'%', b'0'..=b'7', _]
        | [.., b'\\', b'x', _, _]
        | [.., b'\\', b'u', _, _, _, _] => false,
        _ => (text[text.len().saturating_sub(4)..].utf8_chunks().last())
            .is_some_and(|it| it.invalid().is_empty() && it.valid().ends_with(is_word_character)),
    }
}
