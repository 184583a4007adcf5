//! Reads by flag and variation since the start. They are added up from the summaries, so they cost
//! a read nothing.

use std::collections::HashMap;
use std::sync::Arc;

use arc_swap::ArcSwap;

use super::Summary;
use crate::model::Key;

/// Each is a time series in somebody's monitoring system.
const MAX_SERIES: usize = 2000;

#[derive(Debug, Default)]
pub(crate) struct ReadTotals(ArcSwap<ReadsByFlag>);

impl ReadTotals {
    pub(super) fn add(&self, summary: &Summary) {
        if !summary.is_empty() {
            self.0
                .rcu(|totals| ReadsByFlag::clone(totals).with(summary));
        }
    }

    pub(crate) fn so_far(&self) -> Arc<ReadsByFlag> {
        self.0.load_full()
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct ReadsByFlag {
    /// By flag and variation, which is `None` for the caller's default.
    pub(crate) named: HashMap<(Key, Option<u32>), u64>,
    /// Reads of keys that name no flag, and of whatever came after the limit.
    pub(crate) other: u64,
}

impl ReadsByFlag {
    fn with(mut self, summary: &Summary) -> Self {
        for (flag, variation, count) in summary.counts() {
            let series = flag.map(|key| (key.clone(), variation));
            let has_room = |it: &_| self.named.len() < MAX_SERIES || self.named.contains_key(it);
            match series.filter(has_room) {
                Some(series) => *self.named.entry(series).or_default() += count,
                None => self.other += count,
            }
        }
        self
    }
}
