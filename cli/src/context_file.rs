//! Reading `--contexts`, a file with one context on each line, in flat memory.

use std::fmt;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flagkeel::Context;

use crate::context;
use crate::output::{Failure, refuse_url};

const MAX_LINE: usize = 4 << 20;
const ONE_ON_EACH: &str = r#"write one whole context on each line, such as {"key": "u-17"}"#;

/// The file prints as the place of the line that was read last, such as `users.jsonl:7`.
pub(crate) struct ContextFile {
    name: String,
    reader: BufReader<Box<dyn Read>>,
    line: Vec<u8>,
    line_number: usize,
    has_contexts: bool,
}

impl ContextFile {
    /// The path `-` is standard input.
    pub(crate) fn open(path: &Path) -> Result<Self, Failure> {
        refuse_url("--contexts", path)?;
        let name = path.display().to_string();
        let bytes: Box<dyn Read> = match File::open(path) {
            _ if path == "-" => Box::new(io::stdin()),
            Ok(file) => Box::new(file),
            Err(error) => return Err(Failure::misuse(format_args!("{name}: {error}"))),
        };
        // The decoder turns UTF-16 with a byte order mark into UTF-8, and leaves all else to the
        // parser.
        let text = DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build(bytes);
        Ok(Self {
            name,
            reader: BufReader::with_capacity(1 << 16, Box::new(text)),
            line: Vec::new(),
            line_number: 0,
            has_contexts: false,
        })
    }

    /// Skips blank lines. Any other line that is no context is an error, and so is a file with none.
    pub(crate) fn next(&mut self) -> Result<Option<Context>, Failure> {
        loop {
            self.line.clear();
            self.line_number += 1;
            let mut limited = (&mut self.reader).take(MAX_LINE as u64);
            let context = match limited.read_until(b'\n', &mut self.line) {
                Ok(0) if self.has_contexts => return Ok(None),
                Ok(0) => Err(format!("it has no contexts; {ONE_ON_EACH}")),
                Ok(_) if self.line.trim_ascii().is_empty() => continue,
                Ok(_) => parse(&self.line),
                Err(error) => Err(error.to_string()),
            };
            self.has_contexts = true;
            let placed = |cause| Failure::misuse(format_args!("{self}: {cause}"));
            return context.map(Some).map_err(placed);
        }
    }

    /// Whether the next line may have to be waited for.
    pub(crate) fn may_block(&self) -> bool {
        !self.reader.buffer().trim_ascii_start().contains(&b'\n')
    }
}

impl fmt::Display for ContextFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.name, self.line_number)
    }
}

fn parse(line: &[u8]) -> Result<Context, String> {
    let text = line.trim_ascii();
    if text.starts_with(b"[") {
        return Err(format!(
            "this is a list; {ONE_ON_EACH}, as `jq -c '.[]'` does"
        ));
    }
    if text.starts_with(b"#") || text.starts_with(b"//") || text.starts_with(b"```") {
        return Err("this is a comment or a fence from Markdown; remove the line".into());
    }
    if line.len() == MAX_LINE {
        return Err(format!(
            "the line is longer than {} MiB; {ONE_ON_EACH}",
            MAX_LINE >> 20
        ));
    }
    context::parse(line.trim_ascii_end(), ONE_ON_EACH).map_err(|cause| {
        let has = |word: &[u8]| text.windows(word.len()).any(|it| it == word);
        let cause = cause.replacen(" at line 1 column ", " at column ", 1);
        match cause.strip_suffix(ONE_ON_EACH) {
            Some(_) if has(b"\r") => "its lines end in a lone CR; save it with LF or CRLF".into(),
            Some(fault) if has(b"NaN") || has(b"Infinity") => {
                format!("{fault}JSON has no NaN or Infinity, so write null")
            }
            _ => cause,
        }
    })
}
