//! Which texts an operator can use. A clause skips any other without a word.

use super::date::Date;
use super::pattern;
use super::version::Version;

pub(crate) fn is_date(text: &str) -> bool {
    Date::parse(text).is_some()
}

pub(crate) fn is_version(text: &str) -> bool {
    Version::parse(text).is_some()
}

/// A pattern that is only too large counts as one, since it makes its item undecodable.
pub(crate) fn is_pattern(text: &str) -> bool {
    !pattern::is_invalid(text)
}
