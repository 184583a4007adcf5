//! What DynamoDB calls an item, and what can be put in one.

use std::collections::HashMap;

use aws_sdk_dynamodb::types::AttributeValue;

use crate::model::{ItemKind, ItemText};
use crate::stores::StoreError;
use crate::stores::database::version_in;

pub(super) const NAMESPACE: &str = "namespace";
pub(super) const KEY: &str = "key";
pub(super) const VERSION: &str = "version";
pub(super) const TEXT: &str = "item";

/// DynamoDB's limit on a row, which counts the attributes' names as well as their values.
const MAX_ROW_BYTES: usize = 400 * 1024;
const MAX_NUMBER_BYTES: usize = 21;
const MAX_KEY_BYTES: usize = 1024;

/// The text read in place of an `item` that is not a string. It is not JSON, so only that item is
/// spoilt.
pub(super) const NOT_A_STRING: &str = "the attribute `item` is not a string";

pub(super) type Row = HashMap<String, AttributeValue>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct RowId {
    pub(super) namespace: String,
    pub(super) key: String,
}

impl RowId {
    /// The one row of a namespace.
    pub(super) fn sole(namespace: String) -> Self {
        let key = namespace.clone();
        Self { namespace, key }
    }

    pub(super) fn of(row: &Row) -> Option<Self> {
        let part = |name| row.get(name)?.as_s().ok().cloned();
        Some(Self {
            namespace: part(NAMESPACE)?,
            key: part(KEY)?,
        })
    }

    /// Whether the key's size is allowed. DynamoDB refuses even to look up any other.
    pub(super) fn can_exist(&self) -> bool {
        (1..=MAX_KEY_BYTES).contains(&self.key.len())
    }

    pub(super) fn to_row(&self) -> Row {
        Row::from([
            (NAMESPACE.into(), AttributeValue::S(self.namespace.clone())),
            (KEY.into(), AttributeValue::S(self.key.clone())),
        ])
    }

    pub(super) fn with_text(&self, text: String) -> Row {
        let mut row = self.to_row();
        row.insert(TEXT.into(), AttributeValue::S(text));
        row
    }

    pub(super) fn has_room_for(&self, text: &str) -> bool {
        let parts = [NAMESPACE, KEY, VERSION, TEXT, &self.namespace, &self.key];
        let taken: usize = parts.into_iter().map(str::len).sum();
        taken + MAX_NUMBER_BYTES + text.len() <= MAX_ROW_BYTES
    }
}

pub(super) fn text_in(mut row: Row) -> Option<String> {
    match row.remove(TEXT)? {
        AttributeValue::S(text) => Some(text),
        _ => Some(NOT_A_STRING.to_owned()),
    }
}

/// Makes rows of flags and segments, and remembers those that did not fit.
#[derive(Default)]
pub(super) struct RowMaker {
    oversized: Vec<String>,
}

impl RowMaker {
    /// An item that is too large gives a stand-in, so that no reader goes on with an old copy.
    pub(super) fn make(&mut self, kind: ItemKind, id: &RowId, json: &str) -> Option<Row> {
        if !id.can_exist() {
            self.oversized.push(format!(
                "the key of the {kind} `{:.40}` is not within DynamoDB's limit of 1 to \
                 {MAX_KEY_BYTES} bytes",
                id.key
            ));
            return None;
        }
        let version = version_in(json);
        let mut row = id.with_text(if id.has_room_for(json) {
            json.to_owned()
        } else {
            let excess = format!("is {} bytes, over DynamoDB's limit of 400 KB", json.len());
            self.oversized
                .push(format!("the {kind} `{}` {excess}", id.key));
            let item = ItemText {
                kind,
                key: &id.key,
                version,
                json,
                is_deleted: false,
            };
            item.small_stand_in(&format!("this {kind} {excess}"))
        });
        row.insert(VERSION.into(), AttributeValue::N(version.to_string()));
        Some(row)
    }

    pub(super) fn finish(self) -> Result<(), StoreError> {
        match &*self.oversized {
            [] => Ok(()),
            [only] => Err(format!("{only}, so the store's readers cannot use it").into()),
            [first, others @ ..] => Err(format!(
                "{first}, so the store's readers cannot use it, nor {} more",
                others.len()
            )
            .into()),
        }
    }
}
