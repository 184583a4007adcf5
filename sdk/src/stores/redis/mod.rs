//! Redis, in the layout that LaunchDarkly's Relay Proxy and other SDKs share.

mod connection;
mod deployment;
mod item_writes;
mod layout;
mod sentinel;
mod server_link;
mod stored_text;
mod tls;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use self::connection::Connections;
use self::deployment::Deployment;
use self::tls::RedisTls;
use crate::error::ConfigError;

/// A Redis server or cluster, as a [`FlagStore`](super::FlagStore) and a
/// [`BigSegmentStore`](super::BigSegmentStore). It connects when it is first used.
///
/// ```no_run
/// use flagkeel::stores::{BigSegments, PersistentStore, Redis};
/// use flagkeel::{Client, DataSystem};
///
/// // A relay keeps Redis current, so this process needs no connection to the flag service.
/// let redis = Redis::new("rediss://app:secret@redis.internal:6380/0")?;
/// let flags = Client::builder("sdk-key")
///     .data_system(DataSystem::custom())
///     .store(PersistentStore::read_only(redis.clone()))
///     .big_segments(BigSegments::new(redis))
///     .start()?;
/// # Ok::<(), flagkeel::ConfigError>(())
/// ```
#[must_use]
pub struct Redis {
    deployment: Arc<Deployment>,
    tls: Option<RedisTls>,
    prefix: Arc<str>,
    connections: Connections,
    /// Whether the last probe found no key to tell the time by.
    lacks_clock: AtomicBool,
}

impl Redis {
    /// The Redis at a URL of one of these forms:
    ///
    /// - `redis://host:6379/0` is one server.
    /// - `redis+sentinel://host:26379,host:26379/NAME/0` is the master that those sentinels watch.
    ///   If they have a password of their own, add `?sentinel_password=secret`.
    /// - `redis+cluster://host:6379,host:6379` is the cluster that those nodes belong to.
    ///
    /// `rediss` in place of `redis` uses TLS, and `user:password@` or `:password@` before the first
    /// host signs in. The database's number is optional.
    ///
    /// # Errors
    ///
    /// If that is not a Redis URL, or it needs TLS and rustls has no crypto provider.
    pub fn new(url: impl AsRef<str>) -> Result<Self, ConfigError> {
        let deployment = Deployment::parse(url.as_ref().trim())?;
        let secure = || RedisTls::trusting_the_system(deployment.cluster_names());
        let tls = deployment.uses_tls.then(secure);
        Ok(Self {
            deployment: Arc::new(deployment),
            tls: tls.transpose()?,
            prefix: "launchdarkly".into(),
            connections: Connections::default(),
            lacks_clock: AtomicBool::default(),
        })
    }

    /// What every key starts with. Each environment needs its own; the default, which an empty
    /// one leaves in place, is `launchdarkly`.
    pub fn prefix(mut self, prefix: impl AsRef<str>) -> Self {
        if !prefix.as_ref().is_empty() {
            self.prefix = prefix.as_ref().into();
            // Any connections made so far track the keys of the old prefix.
            self.connections = Connections::default();
        }
        self
    }

    /// Trusts the certificate authorities in this PEM text, in place of the system's.
    ///
    /// # Errors
    ///
    /// If the URL does not start with `rediss`, or the text is not PEM.
    pub fn trust_only(self, pem: impl Into<Vec<u8>>) -> Result<Self, ConfigError> {
        self.with_tls("trust_only", |tls| tls.trusting_only(&pem.into()))
    }

    /// Shows this certificate to each server that asks for one, as Redis does by default with TLS.
    /// Both texts are PEM, and may be the same one. Any intermediate certificates follow the
    /// client's own, and the key must not be encrypted.
    ///
    /// # Errors
    ///
    /// If the URL does not start with `rediss`, a text is not PEM, or the key is another
    /// certificate's.
    pub fn client_certificate(
        self,
        certificate: impl Into<Vec<u8>>,
        key: impl Into<Vec<u8>>,
    ) -> Result<Self, ConfigError> {
        self.with_tls("client_certificate", |tls| {
            tls.showing(&certificate.into(), &key.into())
        })
    }

    fn with_tls(
        mut self,
        setting: &str,
        change: impl FnOnce(RedisTls) -> Result<RedisTls, ConfigError>,
    ) -> Result<Self, ConfigError> {
        let tls = self.tls.take().ok_or_else(|| {
            ConfigError::new(format!(
                "`{setting}` needs a Redis URL that starts with rediss://, rediss+sentinel:// or \
                 rediss+cluster://"
            ))
        })?;
        self.tls = Some(change(tls)?);
        Ok(self)
    }

    /// Where the flags are kept, whoever signs in.
    pub(super) fn location(&self) -> String {
        format!("Redis {} {:?}", self.deployment.location(), self.prefix)
    }

    fn key(&self, name: impl fmt::Display) -> String {
        format!("{}:{name}", self.prefix)
    }
}

/// A clone makes its own connections, since they live on the thread of the client that uses them.
impl Clone for Redis {
    fn clone(&self) -> Self {
        Self {
            deployment: Arc::clone(&self.deployment),
            tls: self.tls.clone(),
            prefix: Arc::clone(&self.prefix),
            connections: Connections::default(),
            lacks_clock: AtomicBool::default(),
        }
    }
}

impl fmt::Debug for Redis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hosts = self.deployment.addresses().iter().map(ToString::to_string);
        f.debug_struct("Redis")
            .field("hosts", &Vec::from_iter(hosts))
            .field("prefix", &self.prefix)
            .finish_non_exhaustive()
    }
}
