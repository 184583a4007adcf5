//! The list of sources, as the application gives it in code or in a settings file.

use std::fmt;

use serde::de::value::{MapAccessDeserializer, StrDeserializer};
use serde::de::{self, Error as _, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::declaring::{InnerTable, naming_keys};
use crate::retry::RetryPolicy;
use crate::retry::timers::Timers;
use crate::sources::{AnySource, Fdv1Polling, Fdv1Streaming, Polling, Streaming};

/// Where a client gets its flags, and how it responds when that fails.
///
/// *Initializers* run once each, in order, until one has the service's flags. Then one
/// *synchronizer* at a time keeps them current: the first while it works, the next when it does
/// not. The [default](Self::default) polls once and then streams. Its other synchronizers are
/// polling and FDv1 streaming, and it polls over FDv1 when the service directs a fallback.
///
/// ```
/// use std::time::Duration;
/// use flagkeel::DataSystem;
/// use flagkeel::sources::{Polling, Streaming};
///
/// let in_code = DataSystem::custom()
///     .initializer(Polling::new())
///     .synchronizer(Streaming::new())
///     .synchronizer(Polling::new().interval(Duration::from_secs(60)));
///
/// // The same from a settings file, in any format that serde reads.
/// let declared: DataSystem = serde_json::from_str(
///     r#"{"initializers": ["polling"],
///         "synchronizers": ["streaming", {"polling": {"interval": "1m"}}]}"#,
/// )?;
/// # assert_eq!(format!("{in_code:?}"), format!("{declared:?}"));
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct DataSystem {
    /// `None` if a settings file left them out.
    pub(super) initializers: Option<Vec<AnySource>>,
    pub(super) synchronizers: Vec<AnySource>,
    pub(super) fdv1_fallback: FallbackChoice,
    pub(super) timers: Timers,
    pub(super) retry: RetryPolicy,
    pub(crate) is_on_demand: bool,
}

#[derive(Clone, Debug)]
pub(super) enum FallbackChoice {
    Unset,
    Named(AnySource),
    Declined,
}

impl Default for DataSystem {
    fn default() -> Self {
        Self::custom()
            .initializer(Polling::new())
            .synchronizer(Streaming::new())
            .synchronizer(Polling::new())
            .synchronizer(Fdv1Streaming::new())
            .fdv1_fallback(Fdv1Polling::new())
    }
}

impl DataSystem {
    /// A data system with no sources yet. Left so, it suits a client that reads only a
    /// [store](crate::ClientBuilder::store).
    pub fn custom() -> Self {
        Self {
            initializers: Some(Vec::new()),
            synchronizers: Vec::new(),
            fdv1_fallback: FallbackChoice::Unset,
            timers: Timers::default(),
            retry: RetryPolicy::new(),
            is_on_demand: false,
        }
    }

    /// For short-lived jobs and serverless functions: no stream, and no timers.
    ///
    /// It polls once at the start, and again only when [`refresh`](crate::Client::refresh) finds
    /// the flags too old. Events are sent only by `flush` and `close`.
    pub fn on_demand() -> Self {
        let sources = Self::custom()
            .initializer(Polling::new())
            .fdv1_fallback(Fdv1Polling::new());
        Self {
            is_on_demand: true,
            ..sources
        }
    }

    /// Adds an initializer after those already there.
    pub fn initializer(mut self, source: impl Into<AnySource>) -> Self {
        self.initializers
            .get_or_insert_default()
            .push(source.into());
        self
    }

    /// Adds a synchronizer after those already there.
    pub fn synchronizer(mut self, source: impl Into<AnySource>) -> Self {
        self.synchronizers.push(source.into());
        self
    }

    /// The source to use while the service directs clients to FDv1.
    ///
    /// If none is named, it is the first FDv1 source among the synchronizers, or else FDv1 polling
    /// at the URL of the source that was directed.
    pub fn fdv1_fallback(mut self, source: impl Into<AnySource>) -> Self {
        self.fdv1_fallback = FallbackChoice::Named(source.into());
        self
    }

    /// Never falls back to FDv1. While the service directs clients there, it is not asked for
    /// flags, and those held grow stale.
    pub fn without_fdv1_fallback(mut self) -> Self {
        self.fdv1_fallback = FallbackChoice::Declined;
        self
    }

    /// Replaces the default timers.
    pub fn timers(mut self, timers: Timers) -> Self {
        self.timers = timers;
        self
    }

    /// A retry policy for every source. A source's own filters and strategies come first.
    pub fn retry(mut self, policy: RetryPolicy) -> Self {
        self.retry = policy;
        self
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table of settings")]
struct DeclaredSources {
    initializers: Option<Vec<AnySource>>,
    synchronizers: Option<Vec<AnySource>>,
    fdv1_fallback: Option<FallbackChoice>,
    on_demand: bool,
    timers: Timers,
    retry: RetryPolicy,
}

/// Each list that is left out gets its default.
impl<'de> Deserialize<'de> for DataSystem {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        naming_keys(deserializer)
    }
}

impl<'de> Deserialize<'de> for InnerTable<DataSystem> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let declared = DeclaredSources::deserialize(deserializer)?;
        let defaults = match declared.on_demand {
            true => DataSystem::on_demand(),
            false => DataSystem::default(),
        };
        let has_own_lists = declared.initializers.is_some() || declared.synchronizers.is_some();
        let system = DataSystem {
            initializers: match declared.synchronizers {
                Some(_) if !declared.on_demand => declared.initializers,
                _ => declared.initializers.or(defaults.initializers),
            },
            synchronizers: declared.synchronizers.unwrap_or(defaults.synchronizers),
            fdv1_fallback: declared.fdv1_fallback.unwrap_or(match has_own_lists {
                true => FallbackChoice::Unset,
                false => defaults.fdv1_fallback,
            }),
            timers: declared.timers,
            retry: declared.retry,
            is_on_demand: declared.on_demand,
        };
        let has_initializers = system.initializers.iter().flatten().next().is_some();
        if has_initializers && system.synchronizers.is_empty() && !system.is_on_demand {
            return Err(D::Error::custom(
                "`synchronizers` is empty, so the flags would be fetched once and never again; \
                 leave it out for the default ones, or set `on_demand = true`",
            ));
        }
        Ok(Self(system))
    }
}

/// Reads `"none"`, or a source.
impl<'de> Deserialize<'de> for FallbackChoice {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NoneOrSource)
    }
}

struct NoneOrSource;

impl<'de> Visitor<'de> for NoneOrSource {
    type Value = FallbackChoice;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#""none", or a source such as "fdv1_polling""#)
    }

    fn visit_str<E: de::Error>(self, name: &str) -> Result<FallbackChoice, E> {
        match name {
            "none" => Ok(FallbackChoice::Declined),
            _ => AnySource::deserialize(StrDeserializer::new(name)).map(FallbackChoice::Named),
        }
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<FallbackChoice, A::Error> {
        AnySource::deserialize(MapAccessDeserializer::new(map)).map(FallbackChoice::Named)
    }
}
