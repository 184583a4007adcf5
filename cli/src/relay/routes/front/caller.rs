//! Whether a browser or a phone may come in.

use std::sync::Arc;

use flagkeel::Context;
use hmac::{Hmac, KeyInit, Mac};
use hyper::header::{ORIGIN, WWW_AUTHENTICATE};
use hyper::{StatusCode, Uri};
use sha2::Sha256;
use subtle::ConstantTimeEq;

use super::route::Access;
use crate::relay::Relay;
use crate::relay::directory::{Audience, CallerKey, Credential, Directory, Entry};
use crate::relay::environment::Environment;
use crate::relay::routes::access::given_keys;
use crate::relay::routes::reply::Refusal;
use crate::relay::routes::{Request, parameter};

/// A browser or a phone whose credential and origin are good.
pub(super) struct Caller {
    pub(super) environment: Arc<Environment>,
    pub(super) credential: Credential,
    pub(super) audience: Audience,
    /// In secure mode, the SDK keys that may vouch for a context.
    signers: Option<Vec<Arc<CallerKey>>>,
}

impl Caller {
    pub(super) fn of(relay: &Relay, access: Access, request: &Request) -> Result<Self, Refusal> {
        let directory = relay.directory.load();
        let Some((entry, key, audience)) = find(&directory, access, request) else {
            relay.traffic.unknown_keys.up();
            return Err(unknown(access));
        };
        if is_foreign(entry, audience, request) {
            let why = "the page's origin is not one of the `allowed_origins`";
            return Err(Refusal::new(StatusCode::FORBIDDEN, why));
        }
        let needs_hash = audience == Audience::Browser && entry.public.is_secure;
        Ok(Self {
            environment: entry.environment.clone().ok_or_else(Refusal::not_started)?,
            credential: Credential::new(key),
            audience,
            signers: needs_hash.then(|| entry.keys.clone()),
        })
    }

    /// In secure mode, `?h=` must be the context's hash under one of the environment's SDK keys.
    pub(super) fn check_hash(&mut self, context: &Context, uri: &Uri) -> Result<(), Refusal> {
        let Some(signers) = self.signers.take() else {
            return Ok(());
        };
        let given = parameter(uri, "h").unwrap_or_default();
        let signer = signers.into_iter().enumerate().find(|(_, key)| {
            let expected = key.text.as_deref().and_then(|key| hash(key, context));
            expected.is_some_and(|it| it.as_bytes().ct_eq(given.as_bytes()).into())
        });
        let why = "the environment is in secure mode, and `h` is not the context's hash";
        let (position, signer) = signer.ok_or(Refusal::new(StatusCode::BAD_REQUEST, why))?;
        if position > 0 {
            self.environment.usage.accepted_key_requests.up();
        }
        self.credential.depend_on(signer);
        Ok(())
    }
}

/// Whether the request's page may read the answer. Any may learn that its credential is unknown.
pub(super) fn may_read(relay: &Relay, access: Access, request: &Request) -> bool {
    let directory = relay.directory.load();
    let found = find(&directory, access, request);
    !found.is_some_and(|(entry, _, audience)| is_foreign(entry, audience, request))
}

fn find<'a>(
    directory: &'a Directory,
    access: Access,
    request: &Request,
) -> Option<(&'a Entry, &'a Arc<CallerKey>, Audience)> {
    let find = |given: &[u8]| directory.opened_to_public_by(given);
    let in_headers = || given_keys(request.headers()).find_map(find);
    let in_query = || find(parameter(request.uri(), "auth")?.as_bytes());
    match access {
        Access::ClientId(id) => find(id.as_bytes()).filter(|it| it.2 == Audience::Browser),
        Access::MobileKey => in_headers().filter(|it| it.2 == Audience::Phone),
        Access::Either => in_headers().or_else(in_query),
    }
}

fn is_foreign(entry: &Entry, audience: Audience, request: &Request) -> bool {
    let (origin, allowed) = (request.headers().get(ORIGIN), &entry.public.origins);
    audience == Audience::Browser && origin.is_some_and(|it| !allowed.allow(it.as_bytes()))
}

fn hash(sdk_key: &str, context: &Context) -> Option<String> {
    let mac = Hmac::<Sha256>::new_from_slice(sdk_key.as_bytes()).ok()?;
    let digest = mac.chain_update(&*context.canonical_key()).finalize();
    Some(const_hex::encode(digest.into_bytes()))
}

fn unknown(access: Access) -> Refusal {
    let why = match access {
        Access::ClientId(_) => {
            return Refusal::new(StatusCode::NOT_FOUND, "the relay knows no such client ID");
        }
        Access::MobileKey => "the relay knows no such mobile key",
        Access::Either => "the relay knows no such key or client ID",
    };
    Refusal::new(StatusCode::UNAUTHORIZED, why).with(WWW_AUTHENTICATE, "Bearer")
}
