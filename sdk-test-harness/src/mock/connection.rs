//! One client's socket: HTTP on top, and a way to hang up underneath.

use std::error::Error;
use std::io::Read;
use std::time::Instant;

use bytes::Bytes;
use flate2::read::GzDecoder;
use http::header::CONTENT_ENCODING;
use http::{Response, StatusCode};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio_rustls::TlsAcceptor;

use super::control;
use super::exchange::Exchange;
use super::hangup::{Hangup, HangupSender};
use super::record::{Endpoint, Request};
use super::reply::{Body, Reply};
use super::state::Shared;

/// The largest request body, before and after decompression.
const BODY_LIMIT: usize = 256 << 20;

pub(crate) async fn serve(shared: Shared, tls: Option<TlsAcceptor>, mut socket: TcpStream) {
    let _ticket = shared.lock().connections.enter();
    let (sender, mut receiver) = mpsc::channel(1);
    let hangups = HangupSender(sender);
    let talk = async {
        match tls {
            None => speak_http(&shared, &hangups, &mut socket).await,
            Some(tls) => {
                if let Ok(secure) = tls.accept(&mut socket).await {
                    speak_http(&shared, &hangups, secure).await;
                }
            }
        }
    };
    let hangup = tokio::select! {
        biased;
        hangup = receiver.recv() => hangup,
        () = talk => None,
    };
    if let Some(Hangup::Reset) = hangup {
        let _ = socket.set_zero_linger();
    }
}

async fn speak_http(
    shared: &Shared,
    hangups: &HangupSender,
    io: impl AsyncRead + AsyncWrite + Unpin,
) {
    let service = service_fn(|request| respond(shared.clone(), hangups.clone(), request));
    // A client that leaves in mid-response is no fault of ours.
    let _ = hyper::server::conn::http1::Builder::new()
        .serve_connection(TokioIo::new(io), service)
        .await;
}

async fn respond(
    shared: Shared,
    hangups: HangupSender,
    request: http::Request<Incoming>,
) -> Result<Response<Body>, Box<dyn Error + Send + Sync>> {
    let (head, body) = request.into_parts();
    let mut body = Limited::new(body, BODY_LIMIT).collect().await?.to_bytes();
    if head
        .headers
        .get(CONTENT_ENCODING)
        .is_some_and(|encoding| encoding == "gzip")
    {
        // An empty body is refused as not being JSON.
        body = decompress(&body).unwrap_or_default();
    }
    if let Some(resource) = head.uri.path().strip_prefix("/control/") {
        let reply = control::answer(&mut shared.lock(), &head.method, resource, &body);
        return Ok(reply.into_response(None, hangups, Vec::new()));
    }
    let mut request = Request {
        endpoint: Endpoint::of_path(head.uri.path()),
        time: Instant::now(),
        method: head.method,
        path: head.uri.path().to_owned(),
        query: head.uri.query().unwrap_or_default().to_owned(),
        headers: head.headers,
        body,
        status: None,
    };

    let mut tickets = Vec::new();
    let (fault, reply) = {
        let state = &mut *shared.lock();
        let fault = state.faults.take(&request);
        let reply = Exchange {
            state,
            request: &request,
            hangups: &hangups,
        }
        .answer(&fault);
        let status = reply.as_ref().map(|reply: &Reply| reply.status);
        if request.endpoint.format().is_some() {
            tickets.push(state.data_requests.enter());
        }
        if request.endpoint.is_stream() && status == Some(StatusCode::OK) {
            tickets.push(state.open_streams.enter());
        }
        request.status = status.map(u16::from);
        state.record.add(request);
        (fault, reply)
    };

    let Some(reply) = reply else {
        return std::future::pending().await;
    };
    if !fault.delay.is_zero() {
        tokio::time::sleep(fault.delay).await;
    }
    Ok(reply.into_response(fault.chunk_size, hangups, tickets))
}

fn decompress(body: &[u8]) -> Option<Bytes> {
    let mut plain = Vec::new();
    GzDecoder::new(body)
        .take(BODY_LIMIT as u64)
        .read_to_end(&mut plain)
        .ok()?;
    Some(plain.into())
}
