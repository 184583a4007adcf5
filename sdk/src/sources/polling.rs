//! Sources that ask the flag service at an interval.

use std::time::Duration;

use http::header::{ETAG, IF_NONE_MATCH};
use http::{HeaderMap, StatusCode};
use serde::Deserialize;

use super::prepare::OwnTimers;
use super::service::{DataRoute, Protocol};
use super::{Attempt, PreparedSource, Report, SharedParts, Source, SourceError, fdv1, fdv2};
use crate::dataset::Validator;
use crate::duration;
use crate::error::ConfigError;
use crate::http::{Service, UrlSetting};
use crate::retry::RetryPolicy;
use crate::runtime::compute;

/// Declares the settings that both protocols' polling sources have.
macro_rules! polling_source {
    ($(#[$doc:meta])* $source:ident, $name:literal, { $($own_field:tt)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        #[must_use]
        pub struct $source {
            base_url: Option<UrlSetting>,
            #[serde(with = "duration")]
            interval: Option<Duration>,
            #[serde(with = "duration")]
            park_delay: Option<Duration>,
            retry: RetryPolicy,
            $($own_field)*
        }

        impl $source {
            pub(super) const NAME: &str = $name;

            /// Polls the client's poll URL every 30 seconds.
            pub fn new() -> Self {
                Self::default()
            }

            /// Polls this service in place of the client's.
            pub fn base_url(mut self, url: impl Into<String>) -> Self {
                self.base_url = Some(UrlSetting::new(url));
                self
            }

            /// The time from the start of one poll to the start of the next. It is raised, with
            /// a warning, to [`Timers::min_poll_interval`](crate::Timers::min_poll_interval).
            pub fn interval(mut self, interval: Duration) -> Self {
                self.interval = Some(interval);
                self
            }

            /// This source's own [`Timers::park_delay`](crate::Timers::park_delay).
            pub fn park_delay(mut self, delay: Duration) -> Self {
                self.park_delay = Some(delay);
                self
            }

            /// How to respond to this source's failures.
            pub fn retry(mut self, policy: RetryPolicy) -> Self {
                self.retry = policy;
                self
            }

            fn build_for(
                self,
                protocol: Protocol,
                path: &str,
                parts: &mut SharedParts,
            ) -> Result<PreparedSource, ConfigError> {
                let url = parts.endpoints.url($name, Service::Poll, self.base_url.as_ref(), path)?;
                let family = protocol.family();
                let poller = Poller {
                    name: $name,
                    endpoint: DataRoute { http: parts.http()?, url: url.clone(), protocol },
                    interval: parts.poll_interval(self.interval),
                    policy: self.retry,
                };
                let timers = OwnTimers { park_delay: self.park_delay, ..OwnTimers::default() };
                Ok(parts.prepare(poller, timers)?.of(family, Some(url)))
            }
        }
    };
}

polling_source! {
    /// Polls over FDv2, and is sent only what changed.
    Polling, "polling", {}
}

polling_source! {
    /// Polls over FDv1: the fallback when the service directs one, or a source for an older relay.
    Fdv1Polling, "fdv1-polling", { payload_filter: Option<String>, }
}

impl Polling {
    pub(super) fn own_url(&self) -> Option<&UrlSetting> {
        self.base_url.as_ref()
    }

    pub(super) fn build(self, parts: &mut SharedParts) -> Result<PreparedSource, ConfigError> {
        self.build_for(Protocol::Fdv2, "/sdk/poll", parts)
    }
}

impl Fdv1Polling {
    /// Asks for only the flags of this payload filter.
    pub fn payload_filter(mut self, key: impl Into<String>) -> Self {
        self.payload_filter = Some(key.into());
        self
    }

    pub(super) fn at(base_url: Option<UrlSetting>) -> Self {
        Self {
            base_url,
            ..Self::default()
        }
    }

    pub(super) fn build(mut self, parts: &mut SharedParts) -> Result<PreparedSource, ConfigError> {
        let protocol = Protocol::Fdv1 {
            filter: self.payload_filter.take(),
        };
        self.build_for(protocol, "/sdk/latest-all", parts)
    }
}

struct Poller {
    name: &'static str,
    endpoint: DataRoute,
    interval: Duration,
    policy: RetryPolicy,
}

impl Source for Poller {
    fn name(&self) -> &str {
        self.name
    }

    fn poll_interval(&self) -> Option<Duration> {
        Some(self.interval)
    }

    fn retry_policy(&self) -> RetryPolicy {
        self.policy.clone()
    }

    async fn run(&self, attempt: &Attempt) -> Result<(), SourceError> {
        let url = self.endpoint.url_for(attempt);
        let known = attempt
            .basis
            .validator
            .iter()
            .filter(|known| known.url == url);
        let headers: HeaderMap = known
            .map(|known| (IF_NONE_MATCH, known.etag.clone()))
            .collect();
        let has_basis = matches!(self.endpoint.protocol, Protocol::Fdv2) && url.query().is_some();
        let names_data = has_basis || !headers.is_empty();
        let reply = self
            .endpoint
            .get(url.clone(), headers, names_data, attempt)
            .await?;
        if reply.status() == StatusCode::NOT_MODIFIED {
            attempt.confirm().await;
            return Ok(());
        }

        let etag = reply.headers().get(ETAG).cloned();
        let body = reply.body(|bytes| attempt.received(bytes)).await?;
        let read = match self.endpoint.protocol {
            Protocol::Fdv2 => fdv2::read_poll,
            Protocol::Fdv1 { .. } => fdv1::read_poll,
        };
        let (outcome, mut reports) = compute(body.len(), move || {
            let mut reports = Vec::new();
            (read(body, &mut reports), reports)
        })
        .await;
        if outcome.is_ok() {
            reports.extend(etag.map(|etag| Report::Validator(Validator { url, etag })));
        }
        for report in reports {
            attempt.report(report).await;
        }
        outcome
    }
}
