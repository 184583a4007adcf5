//! `POST /bulk` and `POST /diagnostic`.

use std::sync::Arc;

use flagkeel::ForwardError;
use hyper::StatusCode;

use super::Request;
use super::body::{self, Content};
use super::reply::{self, Refusal, Reply};
use crate::relay::Relay;
use crate::relay::environment::Environment;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum EventKind {
    Analytics,
    Diagnostic,
}

pub(super) async fn accept(
    relay: &Relay,
    environment: &Arc<Environment>,
    request: Request,
    kind: EventKind,
) -> Result<Reply, Refusal> {
    let outcome = forward(relay, environment, request, kind).await;
    match (kind, &outcome) {
        (EventKind::Analytics, Ok(())) => environment.usage.accepted_batches.up(),
        (EventKind::Analytics, Err(_)) => environment.usage.refused_batches.up(),
        (EventKind::Diagnostic, _) => {}
    }
    outcome.map(|()| reply::empty(StatusCode::ACCEPTED))
}

async fn forward(
    relay: &Relay,
    environment: &Arc<Environment>,
    request: Request,
    kind: EventKind,
) -> Result<(), Refusal> {
    let (head, body) = request.into_parts();
    let body = body::receive(relay, environment, &head.headers, body, Content::Events).await?;
    if !environment.takes_events() {
        return Err(Refusal::stopping());
    }
    let environment = Arc::clone(environment);
    let forwarded = body.read(move |json| match kind {
        EventKind::Analytics => environment.forwarder.forward_owned(&head.headers, json),
        EventKind::Diagnostic => environment
            .forwarder
            .forward_diagnostic(&head.headers, &json),
    });
    forwarded.await?.map_err(refusal)
}

pub(super) fn refusal(why: ForwardError) -> Refusal {
    match why {
        ForwardError::Malformed => Refusal::new(
            StatusCode::BAD_REQUEST,
            "events must be a JSON list, and a diagnostic event a JSON object",
        ),
        ForwardError::TooLarge => Refusal::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            "the batch, or one event, is too large to be forwarded",
        ),
        ForwardError::NoRoom => body::no_room_for_events(),
        ForwardError::Closed => Refusal::stopping(),
    }
}
