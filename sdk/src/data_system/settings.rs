//! The list of sources, built in code or read from a settings file.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use crate::error::{ConfigError, ensure};
use crate::retry::RetryPolicy;
use crate::retry::timers::Timers;
use crate::sources::{
    AnySource, Fdv1Polling, Polling, PreparedSource, SharedParts, SourceKind, Streaming,
};

/// Where a client gets its flags, and how it responds when that fails.
///
/// *Initializers* run once each, in order, until one has the service's flags. Then one
/// *synchronizer* at a time keeps them current: the first while it works, the next when it does
/// not. The [default](Self::default) polls once and then streams, with polling as second
/// synchronizer and FDv1 polling for when the service directs a fallback.
///
/// ```
/// use std::time::Duration;
/// use flagkeel::DataSystem;
/// use flagkeel::sources::{Polling, Streaming};
///
/// let in_code = DataSystem::custom()
///     .synchronizer(Streaming::new())
///     .synchronizer(Polling::new().interval(Duration::from_secs(60)));
///
/// // The same from a settings file, in any format that serde reads.
/// let declared: DataSystem = serde_json::from_str(
///     r#"{"synchronizers": ["streaming", {"polling": {"interval": "1m"}}]}"#,
/// )?;
/// # assert_eq!(format!("{in_code:?}"), format!("{declared:?}"));
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct DataSystem {
    initializers: Vec<AnySource>,
    synchronizers: Vec<AnySource>,
    fdv1_fallback: Option<AnySource>,
    timers: Timers,
    retry: RetryPolicy,
    pub(crate) is_on_demand: bool,
}

impl Default for DataSystem {
    fn default() -> Self {
        Self::custom()
            .initializer(Polling::new())
            .synchronizer(Streaming::new())
            .synchronizer(Polling::new())
            .fdv1_fallback(Fdv1Polling::new())
    }
}

impl DataSystem {
    /// A data system with no sources yet.
    pub fn custom() -> Self {
        Self {
            initializers: Vec::new(),
            synchronizers: Vec::new(),
            fdv1_fallback: None,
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
        self.initializers.push(source.into());
        self
    }

    /// Adds a synchronizer after those already there.
    pub fn synchronizer(mut self, source: impl Into<AnySource>) -> Self {
        self.synchronizers.push(source.into());
        self
    }

    /// The source to use while the service directs clients to FDv1. Without one the client
    /// serves the flags it has until the directive ends.
    pub fn fdv1_fallback(mut self, source: impl Into<AnySource>) -> Self {
        self.fdv1_fallback = Some(source.into());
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

    pub(crate) fn build(self, parts: &mut SharedParts) -> Result<Sources, ConfigError> {
        ensure(
            !self.is_on_demand || self.synchronizers.is_empty(),
            "an on-demand data system runs no synchronizer; add the source as an initializer",
        )?;
        parts.timers = self.timers.checked()?;
        self.retry.check_part()?;
        parts.shared_policy = self.retry;
        let sources = Sources {
            initializers: build_all("initializer", self.initializers, parts)?,
            synchronizers: build_all("synchronizer", self.synchronizers, parts)?,
            fdv1_fallback: build_all("FDv1 fallback", self.fdv1_fallback, parts)?.pop(),
            timers: parts.timers.clone(),
        };
        if let Some(fallback) = &sources.fdv1_fallback {
            ensure(
                fallback.spec.kind != SourceKind::Fdv2,
                "`fdv1_fallback` is an FDv2 source; use `Fdv1Polling` or `Fdv1Streaming`",
            )?;
            ensure(
                !sources.is_empty(),
                "`fdv1_fallback` is the only source, and runs only when an FDv2 source is directed \
                 to it; list it as a synchronizer",
            )?;
        }
        Ok(sources)
    }
}

/// Builds one list, and tells apart the sources that share a name.
fn build_all(
    role: &str,
    sources: impl IntoIterator<Item = AnySource>,
    parts: &mut SharedParts,
) -> Result<Vec<PreparedSource>, ConfigError> {
    let mut built: Vec<PreparedSource> = Vec::new();
    for (place, source) in (1..).zip(sources) {
        let label = format!("{role} {place} ({})", source.name());
        let mut prepared = source.build(parts).map_err(|error| error.within(label))?;
        if built
            .iter()
            .any(|earlier| earlier.spec.name == prepared.spec.name)
        {
            prepared.spec.name = format!("{} #{place}", prepared.spec.name).into();
        }
        built.push(prepared);
    }
    Ok(built)
}

/// A data system whose settings have been checked.
#[derive(Debug)]
pub(crate) struct Sources {
    pub(super) initializers: Vec<PreparedSource>,
    pub(super) synchronizers: Vec<PreparedSource>,
    pub(super) fdv1_fallback: Option<PreparedSource>,
    pub(super) timers: Timers,
}

impl Sources {
    pub(crate) fn is_empty(&self) -> bool {
        self.initializers.is_empty() && self.synchronizers.is_empty()
    }

    pub(crate) fn first_synchronizer(&self) -> Option<&PreparedSource> {
        self.synchronizers.first()
    }
}

/// A data system as a settings file has it.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct DeclaredSources {
    initializers: Option<Vec<AnySource>>,
    synchronizers: Option<Vec<AnySource>>,
    fdv1_fallback: Option<AnySource>,
    on_demand: bool,
    timers: Timers,
    retry: RetryPolicy,
}

/// Settings that list neither initializers nor synchronizers get the default ones.
impl<'de> Deserialize<'de> for DataSystem {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Not every format's errors say which key they are about.
        let declared: DeclaredSources =
            serde_path_to_error::deserialize(deserializer).map_err(D::Error::custom)?;
        let defaults = match (&declared.initializers, &declared.synchronizers) {
            (None, None) if declared.on_demand => Self::on_demand(),
            (None, None) => Self::default(),
            _ => Self::custom(),
        };
        Ok(Self {
            initializers: declared.initializers.unwrap_or(defaults.initializers),
            synchronizers: declared.synchronizers.unwrap_or(defaults.synchronizers),
            fdv1_fallback: declared.fdv1_fallback.or(defaults.fdv1_fallback),
            timers: declared.timers,
            retry: declared.retry,
            is_on_demand: declared.on_demand,
        })
    }
}
