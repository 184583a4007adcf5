//! Taking a request to the server that has its key, through failovers and redirects.
//!
//! The redis crate's own cluster connection cannot be given one store's TLS settings, needs
//! `CLUSTER SLOTS`, which a read-only account lacks, and may send a transaction again on a new
//! connection, without its `WATCH`.

use std::sync::Arc;
use std::time::Duration;

use ::redis::cluster_routing::Slot;
use ::redis::{ConnectionAddr, ErrorKind, RedisError, RedisResult, ServerErrorKind, pipe};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use tokio::task::JoinSet;

use super::Redis;
use super::deployment::Topology;
use super::hashes::KINDS;
use super::routes::{RedisNode, Routes, redirect_target};
use super::sentinel::expect_master;
use super::server_link::{BULK, Link, RequestOptions};
use super::tracking::KeyTracker;

const MAX_REDIRECTS: usize = 5;

type Reached = (ConnectionAddr, Link);

/// They are made when needed, and dropped when they fail.
#[derive(Default)]
pub(super) struct Connections {
    routes: Mutex<Routes>,
    /// Held while a first server is sought, so that waiting requests share one search. It has
    /// the task that ends when the sentinels replace the master that was found.
    searching: tokio::sync::Mutex<JoinSet<()>>,
}

impl Redis {
    /// Runs `read` where `key` is, on the connection that reads share. It may be run more than once.
    pub(super) async fn read_at<T, F: Future<Output = RedisResult<T>>>(
        &self,
        key: &[u8],
        limit: Duration,
        read: impl Fn(Link) -> F + Copy,
    ) -> RedisResult<T> {
        self.route(key, limit, |node, options| async move {
            let mut shared = node.shared.lock().await;
            let link = match &*shared {
                Some(link) => link.on(options),
                None => shared
                    .insert(self.connect_for_reads(&node.address).await?)
                    .on(options),
            };
            drop(shared);
            read(link).await
        })
        .await
    }

    /// The server that a request for `key` would go to first.
    pub(super) fn first_node(&self, key: &[u8]) -> Option<ConnectionAddr> {
        let node = self.connections.routes.lock().node_for(Slot::for_key(key));
        node.map(|node| node.address.clone())
    }

    /// Runs `write` where `key` is, on a connection that nothing else uses, and that is kept only
    /// if it succeeds. It may be run more than once.
    pub(super) async fn write<T, F: Future<Output = RedisResult<T>>>(
        &self,
        key: &str,
        write: impl Fn(Link) -> F + Copy,
    ) -> RedisResult<T> {
        self.route(key.as_bytes(), BULK, |node, options| async move {
            let link = match take_exclusive(&node).await {
                Some(link) => link,
                None => self.connect(&node.address, None).await?,
            };
            let output = write(link.on(options)).await?;
            *node.exclusive.lock() = Some(link);
            Ok(output)
        })
        .await
    }

    /// Follows redirects, and starts afresh once if the server has gone or is no longer a master.
    async fn route<T, F: Future<Output = RedisResult<T>>>(
        &self,
        key: &[u8],
        limit: Duration,
        request: impl Fn(Arc<RedisNode>, RequestOptions) -> F,
    ) -> RedisResult<T> {
        let (slot, routes) = (Slot::for_key(key), &self.connections.routes);
        let (mut node, mut is_asking) = (self.locate(key).await?, false);
        let (mut redirects, mut may_start_afresh) = (0, true);
        loop {
            let error = match request(Arc::clone(&node), RequestOptions { limit, is_asking }).await
            {
                Ok(output) => return Ok(output),
                Err(error) => error,
            };
            let target = error.redirect_node();
            if let Some(target) = target.and_then(|(to, _)| redirect_target(to, &node.address)) {
                if !self.deployment.is_cluster() {
                    let cure = "this server is part of a cluster; use a redis+cluster:// URL";
                    return Err((ErrorKind::InvalidClientConfig, cure).into());
                }
                redirects += 1;
                if redirects > MAX_REDIRECTS {
                    return Err(error);
                }
                is_asking = is_refusal(&error, ServerErrorKind::Ask);
                node = routes.lock().node_at(target, None);
                if !is_asking {
                    routes.lock().assign(slot, &node);
                }
                continue;
            }
            let has_gone = error.is_connection_dropped()
                || is_refusal(&error, ServerErrorKind::ReadOnly)
                || is_refusal(&error, ServerErrorKind::MasterDown)
                || is_refusal(&error, ServerErrorKind::ClusterDown);
            if has_gone || error.is_io_error() || error.is_unrecoverable_error() {
                routes.lock().forget(&node);
            }
            if !(has_gone && may_start_afresh) {
                return Err(error);
            }
            (node, is_asking, may_start_afresh) = (self.locate(key).await?, false, false);
        }
    }

    async fn locate(&self, key: &[u8]) -> RedisResult<Arc<RedisNode>> {
        let Connections { routes, searching } = &self.connections;
        let mut replacement = searching.lock().await;
        if replacement.try_join_next().is_some() {
            *routes.lock() = Routes::default();
        }
        if let Some(node) = routes.lock().node_for(Slot::for_key(key)) {
            return Ok(node);
        }
        let (address, link) = match &self.deployment.topology {
            Topology::Sentinel(sentinels) => {
                let named = sentinels.elect(self.tls.as_ref()).await?;
                let (master, link) = self.reach_any(&named, key).await?;
                *replacement = JoinSet::new();
                replacement.spawn(
                    sentinels
                        .clone()
                        .until_replaced(master.clone(), self.tls.clone()),
                );
                (master, link)
            }
            Topology::Single(_) | Topology::Cluster(_) => {
                match self.reach_any(self.deployment.addresses(), key).await {
                    Ok(found) => found,
                    Err(error) => {
                        let others = Vec::from(routes.lock().former_owners.clone());
                        self.reach_any(&others, key).await.map_err(|_| error)?
                    }
                }
            }
        };
        Ok(routes.lock().node_at(address, Some(link)))
    }

    /// Tries them all at once, so that a silent host holds nothing up.
    async fn reach_any(&self, servers: &[ConnectionAddr], key: &[u8]) -> RedisResult<Reached> {
        let searches = servers.iter().map(|server| self.reach(server, key));
        let mut searches = FuturesUnordered::from_iter(searches);
        let mut failures = Vec::new();
        while let Some(outcome) = searches.next().await {
            match outcome {
                Ok(reached) => return Ok(reached),
                Err(error) => failures.push(error),
            }
        }
        Err(most_informative(failures))
    }

    /// A node of a cluster must have `key` or know where it is. One that is cut off does neither.
    async fn reach(&self, server: &ConnectionAddr, key: &[u8]) -> RedisResult<Reached> {
        let mut link = self.connect_for_reads(server).await?;
        if self.deployment.is_cluster()
            && let Err(error) = link.query::<()>(pipe().exists(key)).await
            && error.redirect_node().is_none()
        {
            return Err(error);
        }
        Ok((server.clone(), link))
    }

    /// Tracking needs version 3 of the protocol, which old servers and some proxies refuse.
    async fn connect_for_reads(&self, address: &ConnectionAddr) -> RedisResult<Link> {
        let tracker = KeyTracker::new(self.hashes(&KINDS));
        match self.connect(address, Some(tracker)).await {
            Err(error) if !error.is_timeout() && !error.is_connection_refusal() => {
                self.connect(address, None).await
            }
            outcome => outcome,
        }
    }

    async fn connect(
        &self,
        address: &ConnectionAddr,
        tracker: Option<KeyTracker>,
    ) -> RedisResult<Link> {
        let (login, tls) = (&self.deployment.login, self.tls.as_ref());
        let mut link = Link::open(address, login, tls, tracker).await?;
        if matches!(self.deployment.topology, Topology::Sentinel(_)) {
            expect_master(&mut link).await?;
        }
        Ok(link)
    }
}

/// Writes can be hours apart, and servers and gateways close connections that sit idle.
async fn take_exclusive(node: &RedisNode) -> Option<Link> {
    let mut link = node.exclusive.lock().take()?;
    link.ping().await.ok()?;
    Some(link)
}

/// A server's refusal says more than another's silence.
pub(super) fn most_informative(failures: Vec<RedisError>) -> RedisError {
    let telling = failures.into_iter().min_by_key(RedisError::is_io_error);
    telling.unwrap_or_else(|| (ErrorKind::Client, "there is no host to ask").into())
}

pub(super) fn is_refusal(error: &RedisError, kind: ServerErrorKind) -> bool {
    error.kind() == ErrorKind::Server(kind)
}
