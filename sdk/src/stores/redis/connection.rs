//! Taking a request to the server that has its key, through failovers and redirects. A read of
//! several keys makes one round trip to each server that has some of them.
//!
//! The redis crate's own cluster connection cannot be given one store's TLS settings, needs
//! `CLUSTER SLOTS`, which a read-only account lacks, and may send a transaction again on a new
//! connection, without its `WATCH`.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use ::redis::cluster_routing::Slot;
use ::redis::{
    Arg, Cmd, ConnectionAddr, ErrorKind, FromRedisValue, Pipeline, RedisError, RedisResult,
    ServerErrorKind, Value, from_redis_value, pipe,
};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use tokio::task::JoinSet;

use super::Redis;
use super::deployment::Topology;
use super::layout::KINDS;
use super::sentinel::expect_master;
use super::server_link::{BULK, KeyTracker, Link, QUICK, RequestOptions};

const MAX_REDIRECTS: usize = 5;
const MAX_FORMER_OWNERS: usize = 16;

type Reached = (ConnectionAddr, Link);

/// The connections to Redis, which are made when needed and dropped when they fail.
#[derive(Default)]
pub(super) struct Connections {
    routes: Mutex<Routes>,
    /// Held while a first server is sought, so that waiting requests share one search. It has
    /// the task that ends when the sentinels replace the master that was found.
    searching: tokio::sync::Mutex<JoinSet<()>>,
}

impl Redis {
    /// Runs `read` where `key` is, on the connection that reads share. It may be run more than once.
    async fn read_at<T, F: Future<Output = RedisResult<T>>>(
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
    fn first_node(&self, key: &[u8]) -> Option<ConnectionAddr> {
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

    /// Runs reads. Each names its one key first, and none runs before the first.
    pub(super) async fn read<T: FromRedisValue>(
        &self,
        commands: &Pipeline,
        limit: Duration,
    ) -> RedisResult<T> {
        let is_tracked = false;
        let options = ReadOptions { limit, is_tracked };
        let answers = self.read_each(commands, options).await?.into_iter();
        let values = answers.map(|(value, _)| value).collect();
        Ok(from_redis_value(Value::Array(values))?)
    }

    pub(super) async fn read_tracked(
        &self,
        commands: &Pipeline,
    ) -> RedisResult<Vec<TrackedAnswer>> {
        let (limit, is_tracked) = (QUICK, true);
        self.read_each(commands, ReadOptions { limit, is_tracked })
            .await
    }

    async fn read_each(
        &self,
        commands: &Pipeline,
        options: ReadOptions,
    ) -> RedisResult<Vec<TrackedAnswer>> {
        if !self.deployment.is_cluster() {
            let read = |link| ask(link, commands, options);
            return self.read_at(b"", options.limit, read).await;
        }
        let mut answers = Vec::new();
        for (places, group) in self.by_node(commands) {
            let found = self.read_group(&group, options).await?;
            answers.extend(places.into_iter().zip(found));
        }
        answers.sort_by_key(|(place, _)| *place);
        Ok(answers.into_iter().map(|(_, answer)| answer).collect())
    }

    /// The commands for each node, and their places among `commands`.
    fn by_node(&self, commands: &Pipeline) -> Vec<(Vec<usize>, Pipeline)> {
        let (mut nodes, mut groups) = (Vec::new(), Vec::new());
        for (place, command) in commands.cmd_iter().enumerate() {
            let node = self.first_node(key_of(command));
            let known = nodes.iter().position(|known| *known == node);
            let index = known.unwrap_or_else(|| {
                nodes.push(node);
                groups.push((Vec::new(), pipe()));
                groups.len() - 1
            });
            let (places, group) = &mut groups[index];
            places.push(place);
            group.add_command(command.clone());
        }
        groups
    }

    /// A redirect is for one key only, so after one each command finds its own way.
    async fn read_group(
        &self,
        group: &Pipeline,
        options: ReadOptions,
    ) -> RedisResult<Vec<TrackedAnswer>> {
        if group.len() > 1 {
            let key = group.cmd_iter().next().map(key_of).unwrap_or_default();
            let unless_redirected = |link| async move {
                match ask(link, group, options).await {
                    Err(error) if error.redirect_node().is_some() => Ok(None),
                    outcome => outcome.map(Some),
                }
            };
            if let Some(answers) = self.read_at(key, options.limit, unless_redirected).await? {
                return Ok(answers);
            }
        }
        let mut answers = Vec::new();
        for command in group.cmd_iter() {
            let mut alone = pipe();
            alone.add_command(command.clone());
            let read = |link| ask(link, &alone, options);
            answers.extend(self.read_at(key_of(command), options.limit, read).await?);
        }
        Ok(answers)
    }
}

/// Writes can be hours apart, and servers and gateways close connections that sit idle.
async fn take_exclusive(node: &RedisNode) -> Option<Link> {
    let mut link = node.exclusive.lock().take()?;
    link.ping().await.ok()?;
    Some(link)
}

/// The error to report. One server's refusal says more than another's silence.
pub(super) fn most_informative(failures: Vec<RedisError>) -> RedisError {
    let telling = failures.into_iter().min_by_key(RedisError::is_io_error);
    telling.unwrap_or_else(|| (ErrorKind::Client, "there is no host to ask").into())
}

pub(super) fn is_refusal(error: &RedisError, kind: ServerErrorKind) -> bool {
    error.kind() == ErrorKind::Server(kind)
}

/// The answer to a command, and the revision that its connection's tracker gave with it.
type TrackedAnswer = (Value, Option<u64>);

#[derive(Clone, Copy)]
struct ReadOptions {
    limit: Duration,
    is_tracked: bool,
}

async fn ask(
    mut link: Link,
    commands: &Pipeline,
    options: ReadOptions,
) -> RedisResult<Vec<TrackedAnswer>> {
    let (values, revision) = match link.tracker.clone() {
        Some(tracker) if options.is_tracked => tracker.query(&mut link, commands).await?,
        _ => (link.query(commands).await?, None),
    };
    Ok(values.into_iter().map(|value| (value, revision)).collect())
}

fn key_of(command: &Cmd) -> &[u8] {
    match command.args_iter().nth(1) {
        Some(Arg::Simple(key)) => key,
        _ => b"",
    }
}

/// A server, and the connections to it.
pub(super) struct RedisNode {
    pub(super) address: ConnectionAddr,
    /// Locked only to clone or make the connection, so that reads run side by side.
    shared: tokio::sync::Mutex<Option<Link>>,
    /// `WATCH` belongs to a connection, so a write takes this one out while it uses it.
    exclusive: Mutex<Option<Link>>,
}

/// Which server has which keys, as far as their own answers have told.
#[derive(Default)]
pub(super) struct Routes {
    /// The first is asked for any key that is not known to be elsewhere.
    nodes: Vec<Arc<RedisNode>>,
    owners: HashMap<Slot, Arc<RedisNode>>,
    /// Where slots have been, latest first. They lead back into a cluster that has lost the nodes
    /// of the URL.
    former_owners: VecDeque<ConnectionAddr>,
}

impl Routes {
    fn node_for(&self, slot: Slot) -> Option<Arc<RedisNode>> {
        self.owners.get(&slot).or(self.nodes.first()).cloned()
    }

    /// The node at an address. If it is new, its reads use `link`.
    fn node_at(&mut self, address: ConnectionAddr, link: Option<Link>) -> Arc<RedisNode> {
        if let Some(node) = self.nodes.iter().find(|node| node.address == address) {
            return Arc::clone(node);
        }
        let node = Arc::new(RedisNode {
            address,
            shared: link.into(),
            exclusive: Mutex::default(),
        });
        self.nodes.push(Arc::clone(&node));
        node
    }

    fn assign(&mut self, slot: Slot, owner: &Arc<RedisNode>) {
        self.owners.insert(slot, Arc::clone(owner));
        self.former_owners.retain(|known| *known != owner.address);
        self.former_owners.push_front(owner.address.clone());
        self.former_owners.truncate(MAX_FORMER_OWNERS);
    }

    fn forget(&mut self, lost: &Arc<RedisNode>) {
        self.nodes.retain(|node| !Arc::ptr_eq(node, lost));
        self.owners.retain(|_, node| !Arc::ptr_eq(node, lost));
    }
}

/// Where a redirect leads. It leaves out the host if that is the one that sent it.
fn redirect_target(target: &str, sender: &ConnectionAddr) -> Option<ConnectionAddr> {
    let (host, port) = target.rsplit_once(':')?;
    let host = match sender {
        ConnectionAddr::Tcp(own, _) if host.is_empty() => own,
        _ => host.trim_matches(['[', ']']),
    };
    Some(ConnectionAddr::Tcp(host.to_owned(), port.parse().ok()?))
}
