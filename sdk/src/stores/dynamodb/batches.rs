//! Reading and writing many rows, which DynamoDB takes in pages and batches.

use std::collections::{HashMap, HashSet};
use std::error::Error;
use std::time::Duration;

use aws_sdk_dynamodb::error::ProvideErrorMetadata;
use aws_sdk_dynamodb::types::{AttributeValue, KeysAndAttributes, WriteRequest};
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use tokio::time::sleep;

use super::row::{NAMESPACE, Row, RowId, text_in};
use super::{DynamoDb, REQUESTS_AT_ONCE};
use crate::error::with_causes;
use crate::stores::StoreError;

const READS_IN_A_BATCH: usize = 100;
const WRITES_IN_A_BATCH: usize = 25;
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

impl DynamoDb {
    pub(super) async fn read_row(&self, id: &RowId) -> Result<Option<Row>, StoreError> {
        if !id.can_exist() {
            return Ok(None);
        }
        let request = self.aws().await?.get_item().table_name(&self.table);
        let request = request.set_key(Some(id.to_row())).consistent_read(true);
        Ok(request.send().await.map_err(|e| self.failure(e))?.item)
    }

    /// The text under each key of a namespace.
    pub(super) async fn read_texts(
        &self,
        namespace: &str,
    ) -> Result<HashMap<String, String>, StoreError> {
        let request = self.aws().await?.query().table_name(&self.table);
        let mut pages = request
            .consistent_read(true)
            .key_condition_expression("#namespace = :namespace")
            .expression_attribute_names("#namespace", NAMESPACE)
            .expression_attribute_values(":namespace", AttributeValue::S(namespace.to_owned()))
            .into_paginator()
            .send();
        let mut texts = HashMap::new();
        while let Some(page) = pages.try_next().await.map_err(|e| self.failure(e))? {
            let rows = page.items.into_iter().flatten();
            texts.extend(rows.filter_map(|row| Some((RowId::of(&row)?.key, text_in(row)?))));
        }
        Ok(texts)
    }

    /// Those of the rows that exist.
    pub(super) async fn read_rows(&self, ids: &[RowId]) -> Result<HashMap<RowId, Row>, StoreError> {
        // DynamoDB refuses a batch that names a row twice.
        let distinct: HashSet<_> = ids.iter().filter(|id| id.can_exist()).collect();
        let keys: Vec<_> = distinct.into_iter().map(RowId::to_row).collect();
        let batches = keys.chunks(READS_IN_A_BATCH);
        let found =
            side_by_side(batches.map(|keys| self.read_batch(keys.to_vec()).boxed())).await?;
        let rows = found.into_iter().flatten();
        Ok(rows
            .filter_map(|row| Some((RowId::of(&row)?, row)))
            .collect())
    }

    async fn read_batch(&self, mut keys: Vec<Row>) -> Result<Vec<Row>, StoreError> {
        let (mut rows, mut pause) = (Vec::new(), FIRST_PAUSE);
        loop {
            let wanted = KeysAndAttributes::builder().set_keys(Some(keys));
            let request = self.aws().await?.batch_get_item();
            let request = request.request_items(&self.table, wanted.consistent_read(true).build()?);
            let answer = request.send().await.map_err(|e| self.failure(e))?;
            rows.extend(of_any_table(answer.responses).flatten());
            let unprocessed = of_any_table(answer.unprocessed_keys);
            keys = unprocessed.flat_map(|wanted| wanted.keys).collect();
            if keys.is_empty() {
                return Ok(rows);
            }
            back_off(&mut pause).await;
        }
    }

    pub(super) async fn write_rows(&self, writes: &[WriteRequest]) -> Result<(), StoreError> {
        let batches = writes.chunks(WRITES_IN_A_BATCH);
        side_by_side(batches.map(|batch| self.write_batch(batch).boxed())).await?;
        Ok(())
    }

    async fn write_batch(&self, batch: &[WriteRequest]) -> Result<(), StoreError> {
        let (mut writes, mut pause) = (batch.to_vec(), FIRST_PAUSE);
        loop {
            let request = self.aws().await?.batch_write_item();
            let answer = request.request_items(&self.table, writes).send().await;
            let unprocessed = answer.map_err(|e| self.failure(e))?.unprocessed_items;
            writes = of_any_table(unprocessed).flatten().collect();
            if writes.is_empty() {
                return Ok(());
            }
            back_off(&mut pause).await;
        }
    }

    pub(super) fn failure(&self, error: impl Error + ProvideErrorMetadata) -> StoreError {
        let problem = match error.code() {
            // The later lines of a refused signature quote the request, with its session token.
            Some(code) => match error.message().and_then(|text| text.lines().next()) {
                Some(message) => format!("{code}: {message}"),
                None => code.to_owned(),
            },
            None => with_causes(&error),
        };
        format!("the DynamoDB table `{}`: {problem}", self.table).into()
    }
}

/// Runs requests a few at a time, up to the first that fails.
pub(super) fn side_by_side<'a, T: Send + 'a>(
    requests: impl Iterator<Item = BoxFuture<'a, Result<T, StoreError>>> + Send + 'a,
) -> BoxFuture<'a, Result<Vec<T>, StoreError>> {
    let answers = stream::iter(requests).buffer_unordered(REQUESTS_AT_ONCE);
    answers.try_collect().boxed()
}

/// A request names one table, which the answer may call by its name or by its ARN.
fn of_any_table<T>(by_table: Option<HashMap<String, T>>) -> impl Iterator<Item = T> {
    by_table.unwrap_or_default().into_values()
}

/// A table that is short of capacity leaves part of a batch undone. It always does some, or else
/// fails the request, so sending the rest again comes to an end.
async fn back_off(pause: &mut Duration) {
    sleep(pause.mul_f64(rand::random_range(0.5..=1.0))).await;
    *pause = LONGEST_PAUSE.min(*pause * 2);
}
