//! Reading a request's body, within the limits on its size and time.

use std::borrow::Cow;
use std::io::Read;
use std::pin::pin;

use flate2::read::MultiGzDecoder;
use futures_util::FutureExt;
use http_body_util::BodyExt;
use hyper::StatusCode;
use hyper::body::{Body, Incoming};
use hyper::header::{CONTENT_ENCODING, HeaderMap};
use tokio::sync::SemaphorePermit;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::reply::Refusal;
use crate::relay::Relay;

/// A body up to this size is always taken, and is read without a change of thread.
const SMALL: usize = 32 << 10;

/// A whole body, which may be compressed still.
pub(super) struct Received<'a> {
    bytes: Vec<u8>,
    is_gzipped: bool,
    limit: usize,
    _room: Option<SemaphorePermit<'a>>,
}

pub(super) async fn receive<'a>(
    relay: &'a Relay,
    headers: &HeaderMap,
    mut body: Incoming,
    limit: usize,
) -> Result<Received<'a>, Refusal> {
    let is_gzipped = is_gzipped(headers)?;
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    let mut read = pin!(async {
        let (mut bytes, mut room) = (Vec::new(), None::<SemaphorePermit>);
        while !body.is_end_stream()
            && let Some(frame) = body.frame().await
        {
            let frame = frame.or(Err(bad_request("the body was cut short")))?;
            let piece = frame.into_data().unwrap_or_default();
            if bytes.len() + piece.len() > limit {
                return Err(too_large());
            }
            if bytes.len() + piece.len() > SMALL {
                let more = relay.receiving.try_acquire_many(piece.len() as u32);
                let mut more = more.or(Err(Refusal::try_later(
                    "too many large requests are arriving",
                )))?;
                room.take().into_iter().for_each(|held| more.merge(held));
                room = Some(more);
            }
            bytes.extend_from_slice(&piece);
        }
        Ok((bytes, room))
    });
    // Most bodies come with their headers, and need no timer.
    let (bytes, room) = match read.as_mut().now_or_never() {
        Some(read) => read?,
        None => timeout(relay.limits.request_timeout, read)
            .await
            .or(Err(too_slow()))??,
    };
    Ok(Received {
        bytes,
        is_gzipped,
        limit,
        _room: room,
    })
}

impl Received<'_> {
    /// Hands the uncompressed body to `read`, on another thread if that could take long.
    pub(super) async fn read<T: Send + 'static>(
        self,
        read: impl FnOnce(&[u8]) -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        let (bytes, is_gzipped, limit) = (self.bytes, self.is_gzipped, self.limit);
        if !is_gzipped && bytes.len() <= SMALL {
            return Ok(read(&bytes));
        }
        let work = move || {
            let plain = match is_gzipped {
                true => Cow::Owned(gunzip(&bytes, limit)?),
                false => Cow::Borrowed(&bytes),
            };
            Ok(read(&plain))
        };
        spawn_blocking(work).await.or(Err(Refusal::stopping()))?
    }
}

fn is_gzipped(headers: &HeaderMap) -> Result<bool, Refusal> {
    match headers
        .get(CONTENT_ENCODING)
        .map(|coding| coding.as_bytes())
    {
        None | Some(b"") => Ok(false),
        Some(coding) if coding.eq_ignore_ascii_case(b"identity") => Ok(false),
        Some(coding) if coding.eq_ignore_ascii_case(b"gzip") => Ok(true),
        Some(_) => Err(Refusal::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "the body must be plain or gzipped",
        )),
    }
}

fn gunzip(bytes: &[u8], limit: usize) -> Result<Vec<u8>, Refusal> {
    let mut plain = Vec::new();
    let mut decoder = MultiGzDecoder::new(bytes).take(limit as u64 + 1);
    match decoder.read_to_end(&mut plain) {
        Ok(size) if size > limit => Err(too_large()),
        Ok(_) => Ok(plain),
        Err(_) => Err(bad_request("the body is said to be gzipped, and is not")),
    }
}

fn too_large() -> Refusal {
    Refusal::new(
        StatusCode::PAYLOAD_TOO_LARGE,
        "the body is over the relay's limit",
    )
}

fn too_slow() -> Refusal {
    Refusal::new(
        StatusCode::REQUEST_TIMEOUT,
        "the body took too long to arrive",
    )
}

fn bad_request(why: &'static str) -> Refusal {
    Refusal::new(StatusCode::BAD_REQUEST, why)
}
