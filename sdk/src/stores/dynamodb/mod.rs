//! DynamoDB, in the layout that LaunchDarkly's Relay Proxy and other SDKs share.

mod aws_http;
mod layout;
mod row;

use std::collections::{HashMap, HashSet};
use std::error::Error;
use std::fmt;
use std::time::Duration;

use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region};
use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::config::Credentials;
use aws_sdk_dynamodb::error::ProvideErrorMetadata;
use aws_sdk_dynamodb::types::{AttributeValue, KeysAndAttributes, WriteRequest};
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use tokio::sync::OnceCell;
use tokio::time::sleep;

use self::row::{NAMESPACE, Row, RowId, text_in};
use super::StoreError;
use crate::error::{ConfigError, ensure, with_causes};

/// A request that has gone silent is sent again while a bulk read or write still has time.
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(15);
/// How many requests one read or write has under way at once.
const REQUESTS_AT_ONCE: usize = 16;
const READS_IN_A_BATCH: usize = 100;
const WRITES_IN_A_BATCH: usize = 25;
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// A DynamoDB table, as a [`FlagStore`](super::FlagStore) and a
/// [`BigSegmentStore`](super::BigSegmentStore). It connects when it is first used.
///
/// The table must exist, with the partition key `namespace` and the sort key `key`, both strings.
/// The region and the credentials are found as every AWS SDK finds them.
///
/// ```no_run
/// use flagkeel::stores::{BigSegments, DynamoDb, PersistentStore};
/// use flagkeel::{Client, DataSystem};
///
/// let table = DynamoDb::new("feature-flags")?.prefix("production");
/// let flags = Client::builder("sdk-key")
///     .data_system(DataSystem::custom())
///     .store(PersistentStore::read_only(table.clone()))
///     .big_segments(BigSegments::new(table))
///     .start()?;
/// # Ok::<(), flagkeel::ConfigError>(())
/// ```
#[must_use]
pub struct DynamoDb {
    table: String,
    prefix: String,
    access: AwsAccess,
    client: OnceCell<Client>,
}

/// What the application has set in place of AWS's own settings.
#[derive(Clone, Default)]
struct AwsAccess {
    region: Option<Region>,
    endpoint: Option<String>,
    credentials: Option<Credentials>,
    client: Option<Client>,
}

impl DynamoDb {
    /// The table with this name or ARN.
    ///
    /// # Errors
    ///
    /// If no table can have that name.
    pub fn new(table: impl AsRef<str>) -> Result<Self, ConfigError> {
        let table = table.as_ref().trim();
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte);
        let is_name = (3..=255).contains(&table.len()) && table.bytes().all(is_allowed);
        ensure(
            is_name || table.starts_with("arn:"),
            "a DynamoDB table is named by its ARN, or by 3 to 255 letters, digits and `_ - .`",
        )?;
        Ok(Self {
            table: table.to_owned(),
            prefix: String::new(),
            access: AwsAccess::default(),
            client: OnceCell::new(),
        })
    }

    /// What every namespace starts with. Each environment in one table needs its own. By default
    /// there is none.
    pub fn prefix(mut self, prefix: impl Into<String>) -> Self {
        self.prefix = prefix.into();
        self
    }

    /// The table's region, in place of the one that AWS's settings name.
    pub fn region(mut self, region: impl Into<String>) -> Self {
        self.access.region = Some(Region::new(region.into()));
        self
    }

    /// The URL of a private endpoint or of a local DynamoDB, in place of the region's.
    pub fn endpoint(mut self, url: impl Into<String>) -> Self {
        self.access.endpoint = Some(url.into());
        self
    }

    /// Signs requests with this access key, and looks for no other credentials.
    pub fn access_key(mut self, id: impl Into<String>, secret: impl Into<String>) -> Self {
        self.access.credentials = Some(Credentials::new(id, secret, None, None, "flagkeel"));
        self
    }

    /// Makes every request with this client of `aws-sdk-dynamodb`, whose own region, endpoint and
    /// credentials then apply.
    pub fn client(mut self, client: Client) -> Self {
        self.access.client = Some(client);
        self
    }

    /// Where the flags are kept, whoever signs in.
    pub(super) fn location(&self) -> String {
        let (table, prefix) = (&self.table, &self.prefix);
        let (region, endpoint) = (&self.access.region, &self.access.endpoint);
        format!("DynamoDB {:?}", (region, endpoint, table, prefix))
    }

    async fn aws(&self) -> Result<&Client, StoreError> {
        let make = || Box::pin(self.access.make_client());
        self.client.get_or_try_init(make).await
    }

    fn namespace(&self, name: &str) -> String {
        match &*self.prefix {
            "" => name.to_owned(),
            prefix => format!("{prefix}:{name}"),
        }
    }

    async fn read_row(&self, id: &RowId) -> Result<Option<Row>, StoreError> {
        if !id.can_exist() {
            return Ok(None);
        }
        let request = self.aws().await?.get_item().table_name(&self.table);
        let request = request.set_key(Some(id.to_row())).consistent_read(true);
        Ok(request.send().await.map_err(|e| self.failure(e))?.item)
    }

    /// The text under each key of a namespace.
    async fn read_texts(&self, namespace: &str) -> Result<HashMap<String, String>, StoreError> {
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

    /// Reads those of the rows that exist.
    async fn read_rows(&self, ids: &[RowId]) -> Result<HashMap<RowId, Row>, StoreError> {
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

    async fn write_rows(&self, writes: &[WriteRequest]) -> Result<(), StoreError> {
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

    fn failure(&self, error: impl Error + ProvideErrorMetadata) -> StoreError {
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

impl AwsAccess {
    async fn make_client(&self) -> Result<Client, StoreError> {
        if let Some(client) = &self.client {
            return Ok(client.clone());
        }
        let timeouts = TimeoutConfig::builder().operation_attempt_timeout(ATTEMPT_TIMEOUT);
        let mut loader = aws_config::defaults(BehaviorVersion::latest())
            .http_client(aws_http::client())
            .timeout_config(timeouts.build());
        if let Some(region) = self.region.clone() {
            loader = loader.region(region);
        }
        if let Some(credentials) = self.credentials.clone() {
            loader = loader.credentials_provider(credentials);
        }
        if let Some(url) = &self.endpoint {
            loader = loader.endpoint_url(url.trim());
        }
        let settings = loader.load().await;
        match settings.region() {
            Some(_) => Ok(Client::new(&settings)),
            None => Err("no AWS region is set; set AWS_REGION, or the store's `region`".into()),
        }
    }
}

/// A clone makes its own connections, since they live on the thread of the client that uses them.
impl Clone for DynamoDb {
    fn clone(&self) -> Self {
        Self {
            table: self.table.clone(),
            prefix: self.prefix.clone(),
            access: self.access.clone(),
            client: OnceCell::new(),
        }
    }
}

impl fmt::Debug for DynamoDb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DynamoDb")
            .field("table", &self.table)
            .field("prefix", &self.prefix)
            .finish_non_exhaustive()
    }
}

/// Runs requests a few at a time, up to the first that fails.
fn side_by_side<'a, T: Send + 'a>(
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
