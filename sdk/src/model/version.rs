//! Semantic versions, in which a missing minor or patch number is 0.

use std::cmp::Ordering;
use std::fmt;

/// A version without its build metadata. One parsed from a context borrows its text.
#[derive(Debug)]
pub(crate) struct Version<S = Box<str>> {
    numbers: [u64; 3],
    /// Empty for a release.
    prerelease: S,
}

impl<'a> Version<&'a str> {
    pub(super) fn parse(text: &'a str) -> Option<Self> {
        let (text, build) = split_off(text, b'+');
        let (core, prerelease) = split_off(text, b'-');
        let mut numbers = [0; 3];
        let mut parts = core.as_bytes().split(|&byte| byte == b'.');
        for (number, part) in numbers.iter_mut().zip(&mut parts) {
            *number = parse_number(part)?;
        }
        let is_prerelease = |part: &str| is_identifier(part) && !is_padded_number(part);
        let valid = parts.next().is_none()
            && build.is_none_or(|build| build.split('.').all(is_identifier))
            && prerelease.is_none_or(|prerelease| prerelease.split('.').all(is_prerelease));
        valid.then_some(Self {
            numbers,
            prerelease: prerelease.unwrap_or_default(),
        })
    }

    pub(super) fn into_owned(self) -> Version {
        Version {
            numbers: self.numbers,
            prerelease: self.prerelease.into(),
        }
    }

    pub(super) fn precedence(&self, other: &Version) -> Ordering {
        let (ours, theirs) = (self.prerelease, &*other.prerelease);
        self.numbers
            .cmp(&other.numbers)
            .then_with(|| ours.is_empty().cmp(&theirs.is_empty()))
            .then_with(|| ours.split('.').map(rank).cmp(theirs.split('.').map(rank)))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [major, minor, patch] = self.numbers;
        let dash = if self.prerelease.is_empty() { "" } else { "-" };
        write!(f, "{major}.{minor}.{patch}{dash}{}", self.prerelease)
    }
}

fn split_off(text: &str, mark: u8) -> (&str, Option<&str>) {
    let at = text.bytes().position(|byte| byte == mark);
    match at.and_then(|at| text.split_at_checked(at)) {
        Some((before, from_mark)) => (before, from_mark.get(1..)),
        None => (text, None),
    }
}

fn parse_number(digits: &[u8]) -> Option<u64> {
    if matches!(digits, [] | [b'0', _, ..]) {
        return None;
    }
    digits.iter().try_fold(0_u64, |number, &digit| {
        number
            .checked_mul(10)?
            .checked_add(char::from(digit).to_digit(10)?.into())
    })
}

fn is_identifier(part: &str) -> bool {
    !part.is_empty()
        && part
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

fn is_number(part: &str) -> bool {
    part.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_padded_number(part: &str) -> bool {
    part.len() > 1 && part.starts_with('0') && is_number(part)
}

/// Puts numbers first, by value, which for unpadded digits is by length and then by text.
fn rank(part: &str) -> (usize, &str) {
    (
        if is_number(part) {
            part.len()
        } else {
            usize::MAX
        },
        part,
    )
}
