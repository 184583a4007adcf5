//! Rewrites a pattern into the syntax that RE2, JavaScript, Python and Rust read alike.
//!
//! Other SDKs hand a pattern to their language's own engine. JavaScript's has no `(?i)`, Python's
//! has no `\z` or `[[:alpha:]]`, and `\w` takes any letter in Python and Rust.

use std::fmt::Write;

use regex_syntax::hir::{Class, ClassUnicode, Hir, HirKind, Look, Repetition};

use super::regex_tree::hir_of;

/// JavaScript reads a later character as two.
const LAST_SINGLE: char = '\u{ffff}';

/// `None` if the pattern needs no other form, or has none.
pub(crate) fn portable_pattern(source: &str) -> Option<String> {
    let mut escaped = source.split('\\').skip(1);
    let is_plain = !source.contains(|c| matches!(c, '[' | '{') || c > LAST_SINGLE)
        && !source.contains("(?")
        && escaped.all(|rest| rest.starts_with(regex_syntax::is_meta_character));
    if is_plain {
        return None;
    }
    let (hir, mut out) = (hir_of(source).ok()??, String::new());
    write(&hir, &mut out)?;
    // The longer text may be past a limit.
    (hir_of(&out) == Ok(Some(hir))).then_some(out)
}

fn write(hir: &Hir, out: &mut String) -> Option<()> {
    match hir.kind() {
        HirKind::Empty => {}
        HirKind::Literal(literal) => {
            regex_syntax::escape_into(str::from_utf8(&literal.0).ok()?, out);
        }
        HirKind::Class(Class::Unicode(class)) => write_class(class, out)?,
        HirKind::Look(Look::Start) => out.push('^'),
        HirKind::Look(Look::End) => out.push('$'),
        HirKind::Look(Look::WordAscii) => out.push_str(r"\b"),
        HirKind::Look(Look::WordAsciiNegate) => out.push_str(r"\B"),
        HirKind::Repetition(repeat) => write_repetition(repeat, out)?,
        HirKind::Concat(parts) => {
            for part in parts {
                write_grouped(part, matches!(part.kind(), HirKind::Alternation(_)), out)?;
            }
        }
        HirKind::Alternation(branches) => {
            for (position, branch) in branches.iter().enumerate() {
                out.extend((position > 0).then_some('|'));
                write(branch, out)?;
            }
        }
        HirKind::Class(Class::Bytes(_)) | HirKind::Look(_) | HirKind::Capture(_) => return None,
    }
    Some(())
}

fn write_grouped(hir: &Hir, is_grouped: bool, out: &mut String) -> Option<()> {
    out.extend(is_grouped.then_some("(?:"));
    write(hir, out)?;
    out.extend(is_grouped.then_some(')'));
    Some(())
}

fn write_repetition(repeat: &Repetition, out: &mut String) -> Option<()> {
    let is_single = match repeat.sub.kind() {
        HirKind::Literal(literal) => str::from_utf8(&literal.0).ok()?.encode_utf16().count() == 1,
        kind => matches!(kind, HirKind::Class(_)),
    };
    write_grouped(&repeat.sub, !is_single, out)?;
    match (repeat.min, repeat.max) {
        (0, None) => out.write_char('*'),
        (1, None) => out.write_char('+'),
        (0, Some(1)) => out.write_char('?'),
        (least, None) => write!(out, "{{{least},}}"),
        (least, Some(most)) if least == most => write!(out, "{{{least}}}"),
        (least, Some(most)) => write!(out, "{{{least},{most}}}"),
    }
    .ok()
}

/// Lists the characters that are in the class or those that are not, whichever JavaScript can.
fn write_class(class: &ClassUnicode, out: &mut String) -> Option<()> {
    let mut others = class.clone();
    others.negate();
    if others.ranges().is_empty() {
        return out.write_str(r"[\s\S]").ok();
    }
    let (opening, listed) = [("[", class), ("[^", &others)]
        .into_iter()
        .find(|(_, listed)| listed.iter().all(|range| range.end() <= LAST_SINGLE))?;
    out.push_str(opening);
    for range in listed.iter() {
        regex_syntax::escape_into(range.start().encode_utf8(&mut [0; 4]), out);
        if range.end() > range.start() {
            out.push('-');
            regex_syntax::escape_into(range.end().encode_utf8(&mut [0; 4]), out);
        }
    }
    out.write_char(']').ok()
}
