//! Findings as GitHub Actions' workflow commands, which mark their lines in a pull request.

use std::io::{self, Write};
use std::path::MAIN_SEPARATOR;

use flagkeel::sources::Finding;

use crate::check::level;
use crate::output::printable;

/// `details` are further lines of the message.
pub(crate) fn annotate(finding: &Finding, details: &str, out: &mut dyn Write) -> io::Result<()> {
    // GitHub matches the path with those in the repository as text.
    let path = finding.path().strip_prefix(".").unwrap_or(finding.path());
    let path = escaped(&path.to_string_lossy().replace(MAIN_SEPARATOR, "/"));
    let lines = [finding.message()].into_iter().chain(details.lines());
    writeln!(
        out,
        "::{} file={},line={},col={}::{}",
        level(finding),
        path.replace(':', "%3A").replace(',', "%2C"),
        finding.line(),
        finding.column(),
        escaped(&Vec::from_iter(lines.map(printable)).join("\n")),
    )
}

fn escaped(text: &str) -> String {
    text.replace('%', "%25")
        .replace('\r', "%0D")
        .replace('\n', "%0A")
}
