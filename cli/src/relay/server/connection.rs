//! One connection, from its handshake to its end.

use std::convert::Infallible;
use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use hyper::header::{CONNECTION, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::Peer;
use super::probes::with_probes;
use super::slots::{Admission, SHORT_TIMEOUT};
use super::socket::{Socket, Transport};
use crate::relay::{Relay, routes};

/// Hyper takes no lower limit on its buffers.
const MIN_BUFFER_BYTES: usize = 8 << 10;
/// A stalled reader keeps this much in memory, encrypted for it alone. It is two full records,
/// since writing them one by one makes a large transfer markedly slower.
const TLS_BUFFER_BYTES: usize = 32 << 10;

pub(super) struct Connection {
    relay: Arc<Relay>,
    admission: Admission,
    stopping: watch::Receiver<()>,
    peer: Peer,
}

impl Connection {
    pub(super) fn new(
        relay: &Arc<Relay>,
        admission: Admission,
        peer: Peer,
        stopping: watch::Receiver<()>,
    ) -> Self {
        relay.traffic.open_connections.up();
        Self {
            relay: Arc::clone(relay),
            admission,
            stopping,
            peer,
        }
    }

    pub(super) async fn serve(mut self, socket: TcpStream, tls: Option<TlsAcceptor>) {
        match tls {
            None => self.speak_http(socket).await,
            // The future is boxed, or its size would count for every plain connection too.
            Some(tls) => Box::pin(self.speak_https(socket, tls)).await,
        }
    }

    async fn speak_https(&mut self, socket: TcpStream, tls: TlsAcceptor) {
        let limit = self.relay.limits.request_timeout;
        let handshake = async {
            timeout(self.idle_limit(limit), socket.peek(&mut [0])).await??;
            tls.accept_with(socket, |tls| tls.set_buffer_limit(Some(TLS_BUFFER_BYTES)))
                .await
        };
        // Under load, handshakes wait for the processor, so only a caller past the limit is
        // hurried.
        let limit = match self.admission {
            Admission::Served => limit,
            Admission::PastLimit { .. } => limit.min(SHORT_TIMEOUT),
        };
        if let Ok(Ok(socket)) = timeout(limit, handshake).await {
            self.speak_http(socket).await;
        }
    }

    async fn speak_http(&mut self, transport: impl Transport) {
        let mut socket = Socket::new(transport);
        // Closing with a refused request's body unread would reset the connection, and the caller
        // might never see the refusal.
        if self.answer_requests(&socket).await {
            let _ = timeout(
                self.idle_limit(SHORT_TIMEOUT),
                io::copy(&mut socket, &mut io::sink()),
            )
            .await;
        }
    }

    /// Returns whether the caller may have an answer still to read.
    async fn answer_requests(&mut self, socket: &Socket<impl Transport>) -> bool {
        let (relay, peer, has_asked) = (&self.relay, &self.peer, &AtomicBool::new(false));
        let service = service_fn(|request| async move {
            has_asked.store(true, Relaxed);
            let mut reply = routes::answer(relay, request, peer).await;
            if !peer.slot.is_regular() {
                let close = HeaderValue::from_static("close");
                reply.headers_mut().insert(CONNECTION, close);
            }
            Ok::<_, Infallible>(with_probes(reply, socket))
        });
        let admission = self.admission;
        // Hyper's own header timeout could not be lifted for a caller that gets a slot after all.
        let silence = async {
            if let Admission::PastLimit { idle_limit } = admission {
                Box::pin(sleep(idle_limit)).await;
                if !has_asked.load(Relaxed) {
                    return;
                }
            }
            pending().await
        };
        let mut requests = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(relay.limits.idle_timeout)
                .max_header_size(relay.limits.header_bytes)
                .max_buf_size(relay.limits.header_bytes.max(MIN_BUFFER_BYTES))
                .half_close(true)
                .serve_connection(TokioIo::new(socket.clone()), service)
        );
        tokio::select! {
            biased;
            ended = &mut requests => return ended.err().is_none_or(|why| why.is_parse()),
            () = peer.hang_up.notified() => return false,
            () = silence => return false,
            _ = self.stopping.changed() => {}
        }
        requests.as_mut().graceful_shutdown();
        let _ = requests.await;
        false
    }

    fn idle_limit(&self, usual: Duration) -> Duration {
        match self.admission {
            Admission::Served => usual,
            Admission::PastLimit { idle_limit } => usual.min(idle_limit),
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.relay.traffic.open_connections.down();
    }
}
