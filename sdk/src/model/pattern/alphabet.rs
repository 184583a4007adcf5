//! One stand-in for all the characters that a pattern cannot tell apart.
//!
//! A class such as `\pL` takes hundreds of states to recognize in UTF-8, and `\pL{100}` takes them
//! a hundred times. But to that pattern every letter is as good as any other. So the text is spelled
//! with one letter for them all, and the pattern is narrowed to look for that one. ASCII always
//! stands for itself, which keeps the meaning of `\b` and of line ends.

use std::collections::{BTreeSet, HashMap};

use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, Hir, HirKind, Repetition};
use smallvec::SmallVec;

/// Classes of up to this many ranges are cheap as they are.
const MAX_PLAIN_RANGES: usize = 16;
const FIRST_BEYOND_ASCII: char = '\u{80}';

/// Runs of characters beyond ASCII, in order: where each starts, and its stand-in.
#[derive(Clone, Debug)]
pub(super) struct Alphabet(Box<[(char, char)]>);

type Ranges = Vec<ClassUnicodeRange>;

impl Alphabet {
    /// Returns `None` for a pattern with no large class.
    pub(super) fn of(hir: &Hir) -> Option<Self> {
        has_large_class(hir).then(|| {
            let mut classes = BTreeSet::new();
            collect_classes(hir, &mut classes);
            Self::telling_apart(&classes)
        })
    }

    fn telling_apart(classes: &BTreeSet<Ranges>) -> Self {
        let edges =
            |range: &ClassUnicodeRange| [Some(range.start()), (range.end()..=char::MAX).nth(1)];
        let mut starts: Vec<_> = classes.iter().flatten().flat_map(edges).flatten().collect();
        starts.push(FIRST_BEYOND_ASCII);
        starts.retain(|start| !start.is_ascii());
        starts.sort();
        starts.dedup();

        // Each class splits every group into the runs inside it, which get a new number, and the rest.
        let (mut groups, mut count) = (vec![0; starts.len()], 0_usize);
        for class in classes {
            let mut inside = HashMap::new();
            for range in class {
                let from = starts.partition_point(|start| *start < range.start());
                let to = starts.partition_point(|start| *start <= range.end());
                for group in &mut groups[from..to] {
                    *group = *inside.entry(*group).or_insert_with(|| {
                        count += 1;
                        count
                    });
                }
            }
        }

        let mut first_of = HashMap::new();
        let runs = starts.into_iter().zip(groups);
        let runs = runs.map(|(start, group)| (start, *first_of.entry(group).or_insert(start)));
        Self(runs.collect())
    }

    /// The same pattern, for texts that have been through [`spell`](Self::spell).
    pub(super) fn narrow(&self, hir: &Hir) -> Hir {
        let stand_ins = self.0.iter().filter(|(start, stand_in)| start == stand_in);
        let stand_ins = stand_ins.map(|&(start, _)| ClassUnicodeRange::new(start, start));
        let ascii = ClassUnicodeRange::new('\0', '\x7f');
        narrowed(hir, &ClassUnicode::new(stand_ins.chain([ascii])))
    }

    pub(super) fn spell(&self, text: &str) -> SmallVec<[u8; 1024]> {
        let mut spelled = SmallVec::new();
        for c in text.chars() {
            let runs = &self.0[..self.0.partition_point(|(start, _)| *start <= c)];
            let stand_in = runs.last().map_or(c, |&(_, stand_in)| stand_in);
            spelled.extend_from_slice(stand_in.encode_utf8(&mut [0; 4]).as_bytes());
        }
        spelled
    }

    pub(super) fn memory_usage(&self) -> usize {
        size_of_val(&*self.0)
    }
}

fn has_large_class(hir: &Hir) -> bool {
    match hir.kind() {
        HirKind::Class(Class::Unicode(class)) => class.ranges().len() > MAX_PLAIN_RANGES,
        kind => kind.subs().iter().any(has_large_class),
    }
}

/// Each character of a literal is a class by itself, and so becomes its own stand-in.
fn collect_classes(hir: &Hir, classes: &mut BTreeSet<Ranges>) {
    match hir.kind() {
        HirKind::Class(Class::Unicode(class)) => drop(classes.insert(class.ranges().to_vec())),
        HirKind::Literal(literal) => {
            let text = String::from_utf8_lossy(&literal.0);
            let beyond_ascii = text.chars().filter(|c| !c.is_ascii());
            classes.extend(beyond_ascii.map(|c| vec![ClassUnicodeRange::new(c, c)]));
        }
        kind => kind
            .subs()
            .iter()
            .for_each(|sub| collect_classes(sub, classes)),
    }
}

fn narrowed(hir: &Hir, letters: &ClassUnicode) -> Hir {
    let each = |subs: &[Hir]| subs.iter().map(|sub| narrowed(sub, letters)).collect();
    match hir.kind() {
        HirKind::Class(Class::Unicode(class)) => {
            let mut narrow = letters.clone();
            narrow.intersect(class);
            Hir::class(Class::Unicode(narrow))
        }
        HirKind::Repetition(repeat) => Hir::repetition(Repetition {
            sub: Box::new(narrowed(&repeat.sub, letters)),
            ..*repeat
        }),
        HirKind::Capture(group) => narrowed(&group.sub, letters),
        HirKind::Concat(subs) => Hir::concat(each(subs)),
        HirKind::Alternation(subs) => Hir::alternation(each(subs)),
        _ => hir.clone(),
    }
}
