//! The service over HTTP, with no socket.

use std::future::pending;
use std::io;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream, StreamExt};
use http::header::{ETAG, IF_NONE_MATCH, RETRY_AFTER};
use reqwest::{Body, Request, Response};
use tokio::time::sleep;

use super::payloads::{self, Message};
use super::secs;
use super::service::{Behaviour, Connection, Due, Route, Service, ServiceKind};
use crate::error::SourceError;
use crate::http::Transport;

type Chunks = BoxStream<'static, io::Result<Bytes>>;

impl Transport for Service {
    fn execute(&self, request: Request) -> BoxFuture<'_, Result<Response, SourceError>> {
        Box::pin(answer(self, request))
    }
}

async fn answer(service: &Service, request: Request) -> Result<Response, SourceError> {
    let route = match request.url().path() {
        "/sdk/stream" => Route::Stream,
        "/sdk/poll" => Route::Poll,
        "/all" => Route::Fdv1Stream,
        "/sdk/latest-all" => Route::Fdv1Poll,
        _ => Route::Events,
    };
    let (mut connection, behaviour) = service.receive(route).await;
    let mut response = http::Response::builder().header("x-ld-envid", connection.environment);
    if let Some(age) = connection.declared_age() {
        response = response.header("x-flagkeel-stale-ms", age.to_string());
    }
    let body = match behaviour {
        Behaviour::Refused => return Err(SourceError::network("connection refused")),
        Behaviour::Status(status) => return Ok(empty(response.status(status))),
        Behaviour::RetryAfter(wait) => {
            return Ok(empty(response.status(429).header(RETRY_AFTER, wait)));
        }
        _ if route == Route::Events => {
            service.records().sink.take(&request);
            return match behaviour {
                Behaviour::Healthy => Ok(empty(response.status(202))),
                _ => Err(SourceError::network("the answer was lost")),
            };
        }
        Behaviour::Garbled => "event: put\ndata: {\n\nevent: put-object\ndata: {\n\n".to_owned(),
        _ => opening(&mut connection, route, &request),
    };
    if let Behaviour::Directed { ttl } = behaviour {
        response = response
            .header("x-ld-fd-fallback", "true")
            .header("x-ld-fd-fallback-ttl", ttl);
    }
    let etag = etag(&connection, route);
    if request
        .headers()
        .get(IF_NONE_MATCH)
        .is_some_and(|known| *known == etag)
    {
        return Ok(empty(response.status(304)));
    }
    let chunks = Body::wrap_stream(send(connection, route, behaviour, body.into()));
    Ok(response.header(ETAG, etag).body(chunks).unwrap().into())
}

fn empty(response: http::response::Builder) -> Response {
    response.body("").unwrap().into()
}

fn selector(service: &Service, state: i64) -> String {
    match service.records().service_kind {
        ServiceKind::OfflineRelay => "offline".into(),
        _ => format!("state-{state}"),
    }
}

fn etag(connection: &Connection, route: Route) -> String {
    let (service, state) = (&connection.service, connection.state());
    match route {
        Route::Poll => selector(service, state),
        _ => state.to_string(),
    }
}

fn opening(connection: &mut Connection, route: Route, request: &Request) -> String {
    let state = connection.take_state();
    let (service, environment) = (&connection.service, connection.environment);
    let mut query = request.url().query_pairs();
    let basis = query
        .find(|(name, _)| name == "basis")
        .and_then(|(_, basis)| {
            let known = basis
                .strip_prefix("state-")
                .and_then(|state| state.parse().ok());
            let known = known.or((basis == "offline").then_some(state));
            if known.is_none() {
                service
                    .records()
                    .violations
                    .push(format!("the service was sent the basis {basis}"));
            }
            known
        });
    // A replica that is behind has never heard of a later state.
    let basis = basis.filter(|basis| *basis <= state);
    let fdv2 = || payloads::fdv2(basis, state, environment, &selector(service, state));
    match route {
        Route::Stream => payloads::as_stream(fdv2()),
        Route::Poll => payloads::as_poll(fdv2()),
        Route::Fdv1Stream => payloads::as_stream(payloads::fdv1_put(state, environment)),
        _ => payloads::fdv1(state, environment).to_string(),
    }
}

fn send(connection: Connection, route: Route, behaviour: Behaviour, opening: Bytes) -> Chunks {
    let held_open = |connection: Connection| {
        stream::once(async move {
            let _open = connection;
            pending().await
        })
    };
    match behaviour {
        Behaviour::Silent => held_open(connection).boxed(),
        Behaviour::Cut => {
            let half = opening.slice(..opening.len() / 2);
            stream::iter([Ok(half), Err(io::ErrorKind::ConnectionReset.into())]).boxed()
        }
        Behaviour::Drips => {
            let drip = |byte| async move {
                sleep(secs(3)).await;
                Ok(Bytes::from(vec![byte]))
            };
            stream::iter(opening)
                .then(drip)
                .chain(held_open(connection))
                .boxed()
        }
        _ if matches!(route, Route::Poll | Route::Fdv1Poll) => stream::iter([Ok(opening)]).boxed(),
        _ => {
            let updates = stream::unfold(connection, move |mut connection| async move {
                let chunk = update(&mut connection, route).await?;
                Some((Ok(chunk.into()), connection))
            });
            stream::iter([Ok(opening)]).chain(updates).boxed()
        }
    }
}

async fn update(connection: &mut Connection, route: Route) -> Option<String> {
    let environment = connection.environment;
    let messages: Vec<Message> = match connection.next().await {
        Due::Break => return None,
        Due::Heartbeat => Vec::new(),
        Due::Change { to, .. } if route == Route::Fdv1Stream => payloads::fdv1_put(to, environment),
        Due::Change { from, to } => payloads::fdv2(
            Some(from),
            to,
            environment,
            &selector(&connection.service, to),
        ),
    };
    let comment = match connection.declared_age() {
        Some(age) => format!(":stale-ms {age}\n"),
        None => ":\n".to_owned(),
    };
    Some(payloads::as_stream(messages) + &comment)
}
