//! Instants, as the `before` and `after` operators read them.

use std::time::{Duration, UNIX_EPOCH};

use serde_json::Value;

use crate::context::plain_number;

/// The start of the year 10000, which RFC 3339 cannot write.
const END_SECONDS: u64 = 253_402_300_800;
const NANOS_PER_MILLI: i128 = 1_000_000;
const NANOS_PER_SECOND: i128 = 1_000_000_000;
const FRACTION_DIGITS: usize = 9;

/// Nanoseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Date(i128);

impl Date {
    /// Any fraction of a millisecond is cut off.
    pub(super) fn from_millis(millis: f64) -> Self {
        Self((millis as i128).saturating_mul(NANOS_PER_MILLI))
    }

    /// RFC 3339 from 1970 to 9999, and otherwise Unix milliseconds.
    pub(super) fn to_json(self) -> Value {
        let seconds = u64::try_from(self.0.div_euclid(NANOS_PER_SECOND)).ok();
        let nanos = self.0.rem_euclid(NANOS_PER_SECOND) as u32;
        let time = seconds
            .filter(|seconds| *seconds < END_SECONDS)
            .and_then(|seconds| UNIX_EPOCH.checked_add(Duration::new(seconds, nanos)));
        match time {
            // PHP's SDK reads no time that has more than three decimals.
            Some(time) if nanos != 0 && self.0 % NANOS_PER_MILLI == 0 => {
                humantime::format_rfc3339_millis(time).to_string().into()
            }
            Some(time) => humantime::format_rfc3339(time).to_string().into(),
            None => plain_number((self.0 / NANOS_PER_MILLI) as f64).into(),
        }
    }

    /// Reads RFC 3339. As in other SDKs, second 60 and a day past the month's end roll over.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let mut rest = Cursor(text.as_bytes());
        let year = rest.number(4, 0, 9999)?;
        let month = rest.after(b"-")?.number(2, 1, 12)?;
        let day = rest.after(b"-")?.number(2, 1, 31)?;
        let hour = rest.after(b"Tt")?.number(2, 0, 23)?;
        let minute = rest.after(b":")?.number(2, 0, 59)?;
        let second = rest.after(b":")?.number(2, 0, 60)?;
        let nanos = rest.fraction()?;
        let offset = rest.offset_minutes()?;
        let minutes = (days_since_epoch(year, month, day) * 24 + hour) * 60 + minute - offset;
        let instant = i128::from(minutes * 60 + second) * NANOS_PER_SECOND + i128::from(nanos);
        rest.0.is_empty().then_some(Self(instant))
    }
}

fn days_since_epoch(year: i64, month: i64, day: i64) -> i64 {
    const EPOCH: i64 = 719_468;
    // In years that begin in March, a leap day is the last day and moves no other.
    let (year, month) = if month > 2 {
        (year, month - 3)
    } else {
        (year - 1, month + 9)
    };
    let leap_days = year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
    year * 365 + leap_days + (153 * month + 2) / 5 + day - 1 - EPOCH
}

struct Cursor<'a>(&'a [u8]);

impl Cursor<'_> {
    /// Steps over one of these bytes.
    fn after(&mut self, any_of: &[u8]) -> Option<&mut Self> {
        let (_, rest) = self
            .0
            .split_first()
            .filter(|(next, _)| any_of.contains(next))?;
        self.0 = rest;
        Some(self)
    }

    fn number(&mut self, width: usize, least: i64, most: i64) -> Option<i64> {
        let (digits, rest) = self.0.split_at_checked(width)?;
        self.0 = rest;
        let number = digits.iter().try_fold(0, |number, digit| {
            digit
                .is_ascii_digit()
                .then(|| number * 10 + i64::from(digit - b'0'))
        })?;
        (least..=most).contains(&number).then_some(number)
    }

    fn fraction(&mut self) -> Option<i64> {
        if self.after(b".").is_none() {
            return Some(0);
        }
        let width = self
            .0
            .iter()
            .take_while(|byte| byte.is_ascii_digit())
            .count();
        let missing = FRACTION_DIGITS.checked_sub(width).filter(|_| width > 0)?;
        Some(self.number(width, 0, i64::MAX)? * 10_i64.pow(missing as u32))
    }

    fn offset_minutes(&mut self) -> Option<i64> {
        if self.after(b"Zz").is_some() {
            return Some(0);
        }
        let sign = if self.0.starts_with(b"-") { -1 } else { 1 };
        let hours = self.after(b"+-")?.number(2, 0, 99)?;
        let minutes = self.after(b":")?.number(2, 0, 59)?;
        Some(sign * (hours * 60 + minutes))
    }
}
