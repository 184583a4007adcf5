//! The scenarios, a file a topic.

mod cache;
mod delivery;
mod fdv1;
mod hooks;
mod listeners;
mod orchestration;
mod polling;
mod redaction;
mod sockets;
mod streaming;
mod transport;

use serde_json::Value;

use super::check::{Check, eventually};
use super::report::{Outcome, Verdict};
use super::service::{Sdk, Service};
use crate::mock::{Data, Endpoint, Fault, MockService, Request};

/// Shortened timers, the status, and behaviour that goes beyond what LaunchDarkly asks of an SDK.
const EXTENSIONS: &str = "flagkeel-extensions";

const CUSTOM_CA: &str = "tls:custom-ca";
/// The flag that most scenarios watch. It starts at 1.
const FLAG: &str = "flag";

pub(super) struct Scenario {
    pub(super) name: String,
    needs: &'static [&'static str],
    body: fn(&Sdk<'_>) -> Check,
}

/// Lists a topic's scenarios, each with the capabilities that it needs.
macro_rules! scenarios {
    ($topic:literal: $($body:ident [$($need:expr),*],)*) => {
        pub(super) fn all() -> Vec<super::Scenario> {
            vec![$(super::Scenario {
                name: concat!($topic, "/", stringify!($body)).replace('_', "-"),
                needs: &[$($need),*],
                body: $body,
            }),*]
        }
    };
}
use scenarios;

/// The slowest topics come first, so that a run ends with every worker busy.
pub(super) fn all() -> impl Iterator<Item = Scenario> {
    let topics = [
        orchestration::all,
        fdv1::all,
        delivery::all,
        sockets::all,
        polling::all,
        streaming::all,
        transport::all,
        cache::all,
        redaction::all,
        hooks::all,
        listeners::all,
    ];
    topics.into_iter().flat_map(|topic| topic())
}

impl Scenario {
    pub(super) fn run(self, service: &Service) -> Outcome {
        if let Some(missing) = self.needs.iter().find(|need| !offers(service, need)) {
            return Outcome {
                name: self.name,
                verdict: Verdict::Skipped((*missing).to_owned()),
            };
        }
        let result = (self.body)(&Sdk {
            service,
            test: &self.name,
        });
        Outcome::of(self.name, result)
    }
}

/// A service with the extensions always takes a custom authority. It may not declare that, since
/// the official suite's certificate, unlike the mock's, is one that rustls refuses.
fn offers(service: &Service, capability: &str) -> bool {
    service.has(capability) || (capability == CUSTOM_CA && service.has(EXTENSIONS))
}

fn one_flag() -> Data {
    Data::new().value(FLAG, 1)
}

fn healthy_mock() -> MockService {
    MockService::with_data(one_flag())
}

fn faulty_mock(endpoint: Endpoint, fault: Fault) -> MockService {
    let mock = healthy_mock();
    mock.fault(endpoint, fault);
    mock
}

/// Where a test service posts what its hooks and listeners are told.
struct Callbacks(MockService);

impl Callbacks {
    fn start() -> Self {
        Self(faulty_mock(Endpoint::Other, Fault::status(200)))
    }

    fn url(&self) -> String {
        format!("{}/callback", self.0.url())
    }

    fn received(&self) -> Vec<Value> {
        self.0
            .requests(Endpoint::Other)
            .iter()
            .map(Request::json)
            .collect()
    }

    /// Waits for the first call whose member `name` is `value`.
    fn with(&self, name: &str, value: impl Into<Value>) -> Check<Value> {
        let value = value.into();
        eventually(|| {
            let calls = self.received();
            let call = calls.iter().find(|call| call[name] == value).cloned();
            call.ok_or_else(|| {
                format!(
                    "expected a call with {name} {value}, but found {}",
                    Value::from(calls)
                )
            })
        })
    }
}
