//! Patterns for the `matches` operator.
//!
//! Whether a pattern is accepted depends on its own flag or segment alone, so every process gives
//! the same answers. Its compiled form is kept only while the process has memory for it.

mod alphabet;
mod matcher;
mod memory_claim;
mod portable;
mod re2;
mod regex_tree;
#[cfg(test)]
mod tests;

use std::sync::OnceLock;

use self::matcher::Matcher;
use self::memory_claim::{MemoryClaim, ORDINARY_BYTES};
pub(super) use self::portable::portable_pattern;
use self::regex_tree::RegexTree;

/// For all the patterns of one flag or segment. It bounds what one read may have to compile.
const MAX_ITEM_STEPS: usize = 2_000_000;
/// A pattern of more steps is compiled when a read reaches it, so that it holds up no other.
const MAX_EAGER_STEPS: usize = 256;

const TOO_MANY: &str = "its patterns have more than 2,000,000 steps together";

/// A valid pattern.
#[derive(Debug)]
pub(crate) struct Pattern {
    pub(super) source: Box<str>,
    kept: OnceLock<Box<(Matcher, MemoryClaim)>>,
}

impl Pattern {
    #[inline]
    pub(super) fn is_match(&self, text: &str) -> bool {
        match self.kept.get() {
            Some(kept) => kept.0.is_match(text),
            None => self.compile_and_match(text) == Some(true),
        }
    }

    /// It cannot fail: the pattern has been parsed before, and is far within the engine's limits.
    #[cold]
    fn compile_and_match(&self, text: &str) -> Option<bool> {
        let tree = RegexTree::parse(&self.source).ok()??;
        let matcher =
            Matcher::table(&tree, MemoryClaim::room()).or_else(|| Matcher::general(&tree))?;
        let is_match = matcher.is_match(text);
        self.keep_if_room(matcher);
        Some(is_match)
    }

    fn keep_if_room(&self, matcher: Matcher) {
        let mut claim = MemoryClaim::default();
        if claim.grow_to(matcher.memory_usage()) {
            self.kept.get_or_init(|| Box::new((matcher, claim)));
        }
    }
}

/// Tells whether RE2 would refuse the pattern. It compiles nothing.
pub(super) fn is_invalid(source: &str) -> bool {
    matches!(RegexTree::parse(source), Ok(None))
}

/// Checks the patterns of one flag or segment, and compiles those that are cheap to compile.
pub(crate) struct PatternCompiler {
    steps_left: usize,
    is_eager: bool,
}

impl PatternCompiler {
    pub(super) fn new() -> Self {
        Self {
            steps_left: MAX_ITEM_STEPS,
            is_eager: true,
        }
    }

    /// One that leaves each pattern to be compiled at its first use.
    pub(super) fn checking() -> Self {
        Self {
            is_eager: false,
            ..Self::new()
        }
    }

    /// Returns `None` for an invalid pattern, which matches nothing in any SDK. One that is only
    /// too large is an error: other SDKs may match it, so a miss could be the wrong answer.
    pub(super) fn compile(&mut self, source: &str) -> Result<Option<Pattern>, &'static str> {
        let Some(tree) = RegexTree::parse(source)? else {
            return Ok(None);
        };
        self.steps_left = self.steps_left.checked_sub(tree.steps).ok_or(TOO_MANY)?;
        let pattern = Pattern {
            source: source.into(),
            kept: OnceLock::new(),
        };
        // The last of the memory is left for patterns that are read.
        let has_room = MemoryClaim::room() > ORDINARY_BYTES;
        if has_room && tree.steps <= MAX_EAGER_STEPS && self.is_eager {
            match Matcher::table(&tree, ORDINARY_BYTES) {
                Some(table) => pattern.keep_if_room(table),
                // A short pattern can still overflow a table, and that work is lost. Once is enough.
                None => self.is_eager = false,
            }
        }
        Ok(Some(pattern))
    }
}
