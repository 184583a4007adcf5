//! Redis, in the layout that LaunchDarkly's Relay Proxy and other SDKs share.

mod connection;
mod hashes;
mod secure;
mod segment_sets;

use std::fmt;
use std::sync::Arc;

use ::redis::Client;

use self::connection::Connections;
use self::secure::RedisTls;
use crate::error::{ConfigError, ensure};

/// A Redis server, as a [`FlagStore`](super::FlagStore) and a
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
    /// It has the plain form of the URL.
    client: Client,
    tls: Option<RedisTls>,
    prefix: Arc<str>,
    connections: Connections,
}

impl Redis {
    /// The server at a URL such as `redis://localhost:6379/0`. `rediss://` uses TLS, and
    /// `user:password@` or `:password@` signs in.
    ///
    /// # Errors
    ///
    /// If that is not a Redis URL, or it needs TLS and rustls has no crypto provider.
    pub fn new(url: impl AsRef<str>) -> Result<Self, ConfigError> {
        let url = url.as_ref().trim();
        let plain = url.split_once("://").and_then(|(scheme, rest)| {
            let uses_tls = matches!(&*scheme.to_ascii_lowercase(), "rediss" | "valkeys");
            uses_tls.then(|| format!("redis://{rest}"))
        });
        let client = Client::open(plain.as_deref().unwrap_or(url)).map_err(|_| {
            ConfigError::new(
                "the Redis URL cannot be read; write it like redis://user:password@host:6379/0, \
                 with any of `@ : / ? #` in the password percent-encoded",
            )
        })?;
        Ok(Self {
            client,
            tls: plain.map(|_| RedisTls::trusting_the_system()).transpose()?,
            prefix: "launchdarkly".into(),
            connections: Connections::default(),
        })
    }

    /// What every key starts with. Each environment needs its own; the default, which an empty
    /// one leaves in place, is `launchdarkly`.
    pub fn prefix(mut self, prefix: impl AsRef<str>) -> Self {
        if !prefix.as_ref().is_empty() {
            self.prefix = prefix.as_ref().into();
        }
        self
    }

    /// Trusts the certificate authorities in this PEM text, in place of the system's.
    ///
    /// # Errors
    ///
    /// If the URL is not `rediss://`, or the text is not PEM.
    pub fn trust_only(mut self, pem: impl Into<Vec<u8>>) -> Result<Self, ConfigError> {
        ensure(
            self.tls.is_some(),
            "`trust_only` needs a Redis URL that starts with rediss://",
        )?;
        self.tls = Some(RedisTls::trusting_only(&pem.into())?);
        Ok(self)
    }

    fn key(&self, name: impl fmt::Display) -> String {
        format!("{}:{name}", self.prefix)
    }
}

/// A clone makes its own connections, since they live on the thread of the client that uses them.
impl Clone for Redis {
    fn clone(&self) -> Self {
        Self {
            client: self.client.clone(),
            tls: self.tls.clone(),
            prefix: Arc::clone(&self.prefix),
            connections: Connections::default(),
        }
    }
}

impl fmt::Debug for Redis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redis")
            .field(
                "address",
                &format_args!("{}", self.client.get_connection_info().addr()),
            )
            .field("prefix", &self.prefix)
            .finish_non_exhaustive()
    }
}
