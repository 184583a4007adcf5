//! What the routes know of the connection that a request came on.

use std::net::IpAddr;
use std::sync::Arc;

use tokio::sync::Notify;

use super::slots::Slot;

pub(in crate::relay) struct Peer {
    pub(in crate::relay) slot: Slot,
    /// Ends the connection.
    pub(in crate::relay) hang_up: Arc<Notify>,
    /// Its address is not one of the internet's.
    pub(in crate::relay) is_private: bool,
}

impl Peer {
    pub(super) fn new(slot: Slot, address: IpAddr) -> Self {
        Self {
            slot,
            hang_up: Arc::default(),
            is_private: is_private(address),
        }
    }
}

fn is_private(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(it) => {
            // Clusters and VPNs use 100.64.0.0/10 too.
            let is_shared = matches!(it.octets(), [100, 64..128, ..]);
            it.is_loopback() || it.is_private() || it.is_link_local() || is_shared
        }
        IpAddr::V6(it) => it.is_loopback() || it.is_unique_local() || it.is_unicast_link_local(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_of_the_internet_are_not_private() {
        for address in [
            "127.0.0.1",
            "10.1.2.3",
            "100.127.0.1",
            "::ffff:10.0.0.1",
            "fd00::1",
        ] {
            assert!(is_private(address.parse().unwrap()), "{address}");
        }
        for address in [
            "192.0.2.1",
            "100.128.0.1",
            "::ffff:192.0.2.1",
            "2001:db8::1",
        ] {
            assert!(!is_private(address.parse().unwrap()), "{address}");
        }
    }
}
