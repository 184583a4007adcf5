//! Which request gets which answer.

mod basis;
mod body;
mod changes;
mod events;
mod front;
mod health;
mod lent;
mod metrics;
mod ofrep;
mod ofrep_json;
mod php;
mod poll;
mod reply;
mod stream;

use std::borrow::Cow;
use std::sync::Arc;

use hyper::body::Incoming;
use hyper::header::{ALLOW, AUTHORIZATION, HeaderMap, WWW_AUTHENTICATE};
use hyper::{Method, StatusCode, Uri};
use percent_encoding::percent_decode_str;
use tokio::sync::Notify;
use tracing::Instrument;

use self::events::EventKind;
use self::reply::Refusal;
pub(super) use self::reply::Reply;
use super::Relay;
use super::directory::CallerKey;
use super::environment::Environment;
use super::flags::Protocol;

type Request = hyper::Request<Incoming>;

#[derive(Clone, Copy)]
enum Route {
    Ready,
    Status,
    Metrics,
    Keyed(Keyed),
}

/// A route that needs an environment's key.
#[derive(Clone, Copy)]
enum Keyed {
    Changes,
    Stream(Protocol),
    Poll(Protocol),
    Events(EventKind),
    OneFlag,
    AllFlags,
    Php,
}

impl Route {
    /// Slashes at either end do not count, since many callers add one to a base URL that has its own.
    fn of(path: &str) -> Option<Self> {
        if ofrep::key_in(path).is_some() {
            return Some(Self::Keyed(Keyed::OneFlag));
        }
        Some(Self::Keyed(match path.trim_matches('/') {
            path if path == "ready" || path.starts_with("ready/") => return Some(Self::Ready),
            "status" => return Some(Self::Status),
            "metrics" => return Some(Self::Metrics),
            "changes" => Keyed::Changes,
            "sdk/stream" => Keyed::Stream(Protocol::Fdv2),
            "sdk/poll" => Keyed::Poll(Protocol::Fdv2),
            "all" => Keyed::Stream(Protocol::Fdv1),
            "sdk/latest-all" => Keyed::Poll(Protocol::Fdv1),
            "bulk" => Keyed::Events(EventKind::Analytics),
            "diagnostic" => Keyed::Events(EventKind::Diagnostic),
            "ofrep/v1/evaluate/flags" => Keyed::AllFlags,
            _ if php::has_route(path) => Keyed::Php,
            _ => return None,
        }))
    }

    /// The methods that it takes, unless this is one of them.
    fn refuses(self, method: &Method) -> Option<&'static str> {
        match self {
            Self::Ready | Self::Status | Self::Metrics => {
                (!matches!(*method, Method::GET | Method::HEAD)).then_some("GET, HEAD")
            }
            Self::Keyed(Keyed::Changes | Keyed::Stream(_) | Keyed::Poll(_) | Keyed::Php) => {
                (method != Method::GET).then_some("GET")
            }
            Self::Keyed(Keyed::Events(_) | Keyed::OneFlag | Keyed::AllFlags) => {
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
    if route.is_none() && relay.directory.load().serves_public() {
        let uri = request.uri().clone();
        if let Some(route) = front::Route::of(uri.path()) {
            // Boxed, or its size would count for every connection.
            return Ok(Box::pin(front::answer(relay, route, request, hang_up)).await);
        }
    }
    let route = route.ok_or(Refusal::new(
        StatusCode::NOT_FOUND,
        "the relay has no such route",
    ))?;
    if let Some(methods) = route.refuses(request.method()) {
        return Err(wrong_method(methods));
    }
    let route = match route {
        Route::Ready => return health::ready(relay, request.uri().path()),
        Route::Status => return Ok(health::status(relay)),
        Route::Metrics => return Ok(metrics::scrape(relay)),
        Route::Keyed(route) => route,
    };
    let (environment, key) = &caller_of(relay, request.headers())?;
    let answer = async {
        match route {
            Keyed::Changes => changes::answer(environment, request.uri()).await,
            Keyed::Stream(protocol) => {
                Ok(stream::open(environment, key, &request, protocol, hang_up))
            }
            Keyed::Poll(protocol) => poll::answer(environment, request, protocol, hang_up).await,
            Keyed::Events(kind) => events::accept(relay, environment, request, kind).await,
            Keyed::Php => php::answer(environment, request, hang_up).await,
            Keyed::OneFlag => ofrep::one_flag(relay, environment, request).await,
            Keyed::AllFlags => ofrep::all_flags(relay, environment, request, hang_up).await,
        }
    };
    answer.instrument(environment.span.clone()).await
}

/// Only an unknown key gets 401, on which most SDKs stop for good.
fn caller_of(
    relay: &Relay,
    headers: &HeaderMap,
) -> Result<(Arc<Environment>, Arc<CallerKey>), Refusal> {
    let directory = relay.directory.load();
    let found = given_keys(headers).find_map(|given| directory.opened_by(given));
    // A relay with no key takes any other.
    let is_public = || given_keys(headers).any(|it| directory.opened_to_public_by(it).is_some());
    let Some((entry, key)) = found.filter(|(_, key)| key.text.is_some() || !is_public()) else {
        relay.traffic.unknown_keys.up();
        let refusal = Refusal::new(StatusCode::UNAUTHORIZED, "the relay knows no such SDK key");
        return Err(refusal.with(WWW_AUTHENTICATE, "Bearer"));
    };
    let environment = entry.environment.clone().ok_or_else(not_started)?;
    if entry.keys.first().is_some_and(|own| !Arc::ptr_eq(own, key)) {
        environment.usage.accepted_key_requests.up();
    }
    Ok((environment, Arc::clone(key)))
}

fn not_started() -> Refusal {
    Refusal::try_later("the environment cannot start; see the relay's log")
}

fn wrong_method(methods: &'static str) -> Refusal {
    let why = "the route takes another method";
    Refusal::new(StatusCode::METHOD_NOT_ALLOWED, why).with(ALLOW, methods)
}

fn parameter<'a>(uri: &'a Uri, name: &str) -> Option<Cow<'a, str>> {
    let mut pairs = uri.query()?.split('&');
    let value = pairs.find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))?;
    Some(percent_decode_str(value).decode_utf8_lossy())
}

/// A gateway in front of the relay may have its own use for `Authorization`, so there are two places.
fn given_keys(headers: &HeaderMap) -> impl Iterator<Item = &[u8]> {
    let authorization = headers.get(AUTHORIZATION);
    let authorization = without_scheme(authorization.map_or(&[][..], |it| it.as_bytes()));
    let api_key = std::iter::once_with(|| headers.get("x-api-key").map(|it| it.as_bytes()));
    [authorization].into_iter().chain(api_key.flatten())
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
