//! The settings of analytics events, in code or in a settings file.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use serde::{Deserialize, Deserializer};
use uuid::Uuid;

use super::collector::Collector;
use super::dispatcher::{DispatchRules, Dispatcher, Timing};
use super::front_ends::{FrontEndLoops, FrontEnds};
use super::sender::Sender;
use super::{DeliveryHandle, DeliveryLoop, Diagnostics, Setup};
use crate::context::{AttributeRef, Privacy};
use crate::declaring::{Given, InnerTable, naming_keys};
use crate::duration::{self, FOREVER};
use crate::error::{ConfigError, ensure, positive};
use crate::events::{Recorder, RecorderSettings};
use crate::http::{Service, UrlSetting};
use crate::logging;
use crate::retry::{Action, Doubling, Filter, Retrier, RetryPolicy};
use crate::sdk_key::SdkKey;
use crate::sources::SharedParts;

const MIN_DIAGNOSTIC_INTERVAL: Duration = Duration::from_secs(60);

/// What analytics events are sent, and how.
///
/// ```
/// use flagkeel::Events;
///
/// let events = Events::new().private_attributes(["email", "/address/street"]).gzip(true);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Events {
    is_on: bool,
    base_url: Option<UrlSetting>,
    recorder: RecorderSettings,
    flush_interval: Duration,
    context_keys_flush_interval: Duration,
    gzip: bool,
    diagnostics: bool,
    diagnostic_interval: Duration,
    retry_delay: Option<Duration>,
    park_delay: Option<Duration>,
    retry: RetryPolicy,
}

impl Default for Events {
    fn default() -> Self {
        Self {
            is_on: true,
            base_url: None,
            recorder: RecorderSettings::default(),
            flush_interval: Duration::from_secs(5),
            context_keys_flush_interval: Duration::from_secs(300),
            gzip: false,
            diagnostics: true,
            diagnostic_interval: Duration::from_secs(900),
            retry_delay: None,
            park_delay: None,
            retry: RetryPolicy::new(),
        }
    }
}

impl Events {
    /// The default settings: events are on.
    pub fn new() -> Self {
        Self::default()
    }

    /// Records and sends nothing, diagnostics included.
    pub fn off() -> Self {
        Self {
            is_on: false,
            ..Self::default()
        }
    }

    /// Sends events to this service in place of the client's.
    pub fn base_url(mut self, url: impl Into<String>) -> Self {
        self.base_url = Some(UrlSetting::new(url));
        self
    }

    /// How many events may wait for a flush, and how many are kept while delivery fails. Any more
    /// are dropped and counted; the counts in the summary never are. The default is 10,000.
    pub fn capacity(mut self, events: usize) -> Self {
        self.recorder.capacity = events;
        self
    }

    /// How often events are sent. The default is 5 seconds.
    pub fn flush_interval(mut self, interval: Duration) -> Self {
        self.flush_interval = interval;
        self
    }

    /// How many contexts are remembered, so that each is described once. 0 describes a context on
    /// every call. The default is 1,000.
    pub fn context_keys_capacity(mut self, contexts: usize) -> Self {
        self.recorder.context_keys_capacity = contexts;
        self
    }

    /// How often those contexts are forgotten. The default is 5 minutes.
    pub fn context_keys_flush_interval(mut self, interval: Duration) -> Self {
        self.context_keys_flush_interval = interval;
        self
    }

    /// Sends no attribute of any context but its kind, its key and whether it is anonymous.
    pub fn all_attributes_private(mut self, on: bool) -> Self {
        self.recorder.all_attributes_private = on;
        self
    }

    /// Never sends these attributes, of any context. Each is a name, or a path such as
    /// `/address/street`.
    pub fn private_attributes(
        mut self,
        references: impl IntoIterator<Item = impl Into<AttributeRef>>,
    ) -> Self {
        self.recorder
            .private_attributes
            .extend(references.into_iter().map(Into::into));
        self
    }

    /// Leaves anonymous contexts out of `index` and `identify` events.
    pub fn omit_anonymous_contexts(mut self, on: bool) -> Self {
        self.recorder.omit_anonymous_contexts = on;
        self
    }

    /// Compresses requests. It is off by default, since not every relay reads them.
    pub fn gzip(mut self, on: bool) -> Self {
        self.gzip = on;
        self
    }

    /// Whether to send diagnostic events, which describe the SDK's settings and health. They are
    /// on by default.
    pub fn diagnostics(mut self, on: bool) -> Self {
        self.diagnostics = on;
        self
    }

    /// How often to send them. It is raised to 1 minute; the default is 15.
    pub fn diagnostic_interval(mut self, interval: Duration) -> Self {
        self.diagnostic_interval = interval;
        self
    }

    /// Delivery's own [`Timers::retry_delay`](crate::Timers::retry_delay).
    pub fn retry_delay(mut self, delay: Duration) -> Self {
        self.retry_delay = Some(delay);
        self
    }

    /// Delivery's own [`Timers::park_delay`](crate::Timers::park_delay). Delivery tries once after
    /// a tenth of it, in case the fault was brief, before it is parked for all of it.
    pub fn park_delay(mut self, delay: Duration) -> Self {
        self.park_delay = Some(delay);
        self
    }

    /// How to respond when a delivery fails. Unless a filter here says otherwise, 413 makes the
    /// batch smaller.
    pub fn retry(mut self, policy: RetryPolicy) -> Self {
        self.retry = policy;
        self
    }

    pub(crate) fn build(
        self,
        parts: &mut SharedParts,
        key: &Arc<ArcSwap<SdkKey>>,
        setup: Setup,
    ) -> Result<Option<Pipeline>, ConfigError> {
        if !self.is_on {
            return Ok(None);
        }
        self.check()?;
        let url = (parts.endpoints).url("events", Service::Events, self.base_url.as_ref(), "")?;
        let sender = Sender {
            base_url: url,
            platform: None,
            http: parts.http()?,
            key: Arc::clone(key),
            first_payload_id: Uuid::new_v4(),
            gzip: self.gzip,
            timeout: parts.timers.response_timeout,
        };
        let timing = Timing {
            flush: positive("flush_interval", self.flush_interval)?,
            forget_contexts: positive(
                "context_keys_flush_interval",
                self.context_keys_flush_interval,
            )?,
            has_timers: !setup.is_on_demand,
        };
        let recorder = Arc::new(Recorder::new(self.recorder.clone()));
        let rules = self.rules(parts, timing)?;
        let (front_ends, front_end_loops) = FrontEnds::new(sender.clone(), rules.clone());
        let (delivery_loop, mut handle) = DeliveryLoop::new(
            Dispatcher::new(rules, SdkKey::clone(&key.load()), parts.jitter.fork()),
            Collector::new(recorder, Arc::clone(key)),
            sender.clone(),
        );
        handle.front_ends = Some(front_ends);
        let diagnostics = (self.diagnostics && timing.has_timers).then(|| {
            let interval = self.checked_diagnostic_interval();
            let configuration = setup.describe(parts, &self.recorder, timing, interval);
            Diagnostics::new(sender, handle.clone(), parts, configuration, interval)
        });
        Ok(Some(Pipeline {
            handle,
            delivery_loop,
            front_end_loops,
            diagnostics,
        }))
    }

    fn check(&self) -> Result<(), ConfigError> {
        ensure(
            self.recorder.capacity > 0,
            "`capacity` is 0; set it to 1 or more, or use `Events::off`",
        )?;
        self.retry.check()?;
        // An invalid reference would match no attribute, and so let a private one out.
        self.recorder.private_attributes.iter().try_for_each(|reference| {
            ensure(
                reference.is_valid(),
                format_args!(
                    "the private attribute {reference:?} is neither a name nor a path; in a path, \
                     leave no part empty, and write `~` as `~0` and `/` as `~1`"
                ),
            )
        })
    }

    fn rules(&self, parts: &SharedParts, timing: Timing) -> Result<DispatchRules, ConfigError> {
        let timers = &parts.timers;
        let retry = positive(
            "retry_delay",
            self.retry_delay.unwrap_or(timers.retry_delay),
        )?;
        let park = positive("park_delay", self.park_delay.unwrap_or(timers.park_delay))?;
        let retry = Doubling::new(retry, timers.max_retry_delay);
        let too_large = Filter::new(Action::ReducePageSize).status([413]);
        Ok(DispatchRules {
            key_refusals: &[401],
            timing,
            capacity: self.recorder.capacity,
            retrier: Retrier::new(
                self.retry.clone().filter(too_large),
                retry,
                Doubling::new(park, timers.max_park_delay),
            ),
            split_waits: retry,
        })
    }

    /// The private attributes, which apply even if events are off.
    pub(crate) fn privacy(&self) -> Privacy {
        Privacy {
            hides_all: self.recorder.all_attributes_private,
            references: self.recorder.private_attributes.clone(),
        }
    }

    fn checked_diagnostic_interval(&self) -> Duration {
        if self.diagnostic_interval < MIN_DIAGNOSTIC_INTERVAL {
            logging::warn!("`diagnostic_interval` is raised to 1 minute");
        }
        self.diagnostic_interval
            .clamp(MIN_DIAGNOSTIC_INTERVAL, FOREVER)
    }
}

/// Event delivery, ready to run.
#[derive(Debug)]
pub(crate) struct Pipeline {
    pub(crate) handle: DeliveryHandle,
    pub(crate) delivery_loop: DeliveryLoop,
    pub(crate) front_end_loops: FrontEndLoops,
    pub(crate) diagnostics: Option<Diagnostics>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[serde(expecting = "a table of settings, such as { enabled = false }")]
struct DeclaredEvents {
    enabled: Option<bool>,
    base_url: Option<UrlSetting>,
    capacity: Option<usize>,
    #[serde(with = "duration")]
    flush_interval: Option<Duration>,
    context_keys_capacity: Option<usize>,
    #[serde(with = "duration")]
    context_keys_flush_interval: Option<Duration>,
    all_attributes_private: Option<bool>,
    private_attributes: Vec<String>,
    omit_anonymous_contexts: Option<bool>,
    gzip: Option<bool>,
    diagnostics: Option<bool>,
    #[serde(with = "duration")]
    diagnostic_interval: Option<Duration>,
    #[serde(with = "duration")]
    retry_delay: Option<Duration>,
    #[serde(with = "duration")]
    park_delay: Option<Duration>,
    retry: Option<RetryPolicy>,
}

/// The keys are the setters' names, and `enabled = false` is [`Events::off`].
impl<'de> Deserialize<'de> for Events {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        naming_keys(deserializer)
    }
}

impl<'de> Deserialize<'de> for InnerTable<Events> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let it = DeclaredEvents::deserialize(deserializer)?;
        let events = match it.enabled {
            Some(false) => Events::off(),
            _ => Events::new(),
        };
        let settings = events
            .given(it.base_url, Events::base_url)
            .given(it.capacity, Events::capacity)
            .given(it.flush_interval, Events::flush_interval)
            .given(it.context_keys_capacity, Events::context_keys_capacity)
            .given(
                it.context_keys_flush_interval,
                Events::context_keys_flush_interval,
            )
            .given(it.all_attributes_private, Events::all_attributes_private)
            .private_attributes(it.private_attributes)
            .given(it.omit_anonymous_contexts, Events::omit_anonymous_contexts)
            .given(it.gzip, Events::gzip)
            .given(it.diagnostics, Events::diagnostics)
            .given(it.diagnostic_interval, Events::diagnostic_interval)
            .given(it.retry_delay, Events::retry_delay)
            .given(it.park_delay, Events::park_delay)
            .given(it.retry, Events::retry);
        Ok(Self(settings))
    }
}
