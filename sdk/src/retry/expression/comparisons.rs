//! Comparisons in which something may be missing.
//!
//! minijinja sorts values by their kind first. To it, a missing header is less than any number and
//! a header that is there is greater, whatever it says. So comparisons become calls of our own.

use std::cmp::Ordering;

use minijinja::Value;
use minijinja::value::Rest;

use super::tokens;
use super::vocabulary::number;

/// The name under which [`compare`] is known to templates.
pub(super) const FUNCTION: &str = "__compare";

/// The tokens that bind more loosely than a comparison, and so end an operand.
const SEPARATORS: [&str; 12] = [
    "and", "or", "not", "in", "if", "elif", "else", "for", "set", ",", ":", "=",
];

/// The text inside one pair of brackets, as far as it has been read.
struct Bracket {
    /// Where in the output the present run of operands begins.
    start: usize,
    is_comparing: bool,
}

/// Turns each `a < b <= c` into `compare(a, '<', b, '<=', c)`.
pub(super) fn rewrite(template: &str) -> String {
    let (mut output, mut brackets) = (String::new(), Vec::<Bracket>::new());
    let mut previous = "";
    for token in tokens::split(template) {
        let opens = matches!(token, "(" | "[" | "{" | "{-" | "{+" | "{%" | "{%-" | "{%+");
        let closes = matches!(token, ")" | "]" | "}" | "-}" | "+}" | "%}" | "-%}" | "+%}");
        let separates = SEPARATORS.contains(&token) && (previous, token) != ("is", "not");
        match brackets.last_mut() {
            Some(bracket) if matches!(token, "<" | "<=" | ">" | ">=" | "==" | "!=") => {
                if !std::mem::replace(&mut bracket.is_comparing, true) {
                    output.insert_str(bracket.start, &format!(" {FUNCTION}("));
                }
                output.push_str(&format!(", '{token}', "));
            }
            Some(bracket) if closes || separates => {
                if std::mem::take(&mut bracket.is_comparing) {
                    output.push_str(") ");
                }
                output.push_str(token);
                bracket.start = output.len();
            }
            _ => output.push_str(token),
        }
        if opens {
            brackets.push(Bracket {
                start: output.len(),
                is_comparing: false,
            });
        } else if closes {
            brackets.pop();
        }
        if !token.trim().is_empty() {
            previous = token;
        }
    }
    output
}

/// Takes operands, with an operator between each two.
pub(super) fn compare(chain: Rest<Value>) -> bool {
    chain.array_windows().step_by(2).all(|[a, operator, b]| {
        let order = order(a, b);
        match operator.as_str() {
            Some("<") => order.is_some_and(Ordering::is_lt),
            Some("<=") => order.is_some_and(Ordering::is_le),
            Some(">") => order.is_some_and(Ordering::is_gt),
            Some(">=") => order.is_some_and(Ordering::is_ge),
            Some("==") => order.is_some_and(Ordering::is_eq) || a == b,
            _ => order.is_none_or(Ordering::is_ne) && a != b,
        }
    })
}

/// Beside a number, text counts as the number that it spells. Other kinds have no order between them.
fn order(a: &Value, b: &Value) -> Option<Ordering> {
    if a.is_undefined() || b.is_undefined() {
        None
    } else if a.kind() == b.kind() {
        Some(a.cmp(b))
    } else {
        number(a)?.partial_cmp(&number(b)?)
    }
}
