//! From a data system's settings to its sources, checked and in their roles.

use std::ops::Range;
use std::sync::Arc;

use super::DataSystem;
use super::settings::FallbackChoice;
use crate::dataset::{Family, Rank};
use crate::error::{ConfigError, ensure};
use crate::http::{Endpoints, Service};
use crate::logging;
use crate::retry::timers::Timers;
use crate::sources::{AnySource, Pace, Polling, PreparedSource, SharedParts};

#[derive(Debug)]
pub(crate) struct SourceList {
    /// The initializers, the synchronizers, and then the sources that are only fallbacks.
    pub(super) sources: Vec<PreparedSource>,
    pub(super) synchronizers: Range<usize>,
    /// For each source, the index of the one to use when it is directed to FDv1.
    pub(super) fallbacks: Vec<Option<usize>>,
    pub(super) timers: Timers,
}

impl SourceList {
    pub(crate) fn new(settings: DataSystem, parts: &mut SharedParts) -> Result<Self, ConfigError> {
        ensure(
            !settings.is_on_demand || settings.synchronizers.is_empty(),
            "an on-demand data system runs no synchronizer; add the source as an initializer",
        )?;
        parts.timers = settings.timers.checked()?;
        settings.retry.check_part()?;
        parts.shared_policy = settings.retry;
        let initializers = settings
            .initializers
            .unwrap_or_else(|| default_initializers(&settings.synchronizers, &parts.endpoints));
        let listed = || initializers.iter().chain(&settings.synchronizers);

        let mut sources = build_list("initializer", &initializers, parts)?;
        sources.extend(build_list("synchronizer", &settings.synchronizers, parts)?);
        let mut source_list = Self {
            synchronizers: initializers.len()..sources.len(),
            sources,
            fallbacks: Vec::new(),
            timers: parts.timers.clone(),
        };
        source_list.fallbacks = match settings.fdv1_fallback {
            FallbackChoice::Named(source) => {
                vec![Some(source_list.add_named(source, parts)?); listed().count()]
            }
            FallbackChoice::Declined => Vec::new(),
            FallbackChoice::Unset => listed()
                .map(|source| source_list.find_fallback(source, parts))
                .collect::<Result<_, _>>()?,
        };
        source_list
            .fallbacks
            .resize(source_list.sources.len(), None);
        source_list.rank_files(settings.is_on_demand);
        let asks_a_service = source_list
            .sources
            .iter()
            .any(|it| it.spec.endpoint.is_some());
        if asks_a_service && source_list.synchronizers.is_empty() && !settings.is_on_demand {
            logging::warn!(
                "the data system has no synchronizer, so flags are fetched only at the start and \
                 by `refresh`; add one to keep them current"
            );
        }
        Ok(source_list)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.sources.is_empty()
    }

    pub(crate) fn has_only_files(&self) -> bool {
        let mut sources = self.sources.iter();
        !self.is_empty() && sources.all(|source| source.spec.supplier.family == Family::Files)
    }

    /// Whether the first synchronizer streams or polls.
    pub(crate) fn pace(&self) -> Option<Pace> {
        let synchronizers = &self.sources[self.synchronizers.clone()];
        synchronizers.first().map(|first| first.spec.pace)
    }

    /// A flag file is where flags are meant to come from only as the first synchronizer, or on
    /// demand with nothing but files.
    fn rank_files(&mut self, is_on_demand: bool) {
        if is_on_demand && self.has_only_files() {
            return;
        }
        let first_synchronizer = self.synchronizers.clone().next();
        for (index, source) in self.sources.iter_mut().enumerate() {
            let supplier = &mut source.spec.supplier;
            if supplier.family == Family::Files && Some(index) != first_synchronizer {
                supplier.rank = Rank::LastResort;
            }
        }
    }

    fn add_named(
        &mut self,
        source: AnySource,
        parts: &mut SharedParts,
    ) -> Result<usize, ConfigError> {
        ensure(
            !self.is_empty(),
            "`fdv1_fallback` is the only source, and runs only when an FDv2 source is directed \
             to it; list it as a synchronizer",
        )?;
        let index = self.add_fallback(source, parts)?;
        ensure(
            self.sources[index].spec.supplier.family != Family::Fdv2,
            "`fdv1_fallback` is an FDv2 source; use `Fdv1Polling` or `Fdv1Streaming`",
        )?;
        Ok(index)
    }

    fn find_fallback(
        &mut self,
        directed: &AnySource,
        parts: &mut SharedParts,
    ) -> Result<Option<usize>, ConfigError> {
        let is_fdv1 = |index: &usize| self.sources[*index].spec.supplier.family == Family::Fdv1;
        if let Some(listed) = self.synchronizers.clone().find(is_fdv1) {
            return Ok(Some(listed));
        }
        let counterpart = directed.fdv1_counterpart(&parts.endpoints);
        counterpart
            .map(|counterpart| self.add_fallback(counterpart.into(), parts))
            .transpose()
    }

    /// Sources that are directed to the same URL share one fallback, and so its waits.
    fn add_fallback(
        &mut self,
        source: AnySource,
        parts: &mut SharedParts,
    ) -> Result<usize, ConfigError> {
        let fallback = build("FDv1 fallback", 1, source, parts)?;
        let mut earlier = self.synchronizers.end..self.sources.len();
        let same =
            earlier.find(|index| self.sources[*index].spec.endpoint == fallback.spec.endpoint);
        Ok(same.unwrap_or_else(|| {
            self.sources.push(fallback);
            self.sources.len() - 1
        }))
    }
}

/// The default is one poll, if the synchronizers are the service's and it has a poll URL. Otherwise
/// a poll would fetch flags from, and send the key to, a service that the settings do not name.
fn default_initializers(synchronizers: &[AnySource], endpoints: &Endpoints) -> Vec<AnySource> {
    let can_poll =
        endpoints.given(Service::Poll).is_some() || endpoints.given(Service::Stream).is_none();
    let uses_service = synchronizers
        .iter()
        .any(AnySource::is_fdv2_at_the_clients_url);
    Vec::from_iter((can_poll && uses_service).then(|| Polling::new().into()))
}

/// Builds one list, and tells apart the sources that share a name.
fn build_list(
    role: &str,
    sources: &[AnySource],
    parts: &mut SharedParts,
) -> Result<Vec<PreparedSource>, ConfigError> {
    let mut built: Vec<PreparedSource> = Vec::new();
    for (place, source) in (1..).zip(sources) {
        let mut prepared = build(role, place, source.clone(), parts)?;
        let name = &mut prepared.spec.supplier.name;
        if built
            .iter()
            .any(|earlier| earlier.spec.supplier.name == *name)
        {
            *name = format!("{name} #{place}").into();
        }
        built.push(prepared);
    }
    Ok(built)
}

fn build(
    role: &str,
    place: usize,
    source: AnySource,
    parts: &mut SharedParts,
) -> Result<PreparedSource, ConfigError> {
    let label: Arc<str> = format!("{role} {place} ({})", source.name()).into();
    let mut prepared = source.build(parts).map_err(|error| error.within(&label))?;
    if let Family::Alone(owner) = &mut prepared.spec.supplier.family {
        *owner = label;
    }
    Ok(prepared)
}
