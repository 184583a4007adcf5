//! One connection to one Redis server.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use ::redis::aio::MultiplexedConnection;
use ::redis::{
    AsyncConnectionConfig, Client, ConnectionAddr, FromRedisValue, IntoConnectionInfo, Pipeline,
    ProtocolVersion, RedisConnectionInfo, RedisError, RedisResult, pipe,
};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::tls::RedisTls;
use super::tracking::KeyTracker;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// Below the SDK's own limit on a lookup, so that a connection that has gone silent is replaced.
pub(super) const QUICK: Duration = Duration::from_secs(4);
pub(super) const BULK: Duration = Duration::from_secs(50);

/// Its clones share the connection, and each has its own terms.
#[derive(Clone)]
pub(super) struct Link {
    connection: MultiplexedConnection,
    /// A connection has one if it speaks version 3 of the protocol.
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
