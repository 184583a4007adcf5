//! DynamoDB, in the layout that LaunchDarkly's Relay Proxy and other SDKs share.

mod aws_http;
mod batches;
mod flag_rows;
mod member_rows;
mod row;

use std::fmt;
use std::time::Duration;

use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region};
use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::config::Credentials;
use tokio::sync::OnceCell;

use super::StoreError;
use crate::error::{ConfigError, ensure};

/// A request that has gone silent is sent again while a bulk read or write still has time.
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(15);
/// How many requests one read or write has under way at once.
const REQUESTS_AT_ONCE: usize = 16;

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
