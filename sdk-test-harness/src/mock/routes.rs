//! What a healthy service answers.

use http::header::{CONTENT_ENCODING, ETAG};
use http::{HeaderValue, Method, StatusCode};

use super::data::Kind;
use super::record::{Endpoint, Request};
use super::reply::Reply;
use super::state::State;
use super::store::Format;

/// For a stream, this is the opening transfer.
pub(crate) fn answer(state: &mut State, request: &Request) -> Reply {
    if let Some(refusal) = refusal(state, request) {
        return refusal;
    }
    let mut reply = match request.endpoint {
        Endpoint::Stream => stream(state, Format::Stream, request),
        Endpoint::Fdv1Stream => stream(state, Format::Fdv1Stream, request),
        Endpoint::Poll => poll(state, Format::Poll, request),
        Endpoint::Fdv1Poll => poll(state, Format::Fdv1Poll, request),
        Endpoint::FlagPages => page(state, Kind::Flag, request),
        Endpoint::SegmentPages => page(state, Kind::Segment, request),
        Endpoint::Events | Endpoint::BrowserEvents | Endpoint::MobileEvents => {
            Reply::new(state.sink.take_events(request), "")
        }
        Endpoint::Diagnostic | Endpoint::BrowserDiagnostic | Endpoint::MobileDiagnostic => {
            Reply::new(state.sink.take_diagnostic(request), "")
        }
        Endpoint::Other => Reply::error(StatusCode::NOT_FOUND, "no such endpoint"),
    };
    reply
        .headers
        .insert("x-ld-envid", state.environment_id.clone());
    reply
}

fn refusal(state: &State, request: &Request) -> Option<Reply> {
    let unauthorized = |why| (StatusCode::UNAUTHORIZED, why);
    let no_sdk_key = unauthorized("the Authorization header is not the SDK key");
    let (method, credential, (status, why)) = match request.endpoint {
        Endpoint::Other => return None,
        Endpoint::Events | Endpoint::Diagnostic => (Method::POST, &state.key, no_sdk_key),
        Endpoint::BrowserEvents | Endpoint::BrowserDiagnostic => {
            let unknown = (StatusCode::NOT_FOUND, "no such client-side ID");
            (Method::POST, &state.client_id, unknown)
        }
        Endpoint::MobileEvents | Endpoint::MobileDiagnostic => {
            let unknown = unauthorized("the Authorization header is not the mobile key");
            (Method::POST, &state.mobile_key, unknown)
        }
        _ => (Method::GET, &state.key, no_sdk_key),
    };
    if request.method != method {
        return Some(Reply::error(
            StatusCode::METHOD_NOT_ALLOWED,
            &format!("use {method}"),
        ));
    }
    (request.credential() != Some(credential.as_deref()?)).then(|| Reply::error(status, why))
}

fn stream(state: &mut State, format: Format, request: &Request) -> Reply {
    Reply::ok(
        request.endpoint,
        state
            .store
            .transfer(format, request.basis().as_deref(), false),
    )
}

fn poll(state: &mut State, format: Format, request: &Request) -> Reply {
    let etag = state.etags.then(|| state.store.etag());
    let gzip = state.gzip
        && request
            .header("accept-encoding")
            .is_some_and(|list| list.contains("gzip"));
    let mut reply = Reply::new(StatusCode::NOT_MODIFIED, "");
    if etag.is_none() || request.header("if-none-match") != etag.as_deref() {
        let body = state
            .store
            .transfer(format, request.basis().as_deref(), gzip);
        reply = Reply::ok(request.endpoint, body);
        reply
            .headers
            .extend(gzip.then_some((CONTENT_ENCODING, HeaderValue::from_static("gzip"))));
    }
    reply
        .headers
        .extend(etag.and_then(|etag| Some((ETAG, etag.parse().ok()?))));
    reply
}

fn page(state: &State, kind: Kind, request: &Request) -> Reply {
    match state.paging.page(state.store.data(), kind, request) {
        Ok(page) => Reply::ok(request.endpoint, page),
        Err(mistake) => Reply::error(StatusCode::BAD_REQUEST, mistake),
    }
}
