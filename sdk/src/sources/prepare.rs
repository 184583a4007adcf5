//! A source made ready to run, and what making one takes.

use std::sync::Arc;
use std::time::Duration;

use reqwest::Url;

use super::{DynSource, Source, StreamLog};
use crate::callback::Callback;
use crate::dataset::{Family, Supplier};
use crate::duration::rounded;
use crate::error::{ConfigError, ensure, positive};
use crate::http::{Endpoints, Http, HttpSettings, Identity};
use crate::logging;
use crate::retry::timers::Timers;
use crate::retry::{Doubling, Jitter, Retrier, RetryPolicy};

#[derive(Debug)]
pub(crate) struct PreparedSource {
    pub(crate) source: Callback<dyn DynSource>,
    pub(crate) spec: SourceSpec,
}

/// All that the schedule knows of a source.
#[derive(Clone, Debug)]
pub(crate) struct SourceSpec {
    pub(crate) supplier: Supplier,
    pub(crate) pace: Pace,
    /// How long a stream may report nothing, unless that is for ever.
    pub(crate) read_timeout: Option<Duration>,
    /// Sources with the same endpoint share the waits that its server asks for.
    pub(crate) endpoint: Option<Url>,
    pub(crate) retrier: Retrier,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pace {
    Stream { reset_threshold: Duration },
    Poll { interval: Duration },
}

/// A source's own timers, where they differ from the data system's.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct OwnTimers {
    pub(super) retry_delay: Option<Duration>,
    pub(super) max_retry_delay: Option<Duration>,
    pub(super) park_delay: Option<Duration>,
    pub(super) reset_threshold: Option<Duration>,
}

/// The client's shared parts, from which its components are built.
#[derive(Debug)]
pub(crate) struct SharedParts {
    pub(crate) endpoints: Endpoints,
    pub(crate) http_settings: HttpSettings,
    pub(crate) identity: Identity,
    pub(crate) timers: Timers,
    /// Comes after each source's own policy.
    pub(crate) shared_policy: RetryPolicy,
    pub(crate) stream_log: StreamLog,
    /// Each component takes a fork of it.
    pub(crate) jitter: Jitter,
    http: Option<Http>,
}

impl SharedParts {
    pub(crate) fn new(
        endpoints: Endpoints,
        http_settings: HttpSettings,
        identity: Identity,
        jitter: Jitter,
    ) -> Self {
        Self {
            endpoints,
            http_settings,
            identity,
            timers: Timers::default(),
            shared_policy: RetryPolicy::new(),
            stream_log: StreamLog::default(),
            jitter,
            http: None,
        }
    }

    /// Built on first use, so that a client without a network does not load certificates.
    pub(crate) fn http(&mut self) -> Result<Http, ConfigError> {
        let http = match self.http.take() {
            Some(http) => http,
            None => self.http_settings.build(&self.identity)?,
        };
        Ok(self.http.insert(http).clone())
    }

    /// How to reach what the service has for browsers, if a component talks to a service.
    pub(crate) fn browser_service(self) -> Option<(Http, Url)> {
        self.http.zip(self.endpoints.browser_base())
    }

    /// The interval for a source that polls a service.
    pub(super) fn poll_interval(&self, wanted: Option<Duration>) -> Duration {
        const DEFAULT: Duration = Duration::from_secs(30);
        let least = self.timers.min_poll_interval;
        if let Some(wanted) = wanted.filter(|wanted| *wanted < least) {
            logging::warn!(
                "the poll interval {} is raised to {}; for a service of your own, lower \
                 `min_poll_interval`",
                rounded(wanted),
                rounded(least),
            );
        }
        wanted.unwrap_or(DEFAULT).max(least)
    }

    /// Checks a source that has no pages, and gives it its timers and retry policy.
    pub(super) fn prepare(
        &self,
        source: impl Source,
        own: OwnTimers,
    ) -> Result<PreparedSource, ConfigError> {
        ensure(
            !source.retry_policy().reduces_pages() && !self.shared_policy.reduces_pages(),
            "a filter gives `ReducePageSize`, but this source has no pages; \
             move the filter to the policy of a `Paged` source",
        )?;
        self.prepare_paged(source, own)
    }

    pub(super) fn prepare_paged(
        &self,
        source: impl Source,
        own: OwnTimers,
    ) -> Result<PreparedSource, ConfigError> {
        let timers = &self.timers;
        let or = |setting, own: Option<Duration>, shared| match own {
            Some(own) => positive(setting, own),
            None => positive(setting, shared).map_err(|error| error.within("timers")),
        };
        let policy = source.retry_policy().include(self.shared_policy.clone());
        policy.check()?;
        let retry = Doubling::new(
            or("retry_delay", own.retry_delay, timers.retry_delay)?,
            own.max_retry_delay.unwrap_or(timers.max_retry_delay),
        );
        let park = or("park_delay", own.park_delay, timers.park_delay)?;
        let pace = match source.poll_interval() {
            Some(interval) => Pace::Poll {
                interval: positive("interval", interval)?,
            },
            None => Pace::Stream {
                reset_threshold: or(
                    "reset_threshold",
                    own.reset_threshold,
                    timers.reset_threshold,
                )?,
            },
        };
        let name = super::one_line(source.name());
        let is_timed = source.poll_interval().is_none() && !source.may_be_silent();
        let spec = SourceSpec {
            supplier: Supplier::live(Arc::clone(&name), Family::Alone(name)),
            pace,
            read_timeout: is_timed.then_some(timers.read_timeout),
            endpoint: None,
            retrier: Retrier::new(policy, retry, Doubling::new(park, timers.max_park_delay)),
        };
        Ok(PreparedSource {
            source: Callback(Arc::new(source)),
            spec,
        })
    }
}

impl PreparedSource {
    pub(super) fn of(mut self, family: Family, endpoint: Option<Url>) -> Self {
        self.spec.supplier.family = family;
        self.spec.endpoint = endpoint;
        self
    }

    pub(super) fn at(mut self, endpoint: Url) -> Self {
        self.spec.endpoint = Some(endpoint);
        self
    }
}
