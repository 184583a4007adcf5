//! Reads a file of any encoding as bytes in which a key can be found.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;

/// How much of a file shows what it is.
const HEAD: u64 = 8 * 1024;

/// UTF-16 and UTF-32 become UTF-8, and other text stays as it is. `None` is a binary file.
pub(super) fn open(path: &Path) -> io::Result<Option<Box<dyn Read>>> {
    let mut file = File::open(path)?;
    let head = head(&mut file)?;
    let (wide, is_binary) = (wide_encoding(&head), is_binary(&head));
    let whole = Cursor::new(head).chain(file);
    Ok(match wide {
        Some(_) => {
            let decoded = DecodeReaderBytesBuilder::new().encoding(wide).build(whole);
            Some(Box::new(WithoutZeros(decoded)))
        }
        None if is_binary => None,
        None => Some(Box::new(whole)),
    })
}

pub(super) fn head(reader: impl Read) -> io::Result<Vec<u8>> {
    let mut head = Vec::with_capacity(HEAD as usize);
    reader.take(HEAD).read_to_end(&mut head)?;
    Ok(head)
}

/// A source may have a zero in a string, so one zero does not make a file binary.
fn is_binary(head: &[u8]) -> bool {
    let controls = head.iter().filter(|byte| is_control((**byte).into()));
    head.contains(&0) && controls.count() > (head.len() / 50).max(1)
}

fn is_control(unit: u16) -> bool {
    matches!(unit, 0..=8 | 14..=26 | 28..=31)
}

/// Without a byte order mark, code in UTF-16 shows by its many ASCII characters.
fn wide_encoding(head: &[u8]) -> Option<&'static Encoding> {
    if let Some((encoding, _)) = Encoding::for_bom(head) {
        return Some(encoding).filter(|it| *it != UTF_8);
    }
    let is_text = |unit: fn([u8; 2]) -> u16| {
        let units = || head.as_chunks().0.iter().map(|pair| unit(*pair));
        let ascii = units().filter(|it| (32..127).contains(it)).count();
        let controls = units().filter(|it| *it != 0 && is_control(*it)).count();
        ascii > (head.len() / 8).max(2) && controls <= ascii / 50
    };
    match () {
        () if !head.contains(&0) => None,
        () if is_text(u16::from_le_bytes) => Some(UTF_16LE),
        () if is_text(u16::from_be_bytes) => Some(UTF_16BE),
        () => None,
    }
}

/// UTF-32 that is decoded as UTF-16 has a zero beside each character.
struct WithoutZeros<R>(R);

impl<R: Read> Read for WithoutZeros<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let (read, mut kept) = (self.0.read(buffer)?, 0);
            for at in 0..read {
                buffer[kept] = buffer[at];
                kept += usize::from(buffer[at] != 0);
            }
            if kept > 0 || read == 0 {
                return Ok(kept);
            }
        }
    }
}
