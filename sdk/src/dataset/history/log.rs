//! What the log says of changes: a line for each, and one for the rest of a burst.

use std::sync::Arc;

use tokio::time::Instant;

use super::HistoryEntry;
use super::journal::Burst;
use super::transition::Described;
use crate::logging;

/// How many changes of one burst get lines of their own, and how many keys the last line names.
const MAX_LINES: usize = 10;

#[derive(Default)]
pub(super) struct Log {
    burst: Option<Burst>,
    /// How many lines that burst has had.
    written: usize,
    /// How many of its changes have had none, and the keys of the first of those.
    folded: usize,
    keys: Vec<Arc<str>>,
}

pub(super) enum Line {
    Change(HistoryEntry),
    Folded { count: usize, keys: Vec<Arc<str>> },
}

impl Log {
    pub(super) fn lines(&mut self, described: &Described, burst: Burst) -> Vec<Line> {
        let mut lines = Vec::new();
        if self.burst.replace(burst).map(|it| it.start) != Some(burst.start) {
            lines.extend(self.take_folded());
            self.written = 0;
        }
        // The first load has a line in the data system's log.
        let changes = described.entries.iter().filter(|it| it.item.is_some());
        let count = changes.clone().count() + described.more;
        if self.written + count <= MAX_LINES {
            self.written += count;
            lines.extend(changes.cloned().map(Line::Change));
            return lines;
        }
        self.folded += count;
        for item in changes.filter_map(|entry| entry.item.as_ref()) {
            if self.keys.len() < MAX_LINES && !self.keys.contains(&item.key) {
                self.keys.push(Arc::clone(&item.key));
            }
        }
        lines
    }

    /// When the line for the folded changes should be written, if there are any.
    pub(super) fn due(&self) -> Option<Instant> {
        self.burst.filter(|_| self.folded > 0).map(|it| it.end)
    }

    pub(super) fn take_folded(&mut self) -> Option<Line> {
        let (count, keys) = (std::mem::take(&mut self.folded), self.keys.split_off(0));
        (count > 0).then_some(Line::Folded { count, keys })
    }
}

impl Line {
    pub(super) fn write(self) {
        match self {
            Self::Change(entry) => logging::info!("{entry}"),
            Self::Folded { count, keys } => {
                logging::info!(count, first = ?keys, "flags or segments changed in a burst");
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::dataset::{Dataset, Layer};
    use crate::model::{ChangeSet, ItemKind};

    #[tokio::test(start_paused = true)]
    async fn single_changes_past_the_tenth_of_a_burst_wait_for_its_end() {
        let dataset = Dataset::detached();
        for number in 0..25 {
            let mut changes = ChangeSet::partial();
            changes.put_text(ItemKind::Flag, number.to_string(), "{}".into());
            dataset.edit_overrides(Layer::Code, &changes);
        }
        let counts = || {
            let log = &dataset.history.state.lock().log;
            (log.written, log.folded)
        };
        for (millis, expected) in [(900, (10, 15)), (200, (10, 0))] {
            let wait = std::time::Duration::from_millis(millis);
            let _ = tokio::time::timeout(wait, dataset.history.run()).await;
            assert_eq!(counts(), expected);
        }
    }
}
