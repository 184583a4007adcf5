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
use crate::relay::directory::{Audience, CallerKey, Credential};
use crate::relay::environment::Environment;
use crate::relay::routes::reply::Refusal;
use crate::relay::routes::{Request, given_keys, not_started, parameter};

/// One whose credential and origin are good.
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
        let find = |given: &[u8]| directory.opened_to_public_by(given);
        let in_headers = || given_keys(request.headers()).find_map(find);
        let found = match access {
            Access::ClientId(id) => find(id.as_bytes()).filter(|it| it.2 == Audience::Browser),
            Access::MobileKey => in_headers().filter(|it| it.2 == Audience::Phone),
            Access::Either => {
                in_headers().or_else(|| find(parameter(request.uri(), "auth")?.as_bytes()))
            }
        };
        let Some((entry, key, audience)) = found else {
            relay.traffic.unknown_keys.up();
            return Err(unknown(access));
        };
        let (doors, is_browser) = (&entry.public, audience == Audience::Browser);
        let origin = request.headers().get(ORIGIN);
        if is_browser && origin.is_some_and(|it| !doors.origins.allow(it.as_bytes())) {
            let why = "the page's origin is not one of the `allowed_origins`";
            return Err(Refusal::new(StatusCode::FORBIDDEN, why));
        }
        Ok(Self {
            environment: entry.environment.clone().ok_or_else(not_started)?,
            credential: Credential::new(key),
            audience,
            signers: (is_browser && doors.is_secure).then(|| entry.keys.clone()),
        })
    }

    /// In secure mode, `?h=` must be the context's hash under one of the environment's SDK keys.
    pub(super) fn check_hash(&mut self, context: &Context, uri: &Uri) -> Result<(), Refusal> {
        let Some(signers) = self.signers.take() else {
            return Ok(());
        };
        let given = parameter(uri, "h").unwrap_or_default();
        let signer = signers.into_iter().find(|key| {
            let expected = key.text.as_deref().and_then(|key| hash(key, context));
            expected.is_some_and(|it| it.as_bytes().ct_eq(given.as_bytes()).into())
        });
        let why = "the environment is in secure mode, and `h` is not the context's hash";
        let signer = signer.ok_or(Refusal::new(StatusCode::BAD_REQUEST, why))?;
        self.credential.depend_on(signer);
        Ok(())
    }
}

fn hash(sdk_key: &str, context: &Context) -> Option<String> {
    let mac = Hmac::<Sha256>::new_from_slice(sdk_key.as_bytes()).ok()?;
    let digest = mac.chain_update(&*context.canonical_key()).finalize();
    let digits = digest.into_bytes().into_iter();
    Some(digits.map(|byte| format!("{byte:02x}")).collect())
}

fn unknown(access: Access) -> Refusal {
    let why = match access {
        Access::ClientId(_) => {
            return Refusal::new(StatusCode::NOT_FOUND, "the relay knows no such client ID");
        }
        Access::MobileKey => "the relay knows no such mobile key",
        Access::Either => "the relay knows no such client ID or mobile key",
    };
    Refusal::new(StatusCode::UNAUTHORIZED, why).with(WWW_AUTHENTICATE, "Bearer")
}
