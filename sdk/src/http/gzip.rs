//! Compressed responses.

use std::io;

use async_compression::tokio::bufread::GzipDecoder;
use futures_util::TryStreamExt;
use http::HeaderValue;
use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH};
use reqwest::{Body, Request, Response};
use tokio_util::io::{ReaderStream, StreamReader};

/// A body is decoded in pieces of this size, so the limit on a transfer stops a bomb in time.
const PIECE_SIZE: usize = 32 * 1024;

/// Asks for gzip, unless the request says what it accepts.
pub(super) fn offer(request: &mut Request) {
    let accepted = request.headers_mut().entry(ACCEPT_ENCODING);
    accepted.or_insert(HeaderValue::from_static("gzip"));
}

/// The same response, with a body that is decoded as it is read.
pub(super) fn decode(mut response: Response) -> Response {
    let encoding = response.headers().get(CONTENT_ENCODING);
    if !encoding.is_some_and(|name| name.as_bytes().eq_ignore_ascii_case(b"gzip")) {
        return response;
    }
    let (status, mut headers) = (response.status(), std::mem::take(response.headers_mut()));
    headers.remove(CONTENT_ENCODING);
    headers.remove(CONTENT_LENGTH);

    let pieces = response.bytes_stream();
    let pieces = pieces.map_err(|error| io::Error::other(error.without_url()));
    let mut decoder = GzipDecoder::new(StreamReader::new(pieces));
    decoder.multiple_members(true);
    let body = Body::wrap_stream(ReaderStream::with_capacity(decoder, PIECE_SIZE));

    let mut decoded = http::Response::new(body);
    (*decoded.status_mut(), *decoded.headers_mut()) = (status, headers);
    decoded.into()
}
