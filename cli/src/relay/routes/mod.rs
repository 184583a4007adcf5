//! Which request gets which answer.

mod basis;
mod body;
mod changes;
mod events;
mod health;
mod lent;
mod ofrep;
mod ofrep_json;
mod poll;
mod reply;
mod stream;

use std::sync::Arc;

use hyper::body::Incoming;
use hyper::header::{ALLOW, AUTHORIZATION, HeaderMap, WWW_AUTHENTICATE};
use hyper::{Method, StatusCode};
use tokio::sync::Notify;

use self::events::EventKind;
use self::reply::Refusal;
pub(super) use self::reply::Reply;
use super::Relay;
use super::environment::Environment;
use super::flags::Protocol;

type Request = hyper::Request<Incoming>;

#[derive(Clone, Copy)]
enum Route {
    Ready,
    Status,
    Metrics,
    Changes,
    Stream(Protocol),
    Poll(Protocol),
    Events(EventKind),
    OneFlag,
    AllFlags,
}

impl Route {
    /// Slashes at either end do not count, since many callers add one to a base URL that has its own.
    fn of(path: &str) -> Option<Self> {
        if ofrep::key_in(path).is_some() {
            return Some(Self::OneFlag);
        }
        Some(match path.trim_matches('/') {
            "ready" => Self::Ready,
            "status" => Self::Status,
            "metrics" => Self::Metrics,
            "changes" => Self::Changes,
            "sdk/stream" => Self::Stream(Protocol::Fdv2),
            "sdk/poll" => Self::Poll(Protocol::Fdv2),
            "all" => Self::Stream(Protocol::Fdv1),
            "sdk/latest-all" => Self::Poll(Protocol::Fdv1),
            "bulk" => Self::Events(EventKind::Analytics),
            "diagnostic" => Self::Events(EventKind::Diagnostic),
            "ofrep/v1/evaluate/flags" => Self::AllFlags,
            _ => return None,
        })
    }

    /// The methods that it takes, unless this is one of them.
    fn refuses(self, method: &Method) -> Option<&'static str> {
        match self {
            Self::Ready | Self::Status | Self::Metrics => {
                (!matches!(*method, Method::GET | Method::HEAD)).then_some("GET, HEAD")
            }
            Self::Changes | Self::Stream(_) | Self::Poll(_) => {
                (method != Method::GET).then_some("GET")
            }
            Self::Events(_) | Self::OneFlag | Self::AllFlags => {
                (method != Method::POST).then_some("POST")
            }
        }
    }
}

/// `hang_up` ends the connection that the request came on.
pub(super) async fn answer(relay: &Relay, request: Request, hang_up: &Arc<Notify>) -> Reply {
    dispatch(relay, request, hang_up)
        .await
        .unwrap_or_else(Refusal::into_reply)
}

/// For a connection past the limit. Those who watch the relay need it most then.
pub(super) async fn answer_when_full(
    relay: &Relay,
    request: Request,
    hang_up: &Arc<Notify>,
) -> Reply {
    if let Some(Route::Ready | Route::Status | Route::Metrics) = Route::of(request.uri().path()) {
        return answer(relay, request, hang_up).await;
    }
    relay.traffic.refused_connections.up();
    Refusal::try_later("the relay has as many connections as its limit allows").into_reply()
}

async fn dispatch(
    relay: &Relay,
    request: Request,
    hang_up: &Arc<Notify>,
) -> Result<Reply, Refusal> {
    let route = Route::of(request.uri().path());
    let route = route.ok_or(Refusal::new(
        StatusCode::NOT_FOUND,
        "the relay has no such route",
    ))?;
    if let Some(methods) = route.refuses(request.method()) {
        let refusal = Refusal::new(
            StatusCode::METHOD_NOT_ALLOWED,
            "the route takes another method",
        );
        return Err(refusal.with(ALLOW, methods));
    }
    let environment = || environment_of(relay, request.headers());
    match route {
        Route::Ready => health::ready(relay),
        Route::Status => Ok(health::status(relay)),
        Route::Metrics => Ok(health::metrics(relay)),
        Route::Changes => changes::answer(environment()?, request.uri()).await,
        Route::Stream(protocol) => Ok(stream::open(environment()?, &request, protocol, hang_up)),
        Route::Poll(protocol) => poll::answer(environment()?, request, protocol, hang_up).await,
        Route::Events(kind) => events::accept(relay, environment()?, request, kind).await,
        Route::OneFlag => ofrep::one_flag(relay, environment()?, request).await,
        Route::AllFlags => ofrep::all_flags(relay, environment()?, request, hang_up).await,
    }
}

/// The only place that answers 401, on which most SDKs stop for good.
fn environment_of<'a>(
    relay: &'a Relay,
    headers: &HeaderMap,
) -> Result<&'a Arc<Environment>, Refusal> {
    let authorization = headers
        .get(AUTHORIZATION)
        .map_or(&[][..], |it| it.as_bytes());
    // A gateway in front of the relay may have its own use for `Authorization`.
    let api_key = || headers.get("x-api-key").map(|it| it.as_bytes());
    let opened_by = |key| relay.environments.iter().find(|it| it.opens_with(key));
    let environment = opened_by(without_scheme(authorization)).or_else(|| opened_by(api_key()?));
    environment.ok_or_else(|| {
        relay.traffic.unknown_keys.up();
        let refusal = Refusal::new(StatusCode::UNAUTHORIZED, "the relay knows no such SDK key");
        refusal.with(WWW_AUTHENTICATE, "Bearer")
    })
}

fn without_scheme(authorization: &[u8]) -> &[u8] {
    let after = |scheme: &[u8]| {
        let (start, key) = authorization.split_at_checked(scheme.len())?;
        start.eq_ignore_ascii_case(scheme).then(|| key.trim_ascii())
    };
    after(b"Bearer ")
        .or_else(|| after(b"api_key "))
        .unwrap_or(authorization)
}
