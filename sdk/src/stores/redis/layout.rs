//! What is kept where in Redis. Flags and segments have a hash each, and a key that marks a full
//! set. Big segments have two sets for each context, and the time of the last synchronization.
//!
//! A probe gets the record, the counts, a revision and the time in one small request. A read-only
//! account may not use `TIME`. So writers keep a key that expires on a fixed date, and the time is
//! that date less what the key has left to live.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use ::redis::{Cmd, Pipeline, RedisResult, Value, from_redis_value, pipe};
use tokio::time::timeout;

use super::Redis;
use super::item_writes::{ItemWrite, Transaction, WriteOutcome, unwatch};
use super::server_link::{BULK, Link, QUICK};
use super::stored_text::StoredText;
use crate::model::ItemKind;
use crate::stores::{
    BigSegmentStore, FlagStore, ItemCounts, Membership, Probe, StoreError, StoredItem, Survey, Swap,
};

pub(super) const KINDS: [ItemKind; 2] = [ItemKind::Flag, ItemKind::Segment];
pub(super) const INITIALIZED: &str = "$inited";
const RECORD: &str = "$flagkeel";
/// Where a scan begins, and how many items it asks for. Later counts follow from the items' sizes.
const FIRST_FLAGS: &str = "0 200";
const FIRST_SEGMENTS: &str = "+0 40";
/// About how much one step of a scan brings.
const SCAN_BYTES: usize = 2 << 20;
const FEWEST_SCANNED: usize = 10;
const MOST_SCANNED: usize = 10_000;
const CLOCK: &str = "$flagkeel-clock";
/// The start of the year 3000, in Unix milliseconds.
const CLOCK_EXPIRY: u64 = 32_503_680_000_000;
/// In a cluster, the clock's node may be silent while the record's is well.
const CLOCK_WRITE_LIMIT: Duration = Duration::from_secs(1);

impl FlagStore for Redis {
    async fn get(&self, kind: ItemKind, key: &str) -> Result<Option<String>, StoreError> {
        let (json,): (Option<StoredText>,) =
            self.read(pipe().hget(self.hash(kind), key), QUICK).await?;
        Ok(json.map(String::from))
    }

    /// A read-only account may not use `MULTI`, so a write can fall between the two hashes.
    async fn get_all(&self) -> Result<Vec<StoredItem>, StoreError> {
        let [flags, segments] = KINDS.map(|kind| self.hash(kind));
        let hashes: Vec<Vec<(StoredText, StoredText)>> = self
            .read(pipe().hgetall(flags).hgetall(segments), BULK)
            .await?;
        let mut items = Vec::with_capacity(hashes.iter().map(Vec::len).sum());
        for (kind, hash) in KINDS.into_iter().zip(hashes) {
            items.extend(items_in(kind, hash));
        }
        Ok(items)
    }

    /// The cursor is Redis's own and a count of items, after a `+` once the flags are done.
    async fn scan(
        &self,
        cursor: Option<&str>,
    ) -> Result<(Vec<StoredItem>, Option<String>), StoreError> {
        let cursor = cursor.unwrap_or(FIRST_FLAGS);
        let (kind, sign, cursor) = match cursor.strip_prefix('+') {
            Some(cursor) => (ItemKind::Segment, "+", cursor),
            None => (ItemKind::Flag, "", cursor),
        };
        let (place, count) = cursor.split_once(' ').unwrap_or_default();
        let mut request = pipe();
        request.cmd("HSCAN").arg(self.hash(kind)).arg(place);
        request.arg("COUNT").arg(count);
        let ((place, fields),): ((String, _),) = self.read(&request, BULK).await?;
        let items = Vec::from_iter(items_in(kind, fields));
        let bytes: usize = items
            .iter()
            .map(|item| item.key.len() + item.json.len())
            .sum();
        let count = (SCAN_BYTES.saturating_mul(items.len()) / bytes.max(1))
            .clamp(FEWEST_SCANNED, MOST_SCANNED);
        let next = match (kind, &*place) {
            (ItemKind::Flag, "0") => Some(FIRST_SEGMENTS.into()),
            (ItemKind::Segment, "0") => None,
            _ => Some(format!("{sign}{place} {count}")),
        };
        Ok((items, next))
    }

    async fn is_initialized(&self) -> Result<bool, StoreError> {
        let (exists,) = self
            .read(pipe().exists(self.key(INITIALIZED)), QUICK)
            .await?;
        Ok(exists)
    }

    async fn replace_all(&self, items: &[StoredItem]) -> Result<(), StoreError> {
        Ok(self.replace_items(items).await?)
    }

    async fn upsert(&self, items: &[StoredItem]) -> Result<(), StoreError> {
        let writes = items.iter().map(ItemWrite::Upsert).collect();
        self.write_items(writes).await?;
        Ok(())
    }

    async fn get_many(
        &self,
        keys: &[(ItemKind, String)],
    ) -> Result<Vec<Option<String>>, StoreError> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let keys: Vec<_> = keys.iter().map(|(kind, key)| (*kind, &**key)).collect();
        let found = self.read(&self.lookups(&keys), BULK).await?;
        Ok(in_order(&keys, found))
    }

    async fn swap(&self, swaps: &[Swap]) -> Result<bool, StoreError> {
        let writes = swaps.iter().map(ItemWrite::Swap).collect();
        Ok(self.write_items(writes).await?)
    }

    async fn mark_initialized(&self) -> Result<(), StoreError> {
        Ok(self.set_mark().await?)
    }

    async fn survey(&self) -> Result<Option<Survey>, StoreError> {
        Ok(Some(self.read_survey().await?))
    }

    fn prefix_in_use(&self) -> Option<String> {
        Some(self.prefix.to_string())
    }

    async fn swap_record(&self, held: Option<&str>, record: &str) -> Result<bool, StoreError> {
        self.ensure_clock().await;
        let key = &self.key(RECORD);
        let attempt = |mut link: Link| async move {
            link.query::<()>(pipe().cmd("WATCH").arg(key)).await?;
            let (found,): (Option<StoredText>,) = link.query(pipe().get(key)).await?;
            if found.map(String::from).as_deref() != held {
                return unwatch(link, WriteOutcome::Outdated).await;
            }
            let mut transaction = Transaction::on(link);
            transaction.queue(Cmd::set(key, record)).await?;
            transaction.commit().await
        };
        Ok(self.transact(key, attempt).await?)
    }

    async fn probe(&self) -> Result<Option<Probe>, StoreError> {
        Ok(Some(self.read_probe().await?))
    }
}

impl Redis {
    /// One command for each kind that has keys.
    pub(super) fn lookups(&self, keys: &[(ItemKind, &str)]) -> Pipeline {
        let mut lookups = pipe();
        for kind in KINDS {
            let fields: Vec<_> = of_kind(keys, kind).collect();
            if !fields.is_empty() {
                lookups.cmd("HMGET").arg(self.hash(kind)).arg(fields);
            }
        }
        lookups
    }

    pub(super) fn hashes(&self, kinds: &[ItemKind]) -> Vec<String> {
        kinds.iter().map(|kind| self.hash(*kind)).collect()
    }

    pub(super) fn hash(&self, kind: ItemKind) -> String {
        self.key(match kind {
            ItemKind::Flag => "features",
            ItemKind::Segment => "segments",
        })
    }

    async fn read_survey(&self) -> RedisResult<Survey> {
        survey_in(self.read(&self.survey_questions(), QUICK).await?)
    }

    async fn read_probe(&self) -> RedisResult<Probe> {
        let mut questions = self.survey_questions();
        questions.pttl(self.key(CLOCK));
        let (mut answers, revisions): (Vec<_>, Vec<_>) =
            self.read_tracked(&questions).await?.into_iter().unzip();
        let time = time_from(from_redis_value(answers.pop().unwrap_or(Value::Nil))?);
        self.lacks_clock.store(time.is_none(), SeqCst);
        let survey = survey_in(answers)?;
        let revision = match (&*revisions, survey.counts) {
            // A hash that expires as it is counted is reported only after the answer.
            ([_, _, Some(flags), Some(segments), _], Some(counts)) => {
                let parts = (flags, segments, counts.flags, counts.segments);
                Some(BuildHasherDefault::<DefaultHasher>::new().hash_one(parts))
            }
            _ => None,
        };
        Ok(Probe {
            survey,
            revision,
            time,
        })
    }

    /// Makes the clock's key if the last probe found none. If that fails, the next call tries again.
    async fn ensure_clock(&self) {
        if !self.lacks_clock.load(SeqCst) {
            return;
        }
        let (key, mut writes) = (self.key(CLOCK), pipe());
        writes.set_nx(&key, "");
        writes.cmd("PEXPIREAT").arg(&key).arg(CLOCK_EXPIRY);
        let writes = &writes;
        let write = self.write(&key, |mut link| async move { link.query(writes).await });
        if let Ok(Ok(())) = timeout(CLOCK_WRITE_LIMIT, write).await {
            self.lacks_clock.store(false, SeqCst);
        }
    }

    fn survey_questions(&self) -> Pipeline {
        let [flags, segments] = KINDS.map(|kind| self.hash(kind));
        let mut questions = pipe();
        // The record is read first, so that the counts after it are no older than it.
        questions.get(self.key(RECORD));
        questions.exists(self.key(INITIALIZED));
        questions.hlen(flags).hlen(segments);
        questions
    }
}

fn items_in(
    kind: ItemKind,
    fields: Vec<(StoredText, StoredText)>,
) -> impl Iterator<Item = StoredItem> {
    fields.into_iter().filter_map(move |(key, json)| {
        let (key, json) = (key.exact()?, json.into());
        Some(StoredItem { kind, key, json })
    })
}

fn of_kind<'a>(keys: &[(ItemKind, &'a str)], kind: ItemKind) -> impl Iterator<Item = &'a str> {
    keys.iter().filter(move |id| id.0 == kind).map(|id| id.1)
}

/// The answers to [`Redis::lookups`], in the order of `keys`.
pub(super) fn in_order(
    keys: &[(ItemKind, &str)],
    found: Vec<Vec<Option<StoredText>>>,
) -> Vec<Option<String>> {
    let flag_count = of_kind(keys, ItemKind::Flag).count();
    let mut segments = found.into_iter().flatten();
    let mut flags = Vec::from_iter(segments.by_ref().take(flag_count)).into_iter();
    let answer = |(kind, _): &(ItemKind, &str)| match kind {
        ItemKind::Flag => flags.next().flatten(),
        ItemKind::Segment => segments.next().flatten(),
    };
    keys.iter()
        .map(answer)
        .map(|text| text.map(String::from))
        .collect()
}

fn survey_in(answers: Vec<Value>) -> RedisResult<Survey> {
    let (record, is_initialized, flags, segments): (Option<StoredText>, _, _, _) =
        from_redis_value(Value::Array(answers))?;
    Ok(Survey {
        is_initialized,
        record: record.map(String::from),
        counts: Some(ItemCounts { flags, segments }),
    })
}

/// A key with less than centuries to live has been given another expiry, and tells no time.
fn time_from(millis_to_live: i64) -> Option<SystemTime> {
    let now = CLOCK_EXPIRY.checked_sub(millis_to_live.try_into().ok()?)?;
    let time = UNIX_EPOCH.checked_add(Duration::from_millis(now));
    time.filter(|_| now < CLOCK_EXPIRY / 2)
}

impl BigSegmentStore for Redis {
    async fn membership(&self, context_hash: &str) -> Result<Membership, StoreError> {
        let set = |name| self.key(format_args!("big_segment_{name}:{context_hash}"));
        let (included, excluded): (Vec<StoredText>, Vec<StoredText>) = self
            .read(
                pipe().smembers(set("include")).smembers(set("exclude")),
                QUICK,
            )
            .await?;
        let [included, excluded] =
            [included, excluded].map(|set| set.into_iter().filter_map(StoredText::exact).collect());
        Ok(Membership { included, excluded })
    }

    async fn last_synchronized(&self) -> Result<Option<SystemTime>, StoreError> {
        let (millis,): (Option<u64>,) = self
            .read(pipe().get(self.key("big_segments_synchronized_on")), QUICK)
            .await?;
        Ok(millis.and_then(|millis| UNIX_EPOCH.checked_add(Duration::from_millis(millis))))
    }
}
