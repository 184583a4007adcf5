//! Reading the JSON that both protocols send.

use std::sync::Arc;

use serde::Deserialize;
use serde::de::Error as _;
use serde_json::{Error, Result};

use super::SourceError;
use crate::model::Scanner;

/// A gateway may serve a file just as an editor saved it.
const BYTE_ORDER_MARK: char = '\u{feff}';

/// Reads a response with `parse`. Bad UTF-8 fails it even in a member that is skipped.
pub(super) fn parse_body<'a, T>(
    body: &'a [u8],
    parse: impl FnOnce(&'a str) -> Result<T>,
) -> std::result::Result<T, SourceError> {
    let text = str::from_utf8(body).map_err(malformed)?;
    parse(text.trim_start_matches(BYTE_ORDER_MARK)).map_err(malformed)
}

/// Like [`parse_body`], for a response whose items keep their text where it is.
pub(super) fn scan_body<T>(
    body: Vec<u8>,
    read: impl FnOnce(&mut Scanner<'_>) -> Result<T>,
) -> std::result::Result<T, SourceError> {
    scan(String::from_utf8(body).map_err(malformed)?, read).map_err(malformed)
}

pub(super) fn scan<T>(
    mut text: String,
    read: impl FnOnce(&mut Scanner<'_>) -> Result<T>,
) -> Result<T> {
    text.shrink_to_fit();
    let start = text.len() - text.trim_start_matches(BYTE_ORDER_MARK).len();
    Scanner::sharing(&Arc::new(text), start).whole(read)
}

/// Reads a struct from a JSON object. Serde alone would also fill it from a list, by position.
pub(super) fn from_object<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T> {
    match json.trim_start().starts_with('{') {
        true => serde_json::from_str(json),
        false => Err(not_an_object()),
    }
}

pub(super) fn not_an_object() -> Error {
    Error::custom("expected a JSON object")
}

fn malformed(cause: impl std::error::Error + Send + Sync + 'static) -> SourceError {
    SourceError::unusable("the response is malformed", cause)
}
