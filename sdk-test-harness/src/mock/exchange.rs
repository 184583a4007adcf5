//! One request, and what the mock answers to it under each fault.

use std::io::{self, Write};

use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use futures_util::stream::{self, StreamExt};
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, LOCATION};
use http::{HeaderValue, StatusCode};

use super::data::{Item, Kind, constant_flag};
use super::fault::{Effect, Fault};
use super::hangup::{Hangup, HangupSender};
use super::record::{Endpoint, Request};
use super::reply::{Reply, Then};
use super::routes;
use super::state::State;
use super::streams::Feed;
use super::wire::{self, Event};

/// The size of each part of an endless body.
const BLOCK: usize = 64 * 1024;

/// One request on its way to an answer.
pub(crate) struct Exchange<'a> {
    pub(crate) state: &'a mut State,
    pub(crate) request: &'a Request,
    pub(crate) hangups: &'a HangupSender,
}

impl Exchange<'_> {
    /// `None` if there is to be no answer.
    pub(crate) fn answer(mut self, fault: &Fault) -> Option<Reply> {
        let endpoint = self.request.endpoint;
        let mut reply = match &fault.effect {
            Effect::Hang => return None,
            Effect::Reset => return self.reset(),
            Effect::LoseResponse => {
                self.good();
                return self.reset();
            }
            Effect::None => {
                let reply = self.good();
                self.stay_open(reply, Feed::Everything)
            }
            Effect::Status(StatusCode::OK) => Reply::ok(endpoint, fault.body.clone()),
            Effect::Status(status) => Reply::new(*status, fault.body.clone()),
            Effect::Redirect(status, base_url) => redirect(*status, base_url, self.request),
            Effect::Silence => {
                let reply = Reply {
                    body: Bytes::new(),
                    ..self.good()
                };
                self.stay_open(reply.then(Then::Wait), Feed::Nothing)
            }
            Effect::Stall => {
                let reply = truncate(self.good(), endpoint).then(Then::Wait);
                // A heartbeat would become part of an unfinished line.
                let between_events = endpoint == Endpoint::Stream;
                self.stay_open(
                    reply,
                    if between_events {
                        Feed::Heartbeats
                    } else {
                        Feed::Nothing
                    },
                )
            }
            Effect::Cut => truncate(self.good(), endpoint).then(Then::Close),
            Effect::Garbage => self.stay_open(garbage(endpoint), Feed::Nothing),
            Effect::Goodbye { fdv1_ttl } => {
                self.stay_open(goodbye(endpoint, *fdv1_ttl), Feed::Nothing)
            }
            Effect::EndlessLine => {
                Reply::ok(endpoint, open_string(endpoint)).then(repeat(filler()))
            }
            Effect::EndlessTransfer => endless_transfer(endpoint),
            Effect::EndlessError(status) => Reply::new(*status, "").then(repeat(filler())),
            Effect::GzipBomb => gzip_bomb(endpoint).expect("writing to memory cannot fail"),
        };
        reply.headers.extend(fault.headers.clone());
        Some(reply)
    }

    fn good(&mut self) -> Reply {
        routes::answer(self.state, self.request)
    }

    fn reset(&self) -> Option<Reply> {
        self.hangups.hang_up(Hangup::Reset);
        None
    }

    /// Adds a stream that was accepted to the open ones. Other replies pass unchanged.
    fn stay_open(&mut self, reply: Reply, feed: Feed) -> Reply {
        let endpoint = self.request.endpoint;
        match endpoint.format() {
            Some(format) if endpoint.is_stream() && reply.status == StatusCode::OK => reply.then(
                Then::Follow(self.state.streams.open(format, feed, self.hangups.clone())),
            ),
            _ => reply,
        }
    }
}

fn redirect(status: StatusCode, base_url: &str, Request { path, query, .. }: &Request) -> Reply {
    let separator = if query.is_empty() { "" } else { "?" };
    let location = format!("{}{path}{separator}{query}", base_url.trim_end_matches('/'));
    let mut reply = Reply::new(status, "");
    reply
        .headers
        .extend(location.parse().ok().map(|location| (LOCATION, location)));
    reply
}

fn truncate(mut reply: Reply, endpoint: Endpoint) -> Reply {
    let length = reply.body.len();
    if !endpoint.is_stream() && length > 0 {
        reply.headers.insert(CONTENT_LENGTH, length.into());
    }
    let kept = if endpoint == Endpoint::Stream {
        reply
            .body
            .windows(3)
            .rposition(|bytes| bytes == b"\n\ne")
            .map_or(0, |gap| gap + 2)
    } else {
        length / 2
    };
    reply.body.truncate(kept);
    reply
}

fn garbage(endpoint: Endpoint) -> Reply {
    let body = match endpoint {
        Endpoint::Stream => "event: server-intent\ndata: <html>{not json\n\n",
        Endpoint::Fdv1Stream => "event: put\ndata: <html>{not json\n\n",
        _ => "<html>{not json",
    };
    Reply::ok(endpoint, body)
}

fn goodbye(endpoint: Endpoint, fdv1_ttl: Option<u64>) -> Reply {
    let events = [Event::goodbye(fdv1_ttl)];
    Reply::ok(
        endpoint,
        if endpoint.is_stream() {
            wire::stream_text(events)
        } else {
            wire::poll_body(events)
        },
    )
}

/// The start of a body, up to the inside of a JSON string.
fn open_string(endpoint: Endpoint) -> &'static str {
    match endpoint {
        Endpoint::Stream => "event: server-intent\ndata: {\"padding\":\"",
        Endpoint::Fdv1Stream => "event: put\ndata: {\"padding\":\"",
        _ => "{\"padding\":\"",
    }
}

fn filler() -> Bytes {
    vec![b'x'; BLOCK].into()
}

fn repeat(part: Bytes) -> Then {
    Then::Repeat(stream::repeat(part).boxed())
}

fn endless_transfer(endpoint: Endpoint) -> Reply {
    let intent = Event::intent("xfer-full", "payload-missing", 1);
    let opening = match endpoint {
        Endpoint::Stream => wire::stream_text([intent]),
        Endpoint::Poll => format!(r#"{{"events":[{},"#, intent.list_entry()).into(),
        Endpoint::Fdv1Stream => "event: put\ndata: {\"data\":{\"flags\":{\n".into(),
        Endpoint::Fdv1Poll => r#"{"flags":{"#.into(),
        _ => r#"{"items":["#.into(),
    };
    let flag = Item::complete("endless", constant_flag("x".repeat(BLOCK).into()), 1);
    let flags = stream::iter(0_u64..).map(move |number| {
        let key = format!("endless-{number}");
        let put = || Event::put_object(&(Kind::Flag, key.as_str().into()), &flag);
        match endpoint {
            Endpoint::Stream => wire::stream_text([put()]),
            Endpoint::Poll => format!("{},", put().list_entry()).into(),
            Endpoint::Fdv1Stream => format!("data: \"{key}\":{},\n", flag.json).into(),
            Endpoint::Fdv1Poll => format!("\"{key}\":{},", flag.json).into(),
            _ => format!("{},", flag.json).into(),
        }
    });
    Reply::ok(endpoint, opening).then(Then::Repeat(flags.boxed()))
}

/// A flushed deflate block that refers back only to filler is valid after any other such block,
/// so one is compressed and then repeated.
fn gzip_bomb(endpoint: Endpoint) -> io::Result<Reply> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    let mut compress = |text: &[u8]| {
        encoder.write_all(text)?;
        encoder.flush()?;
        io::Result::Ok(std::mem::take(encoder.get_mut()))
    };
    let opening = compress(&[open_string(endpoint).as_bytes(), &filler()].concat())?;
    let block = compress(&filler().repeat(16))?;
    let mut reply = Reply::ok(endpoint, opening).then(repeat(block.into()));
    reply
        .headers
        .insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    Ok(reply)
}
