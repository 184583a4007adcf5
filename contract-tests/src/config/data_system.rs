//! Sources, their timers, the cache file and the store.

use std::path::PathBuf;

use flagkeel::sources::{AnySource, Fdv1Polling, Polling, Streaming};
use flagkeel::{ClientBuilder, DataSystem, Timers};
use serde::Deserialize;

use super::store::StoreConfig;
use super::{Endpoints, Millis, base_url};
use crate::error::{Error, Result};
use crate::with::With;

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct DataSystemConfig {
    initializers: Option<Vec<SourceChoice>>,
    synchronizers: Option<Vec<SourceChoice>>,
    fdv1_fallback: Option<SourceConfig>,
    timing: Option<Timing>,
    cache_file: Option<PathBuf>,
    store: Option<StoreConfig>,
    store_mode: Option<u8>,
}

#[derive(Deserialize)]
struct SourceChoice {
    streaming: Option<SourceConfig>,
    polling: Option<SourceConfig>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SourceConfig {
    base_uri: Option<String>,
    initial_retry_delay_ms: Millis,
    poll_interval_ms: Millis,
    extended_initial_delay_ms: Millis,
    reset_threshold_ms: Millis,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Timing {
    first_result_ms: Millis,
    fallback_after_ms: Millis,
    recover_after_ms: Millis,
    fdv1_ttl_ms: Millis,
    read_timeout_ms: Millis,
    min_poll_interval_ms: Millis,
}

impl DataSystemConfig {
    pub(super) fn apply(
        self,
        builder: ClientBuilder,
        endpoints: &Endpoints,
    ) -> Result<ClientBuilder> {
        let mut system = DataSystem::custom().timers(self.timing.unwrap_or_default().into());
        for choice in self.initializers.into_iter().flatten() {
            system = system.initializer(choice.into_source(endpoints)?);
        }
        for choice in self.synchronizers.into_iter().flatten() {
            system = system.synchronizer(choice.into_source(endpoints)?);
        }
        system = match self.fdv1_fallback {
            Some(fallback) => system.fdv1_fallback(fallback.into_fdv1_polling(endpoints)?),
            None => system.without_fdv1_fallback(),
        };
        let store = self.store.map(|store| store.into_store(self.store_mode));
        Ok(builder
            .data_system(system)
            .with(store.transpose()?.flatten(), ClientBuilder::store)
            .with(self.cache_file, ClientBuilder::cache_file))
    }
}

impl SourceChoice {
    fn into_source(self, endpoints: &Endpoints) -> Result<AnySource> {
        match (self.streaming, self.polling) {
            (Some(streaming), None) => streaming.into_streaming(endpoints).map(Into::into),
            (None, Some(polling)) => polling.into_polling(endpoints).map(Into::into),
            _ => Err(Error::bad_request(
                "a source needs exactly one of `streaming` and `polling`",
            )),
        }
    }
}

impl SourceConfig {
    fn into_streaming(self, endpoints: &Endpoints) -> Result<Streaming> {
        let url = base_url("streaming", self.base_uri, endpoints.streaming.as_ref())?;
        Ok(Streaming::new()
            .base_url(url)
            .with(self.initial_retry_delay_ms.get(), Streaming::retry_delay)
            .with(self.extended_initial_delay_ms.get(), Streaming::park_delay)
            .with(self.reset_threshold_ms.get(), Streaming::reset_threshold))
    }

    fn into_polling(self, endpoints: &Endpoints) -> Result<Polling> {
        let url = base_url("polling", self.base_uri, endpoints.polling.as_ref())?;
        Ok(Polling::new()
            .base_url(url)
            .with(self.poll_interval_ms.get(), Polling::interval)
            .with(self.extended_initial_delay_ms.get(), Polling::park_delay))
    }

    fn into_fdv1_polling(self, endpoints: &Endpoints) -> Result<Fdv1Polling> {
        let url = base_url("polling", self.base_uri, endpoints.polling.as_ref())?;
        Ok(Fdv1Polling::new()
            .base_url(url)
            .with(self.poll_interval_ms.get(), Fdv1Polling::interval)
            .with(
                self.extended_initial_delay_ms.get(),
                Fdv1Polling::park_delay,
            ))
    }
}

impl From<Timing> for Timers {
    fn from(timing: Timing) -> Self {
        Self::new()
            .with(timing.first_result_ms.get(), Self::first_result)
            .with(timing.fallback_after_ms.get(), Self::fallback_after)
            .with(timing.recover_after_ms.get(), Self::recover_after)
            .with(timing.fdv1_ttl_ms.get(), Self::fdv1_ttl)
            .with(timing.read_timeout_ms.get(), Self::read_timeout)
            .with(timing.min_poll_interval_ms.get(), Self::min_poll_interval)
    }
}
