//! Writing the file, which other processes may be writing too.

use std::path::Path;
use std::time::{Duration, SystemTime};
use std::{fs, io, thread};

use super::disk;
use super::format::{self, Encoded, Particulars};
use crate::dataset::Served;
use crate::runtime::Moment;
use crate::stores::lead::Lead;

/// How often a write is tried while other processes get in between.
const ATTEMPTS: u32 = 5;

/// What this process last knew of the file.
#[derive(Clone, Debug, Default)]
pub(super) struct Saved {
    /// Of the file that it last wrote or started from.
    pub(super) header: Vec<u8>,
    /// The revision that it last dealt with, and when that had been confirmed.
    dealt_with: Option<(u64, SystemTime)>,
}

impl Saved {
    /// A date that has moved back counts at once: the file would make its flags look too fresh.
    pub(super) fn is_behind(&self, flags: &Served, now: Moment, restamp: Duration) -> bool {
        self.dealt_with.is_none_or(|(revision, confirmed_at)| {
            let later_by = flags
                .label
                .freshness
                .confirmed_at(now)
                .duration_since(confirmed_at);
            revision != flags.revision || !later_by.is_ok_and(|by| by < restamp)
        })
    }

    /// Writes `flags`, unless another process has written newer ones. It blocks.
    pub(super) fn save(mut self, path: &Path, flags: &Served, now: Moment) -> io::Result<Self> {
        let label = &flags.label;
        let ours = Particulars {
            selector: label.family.clone().zip(label.basis.selector.clone()),
            confirmed_at: label.freshness.confirmed_at(now),
            heard_at: label.heard_at.unwrap_or(now).date,
        };
        let file = Encoded::new(&flags.contents, &ours, &label.key)?;
        self.dealt_with = Some((flags.revision, ours.confirmed_at));
        for attempt in 0..ATTEMPTS {
            thread::sleep(Duration::from_millis(5) * attempt);
            let found = disk::header(path);
            if found != self.header && holds_newer(path, flags, &ours, now) {
                return Ok(self);
            }
            if disk::replace(path, &found, |out| file.write_to(out))? {
                self.header = file.header;
                return Ok(self);
            }
        }
        Err(io::Error::other("other processes keep writing it"))
    }
}

fn holds_newer(path: &Path, flags: &Served, ours: &Particulars, now: Moment) -> bool {
    let file = fs::read(path).unwrap_or_default();
    let Ok((their_flags, theirs)) = format::decode(file, Some(&flags.label.key)) else {
        return false;
    };
    // A date in the future is from a clock that has since been set back.
    let is_later =
        |theirs: SystemTime, ours| theirs > ours && theirs < now.date + Duration::from_secs(60);
    match Lead::of(&their_flags, &flags.contents) {
        Lead::Theirs => true,
        Lead::Ours => false,
        Lead::Unclear => is_later(theirs.heard_at, ours.heard_at),
        Lead::Neither => is_later(theirs.confirmed_at, ours.confirmed_at),
    }
}
