//! From a flag's description to a doc comment.

/// The comment's lines, each with its line end.
///
/// Rustdoc and clippy read a comment as Markdown, and would run an indented line as a test. All but a
/// plain sentence therefore goes into a block of text, whose fence is longer than any inside it.
pub(super) fn doc_comment(description: &str) -> String {
    let text = description.replace("\r\n", "\n").replace('\t', "    ");
    let text = text.trim();
    if text.is_empty() {
        return String::new();
    }
    if is_plain(text) {
        return format!("/// {text}\n");
    }
    let longest = text.split(|c| c != '`').map(str::len).max();
    let fence = "`".repeat(longest.unwrap_or_default().max(2) + 1);
    let lines = text.split(['\n', '\r']).map(|line| {
        let line = format!("/// {}", visible(line));
        format!("{}\n", line.trim_end())
    });
    format!("/// {fence}text\n{}/// {fence}\n", String::from_iter(lines))
}

fn is_plain(text: &str) -> bool {
    text.starts_with(char::is_alphabetic)
        && !text.contains("://")
        && (text.chars()).all(|c| c.is_alphanumeric() || " ,.;:!?'\"()%/+-".contains(c))
}

/// The compiler refuses a comment with a character that turns the direction of text.
fn visible(line: &str) -> String {
    let escape = |c: char| match c {
        '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => c.escape_unicode().to_string(),
        _ if c.is_control() => c.escape_unicode().to_string(),
        _ => c.to_string(),
    };
    line.chars().map(escape).collect()
}
