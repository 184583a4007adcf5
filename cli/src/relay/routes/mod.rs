//! Which request gets which answer.

mod access;
mod basis;
mod body;
mod changes;
mod events;
mod front;
mod health;
mod large_reply;
mod metrics;
mod ofrep;
mod ofrep_json;
mod php;
mod poll;
mod reply;
mod stream;

use std::borrow::Cow;

use hyper::body::Incoming;
use hyper::header::ALLOW;
use hyper::{Method, StatusCode, Uri};
use percent_encoding::percent_decode_str;
use tokio::task::block_in_place;
use tracing::Instrument;

use self::events::EventKind;
use self::reply::Refusal;
pub(super) use self::reply::Reply;
use super::Relay;
use super::flags::Protocol;
use super::server::Peer;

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
    Results,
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
            _ if front::keyed_context_in(path).is_some() => Keyed::Results,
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
            Self::Keyed(Keyed::Results) => (!matches!(method.as_str(), "GET" | "POST" | "REPORT"))
                .then_some("GET, POST, REPORT"),
            Self::Keyed(Keyed::Events(_) | Keyed::OneFlag | Keyed::AllFlags) => {
                (method != Method::POST).then_some("POST")
            }
        }
    }
}

pub(super) async fn answer(relay: &Relay, request: Request, peer: &Peer) -> Reply {
    let route = Route::of(request.uri().path());
    if may_be_public(relay, route, &request) {
        let uri = request.uri().clone();
        if let Some(route) = front::Route::of(uri.path()) {
            // The future is boxed, or its size would count for every connection.
            return Box::pin(front::answer(relay, route, request, peer)).await;
        }
    }
    let reply = dispatch(relay, route, request, peer).await;
    reply.unwrap_or_else(Refusal::into_reply)
}

/// OFREP's routes are the only ones that both kinds of caller share.
fn may_be_public(relay: &Relay, route: Option<Route>, request: &Request) -> bool {
    match route {
        None => relay.directory.load().serves_public(),
        Some(Route::Keyed(Keyed::OneFlag | Keyed::AllFlags)) => {
            let directory = relay.directory.load();
            let has_no_key = || access::opened_by_sdk_key(&directory, request.headers()).is_none();
            let is_public =
                |given: Cow<str>| directory.opened_to_public_by(given.as_bytes()).is_some();
            directory.serves_public()
                && (request.method() == Method::OPTIONS
                    || has_no_key()
                    || parameter(request.uri(), "auth").is_some_and(is_public))
        }
        Some(_) => false,
    }
}

/// The routes of health need no slot, since those who watch the relay need it most when it is full.
async fn dispatch(
    relay: &Relay,
    route: Option<Route>,
    request: Request,
    peer: &Peer,
) -> Result<Reply, Refusal> {
    let route = route.ok_or(Refusal::new(
        StatusCode::NOT_FOUND,
        "the relay has no such route",
    ))?;
    if let Some(methods) = route.refuses(request.method()) {
        return Err(wrong_method(methods));
    }
    let watcher = || access::check_watcher(relay, request.headers(), peer);
    let route = match route {
        Route::Ready => return health::ready(relay, request.uri().path()),
        // The first fingerprint of a large environment takes long, and must not hold up streams.
        Route::Status => return watcher().map(|()| block_in_place(|| health::status(relay))),
        Route::Metrics => return watcher().map(|()| metrics::scrape(relay)),
        Route::Keyed(route) => route,
    };
    let (environment, key) = &access::caller_of(relay, request.headers(), peer)?;
    let hang_up = &peer.hang_up;
    let report = &environment.usage_report;
    if let Keyed::Poll(_) | Keyed::Php | Keyed::Results = route {
        report.count_poll(None, request.headers());
    }
    let answer = async {
        match route {
            Keyed::Changes => changes::answer(environment, request.uri()).await,
            Keyed::Stream(protocol) => {
                let open = report.count_stream(None, request.headers());
                let stream = stream::open(environment, key, &request, protocol, hang_up);
                Ok(reply::holding(stream, Some(open)))
            }
            Keyed::Poll(protocol) => poll::answer(environment, request, protocol, hang_up).await,
            Keyed::Events(kind) => events::accept(relay, environment, request, kind).await,
            Keyed::Php => php::answer(environment, request, hang_up).await,
            Keyed::Results => front::answer_keyed(relay, environment, request, hang_up).await,
            Keyed::OneFlag => ofrep::one_flag(relay, environment, request).await,
            Keyed::AllFlags => ofrep::all_flags(relay, environment, request, hang_up).await,
        }
    };
    answer.instrument(environment.span.clone()).await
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
