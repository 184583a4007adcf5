//! Big segments in DynamoDB: a row for each context, and one for the last synchronization.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::DynamoDb;
use super::row::RowId;
use crate::stores::{BigSegmentStore, Membership, StoreError};

impl BigSegmentStore for DynamoDb {
    async fn membership(&self, context_hash: &str) -> Result<Membership, StoreError> {
        let id = RowId {
            namespace: self.namespace("big_segments_user"),
            key: context_hash.to_owned(),
        };
        let row = self.read_row(&id).await?.unwrap_or_default();
        let set = |name| match row.get(name).map(|value| value.as_ss()) {
            None => Ok(Vec::new()),
            Some(Ok(segments)) => Ok(segments.clone()),
            Some(Err(_)) => Err(format!("a context's `{name}` is not a set of strings")),
        };
        Ok(Membership {
            included: set("included")?,
            excluded: set("excluded")?,
        })
    }

    async fn last_synchronized(&self) -> Result<Option<SystemTime>, StoreError> {
        let row = self.read_row(&self.sole("big_segments_metadata")).await?;
        let millis = row.and_then(|row| row.get("synchronizedOn")?.as_n().ok()?.parse().ok());
        Ok(millis.and_then(|millis| UNIX_EPOCH.checked_add(Duration::from_millis(millis))))
    }
}
