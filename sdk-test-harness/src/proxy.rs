//! A small HTTP proxy for tests. It listens on loopback and forwards only to loopback.

use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{PROXY_AUTHENTICATE, PROXY_AUTHORIZATION};
use http::{HeaderValue, Method, Request, Response, StatusCode, Uri};
use http_body_util::{Either, Empty};
use hyper::body::{Bytes, Incoming};
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::TcpStream;

use crate::background::Background;

type Body = Either<Incoming, Empty<Bytes>>;

/// A running proxy for plain requests and `CONNECT` tunnels. It stops when dropped.
///
/// ```
/// let proxy = sdk_test_harness::proxy::Proxy::start_with_password("me", "secret");
/// assert!(proxy.url().starts_with("http://127.0.0.1:"));
/// assert!(proxy.requests().is_empty());
/// ```
pub struct Proxy {
    state: Arc<State>,
    address: SocketAddr,
    _background: Background,
}

/// A request that reached a [`Proxy`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProxiedRequest {
    /// `CONNECT` for a tunnel.
    pub method: Method,
    /// The absolute URL, or the host and port of a tunnel.
    pub target: String,
    /// 407 for a wrong password, 403 for a target beyond loopback and 502 for one that is down;
    /// otherwise the target's answer, or 200 for a tunnel.
    pub status: u16,
}

struct State {
    authorization: Option<String>,
    requests: Mutex<Vec<ProxiedRequest>>,
}

impl Proxy {
    /// Starts an open proxy on a free port.
    ///
    /// # Panics
    ///
    /// If the system has no socket or thread to give.
    pub fn start() -> Self {
        Self::listen(None)
    }

    /// Starts a proxy that answers 407 unless a request has these Basic credentials.
    ///
    /// # Panics
    ///
    /// If the system has no socket or thread to give.
    pub fn start_with_password(user: &str, password: &str) -> Self {
        let credentials = BASE64_STANDARD.encode(format!("{user}:{password}"));
        Self::listen(Some(format!("Basic {credentials}")))
    }

    fn listen(authorization: Option<String>) -> Self {
        let state = Arc::new(State {
            authorization,
            requests: Mutex::default(),
        });
        let shared = Arc::clone(&state);
        let background = Background::start().expect("the proxy could not start a thread");
        let address = background
            .listen(0, move |socket| serve(Arc::clone(&shared), socket))
            .expect("the proxy could not listen on loopback");
        Self {
            state,
            address,
            _background: background,
        }
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Its URL, without credentials.
    pub fn url(&self) -> String {
        format!("http://{}", self.address())
    }

    /// The requests answered so far, oldest first.
    pub fn requests(&self) -> Vec<ProxiedRequest> {
        self.state.requests.lock().clone()
    }
}

impl std::fmt::Debug for Proxy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Proxy")
            .field("address", &self.address())
            .finish_non_exhaustive()
    }
}

async fn serve(state: Arc<State>, socket: TcpStream) {
    let service = service_fn(|request: Request<Incoming>| {
        let state = Arc::clone(&state);
        async move {
            let (method, target) = (request.method().clone(), request.uri().to_string());
            let response = relay(&state, request).await.unwrap_or_else(empty);
            let status = response.status().as_u16();
            state.requests.lock().push(ProxiedRequest {
                method,
                target,
                status,
            });
            Ok::<_, Infallible>(response)
        }
    });
    let _ = hyper::server::conn::http1::Builder::new()
        .serve_connection(TokioIo::new(socket), service)
        .with_upgrades()
        .await;
}

async fn relay(
    state: &State,
    mut request: Request<Incoming>,
) -> Result<Response<Body>, StatusCode> {
    let offered = request.headers_mut().remove(PROXY_AUTHORIZATION);
    if let Some(required) = &state.authorization
        && offered.is_none_or(|offered| offered != required)
    {
        return Err(StatusCode::PROXY_AUTHENTICATION_REQUIRED);
    }
    let target = loopback_target(request.uri()).ok_or(StatusCode::FORBIDDEN)?;
    let upstream = TcpStream::connect(target)
        .await
        .or(Err(StatusCode::BAD_GATEWAY))?;
    if request.method() == Method::CONNECT {
        tokio::spawn(tunnel(request, upstream));
        return Ok(empty(StatusCode::OK));
    }
    forward(request, upstream)
        .await
        .or(Err(StatusCode::BAD_GATEWAY))
}

/// No name is ever resolved, so nothing can lead off this machine.
fn loopback_target(uri: &Uri) -> Option<SocketAddr> {
    let ip = match uri.host()? {
        "localhost" => IpAddr::V4(Ipv4Addr::LOCALHOST),
        host => host.trim_matches(['[', ']']).parse().ok()?,
    };
    ip.is_loopback()
        .then(|| SocketAddr::new(ip, uri.port_u16().unwrap_or(80)))
}

async fn tunnel(request: Request<Incoming>, mut upstream: TcpStream) -> io::Result<(u64, u64)> {
    let client = hyper::upgrade::on(request)
        .await
        .map_err(io::Error::other)?;
    tokio::io::copy_bidirectional(&mut TokioIo::new(client), &mut upstream).await
}

async fn forward(
    mut request: Request<Incoming>,
    upstream: TcpStream,
) -> hyper::Result<Response<Body>> {
    *request.uri_mut() = request
        .uri()
        .path_and_query()
        .cloned()
        .map(Uri::from)
        .unwrap_or_default();
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(upstream)).await?;
    tokio::spawn(connection);
    Ok(sender.send_request(request).await?.map(Either::Left))
}

fn empty(status: StatusCode) -> Response<Body> {
    let mut response = Response::new(Either::Right(Empty::new()));
    *response.status_mut() = status;
    if status == StatusCode::PROXY_AUTHENTICATION_REQUIRED {
        let challenge = HeaderValue::from_static("Basic realm=\"proxy\"");
        response.headers_mut().insert(PROXY_AUTHENTICATE, challenge);
    }
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_is_a_target() {
        let target = |uri: &str| loopback_target(&uri.parse().unwrap()).map(|to| to.to_string());
        assert_eq!(
            target("http://localhost:81/x").as_deref(),
            Some("127.0.0.1:81")
        );
        assert_eq!(target("[::1]:443").as_deref(), Some("[::1]:443"));
        assert_eq!(target("http://192.0.2.1/"), None);
        assert_eq!(target("http://localhost.example/"), None);
        assert_eq!(target("/no-host"), None);
    }
}
