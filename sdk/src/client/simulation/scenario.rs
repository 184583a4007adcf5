//! A random combination of features, and the client that has them.

use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use serde_json::json;

use super::custom_sources::Database;
use super::random::Random;
use super::service::{Service, ServiceKind};
use super::{HOUR, secs};
use crate::callback::Callback;
use crate::sources::{AnySource, Fdv1Polling, Fdv1Streaming, Files, Polling, Streaming};
use crate::stores::{MemoryStore, PersistentStore};
use crate::{Client, ClientBuilder, DataSystem, Events};

pub(super) const SHIPPED: &str = "shipped.json";
pub(super) const OVERRIDES: &str = "overrides.json";
pub(super) const CACHE: &str = "flags.cache";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Part {
    Stream,
    Poll,
    Fdv1Stream,
    Fdv1Poll,
    File,
    CustomPoll,
    CustomStream,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum SourceSetup {
    Default,
    /// A settings file that lists only initializers.
    InitializersDeclared,
    OnDemand,
    NoSources,
    FileAlone,
    Listed {
        initializers: Vec<Part>,
        synchronizers: Vec<Part>,
        /// `Some(None)` declines to fall back.
        fallback: Option<Option<Part>>,
    },
}

#[derive(Clone, Copy, Debug)]
pub(super) struct StoreUse {
    pub(super) is_written_by_client: bool,
    pub(super) cache_time: Duration,
}

#[derive(Clone, Debug)]
pub(super) struct Scenario {
    pub(super) service_kind: ServiceKind,
    pub(super) sources: SourceSetup,
    pub(super) has_cache: bool,
    pub(super) store: Option<StoreUse>,
    pub(super) has_overrides_file: bool,
    pub(super) has_events: bool,
    pub(super) has_listeners: bool,
}

impl Scenario {
    pub(super) fn random(random: &mut Random) -> Self {
        let sources = match random.pick(&[0, 0, 0, 1, 2, 3, 4, 5, 5, 5, 5, 5, 5, 5, 5, 5, 5]) {
            0 => SourceSetup::Default,
            1 => SourceSetup::InitializersDeclared,
            2 => SourceSetup::OnDemand,
            3 => SourceSetup::NoSources,
            4 if random.percent(30) => SourceSetup::FileAlone,
            _ => SourceSetup::random_list(random),
        };
        let service_kind = match random.pick(&[
            ServiceKind::Directing,
            ServiceKind::OfflineRelay,
            ServiceKind::OldRelay,
        ]) {
            ServiceKind::OldRelay if sources == SourceSetup::Default => ServiceKind::OldRelay,
            ServiceKind::Directing
                if !matches!(
                    sources,
                    SourceSetup::Listed {
                        fallback: Some(None),
                        ..
                    }
                ) =>
            {
                ServiceKind::Directing
            }
            ServiceKind::OfflineRelay if random.percent(30) => ServiceKind::OfflineRelay,
            _ if random.percent(60) => ServiceKind::Replicas,
            _ => ServiceKind::Ordinary,
        };
        let store = StoreUse {
            is_written_by_client: sources != SourceSetup::NoSources && random.percent(50),
            cache_time: secs(random.pick(&[0, 5, 15, 15])),
        };
        Self {
            service_kind,
            store: (sources == SourceSetup::NoSources || random.percent(35)).then_some(store),
            sources,
            has_cache: random.percent(50),
            has_overrides_file: random.percent(3),
            has_events: random.percent(50),
            has_listeners: random.percent(50),
        }
    }

    pub(super) fn builder(
        &self,
        key: &str,
        service: &Service,
        store: &MemoryStore,
        folder: &Path,
    ) -> ClientBuilder {
        let events = Events::new()
            .diagnostics(false)
            .omit_anonymous_contexts(true)
            .capacity(20);
        let mut builder = Client::builder(key)
            .base_url("http://127.0.0.1:1")
            .data_system(self.sources.data_system(service, folder))
            .events(if self.has_events {
                events
            } else {
                Events::off()
            });
        builder.http.transport = Some(Callback(Arc::new(service.clone())));
        if self.has_cache {
            builder = builder.cache_file(folder.join(CACHE));
        }
        if self.has_overrides_file {
            builder = builder.overrides_file(folder.join(OVERRIDES));
        }
        let Some(usage) = self.store else {
            return builder;
        };
        let store = match usage.is_written_by_client {
            true => PersistentStore::read_write(store.clone()),
            false => PersistentStore::read_only(store.clone()),
        };
        // A lookup's timeout runs on real time, and must not decide anything here.
        builder.store(store.cache_time(usage.cache_time).lookup_timeout(HOUR))
    }
}

impl SourceSetup {
    fn random_list(random: &mut Random) -> Self {
        use Part::*;
        let live = [
            Stream,
            Stream,
            Poll,
            Poll,
            Fdv1Stream,
            Fdv1Poll,
            CustomPoll,
            CustomStream,
        ];
        let mut synchronizers = random.some_of(&live, &[1, 1, 2, 2, 3]);
        if random.percent(30) {
            synchronizers.insert(random.pick(&[1, synchronizers.len()]), File);
        }
        Self::Listed {
            initializers: random.some_of(&[Poll, File, File, CustomPoll, Stream], &[0, 1, 1, 2]),
            synchronizers,
            fallback: random.pick(&[
                None,
                None,
                None,
                Some(None),
                Some(Some(Fdv1Poll)),
                Some(Some(Fdv1Stream)),
            ]),
        }
    }

    fn data_system(&self, service: &Service, folder: &Path) -> DataSystem {
        let source = |part: &Part| part.source(service, folder);
        match self {
            Self::Default => DataSystem::default(),
            Self::InitializersDeclared => {
                serde_json::from_value(json!({"initializers": ["polling"]})).unwrap()
            }
            Self::OnDemand => DataSystem::on_demand(),
            Self::NoSources => DataSystem::custom(),
            Self::FileAlone => DataSystem::custom().synchronizer(source(&Part::File)),
            Self::Listed {
                initializers,
                synchronizers,
                fallback,
            } => {
                let system = initializers
                    .iter()
                    .map(source)
                    .fold(DataSystem::custom(), DataSystem::initializer);
                let system = synchronizers
                    .iter()
                    .map(source)
                    .fold(system, DataSystem::synchronizer);
                match fallback {
                    None => system,
                    Some(None) => system.without_fdv1_fallback(),
                    Some(Some(part)) => system.fdv1_fallback(source(part)),
                }
            }
        }
    }
}

impl Part {
    fn source(self, service: &Service, folder: &Path) -> AnySource {
        match self {
            Self::Stream => Streaming::new().into(),
            Self::Poll => Polling::new().into(),
            Self::Fdv1Stream => Fdv1Streaming::new().into(),
            Self::Fdv1Poll => Fdv1Polling::new().into(),
            Self::File => Files::new(folder.join(SHIPPED)).into(),
            Self::CustomPoll | Self::CustomStream => AnySource::from(Database {
                service: service.clone(),
                is_a_stream: self == Self::CustomStream,
            }),
        }
    }
}

/// Saves a flag file in which these flags give `value`, which is below zero.
pub(super) fn save(path: &Path, keys: &[&str], value: i64) {
    let values: serde_json::Map<_, _> = keys
        .iter()
        .map(|key| (key.to_string(), value.into()))
        .collect();
    fs::write(path, json!({"flagValues": values}).to_string()).unwrap();
    // A recent time would have the client wait, by the real clock, for the save to end.
    let file = File::options().write(true).open(path).unwrap();
    file.set_modified(UNIX_EPOCH + secs(value.unsigned_abs()))
        .unwrap();
}
