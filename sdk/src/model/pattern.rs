//! Compiled patterns for the `matches` operator.

use regex_automata::dfa::{Automaton, StartKind, dense};
use regex_automata::nfa::thompson::{self, WhichCaptures};
use regex_automata::{Input, meta};
use regex_syntax::ast::ErrorKind;
use regex_syntax::hir::{Hir, HirKind};

use super::re2;

const MAX_PATTERN_BYTES: usize = 32 << 10;
/// Memory for all the compiled patterns of one flag or segment.
const MAX_COMPILED_BYTES: usize = 8 << 20;
/// A pattern that needs a larger table than this goes to the general engine.
const MAX_TABLE_BYTES: usize = 64 << 10;
/// RE2 refuses counted repetitions that multiply to more than this.
const MAX_REPEAT: u32 = 1000;

const TOO_LONG: &str = "a pattern is longer than 32 KiB";
const TOO_DEEP: &str = "a pattern is nested too deeply";
const TOO_LARGE: &str = "its patterns need more than 8 MiB";

#[derive(Debug)]
pub(crate) enum Pattern {
    /// A full transition table. Searching it allocates nothing and writes nothing.
    Table(Box<dense::DFA<Vec<u32>>>),
    /// The general engine, which keeps scratch space for each thread.
    General(meta::Regex),
}

impl Pattern {
    pub(super) fn is_match(&self, text: &str) -> bool {
        let input = Input::new(text).earliest(true);
        match self {
            Self::Table(table) => matches!(table.try_search_fwd(&input), Ok(Some(_))),
            Self::General(regex) => regex.is_match(input),
        }
    }
}

/// Compiles the patterns of one flag or segment, within one memory budget.
pub(super) struct PatternCompiler {
    bytes_left: usize,
}

impl PatternCompiler {
    pub(super) fn new() -> Self {
        Self {
            bytes_left: MAX_COMPILED_BYTES,
        }
    }

    /// Returns `None` for an invalid pattern, which matches nothing in any SDK. One that is only
    /// too large is an error: other SDKs may match it, so a miss could be the wrong answer.
    pub(super) fn compile(&mut self, pattern: &str) -> Result<Option<Pattern>, &'static str> {
        let Some(hir) = parse(pattern)? else {
            return Ok(None);
        };
        let hir = without_optional_ends(hir);
        let (pattern, bytes) = table(&hir)
            .or_else(|| self.general(&hir))
            .ok_or(TOO_LARGE)?;
        self.bytes_left = self.bytes_left.checked_sub(bytes).ok_or(TOO_LARGE)?;
        Ok(Some(pattern))
    }

    fn general(&self, hir: &Hir) -> Option<(Pattern, usize)> {
        let config = meta::Config::new()
            .nfa_size_limit(Some(self.bytes_left))
            .dfa(false);
        let regex = meta::Builder::new()
            .configure(config)
            .build_from_hir(hir)
            .ok()?;
        let bytes = regex.memory_usage();
        Some((Pattern::General(regex), bytes))
    }
}

fn parse(pattern: &str) -> Result<Option<Hir>, &'static str> {
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err(TOO_LONG);
    }
    let Some(pattern) = re2::translate(pattern) else {
        return Ok(None);
    };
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

fn repeats_fit(hir: &Hir, limit: u32) -> bool {
    let count = match hir.kind() {
        HirKind::Repetition(repeat) => repeat.max.unwrap_or(repeat.min).max(1),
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

fn table(hir: &Hir) -> Option<(Pattern, usize)> {
    let nfa_config = thompson::Config::new()
        .which_captures(WhichCaptures::None)
        .nfa_size_limit(Some(MAX_TABLE_BYTES));
    let nfa = thompson::Compiler::new()
        .configure(nfa_config)
        .build_from_hir(hir)
        .ok()?;
    let config = dense::Config::new()
        .start_kind(StartKind::Unanchored)
        .accelerate(false)
        .dfa_size_limit(Some(MAX_TABLE_BYTES))
        .determinize_size_limit(Some(MAX_TABLE_BYTES));
    let table = dense::Builder::new()
        .configure(config)
        .build_from_nfa(&nfa)
        .ok()?;
    let bytes = size_of_val(&table) + table.memory_usage();
    Some((Pattern::Table(Box::new(table)), bytes))
}
