//! Connections to Redis, made when needed and dropped when they fail.

use std::time::Duration;

use ::redis::aio::MultiplexedConnection;
use ::redis::{AsyncConnectionConfig, FromRedisValue, Pipeline, RedisError, RedisResult, cmd};
use parking_lot::Mutex;
use rustls::crypto::{CryptoProvider, aws_lc_rs};

use super::Redis;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// Below the SDK's own limit on a lookup, so that a connection that has gone silent is replaced.
pub(super) const QUICK: Duration = Duration::from_secs(4);
pub(super) const BULK: Duration = Duration::from_secs(50);

#[derive(Default)]
pub(super) struct Connections {
    /// Locked only to clone or replace the connection, so that reads run side by side.
    shared: tokio::sync::Mutex<Option<MultiplexedConnection>>,
    /// `WATCH` belongs to a connection, so a write takes this one out while it uses it.
    exclusive: Mutex<Option<MultiplexedConnection>>,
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
        let mut connection = {
            let mut shared = self.connections.shared.lock().await;
            match &*shared {
                Some(connection) => connection.clone(),
                None => shared.insert(self.connect().await?).clone(),
            }
        };
        connection.set_response_timeout(limit);
        let result = commands.query_async(&mut connection).await;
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
        let mut connection = match self.take_exclusive().await {
            Some(connection) => connection,
            None => self.connect().await?,
        };
        connection.set_response_timeout(BULK);
        let output = write(&mut connection).await?;
        *self.connections.exclusive.lock() = Some(connection);
        Ok(output)
    }

    /// Writes can be hours apart, and servers and gateways close connections that sit idle.
    async fn take_exclusive(&self) -> Option<MultiplexedConnection> {
        let mut connection = self.connections.exclusive.lock().take()?;
        connection.set_response_timeout(QUICK);
        cmd("PING").exec_async(&mut connection).await.ok()?;
        Some(connection)
    }

    async fn connect(&self) -> RedisResult<MultiplexedConnection> {
        // The redis crate takes the process's provider, and panics if it cannot tell which that is.
        if self.uses_tls() && CryptoProvider::get_default().is_none() {
            let _ = aws_lc_rs::default_provider().install_default();
        }
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(CONNECT_TIMEOUT))
            .set_response_timeout(Some(QUICK));
        self.client
            .get_multiplexed_async_connection_with_config(&config)
            .await
    }
}

fn is_fatal(error: &RedisError) -> bool {
    error.is_unrecoverable_error() || error.is_timeout()
}
