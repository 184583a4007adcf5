//! Listening, and taking as many connections as the limits allow.

mod connection;
mod peer;
mod probes;
mod slots;
mod socket;

use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use self::connection::Connection;
pub(super) use self::peer::Peer;
use self::slots::Slots;
use super::Relay;
use super::config::Limits;
use crate::output::Failure;

/// A whole fleet may connect at once. The system lowers this to its own limit.
const BACKLOG: u32 = 65_535;
/// How long requests that are under way have to end, once the relay or their environment is stopping.
pub(super) const LAST_REQUESTS: Duration = Duration::from_secs(3);

pub(super) struct Server {
    listener: TcpListener,
    address: SocketAddr,
    slots: Arc<Slots>,
}

/// The connections that were open when the server stopped listening.
pub(super) struct OpenConnections(watch::Sender<()>);

impl Server {
    pub(super) fn bind(
        address: SocketAddr,
        limits: &Limits,
        reserved_descriptors: usize,
    ) -> Result<Self, Failure> {
        let failure = |why| Failure::failed(format_args!("cannot listen on {address}: {why}"));
        let listener = listen(address, limits).map_err(failure)?;
        Ok(Self {
            address: listener.local_addr().map_err(failure)?,
            listener,
            slots: Arc::new(Slots::new(limits, reserved_descriptors).map_err(failure)?),
        })
    }

    pub(super) fn address(&self) -> SocketAddr {
        self.address
    }

    pub(super) async fn accept_until(
        self,
        stop: impl Future<Output = ()>,
        relay: &Arc<Relay>,
    ) -> OpenConnections {
        let (stopping, mut stop) = (watch::Sender::new(()), pin!(stop));
        loop {
            let next = async {
                let accepted = self.accept().await;
                let may_be_public = relay.directory.load().serves_public();
                (accepted, self.slots.take(may_be_public).await)
            };
            let ((socket, address), (admission, slot)) = tokio::select! {
                biased;
                () = &mut stop => return OpenConnections(stopping),
                next = next => next,
            };
            let peer = Peer::new(slot, address.ip());
            let connection = Connection::new(relay, admission, peer, stopping.subscribe());
            tokio::spawn(connection.serve(socket, relay.directory.load().tls.clone()));
        }
    }

    async fn accept(&self) -> (TcpStream, SocketAddr) {
        loop {
            match self.listener.accept().await {
                Ok(accepted) => return accepted,
                Err(why) => recover_from(why).await,
            }
        }
    }
}

impl OpenConnections {
    /// Closes each once it has answered the request under way.
    pub(super) async fn finish(self) {
        self.0.send_replace(());
        let _ = timeout(LAST_REQUESTS, self.0.closed()).await;
    }
}

/// Connections inherit the listener's options.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
fn listen(address: SocketAddr, limits: &Limits) -> io::Result<TcpListener> {
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4(),
        SocketAddr::V6(_) => TcpSocket::new_v6(),
    }?;
    socket.set_reuseaddr(cfg!(unix))?;
    socket.set_nodelay(true)?;
    #[cfg(target_os = "linux")]
    {
        let socket = socket2::SockRef::from(&socket);
        socket.set_tcp_user_timeout(Some(limits.send_timeout))?;
        // The system would otherwise keep megabytes of a payload for each reader that is slow.
        socket.set_tcp_notsent_lowat(128 << 10)?;
    }
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Trying again at once would spin for as long as the system is short of something.
async fn recover_from(error: io::Error) {
    use io::ErrorKind::{ConnectionAborted, ConnectionReset};

    if !matches!(error.kind(), ConnectionAborted | ConnectionReset) {
        tracing::warn!(%error, "a connection could not be accepted");
        sleep(Duration::from_millis(500)).await;
    }
}
