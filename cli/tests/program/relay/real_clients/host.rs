//! Pages in Chromium, and phones under Node, which one child process hosts.

use std::thread;

use serde_json::{Value, json};

use super::process::{Language, RealClient};
use crate::relay::balancer::Balancer;
use crate::relay::{CLIENT_ID, MOBILE_KEY, Relay, wait_until};

/// An SDK, and how it is set up.
#[derive(Clone, Copy, Debug)]
pub(super) struct Kind {
    pub(super) sdk: &'static str,
    pub(super) fdv2: bool,
    /// Whether the context goes in the body.
    pub(super) report: bool,
}

impl Kind {
    pub(super) fn is_phone(self) -> bool {
        self.sdk == "react-native"
    }

    pub(super) fn is_ofrep(self) -> bool {
        self.sdk == "ofrep"
    }
}

pub(super) struct Host {
    process: RealClient,
    /// Both serve the page.
    pub(super) origins: [String; 2],
}

pub(super) struct FrontEnd<'a> {
    pub(super) name: String,
    pub(super) kind: Kind,
    /// It stands between this front end alone and the relay.
    pub(super) balancer: Balancer,
    host: &'a Host,
    index: Value,
}

impl Host {
    pub(super) fn start() -> Self {
        let process = RealClient::spawn(Language::FrontEnds);
        let origins = serde_json::from_value(process.ask("origins", ())).unwrap();
        Self { process, origins }
    }

    /// Starts an SDK for `user`, which has a `key` and may have a `hash`. Ask it `started` next.
    #[track_caller]
    pub(super) fn open(
        &self,
        kind: Kind,
        origin: &str,
        relay: &Relay,
        user: &Value,
    ) -> FrontEnd<'_> {
        let Kind { sdk, fdv2, report } = kind;
        let name = format!(
            "{sdk}{}{}",
            if fdv2 { "-fdv2" } else { "" },
            if report { "-report" } else { "" }
        );
        let credential = if kind.is_phone() {
            MOBILE_KEY
        } else {
            CLIENT_ID
        };
        let balancer = Balancer::before(relay);
        let connection = json!({
            "name": name, "sdk": sdk, "fdv2": fdv2, "report": report,
            "origin": origin, "url": balancer.url, "credential": credential, "user": user,
        });
        FrontEnd {
            name,
            kind,
            balancer,
            host: self,
            index: self.process.ask("open", connection),
        }
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        if thread::panicking() {
            // Chromium ends by itself once its host has, but its profile then stays behind.
            eprintln!("the front ends logged:\n{}", self.process.log());
        } else {
            self.process.ask("close", ());
        }
    }
}

impl FrontEnd<'_> {
    #[track_caller]
    pub(super) fn ask(&self, command: &str, argument: impl Into<Value>) -> Value {
        let question = json!([self.index, command, argument.into()]);
        self.host.process.ask("ask", question)
    }

    #[track_caller]
    pub(super) fn wait_for(&self, key: &str, value: i64) {
        let what = format!("{} to give {value} for {key}", self.name);
        wait_until(&what, || self.ask("number", key) == value);
    }
}
