//! Big segments, from a store that asks the suite.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use flagkeel::stores::{BigSegmentStore, BigSegments, Membership, StoreError};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Millis;
use crate::callback::{self, Caller};
use crate::with::With;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct BigSegmentsConfig {
    callback_uri: String,
    user_cache_size: Option<usize>,
    #[serde(default)]
    user_cache_time_ms: Millis,
    #[serde(default)]
    status_poll_interval_ms: Millis,
    #[serde(default)]
    stale_after_ms: Millis,
}

impl BigSegmentsConfig {
    pub(super) fn into_big_segments(self, caller: &Caller) -> BigSegments {
        let store = SuiteStore {
            url: self.callback_uri,
            caller: caller.clone(),
        };
        BigSegments::new(store)
            // The suite is slower than a database, and has no setting for this.
            .lookup_timeout(callback::TIMEOUT)
            .with(self.user_cache_size, BigSegments::cache_size)
            .with(self.user_cache_time_ms.get(), BigSegments::cache_time)
            .with(
                self.status_poll_interval_ms.get(),
                BigSegments::poll_interval,
            )
            .with(self.stale_after_ms.get(), BigSegments::stale_after)
    }
}

struct SuiteStore {
    url: String,
    caller: Caller,
}

#[derive(Deserialize)]
struct Verdicts {
    /// Whether each segment includes the context or excludes it.
    values: Option<HashMap<String, Option<bool>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    #[serde(default)]
    last_up_to_date: Millis,
}

impl SuiteStore {
    async fn ask<T: DeserializeOwned>(&self, path: &str, question: Value) -> Result<T, StoreError> {
        let url = format!("{}/{path}", self.url);
        let answer = self.caller.post(&url, question.to_string()).await?;
        Ok(serde_json::from_str(&answer)?)
    }
}

impl BigSegmentStore for SuiteStore {
    async fn membership(&self, context_hash: &str) -> Result<Membership, StoreError> {
        let question = json!({"contextHash": context_hash});
        let Verdicts { values } = self.ask("getMembership", question).await?;
        let mut membership = Membership::default();
        for (segment, verdict) in values.into_iter().flatten() {
            match verdict {
                Some(true) => membership.included.push(segment),
                Some(false) => membership.excluded.push(segment),
                None => {}
            }
        }
        Ok(membership)
    }

    async fn last_synchronized(&self) -> Result<Option<SystemTime>, StoreError> {
        let Metadata { last_up_to_date } = self.ask("getMetadata", json!({})).await?;
        let to_time = |since: Duration| SystemTime::UNIX_EPOCH.checked_add(since);
        Ok(last_up_to_date.get().and_then(to_time))
    }
}
