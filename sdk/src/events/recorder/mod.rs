//! Recording events on the caller's thread, for delivery to collect.

mod call;

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::SystemTime;

use crossbeam_utils::CachePadded;
use serde_json::Value;
use serde_json::value::RawValue;
use thread_local::ThreadLocal;

use self::call::Call;
use super::buffer::Buffer;
#[cfg(feature = "metrics")]
use super::read_totals::ReadTotals;
use super::recorded::{Custom, EventBody, MigrationOp, RecordedEvent};
use super::redact::Redactor;
use super::seen::Seen;
use super::tallies::{SharedCounts, ThreadTally};
use super::{Evaluation, Summary};
use crate::context::{AttributeRef, Context};
use crate::eval::FlagEntry;

/// About how much text a small event, or a flag in a summary, makes.
const TYPICAL_ENTRY_BYTES: usize = 256;

#[derive(Clone, Debug)]
pub(crate) struct RecorderSettings {
    /// How many events may wait for a flush, or be kept after one. The summary is not one of them.
    pub(crate) capacity: usize,
    /// How many contexts are remembered as described. With 0, each call describes its context.
    pub(crate) context_keys_capacity: usize,
    pub(crate) all_attributes_private: bool,
    pub(crate) private_attributes: Vec<AttributeRef>,
    pub(crate) omit_anonymous_contexts: bool,
}

impl Default for RecorderSettings {
    fn default() -> Self {
        Self {
            capacity: 10_000,
            context_keys_capacity: 1000,
            all_attributes_private: false,
            private_attributes: Vec::new(),
            omit_anonymous_contexts: false,
        }
    }
}

/// Everything recorded up to some moment.
pub(super) struct Recording {
    events: Vec<RecordedEvent>,
    summary: Summary,
    /// About how many bytes there are to render.
    pub(super) size: usize,
}

impl Recording {
    pub(super) fn is_empty(&self) -> bool {
        self.events.is_empty() && self.summary.is_empty()
    }
}

/// A recording, ready to be sent.
#[derive(Debug, Default)]
pub(crate) struct Drained {
    /// In the order recorded, with private values gone.
    pub(crate) events: Vec<Box<RawValue>>,
    pub(crate) summary: Summary,
}

/// Collects events and counts. It does no I/O.
///
/// An evaluation that needs no event of its own, for a context already seen, writes only to its
/// thread's shard.
pub(crate) struct Recorder {
    /// A new thread takes over the shard of one that has ended.
    shards: ThreadLocal<CachePadded<Shard>>,
    shared_counts: SharedCounts,
    buffer: CachePadded<Buffer>,
    seen: Seen,
    redactor: Redactor,
    /// Unix milliseconds.
    server_time: AtomicU64,
    closed: AtomicBool,
    #[cfg(feature = "metrics")]
    pub(crate) read_totals: ReadTotals,
}

#[derive(Default)]
struct Shard {
    tally: ThreadTally,
    /// The address of the context of this thread's last event, which has been weighed.
    last_context: AtomicUsize,
    dropped: ShardCount,
    deduplicated: ShardCount,
}

/// A count that any thread reads and only its shard's thread writes.
#[derive(Default)]
struct ShardCount(AtomicU64);

impl ShardCount {
    #[inline]
    fn add(&self, amount: u64) {
        self.0.store(self.get() + amount, Relaxed);
    }

    #[inline]
    fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

impl Recorder {
    pub(crate) fn new(settings: RecorderSettings) -> Self {
        Self {
            shards: ThreadLocal::new(),
            shared_counts: SharedCounts::default(),
            buffer: CachePadded::new(Buffer::new(settings.capacity)),
            seen: Seen::new(settings.context_keys_capacity),
            redactor: Redactor::new(
                settings.all_attributes_private,
                settings.private_attributes,
                settings.omit_anonymous_contexts,
            ),
            server_time: AtomicU64::new(0),
            closed: AtomicBool::new(false),
            #[cfg(feature = "metrics")]
            read_totals: ReadTotals::default(),
        }
    }

    pub(crate) fn evaluation(&self, evaluation: &Evaluation<'_>) {
        let Some(call) = self.call(evaluation.context) else {
            return;
        };
        // Most reads need nothing of the compiled flag, which is far away in memory.
        let needs_flag = |entry: &&FlagEntry| {
            evaluation.outcome.tracks_reason() || !entry.fast_path().is_only_counted
        };
        let entry = evaluation.flag.filter(needs_flag);
        let flag = entry.and_then(|entry| Some((entry, entry.live()?)));
        if !flag.is_some_and(|(_, flag)| flag.analytics.exclude_from_summaries) {
            call.count(evaluation);
        }
        call.index();
        if let Some((entry, flag)) = flag
            && !evaluation.outcome.is_override_affected
        {
            call.full_events(evaluation, entry, flag);
        }
    }

    pub(crate) fn identify(&self, context: &Context) {
        if let Some(call) = self.call(context)
            && call.mark_seen().is_some()
        {
            call.push(|| EventBody::Identify);
        }
    }

    pub(crate) fn custom(&self, context: &Context, key: &str, data: &Value, metric: Option<f64>) {
        if let Some(call) = self.call(context) {
            call.index();
            call.push(|| {
                EventBody::Custom(Custom {
                    key: key.to_owned(),
                    data: data.clone(),
                    metric_value: metric,
                })
            });
        }
    }

    /// `members` gives an object with all of the event but its kind, time and context. It is called
    /// at the flush, and until then holds about `weight` bytes.
    pub(crate) fn migration_op(
        &self,
        context: &Context,
        weight: usize,
        members: impl Fn() -> Value + Send + 'static,
    ) {
        if let Some(call) = self.call(context) {
            let members = Box::new(members);
            call.push(|| EventBody::MigrationOp(MigrationOp { members, weight }));
        }
    }

    /// Takes everything recorded before this call.
    pub(super) fn take(&self) -> Recording {
        let size = self.size();
        let (mut summary, dropped) = self.shared_counts.take(self.tallies());
        summary.end_at(SystemTime::now());
        self.shards.get_or_default().dropped.add(dropped);
        #[cfg(feature = "metrics")]
        self.read_totals.add(&summary);
        let events = self.buffer.take();
        // Those contexts are about to be freed, and others may get their addresses.
        for shard in &self.shards {
            shard.last_context.store(0, Relaxed);
        }
        Recording {
            events,
            summary,
            size,
        }
    }

    /// Turns events into text, as far as the limit on bytes allows.
    pub(super) fn render(
        &self,
        Recording {
            events, summary, ..
        }: Recording,
    ) -> Drained {
        let (recorded, mut room) = (events.len(), self.buffer.byte_limit());
        let texts = events
            .into_iter()
            .filter_map(|event| event.render(&self.redactor).ok());
        let fitting = texts.map_while(|text| {
            room = room.checked_sub(text.get().len())?;
            Some(text)
        });
        let events: Vec<_> = fitting.collect();
        if events.len() < recorded {
            self.buffer.overflowed();
            let dropped = (recorded - events.len()) as u64;
            self.shards.get_or_default().dropped.add(dropped);
        }
        Drained { events, summary }
    }

    #[cfg(test)]
    pub(crate) fn drain(&self) -> Drained {
        self.render(self.take())
    }

    /// About how many bytes there are to take and render.
    pub(super) fn size(&self) -> usize {
        let entries = self.buffer.len() + self.shared_counts.flag_count(self.tallies());
        self.buffer.bytes() + entries * TYPICAL_ENTRY_BYTES
    }

    /// Says how many bytes of events delivery holds. They count against the limit.
    pub(super) fn set_backlog(&self, bytes: usize) {
        self.buffer.set_backlog(bytes);
    }

    /// Makes every context new again.
    pub(crate) fn forget_contexts(&self) {
        self.seen.clear();
    }

    /// Debugging ends by the service's clock if that is ahead of ours.
    pub(crate) fn set_server_time(&self, unix_ms: u64) {
        self.server_time.store(unix_ms, Relaxed);
    }

    /// Discards whatever is recorded from now on. What is held can still be drained.
    pub(crate) fn close(&self) {
        self.closed.store(true, Relaxed);
    }

    /// Events that found no room, and evaluations of unknown keys past the limit, since the start.
    pub(crate) fn dropped(&self) -> u64 {
        self.shards.iter().map(|shard| shard.dropped.get()).sum()
    }

    /// `index` events that were not needed, since the start.
    pub(crate) fn deduplicated(&self) -> u64 {
        self.shards
            .iter()
            .map(|shard| shard.deduplicated.get())
            .sum()
    }

    fn tallies(&self) -> impl Iterator<Item = &ThreadTally> {
        self.shards.iter().map(|shard| &shard.tally)
    }

    #[inline]
    fn call<'a>(&'a self, context: &'a Context) -> Option<Call<'a>> {
        (!self.closed.load(Relaxed)).then(|| Call {
            recorder: self,
            shard: self.shards.get_or_default(),
            context,
        })
    }
}

impl fmt::Debug for Recorder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recorder")
            .field("dropped", &self.dropped())
            .field("deduplicated", &self.deduplicated())
            .finish_non_exhaustive()
    }
}
