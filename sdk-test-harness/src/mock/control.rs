//! The `/control/` routes, which switch faults from outside the process.

use std::collections::BTreeMap;
use std::error::Error;
use std::time::Duration;

use http::{HeaderMap, HeaderName, Method, StatusCode};
use serde::Deserialize;
use serde::de::value::{self, StrDeserializer};

use super::fault::{Effect, Fault, Faults};
use super::record::Endpoint;
use super::reply::Reply;
use super::state::State;

type Mistake = Box<dyn Error>;

/// A [`Fault`] as JSON.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct FaultSpec {
    kind: Option<FaultKind>,
    status: Option<u16>,
    body: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    fdv1_ttl: Option<u64>,
    #[serde(default)]
    delay_ms: u64,
    chunk_bytes: Option<usize>,
    above_page_size: Option<usize>,
    times: Option<usize>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum FaultKind {
    Hang,
    Silence,
    Stall,
    Cut,
    Reset,
    LoseResponse,
    Garbage,
    Goodbye,
    EndlessLine,
    EndlessTransfer,
    EndlessError,
    GzipBomb,
}

pub(crate) fn answer(state: &mut State, method: &Method, resource: &str, body: &[u8]) -> Reply {
    match obey(state, method, resource, body) {
        Ok(()) => Reply::new(StatusCode::NO_CONTENT, ""),
        Err(mistake) => Reply::error(StatusCode::BAD_REQUEST, &mistake.to_string()),
    }
}

fn obey(state: &mut State, method: &Method, resource: &str, body: &[u8]) -> Result<(), Mistake> {
    match (
        method,
        resource
            .split_terminator('/')
            .collect::<Vec<_>>()
            .as_slice(),
    ) {
        (&Method::PUT, ["faults", name]) => {
            let fault = serde_json::from_slice::<FaultSpec>(body)?.into_fault()?;
            for endpoint in endpoints(name)? {
                state.faults.set(endpoint, fault.clone());
                state.reconnect(endpoint);
            }
        }
        (&Method::DELETE, ["faults", name]) => {
            for endpoint in endpoints(name)? {
                state.faults.heal(endpoint);
                state.reconnect(endpoint);
            }
        }
        (&Method::DELETE, ["faults"]) => {
            state.faults = Faults::default();
            state.streams.end();
        }
        _ => {
            return Err(
                "use PUT or DELETE /control/faults/ENDPOINT, or DELETE /control/faults".into(),
            );
        }
    }
    Ok(())
}

fn endpoints(name: &str) -> Result<Vec<Endpoint>, value::Error> {
    if name == "every" {
        let mut every = Vec::from(Endpoint::ROUTES.map(|(_, endpoint)| endpoint));
        every.dedup();
        return Ok(every);
    }
    Endpoint::deserialize(StrDeserializer::new(name)).map(|endpoint| vec![endpoint])
}

impl FaultSpec {
    fn into_fault(self) -> Result<Fault, Mistake> {
        let mut fault = Fault::new(self.effect()?).delay(Duration::from_millis(self.delay_ms));
        fault.headers = self.header_map()?;
        fault.body = self.body.unwrap_or_default().into();
        fault.chunk_size = self.chunk_bytes.map(|bytes| bytes.max(1));
        fault.above_page_size = self.above_page_size;
        fault.times = self.times;
        if self.fdv1_ttl.is_some() && !matches!(self.kind, Some(FaultKind::Goodbye)) {
            fault = fault.with_fdv1_directive(self.fdv1_ttl);
        }
        Ok(fault)
    }

    fn effect(&self) -> Result<Effect, Mistake> {
        let status = self.status.map(StatusCode::from_u16).transpose()?;
        if self.body.is_some() && (status.is_none() || self.kind.is_some()) {
            return Err("`body` needs `status`, and no `kind`".into());
        }
        let Some(kind) = self.kind else {
            return Ok(status.map_or(Effect::None, Effect::Status));
        };
        Ok(match kind {
            FaultKind::EndlessError => {
                Effect::EndlessError(status.ok_or("this kind needs `status`")?)
            }
            _ if status.is_some() => return Err("this kind takes no `status`".into()),
            FaultKind::Hang => Effect::Hang,
            FaultKind::Silence => Effect::Silence,
            FaultKind::Stall => Effect::Stall,
            FaultKind::Cut => Effect::Cut,
            FaultKind::Reset => Effect::Reset,
            FaultKind::LoseResponse => Effect::LoseResponse,
            FaultKind::Garbage => Effect::Garbage,
            FaultKind::Goodbye => Effect::Goodbye {
                fdv1_ttl: self.fdv1_ttl,
            },
            FaultKind::EndlessLine => Effect::EndlessLine,
            FaultKind::EndlessTransfer => Effect::EndlessTransfer,
            FaultKind::GzipBomb => Effect::GzipBomb,
        })
    }

    fn header_map(&self) -> Result<HeaderMap, Mistake> {
        let headers = self.headers.iter();
        headers
            .map(|(name, value)| Ok((name.parse::<HeaderName>()?, value.parse()?)))
            .collect()
    }
}
