//! One connection to one Redis server, which can learn by `CLIENT TRACKING` that a key has changed.
//!
//! Redis reports the first change to a key after a connection has read it, and then no other until
//! the connection reads it again. A report comes before the answer to any later command.

use std::convert::Infallible;
use std::io;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use ::redis::aio::MultiplexedConnection;
use ::redis::{
    AsyncConnectionConfig, Client, ConnectionAddr, FromRedisValue, IntoConnectionInfo, Pipeline,
    ProtocolVersion, PushInfo, RedisConnectionInfo, RedisError, RedisResult, Value, pipe,
};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::tls::RedisTls;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// Below the SDK's own limit on a lookup, so that a connection that has gone silent is replaced.
pub(super) const QUICK: Duration = Duration::from_secs(4);
pub(super) const BULK: Duration = Duration::from_secs(50);
/// How often the keys are read while reports keep arriving.
const READ_ATTEMPTS: usize = 3;

/// Clones of a link share the connection, and each has its own options.
#[derive(Clone)]
pub(super) struct Link {
    connection: MultiplexedConnection,
    /// A connection has a tracker if it speaks version 3 of the protocol.
    pub(super) tracker: Option<Arc<KeyTracker>>,
    is_asking: bool,
    /// The task that drives a TLS connection. It ends with the last clone, even if Redis is silent.
    _driver: Arc<JoinSet<()>>,
}

/// How a request is made.
#[derive(Clone, Copy)]
pub(super) struct RequestOptions {
    pub(super) limit: Duration,
    /// The key's slot is still moving to this node of a cluster, which serves it only to those
    /// who say that they were sent.
    pub(super) is_asking: bool,
}

impl Link {
    pub(super) async fn open(
        address: &ConnectionAddr,
        login: &RedisConnectionInfo,
        tls: Option<&RedisTls>,
        tracker: Option<KeyTracker>,
    ) -> RedisResult<Self> {
        let mut config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(CONNECT_TIMEOUT))
            .set_response_timeout(Some(QUICK));
        let mut login = login.clone().set_protocol(ProtocolVersion::RESP2);
        let tracker = tracker.map(Arc::new);
        if let Some(tracker) = tracker.clone() {
            login = login.set_protocol(ProtocolVersion::RESP3);
            config = config.set_push_sender(move |report| {
                tracker.note(&report);
                Ok::<_, Infallible>(())
            });
        }
        let mut driver = JoinSet::new();
        let connection = match (tls, address) {
            (Some(tls), ConnectionAddr::Tcp(host, port)) => {
                let open = async {
                    let stream = tls.connect(host, *port).await?;
                    MultiplexedConnection::new_with_config(&login, stream, config).await
                };
                let opened = timeout(CONNECT_TIMEOUT, open).await;
                let (connection, drive) = opened
                    .map_err(io::Error::from)?
                    .map_err(|error| tls.with_certificate_advice(error))?;
                driver.spawn(drive);
                connection
            }
            _ => {
                let server = address.clone().into_connection_info()?;
                Client::open(server.set_redis_settings(login))?
                    .get_multiplexed_async_connection_with_config(&config)
                    .await?
            }
        };
        Ok(Self {
            connection,
            tracker,
            is_asking: false,
            _driver: Arc::new(driver),
        })
    }

    pub(super) fn on(&self, options: RequestOptions) -> Self {
        let mut link = self.clone();
        link.connection.set_response_timeout(options.limit);
        link.is_asking = options.is_asking;
        link
    }

    pub(super) async fn ping(&mut self) -> RedisResult<()> {
        self.query(pipe().ping()).await
    }

    pub(super) async fn query<T: FromRedisValue>(&mut self, commands: &Pipeline) -> RedisResult<T> {
        let connection = &mut self.connection;
        let answer = if !self.is_asking {
            commands.query_async(connection).await
        } else {
            let mut announced = pipe();
            for command in commands.cmd_iter() {
                announced.cmd("ASKING").ignore();
                announced.add_command(command.clone());
            }
            announced.query_async(connection).await
        };
        answer.map_err(first_refusal)
    }
}

/// A pipeline's error lists one for each command, and hides where a redirect leads.
fn first_refusal(error: RedisError) -> RedisError {
    let refusals = error.clone().into_server_errors();
    match refusals.as_deref() {
        Some([(_, first), ..]) => first.clone().into(),
        _ => error,
    }
}

/// What one connection has heard about some keys.
pub(super) struct KeyTracker {
    keys: Vec<String>,
    revision: AtomicU64,
    /// Whether the server agreed to track, once it has been asked.
    is_on: OnceLock<bool>,
}

impl KeyTracker {
    pub(super) fn new(keys: Vec<String>) -> Self {
        Self {
            keys,
            revision: unused_revision().into(),
            is_on: OnceLock::new(),
        }
    }

    fn note(&self, report: &PushInfo) {
        let is_tracked = |key: &Value| match key {
            Value::BulkString(key) => self.keys.iter().any(|own| own.as_bytes() == key),
            _ => true,
        };
        let may_have_changed = match &*report.data {
            [Value::Array(keys)] => keys.iter().any(is_tracked),
            // The report of a flush names no key.
            _ => true,
        };
        if may_have_changed {
            self.revision.store(unused_revision(), SeqCst);
        }
    }

    /// Runs reads, and gives a number that a later call gives again only if none of the tracked
    /// keys among them has changed since. There is none if the server does not track.
    pub(super) async fn query(
        &self,
        link: &mut Link,
        commands: &Pipeline,
    ) -> RedisResult<(Vec<Value>, Option<u64>)> {
        let is_on = match self.is_on.get() {
            Some(is_on) => *is_on,
            None => turn_on(link).await?,
        };
        let mut attempts = 0;
        loop {
            let before = self.revision.load(SeqCst);
            let answers = link.query(commands).await?;
            // A server that is refusing everything for now is asked to track again later.
            self.is_on.get_or_init(|| is_on);
            // A report in the meantime may be of a change after the reads, which ended the tracking.
            if !is_on || self.revision.load(SeqCst) == before {
                return Ok((answers, is_on.then_some(before)));
            }
            attempts += 1;
            if attempts == READ_ATTEMPTS {
                return Ok((answers, Some(unused_revision())));
            }
        }
    }
}

async fn turn_on(link: &mut Link) -> RedisResult<bool> {
    let mut request = pipe();
    request.cmd("CLIENT").arg("TRACKING").arg("ON");
    match link.query::<()>(&request).await {
        Ok(()) => Ok(true),
        Err(refusal) if refusal.code().is_some() => Ok(false),
        Err(error) => Err(error),
    }
}

/// No two connections share a revision, since neither knows what the other has missed.
fn unused_revision() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, SeqCst)
}
