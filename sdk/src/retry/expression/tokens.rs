//! A template in pieces. minijinja's own parser is not part of its stable interface.

use std::sync::LazyLock;

use regex::Regex;

static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?xs)
          '(?:[^'\\]|\\.)*' | "(?:[^"\\]|\\.)*"   # text
        | \{\#.*?\#\}                             # a comment
        | \{%?[-+]? | [-+]?%?\}                   # a brace, with what a tag adds to it
        | \.?\w+                                  # a word, a number or an attribute
        | [<>=!]= | .
    "#;
    Regex::new(pattern).expect("the pattern is sound")
});

/// The pieces, which together are the whole template.
pub(super) fn split(template: &str) -> impl Iterator<Item = &str> {
    TOKEN.find_iter(template).map(|token| token.as_str())
}
