//! Browsers and phones. Their credentials are public, so anyone may call.
//!
//! A path here may hold a context, so none is ever logged or quoted.

mod caller;
mod context;
mod cors;
mod events;
mod ofrep;
mod poll;
mod route;
mod stream;

use std::sync::Arc;

use flagkeel::Context;
use hyper::http::request::Parts;
use hyper::{Method, StatusCode};
use tracing::Instrument;

use self::caller::Caller;
use self::context::Weight;
pub(super) use self::poll::{answer_keyed, keyed_context_in};
pub(super) use self::route::Route;
use self::route::{EventRoute, Purpose};
use super::reply::{self, JSON, Refusal, Reply};
use super::{Request, parameter, wrong_method};
use crate::relay::Relay;
use crate::relay::directory::{Audience, Credential};
use crate::relay::environment::Environment;
use crate::relay::flags::Protocol;
use crate::relay::front::Wants;
use crate::relay::server::Peer;

/// A poll or a stream that has passed every check.
struct Call {
    environment: Arc<Environment>,
    credential: Credential,
    audience: Audience,
    protocol: Protocol,
    with_reasons: bool,
    head: Parts,
}

pub(super) async fn answer(
    relay: &Relay,
    route: Route<'_>,
    request: Request,
    peer: &Peer,
) -> Reply {
    let may_read = caller::may_read(relay, route.access, &request);
    let origin = may_read.then(|| cors::origin_of(request.headers()));
    let reply = match *request.method() {
        Method::OPTIONS => Ok(cors::preflight(request.headers(), route.methods())),
        _ => admit(relay, route, request, peer).await,
    };
    cors::shared(reply.unwrap_or_else(Refusal::into_reply), origin)
}

async fn admit(
    relay: &Relay,
    route: Route<'_>,
    request: Request,
    peer: &Peer,
) -> Result<Reply, Refusal> {
    if !route.takes(request.method()) {
        return Err(wrong_method(route.methods()));
    }
    if !peer.slot.take_for_public() {
        return Err(full(relay));
    }
    let caller = Caller::of(relay, route.access, &request)?;
    let span = caller.environment.span.clone();
    let (report, audience) = (&caller.environment.usage_report, Some(caller.audience));
    if let Purpose::Poll(..) = route.purpose {
        caller.environment.usage.polls.up();
        report.count_poll(audience, request.headers());
    }
    let is_stream = matches!(route.purpose, Purpose::Stream(..) | Purpose::Ping);
    let open = is_stream.then(|| report.count_stream(audience, request.headers()));
    let answer = serve(relay, caller, route.purpose, request, peer);
    Ok(reply::holding(answer.instrument(span).await?, open))
}

async fn serve(
    relay: &Relay,
    caller: Caller,
    purpose: Purpose<'_>,
    request: Request,
    peer: &Peer,
) -> Result<Reply, Refusal> {
    let hang_up = &peer.hang_up;
    let stream_slot = |weight| match peer.slot.take_for_stream(weight) {
        true => Ok(()),
        false => Err(full(relay)),
    };
    match purpose {
        Purpose::Poll(protocol, in_path) => {
            let (call, context, _weight) =
                with_context(relay, caller, protocol, in_path, request).await?;
            poll::answer(call, context, hang_up).await
        }
        Purpose::Stream(protocol, in_path) => {
            let (call, context, weight) =
                with_context(relay, caller, protocol, in_path, request).await?;
            stream_slot(weight.streams)?;
            stream::open(call, Some(context), hang_up).await
        }
        Purpose::Ping => {
            stream_slot(1)?;
            let call = Call::new(caller, Protocol::Fdv1, request.into_parts().0);
            stream::open(call, None, hang_up).await
        }
        Purpose::Events(route) => events::accept(relay, caller, request, route).await,
        Purpose::Ofrep => ofrep::answer(relay, caller, request, hang_up).await,
        Purpose::OfrepEvents => {
            stream_slot(1)?;
            let call = Call::new(caller, Protocol::Fdv1, request.into_parts().0);
            Ok(stream::of(call, Wants::Notice(ofrep::REFETCH), hang_up))
        }
        Purpose::Goals => {
            let (environment, id) = (&caller.environment, caller.credential.text());
            let json = environment.goals.json(&environment.client, id).await;
            Ok(reply::whole(StatusCode::OK, JSON, json))
        }
    }
}

async fn with_context(
    relay: &Relay,
    mut caller: Caller,
    protocol: Protocol,
    in_path: Option<&str>,
    request: Request,
) -> Result<(Call, Context, Weight), Refusal> {
    let (head, body) = request.into_parts();
    let json = match in_path {
        Some(text) => context::decode(text, relay.limits.public_context_bytes)?,
        None => context::receive(relay, &caller.environment, &head.headers, body).await?,
    };
    let (context, weight) = context::read(relay, &caller.environment, json, context::parse).await?;
    let context = context?;
    caller.check_hash(&context, &head.uri)?;
    Ok((Call::new(caller, protocol, head), context, weight))
}

fn full(relay: &Relay) -> Refusal {
    relay.traffic.refused_public_callers.up();
    Refusal::try_later("the relay has as many browsers and phones as its limit allows")
}

impl Call {
    fn new(caller: Caller, protocol: Protocol, head: Parts) -> Self {
        Self {
            environment: caller.environment,
            credential: caller.credential,
            audience: caller.audience,
            protocol,
            with_reasons: parameter(&head.uri, "withReasons").is_some_and(|it| it == "true"),
            head,
        }
    }
}
