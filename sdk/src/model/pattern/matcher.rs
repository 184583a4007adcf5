//! A compiled pattern.

use regex_automata::dfa::{Automaton, StartKind, dense};
use regex_automata::nfa::thompson::{self, WhichCaptures};
use regex_automata::util::pool::Pool;
use regex_automata::{Input, meta};

use super::alphabet::Alphabet;
use super::memory_claim::MemoryClaim;
use super::regex_tree::RegexTree;

/// A pattern that needs a larger table than this goes to the general engine.
const MAX_TABLE_BYTES: usize = 64 << 10;
/// What the general engine holds beyond the memory that it reports.
const GENERAL_OVERHEAD_BYTES: usize = 8 << 10;

#[derive(Debug)]
pub(super) struct Matcher {
    alphabet: Option<Alphabet>,
    engine: Engine,
}

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "nearly all are tables")]
enum Engine {
    /// A full transition table. Searching it allocates nothing and writes nothing.
    Table(dense::DFA<Vec<u32>>),
    /// Each thread that searches it at the same time needs scratch space, which grows with use.
    General(meta::Regex, Pool<Option<Box<(meta::Cache, MemoryClaim)>>>),
}

impl Matcher {
    /// Returns `None` if it would take more than `room` bytes, or too large a table.
    pub(super) fn table(tree: &RegexTree, room: usize) -> Option<Self> {
        let room = room.checked_sub(own_bytes(tree.alphabet.as_ref()))?;
        let nfa_config = thompson::Config::new()
            .which_captures(WhichCaptures::None)
            .nfa_size_limit(Some(MAX_TABLE_BYTES));
        let nfa = thompson::Compiler::new()
            .configure(nfa_config)
            .build_from_hir(&tree.hir)
            .ok()?;
        let config = dense::Config::new()
            .start_kind(StartKind::Unanchored)
            .accelerate(false)
            .dfa_size_limit(Some(room.min(MAX_TABLE_BYTES)))
            .determinize_size_limit(Some(MAX_TABLE_BYTES));
        let table = dense::Builder::new()
            .configure(config)
            .build_from_nfa(&nfa)
            .ok()?;
        (table.memory_usage() <= room).then(|| Self {
            alphabet: tree.alphabet.clone(),
            engine: Engine::Table(table),
        })
    }

    pub(super) fn general(tree: &RegexTree) -> Option<Self> {
        let regex = meta::Builder::new()
            .configure(meta::Config::new().nfa_size_limit(None).dfa(false))
            .build_from_hir(&tree.hir)
            .ok()?;
        Some(Self {
            alphabet: tree.alphabet.clone(),
            engine: Engine::General(regex, Pool::new(Option::default)),
        })
    }

    /// Scratch space is not included, since it has claims of its own.
    pub(super) fn memory_usage(&self) -> usize {
        let engine = match &self.engine {
            Engine::Table(table) => table.memory_usage(),
            Engine::General(regex, _) => regex.memory_usage() + GENERAL_OVERHEAD_BYTES,
        };
        own_bytes(self.alphabet.as_ref()) + engine
    }

    #[inline]
    pub(super) fn is_match(&self, text: &str) -> bool {
        match &self.alphabet {
            Some(alphabet) if !text.is_ascii() => self.engine.finds(&alphabet.spell(text)),
            _ => self.engine.finds(text.as_bytes()),
        }
    }
}

fn own_bytes(alphabet: Option<&Alphabet>) -> usize {
    size_of::<Matcher>() + alphabet.map_or(0, Alphabet::memory_usage)
}

impl Engine {
    fn finds(&self, text: &[u8]) -> bool {
        let input = Input::new(text).earliest(true);
        match self {
            Self::Table(table) => matches!(table.try_search_fwd(&input), Ok(Some(_))),
            Self::General(regex, scratch) => {
                let mut scratch = scratch.get();
                let fresh = || Box::new((regex.create_cache(), MemoryClaim::default()));
                let (cache, claim) = &mut **scratch.get_or_insert_with(fresh);
                let is_found = regex.search_half_with(cache, &input).is_some();
                if !claim.grow_to(size_of_val(cache) + cache.memory_usage()) {
                    *scratch = None;
                }
                is_found
            }
        }
    }
}
