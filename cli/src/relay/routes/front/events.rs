//! Events of browsers and phones.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use hyper::header::{CACHE_CONTROL, HeaderValue};
use hyper::{StatusCode, Uri};

use super::{Caller, EventRoute};
use crate::relay::Relay;
use crate::relay::routes::body::{self, Content, Received};
use crate::relay::routes::events::refusal;
use crate::relay::routes::reply::{self, Refusal, Reply, ReplyExt};
use crate::relay::routes::{Request, parameter};

/// One transparent pixel.
const GIF: &[u8] = b"GIF89a\x01\0\x01\0\x80\0\0\0\0\0\0\0\0\
    \x21\xf9\x04\x01\0\0\0\0\x2c\0\0\0\0\x01\0\x01\0\0\x02\x02\x44\x01\0\x3b";
/// An image's request cannot name its schema, and with none its events would be summarized again.
const IMAGE_SCHEMA: HeaderValue = HeaderValue::from_static("3");

pub(super) async fn accept(
    relay: &Relay,
    caller: Caller,
    request: Request,
    route: EventRoute,
) -> Result<Reply, Refusal> {
    let environment = &caller.environment;
    let forwarder = environment.public_forwarders.of(caller.audience);
    let forwarder = forwarder.ok_or_else(Refusal::stopping)?;
    let (mut head, body) = request.into_parts();
    let content = Content::PublicEvents;
    let (body, reply) = match route {
        EventRoute::Image => {
            let json = events_in_query(&head.uri, relay.limits.public_body_bytes)?;
            (head.headers).insert("x-launchdarkly-event-schema", IMAGE_SCHEMA);
            let image = reply::whole(StatusCode::OK, "image/gif", GIF);
            let body = Received::whole(relay, environment, json, content);
            (body, image.with(CACHE_CONTROL, "no-store"))
        }
        _ => (
            body::receive(relay, environment, &head.headers, body, content).await?,
            reply::empty(StatusCode::ACCEPTED),
        ),
    };
    let forwarded = body.read(move |json| match route {
        EventRoute::Diagnostic => forwarder.forward_diagnostic(&head.headers, &json),
        _ => forwarder.forward_owned(&head.headers, json),
    });
    forwarded.await?.map_err(refusal)?;
    Ok(reply)
}

/// SDKs have written `d` in both alphabets of base64, padded or not.
fn events_in_query(uri: &Uri, limit: usize) -> Result<Vec<u8>, Refusal> {
    let text = parameter(uri, "d").unwrap_or_default();
    let text = (text.trim_end_matches('=').replace('+', "-")).replace('/', "_");
    let bad = Refusal::new(StatusCode::BAD_REQUEST, "`d` must be events in base64");
    let json = URL_SAFE_NO_PAD.decode(text).or(Err(bad))?;
    match json.len() <= limit {
        true => Ok(json),
        false => Err(body::too_large()),
    }
}
