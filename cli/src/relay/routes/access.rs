//! Who may use the routes that are not public.

use std::net::IpAddr;
use std::sync::Arc;

use hyper::StatusCode;
use hyper::header::{AUTHORIZATION, HOST, HeaderMap, WWW_AUTHENTICATE};
use hyper::http::uri::Authority;

use super::reply::Refusal;
use crate::relay::Relay;
use crate::relay::directory::{CallerKey, Directory, Entry};
use crate::relay::environment::Environment;
use crate::relay::server::Peer;

/// A proxy adds one of these to what it passes on.
const FORWARDING: [&str; 4] = ["forwarded", "x-forwarded-for", "x-real-ip", "via"];

/// Only an unknown key gets 401, on which most SDKs stop for good.
pub(super) fn caller_of(
    relay: &Relay,
    headers: &HeaderMap,
    peer: &Peer,
) -> Result<(Arc<Environment>, Arc<CallerKey>), Refusal> {
    let directory = relay.directory.load();
    let found = opened_by_sdk_key(&directory, headers);
    let has_slot = match found {
        Some(_) => peer.slot.take_for_server(),
        None => peer.slot.is_regular(),
    };
    if !has_slot {
        relay.traffic.refused_connections.up();
        return Err(Refusal::try_later(
            "the relay has as many connections as its limit allows",
        ));
    }
    let Some((entry, key)) = found else {
        relay.traffic.unknown_keys.up();
        let refusal = Refusal::new(StatusCode::UNAUTHORIZED, "the relay knows no such SDK key");
        return Err(refusal.with(WWW_AUTHENTICATE, "Bearer"));
    };
    if key.text.is_none() && !has_local_host(headers) {
        let why = "a relay with no key must be called as localhost or by its address";
        return Err(Refusal::new(StatusCode::FORBIDDEN, why));
    }
    let environment = entry.environment.clone().ok_or_else(Refusal::not_started)?;
    if entry.keys.first().is_some_and(|own| !Arc::ptr_eq(own, key)) {
        environment.usage.accepted_key_requests.up();
    }
    Ok((environment, Arc::clone(key)))
}

/// A relay with no key takes any, but for a public credential.
pub(super) fn opened_by_sdk_key<'a>(
    directory: &'a Directory,
    headers: &HeaderMap,
) -> Option<(&'a Entry, &'a Arc<CallerKey>)> {
    let is_public = || given_keys(headers).any(|it| directory.opened_to_public_by(it).is_some());
    let found = given_keys(headers).find_map(|given| directory.opened_by(given));
    found.filter(|(_, key)| key.text.is_some() || !is_public())
}

/// A relay for browsers and phones may face the internet, which has no business with its figures.
pub(super) fn check_watcher(
    relay: &Relay,
    headers: &HeaderMap,
    peer: &Peer,
) -> Result<(), Refusal> {
    let directory = relay.directory.load();
    let is_inside = peer.is_private && !FORWARDING.iter().any(|it| headers.contains_key(*it));
    if is_inside || !directory.serves_public() || opened_by_sdk_key(&directory, headers).is_some() {
        return Ok(());
    }
    let why = "through a proxy or from the internet, this route needs an SDK key";
    Err(Refusal::new(StatusCode::FORBIDDEN, why))
}

/// A gateway in front of the relay may have its own use for `Authorization`, so there are two places.
pub(super) fn given_keys(headers: &HeaderMap) -> impl Iterator<Item = &[u8]> {
    let authorization = headers.get(AUTHORIZATION);
    let authorization = without_scheme(authorization.map_or(&[][..], |it| it.as_bytes()));
    let api_key = std::iter::once_with(|| headers.get("x-api-key").map(|it| it.as_bytes()));
    [authorization].into_iter().chain(api_key.flatten())
}

fn without_scheme(authorization: &[u8]) -> &[u8] {
    let after = |scheme: &[u8]| {
        let (start, key) = authorization.split_at_checked(scheme.len())?;
        start.eq_ignore_ascii_case(scheme).then(|| key.trim_ascii())
    };
    after(b"Bearer ")
        .or_else(|| after(b"api_key "))
        .unwrap_or(authorization)
}

/// Whether `Host` is a name that no stranger can own. A site can point its own name at loopback,
/// and its pages then need no CORS header to read what is there.
fn has_local_host(headers: &HeaderMap) -> bool {
    let is_local = |authority: Authority| {
        let host = authority.host().to_ascii_lowercase();
        let last_label = host.rsplit_once('.').map(|it| it.1);
        matches!(last_label, None | Some("localhost" | "local" | "internal"))
            || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
    };
    let host = headers.get(HOST);
    host.is_none_or(|it| Authority::try_from(it.as_bytes()).is_ok_and(is_local))
}
