//! Connections to Redis, made when needed and dropped when they fail.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use ::redis::aio::MultiplexedConnection;
use ::redis::{
    AsyncConnectionConfig, ConnectionAddr, FromRedisValue, Pipeline, RedisError, RedisResult, cmd,
};
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::Redis;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// Below the SDK's own limit on a lookup, so that a connection that has gone silent is replaced.
pub(super) const QUICK: Duration = Duration::from_secs(4);
pub(super) const BULK: Duration = Duration::from_secs(50);

#[derive(Default)]
pub(super) struct Connections {
    /// Locked only to clone or replace the connection, so that reads run side by side.
    shared: tokio::sync::Mutex<Option<Link>>,
    /// `WATCH` belongs to a connection, so a write takes this one out while it uses it.
    exclusive: Mutex<Option<Link>>,
}

#[derive(Clone)]
struct Link {
    connection: MultiplexedConnection,
    /// The task that drives a TLS connection. It ends with the last clone, even if Redis is silent.
    _driver: Arc<JoinSet<()>>,
}

impl Redis {
    /// Runs a read, and once more on a new connection if the server had closed the old one.
    pub(super) async fn read<T: FromRedisValue>(
        &self,
        commands: &Pipeline,
        limit: Duration,
    ) -> RedisResult<T> {
        match self.read_once(commands, limit).await {
            Err(error) if error.is_connection_dropped() => self.read_once(commands, limit).await,
            result => result,
        }
    }

    pub(super) async fn read_once<T: FromRedisValue>(
        &self,
        commands: &Pipeline,
        limit: Duration,
    ) -> RedisResult<T> {
        let mut link = {
            let mut shared = self.connections.shared.lock().await;
            match &*shared {
                Some(link) => link.clone(),
                None => shared.insert(self.connect().await?).clone(),
            }
        };
        link.connection.set_response_timeout(limit);
        let result = commands.query_async(&mut link.connection).await;
        if result.as_ref().is_err_and(is_fatal) {
            *self.connections.shared.lock().await = None;
        }
        result
    }

    /// Runs `write` on a connection that nothing else uses, and that is kept only if it succeeds.
    pub(super) async fn write<T>(
        &self,
        write: impl AsyncFnOnce(&mut MultiplexedConnection) -> RedisResult<T>,
    ) -> RedisResult<T> {
        let mut link = match self.take_exclusive().await {
            Some(link) => link,
            None => self.connect().await?,
        };
        link.connection.set_response_timeout(BULK);
        let output = write(&mut link.connection).await?;
        *self.connections.exclusive.lock() = Some(link);
        Ok(output)
    }

    /// Writes can be hours apart, and servers and gateways close connections that sit idle.
    async fn take_exclusive(&self) -> Option<Link> {
        let mut link = self.connections.exclusive.lock().take()?;
        link.connection.set_response_timeout(QUICK);
        cmd("PING").exec_async(&mut link.connection).await.ok()?;
        Some(link)
    }

    async fn connect(&self) -> RedisResult<Link> {
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(CONNECT_TIMEOUT))
            .set_response_timeout(Some(QUICK));
        let (server, mut driver) = (self.client.get_connection_info(), JoinSet::new());
        let connection = match (&self.tls, server.addr()) {
            (Some(tls), ConnectionAddr::Tcp(host, port)) => {
                let open = async {
                    let stream = tls.connect(host, *port).await?;
                    MultiplexedConnection::new_with_config(server.redis_settings(), stream, config)
                        .await
                };
                let opened = timeout(CONNECT_TIMEOUT, open).await;
                let (connection, drive) = opened.map_err(io::Error::from)??;
                driver.spawn(drive);
                connection
            }
            _ => {
                self.client
                    .get_multiplexed_async_connection_with_config(&config)
                    .await?
            }
        };
        Ok(Link {
            connection,
            _driver: Arc::new(driver),
        })
    }
}

fn is_fatal(error: &RedisError) -> bool {
    error.is_unrecoverable_error() || error.is_timeout()
}
