//! What the commands say, and how they end. Colour is dropped when the output is not a terminal.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anstyle::{AnsiColor, Style};

pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const ERROR: Style = AnsiColor::Red.on_default().bold();
pub(crate) const WARNING: Style = AnsiColor::Yellow.on_default().bold();
pub(crate) const MARGIN: Style = AnsiColor::Blue.on_default().bold();

pub(crate) type Outcome = Result<ExitCode, Failure>;

/// Why a command stopped before its end.
pub(crate) enum Failure {
    /// It was called wrongly.
    Misuse(String),
    /// It could not do its job.
    Failed(String),
    /// Nobody reads the output any more.
    BrokenPipe,
}

impl Failure {
    pub(crate) fn misuse(cause: impl Display) -> Self {
        Self::Misuse(cause.to_string())
    }

    pub(crate) fn failed(cause: impl Display) -> Self {
        Self::Failed(cause.to_string())
    }

    pub(crate) fn report(self) -> ExitCode {
        let (message, code) = match self {
            Self::Misuse(message) => (message, ExitCode::from(2)),
            Self::Failed(message) => (message, ExitCode::FAILURE),
            Self::BrokenPipe => return ExitCode::FAILURE,
        };
        tell(ERROR, "error", message);
        code
    }
}

/// For errors in writing the output.
impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::BrokenPipe,
            _ => Self::failed(format_args!("the output cannot be written: {error}")),
        }
    }
}

pub(crate) fn warn(message: impl Display) {
    tell(WARNING, "warning", message);
}

fn tell(style: Style, level: &str, message: impl Display) {
    let message = printable(message);
    // There is nowhere left to report a failure of this.
    let _ = writeln!(anstream::stderr(), "{style}{level}:{style:#} {message}");
}

/// Text from a file or a service, which must not be able to steer the terminal.
pub(crate) fn printable(text: impl Display) -> String {
    let mut line = String::new();
    for character in text.to_string().chars() {
        match character {
            '\t' => line.push(' '),
            _ if character.is_control() => line.extend(character.escape_default()),
            _ => line.push(character),
        }
    }
    line
}

/// Refuses a URL in place of a file's path, which errors quote. It may have a password.
pub(crate) fn refuse_url(option: &str, path: &Path) -> Result<(), Failure> {
    match path.to_string_lossy().contains("://") {
        true => Err(Failure::misuse(format_args!(
            "{option} is a URL; give the path of a file"
        ))),
        false => Ok(()),
    }
}

/// "1 flag" or "2 flags".
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub(crate) fn exit_code(is_success: bool) -> ExitCode {
    if is_success {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}
