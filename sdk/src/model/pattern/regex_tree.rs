//! A pattern that has been parsed, simplified and held to its limits.

use regex_syntax::ast::ErrorKind;
use regex_syntax::hir::{Class, Hir, HirKind, Repetition};
use regex_syntax::utf8::Utf8Sequences;

use super::alphabet::Alphabet;
use super::re2;

const MAX_BYTES: usize = 32 << 10;
/// Each takes kilobytes to parse.
const MAX_UNICODE_CLASSES: usize = 500;
const MAX_STEPS: usize = 200_000;
/// RE2 refuses counted repetitions that multiply to more than this.
const MAX_REPEAT: u32 = 1000;

const TOO_LONG: &str = "a pattern is longer than 32 KiB";
const TOO_MANY_CLASSES: &str = "a pattern has more than 500 Unicode classes";
const TOO_DEEP: &str = "a pattern is nested too deeply";
const TOO_LARGE: &str =
    "a pattern has more than 200,000 steps once its repetitions are written out";

pub(super) struct RegexTree {
    pub(super) hir: Hir,
    /// What a text must be spelled in before `hir` is looked for in it.
    pub(super) alphabet: Option<Alphabet>,
    /// The time and the memory that it takes to compile are in proportion to this.
    pub(super) steps: usize,
}

impl RegexTree {
    /// Returns `None` for an invalid pattern.
    pub(super) fn parse(source: &str) -> Result<Option<Self>, &'static str> {
        let Some(hir) = hir_of(source)?.map(without_optional_ends) else {
            return Ok(None);
        };
        let alphabet = Alphabet::of(&hir);
        let hir = match &alphabet {
            Some(alphabet) => alphabet.narrow(&hir),
            None => hir,
        };
        match steps_of(&hir) {
            steps @ ..=MAX_STEPS => Ok(Some(Self {
                hir,
                alphabet,
                steps,
            })),
            _ => Err(TOO_LARGE),
        }
    }
}

pub(super) fn hir_of(source: &str) -> Result<Option<Hir>, &'static str> {
    if source.len() > MAX_BYTES {
        return Err(TOO_LONG);
    }
    let Some(pattern) = re2::translate(source) else {
        return Ok(None);
    };
    if pattern.matches(r"\p{").count() + pattern.matches(r"\P{").count() > MAX_UNICODE_CLASSES {
        return Err(TOO_MANY_CLASSES);
    }
    match regex_syntax::parse(&pattern) {
        Ok(hir) => Ok(repeats_fit(&hir, MAX_REPEAT).then_some(hir)),
        Err(regex_syntax::Error::Parse(error))
            if matches!(error.kind(), ErrorKind::NestLimitExceeded(_)) =>
        {
            Err(TOO_DEEP)
        }
        Err(_) => Ok(None),
    }
}

/// How many times the compiled form holds what is repeated.
fn copies(repeat: &Repetition) -> u32 {
    repeat.max.unwrap_or(repeat.min).max(1)
}

/// About one for each byte, and each range of bytes, that the compiled form compares.
fn steps_of(hir: &Hir) -> usize {
    match hir.kind() {
        HirKind::Literal(literal) => literal.0.len(),
        HirKind::Class(Class::Unicode(class)) => {
            let ranges = class.iter();
            ranges
                .flat_map(|range| Utf8Sequences::new(range.start(), range.end()))
                .count()
        }
        HirKind::Repetition(repeat) => steps_of(&repeat.sub)
            .saturating_add(1)
            .saturating_mul(copies(repeat) as usize),
        kind => kind
            .subs()
            .iter()
            .map(steps_of)
            .fold(1, usize::saturating_add),
    }
}

fn repeats_fit(hir: &Hir, limit: u32) -> bool {
    let count = match hir.kind() {
        HirKind::Repetition(repeat) => copies(repeat),
        _ => 1,
    };
    count <= limit
        && hir
            .kind()
            .subs()
            .iter()
            .all(|sub| repeats_fit(sub, limit / count))
}

/// A pattern is looked for anywhere in the text, so a `.*` at either end changes no answer. It
/// only multiplies the states of the table.
fn without_optional_ends(hir: Hir) -> Hir {
    let HirKind::Concat(parts) = hir.kind() else {
        return hir;
    };
    let is_needed = |part: &Hir| !matches!(part.kind(), HirKind::Repetition(r) if r.min == 0);
    let first = parts.iter().position(is_needed).unwrap_or(0);
    let last = parts.iter().rposition(is_needed).unwrap_or(0);
    Hir::concat(parts.iter().take(last + 1).skip(first).cloned().collect())
}
