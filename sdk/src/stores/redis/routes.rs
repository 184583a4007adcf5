//! Which server has which keys, as far as their own answers have told.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use ::redis::ConnectionAddr;
use ::redis::cluster_routing::Slot;
use parking_lot::Mutex;

use super::server_link::Link;

const MAX_FORMER_OWNERS: usize = 16;

/// A server, and the connections to it.
pub(super) struct RedisNode {
    pub(super) address: ConnectionAddr,
    /// Locked only to clone or make the connection, so that reads run side by side.
    pub(super) shared: tokio::sync::Mutex<Option<Link>>,
    /// `WATCH` belongs to a connection, so a write takes this one out while it uses it.
    pub(super) exclusive: Mutex<Option<Link>>,
}

#[derive(Default)]
pub(super) struct Routes {
    /// The first is asked for any key that is not known to be elsewhere.
    nodes: Vec<Arc<RedisNode>>,
    owners: HashMap<Slot, Arc<RedisNode>>,
    /// Where slots have been, latest first. They lead back into a cluster that has lost the nodes
    /// of the URL.
    pub(super) former_owners: VecDeque<ConnectionAddr>,
}

impl Routes {
    pub(super) fn node_for(&self, slot: Slot) -> Option<Arc<RedisNode>> {
        self.owners.get(&slot).or(self.nodes.first()).cloned()
    }

    /// The node at an address. If it is new, its reads use `link`.
    pub(super) fn node_at(
        &mut self,
        address: ConnectionAddr,
        link: Option<Link>,
    ) -> Arc<RedisNode> {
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

    pub(super) fn assign(&mut self, slot: Slot, owner: &Arc<RedisNode>) {
        self.owners.insert(slot, Arc::clone(owner));
        self.former_owners.retain(|known| *known != owner.address);
        self.former_owners.push_front(owner.address.clone());
        self.former_owners.truncate(MAX_FORMER_OWNERS);
    }

    pub(super) fn forget(&mut self, lost: &Arc<RedisNode>) {
        self.nodes.retain(|node| !Arc::ptr_eq(node, lost));
        self.owners.retain(|_, node| !Arc::ptr_eq(node, lost));
    }
}

/// Where a redirect leads. It leaves out the host if that is the one that sent it.
pub(super) fn redirect_target(target: &str, sender: &ConnectionAddr) -> Option<ConnectionAddr> {
    let (host, port) = target.rsplit_once(':')?;
    let host = match sender {
        ConnectionAddr::Tcp(own, _) if host.is_empty() => own,
        _ => host.trim_matches(['[', ']']),
    };
    Some(ConnectionAddr::Tcp(host.to_owned(), port.parse().ok()?))
}
