//! One connection, from its handshake to its end.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{self, AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::{Notify, OwnedSemaphorePermit, watch};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use crate::relay::{Relay, routes};

/// For a caller past the limit to ask, and for any caller to read its last answer.
const BRIEFLY: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Admission {
    Served,
    /// There are too many. It gets one answer, which says so.
    Refused,
}

pub(super) struct Connection {
    relay: Arc<Relay>,
    admission: Admission,
    stopping: watch::Receiver<()>,
    _place: OwnedSemaphorePermit,
}

impl Connection {
    pub(super) fn new(
        relay: &Arc<Relay>,
        admission: Admission,
        place: OwnedSemaphorePermit,
        stopping: watch::Receiver<()>,
    ) -> Self {
        relay.traffic.open_connections.up();
        Self {
            relay: Arc::clone(relay),
            admission,
            stopping,
            _place: place,
        }
    }

    pub(super) async fn serve(mut self, socket: TcpStream, tls: Option<TlsAcceptor>) {
        match tls {
            None => self.speak_http(socket).await,
            // Boxed, or its size would count for every plain connection too.
            Some(tls) => Box::pin(self.speak_https(socket, tls)).await,
        }
    }

    async fn speak_https(&mut self, socket: TcpStream, tls: TlsAcceptor) {
        let patience = self.patience(self.relay.limits.request_timeout);
        if let Ok(Ok(socket)) = timeout(patience, tls.accept(socket)).await {
            self.speak_http(socket).await;
        }
    }

    async fn speak_http(&mut self, mut socket: impl AsyncRead + AsyncWrite + Unpin) {
        // Closing with a refused request's body unread would reset the connection, and the caller
        // might never see the refusal.
        if self.answer_requests(&mut socket).await {
            let _ = timeout(BRIEFLY, io::copy(&mut socket, &mut io::sink())).await;
        }
    }

    /// Returns whether the caller may have an answer still to read.
    async fn answer_requests(&mut self, socket: impl AsyncRead + AsyncWrite + Unpin) -> bool {
        let (relay, hang_up) = (&self.relay, &Arc::new(Notify::new()));
        let is_served = self.admission == Admission::Served;
        let service = service_fn(|request| async move {
            Ok::<_, Infallible>(match is_served {
                true => routes::answer(relay, request, hang_up).await,
                false => routes::too_busy(),
            })
        });
        let mut requests = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(self.patience(relay.limits.idle_timeout))
                .max_header_size(relay.limits.header_bytes)
                .keep_alive(is_served)
                .serve_connection(TokioIo::new(socket), service)
        );
        tokio::select! {
            biased;
            ended = &mut requests => return ended.err().is_none_or(|why| why.is_parse()),
            () = hang_up.notified() => return false,
            _ = self.stopping.changed() => {}
        }
        requests.as_mut().graceful_shutdown();
        let _ = requests.await;
        false
    }

    fn patience(&self, usual: Duration) -> Duration {
        match self.admission {
            Admission::Served => usual,
            Admission::Refused => usual.min(BRIEFLY),
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.relay.traffic.open_connections.down();
    }
}
