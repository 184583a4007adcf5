//! What is kept where in DynamoDB. Flags and segments have a namespace each, and a row that marks a
//! full set. Big segments have a row for each context, and one for the last synchronization.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use aws_sdk_dynamodb::error::ProvideErrorMetadata;
use aws_sdk_dynamodb::types::{AttributeValue, DeleteRequest, PutRequest, WriteRequest};
use futures_util::FutureExt;

use super::row::{NOT_A_STRING, Row, RowId, RowMaker, TEXT, VERSION, text_in};
use super::{DynamoDb, side_by_side};
use crate::model::ItemKind;
use crate::stores::write_order::WriteStage;
use crate::stores::{BigSegmentStore, FlagStore, Membership, StoreError, StoredItem, Survey, Swap};

/// A flag is read before the segments that it may refer to, since it is written after them.
const READ_ORDER: [ItemKind; 2] = [ItemKind::Flag, ItemKind::Segment];
const INITIALIZED: &str = "$inited";
const RECORD: &str = "$flagkeel";

impl FlagStore for DynamoDb {
    async fn get(&self, kind: ItemKind, key: &str) -> Result<Option<String>, StoreError> {
        Ok(self.read_row(&self.id(kind, key)).await?.and_then(text_in))
    }

    async fn get_all(&self) -> Result<Vec<StoredItem>, StoreError> {
        let mut items = Vec::new();
        for kind in READ_ORDER {
            let texts = self.read_texts(&self.namespace_of(kind)).await?.into_iter();
            items.extend(texts.map(|(key, json)| StoredItem { kind, key, json }));
        }
        Ok(items)
    }

    async fn is_initialized(&self) -> Result<bool, StoreError> {
        Ok(self.read_row(&self.sole(INITIALIZED)).await?.is_some())
    }

    async fn replace_all(&self, items: &[StoredItem]) -> Result<(), StoreError> {
        let mut rows = RowMaker::default();
        let (mut writes, mut removals) = (Vec::new(), Vec::new());
        for kind in READ_ORDER {
            let mut held = self.read_texts(&self.namespace_of(kind)).await?;
            for item in items.iter().filter(|item| item.kind == kind) {
                // Skipping these lets a fill that ran out of time go on from where it stopped.
                if held.remove(&item.key).as_ref() != Some(&item.json) {
                    writes.push(item);
                }
            }
            removals.extend(held.into_keys().map(|key| (kind, key)));
        }
        for stage in WriteStage::IN_ORDER {
            let (mut puts, mut deletes) = (Vec::new(), Vec::new());
            for StoredItem { kind, key, json } in &writes {
                if WriteStage::of(*kind, Some(json)) == stage {
                    let row = rows.make(*kind, &self.id(*kind, key), json);
                    puts.extend(row.map(put).transpose()?);
                }
            }
            for (kind, key) in &removals {
                if WriteStage::of(*kind, None) == stage {
                    deletes.push(delete(&self.id(*kind, key))?);
                }
            }
            self.write_rows(&puts).await?;
            self.write_rows(&deletes).await?;
        }
        self.mark_initialized().await?;
        rows.finish()
    }

    async fn mark_initialized(&self) -> Result<(), StoreError> {
        let mark = put(self.sole(INITIALIZED).to_row())?;
        self.write_rows(&[mark]).await
    }

    async fn upsert(&self, items: &[StoredItem]) -> Result<(), StoreError> {
        let mut rows = RowMaker::default();
        for stage in WriteStage::IN_ORDER {
            let mut writes = Vec::new();
            for item in items
                .iter()
                .filter(|it| WriteStage::of(it.kind, Some(&it.json)) == stage)
            {
                let row = rows.make(item.kind, &self.id(item.kind, &item.key), &item.json);
                writes
                    .extend(row.map(|row| (RowWrite::Put(row), Condition::below(item.version()))));
            }
            self.write_each(writes).await?;
        }
        rows.finish()
    }

    async fn get_many(
        &self,
        keys: &[(ItemKind, String)],
    ) -> Result<Vec<Option<String>>, StoreError> {
        let ids: Vec<_> = keys.iter().map(|(kind, key)| self.id(*kind, key)).collect();
        let rows = self.read_rows(&ids).await?;
        let text = |id| rows.get(id).cloned().and_then(text_in);
        Ok(ids.iter().map(text).collect())
    }

    async fn swap(&self, swaps: &[Swap]) -> Result<bool, StoreError> {
        let (mut rows, mut all_were_made) = (RowMaker::default(), true);
        for stage in WriteStage::IN_ORDER {
            let mut writes = Vec::new();
            for swap in swaps
                .iter()
                .filter(|it| WriteStage::of(it.kind, it.json.as_deref()) == stage)
            {
                let id = self.id(swap.kind, &swap.key);
                let write = match &swap.json {
                    Some(json) => rows.make(swap.kind, &id, json).map(RowWrite::Put),
                    None => id.can_exist().then_some(RowWrite::Delete(id)),
                };
                writes.extend(write.map(|write| (write, Condition::holds(swap.held.as_deref()))));
            }
            all_were_made = self.write_each(writes).await?;
            if !all_were_made {
                break;
            }
        }
        rows.finish().map(|()| all_were_made)
    }

    async fn survey(&self) -> Result<Option<Survey>, StoreError> {
        let ids = [self.sole(RECORD), self.sole(INITIALIZED)];
        let mut rows = self.read_rows(&ids).await?;
        let [record, mark] = ids.map(|id| rows.remove(&id));
        Ok(Some(Survey {
            is_initialized: mark.is_some(),
            record: record.and_then(text_in),
            counts: None,
        }))
    }

    fn prefix_in_use(&self) -> Option<String> {
        Some(self.prefix.clone())
    }

    async fn swap_record(&self, held: Option<&str>, record: &str) -> Result<bool, StoreError> {
        let write = RowWrite::Put(self.sole(RECORD).with_text(record.to_owned()));
        self.write_if(write, Condition::holds(held)).await
    }

    fn can_hold(&self, kind: ItemKind, key: &str, json: &str) -> bool {
        let id = self.id(kind, key);
        id.can_exist() && id.has_room_for(json)
    }
}

enum RowWrite {
    Put(Row),
    Delete(RowId),
}

/// What one attribute of a row must be for a write to be made.
struct Condition {
    expression: &'static str,
    attribute: &'static str,
    values: Vec<(&'static str, AttributeValue)>,
}

impl Condition {
    fn below(version: u64) -> Self {
        Self {
            expression: "attribute_not_exists(#it) OR #it < :value",
            attribute: VERSION,
            values: vec![(":value", AttributeValue::N(version.to_string()))],
        }
    }

    fn holds(text: Option<&str>) -> Self {
        let string = |text: &str| AttributeValue::S(text.to_owned());
        let (expression, values) = match text {
            None => ("attribute_not_exists(#it)", Vec::new()),
            Some(NOT_A_STRING) => (
                "#it = :value OR (attribute_exists(#it) AND NOT attribute_type(#it, :type))",
                vec![(":value", string(NOT_A_STRING)), (":type", string("S"))],
            ),
            Some(text) => ("#it = :value", vec![(":value", string(text))]),
        };
        Self {
            expression,
            attribute: TEXT,
            values,
        }
    }
}

impl DynamoDb {
    /// Returns whether every condition was met.
    async fn write_each(&self, writes: Vec<(RowWrite, Condition)>) -> Result<bool, StoreError> {
        let writes = writes.into_iter();
        let outcomes =
            side_by_side(writes.map(|(write, only_if)| self.write_if(write, only_if).boxed()));
        Ok(!outcomes.await?.contains(&false))
    }

    async fn write_if(&self, write: RowWrite, condition: Condition) -> Result<bool, StoreError> {
        let aws = self.aws().await?;
        let values = condition.values.into_iter();
        let values = Row::from_iter(values.map(|(name, value)| (name.to_owned(), value)));
        // DynamoDB refuses an empty list of values.
        let values = (!values.is_empty()).then_some(values);
        // The two requests have the same setters, and no trait in common.
        macro_rules! send {
            ($request:expr) => {
                $request
                    .table_name(&self.table)
                    .condition_expression(condition.expression)
                    .expression_attribute_names("#it", condition.attribute)
                    .set_expression_attribute_values(values)
                    .send()
                    .await
                    .map(|_| true)
                    .or_else(|error| match error.code() {
                        Some("ConditionalCheckFailedException") => Ok(false),
                        _ => Err(self.failure(error)),
                    })
            };
        }
        match write {
            RowWrite::Put(row) => send!(aws.put_item().set_item(Some(row))),
            RowWrite::Delete(id) => send!(aws.delete_item().set_key(Some(id.to_row()))),
        }
    }

    fn id(&self, kind: ItemKind, key: &str) -> RowId {
        RowId {
            namespace: self.namespace_of(kind),
            key: key.to_owned(),
        }
    }

    fn namespace_of(&self, kind: ItemKind) -> String {
        self.namespace(match kind {
            ItemKind::Flag => "features",
            ItemKind::Segment => "segments",
        })
    }

    pub(super) fn sole(&self, name: &str) -> RowId {
        RowId::sole(self.namespace(name))
    }
}

fn put(row: Row) -> Result<WriteRequest, StoreError> {
    let request = PutRequest::builder().set_item(Some(row)).build()?;
    Ok(WriteRequest::builder().put_request(request).build())
}

fn delete(id: &RowId) -> Result<WriteRequest, StoreError> {
    let request = DeleteRequest::builder()
        .set_key(Some(id.to_row()))
        .build()?;
    Ok(WriteRequest::builder().delete_request(request).build())
}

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
