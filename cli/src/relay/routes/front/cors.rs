//! Which pages may read an answer. Only answers to public credentials get these headers.

use hyper::StatusCode;
use hyper::header::{
    ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN,
    ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE, ACCESS_CONTROL_REQUEST_HEADERS,
    HeaderMap, HeaderValue, ORIGIN, VARY,
};

use crate::relay::routes::reply::{self, Reply, ReplyExt};

/// SDKs judge `debugEventsUntilDate` by `Date`.
const EXPOSED: &str = "Date, ETag, Retry-After, X-LD-EnvID, X-LD-FD-Fallback, X-LD-FD-Fallback-TTL";

/// What `Access-Control-Allow-Origin` says to a request that is not refused for its origin.
pub(super) fn origin_of(request: &HeaderMap) -> HeaderValue {
    let origin = request.get(ORIGIN).cloned();
    origin.unwrap_or(HeaderValue::from_static("*"))
}

/// `origin` is `None` for a page that may not read it.
pub(super) fn shared(mut reply: Reply, origin: Option<HeaderValue>) -> Reply {
    let varies = HeaderValue::from_static("Origin, Authorization");
    reply.headers_mut().append(VARY, varies);
    match origin {
        Some(origin) => reply
            .with_value(ACCESS_CONTROL_ALLOW_ORIGIN, origin)
            .with(ACCESS_CONTROL_EXPOSE_HEADERS, EXPOSED),
        None => reply,
    }
}

/// Any header may be sent, since none grants anything and a page may add its own for a gateway.
pub(super) fn preflight(request: &HeaderMap, methods: &'static str) -> Reply {
    let reply = reply::empty(StatusCode::NO_CONTENT)
        .with(ACCESS_CONTROL_ALLOW_METHODS, methods)
        .with(ACCESS_CONTROL_MAX_AGE, "300");
    match request.get(ACCESS_CONTROL_REQUEST_HEADERS) {
        Some(names) => reply.with_value(ACCESS_CONTROL_ALLOW_HEADERS, names.clone()),
        None => reply,
    }
}
