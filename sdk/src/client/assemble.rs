//! From settings to a running client.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use tokio::sync::mpsc;

use super::background::{Background, Cleanup, StatusLink};
use super::goals::GoalService;
use super::key_file::KeyFile;
use super::overrides_file::OverridesFile;
use super::{Client, ClientBuilder, Control, Hook, Reader, ReaderParts};
use crate::callback::Callback;
use crate::context::Privacy;
use crate::data_system::{Activity, DataSystem, Driver, SourceList};
use crate::dataset::{Dataset, Family, Freshness, Frozen, Supplier};
use crate::error::{ConfigError, ensure, positive};
use crate::events::{Events, Pipeline, Setup};
use crate::retry::Jitter;
use crate::runtime::{Host, Latch};
use crate::sdk_key::SdkKey;
use crate::sources::{Files, SharedParts};
use crate::status::{News, Publisher, Supply};
use crate::stores::{CacheFile, Lookups, Reporter, StoreSettings};

impl ClientBuilder {
    /// Starts the client, without waiting for the service; see [`ready`](Client::ready).
    ///
    /// It needs no runtime. It blocks only to read local files and the root certificates.
    ///
    /// # Errors
    ///
    /// If a setting cannot work. The message names it and the fix.
    pub fn start(self) -> Result<Client, ConfigError> {
        let span = self.span.clone();
        span.in_scope(|| self.assemble(Self::read_files)?.run())
    }

    /// Finds the mistakes that [`start`](Self::start) would find in the settings, and starts nothing.
    /// It uses no network, and reads neither the cache file nor the overrides files.
    ///
    /// # Errors
    ///
    /// If a setting cannot work. The message names it and the fix.
    pub fn check(self) -> Result<(), ConfigError> {
        self.assemble(|_, _, _| Ok(Loaded::default())).map(drop)
    }

    fn assemble(
        mut self,
        read_files: fn(&mut Self, &Arc<Dataset>, &Reporter) -> Result<Loaded, ConfigError>,
    ) -> Result<Assembled, ConfigError> {
        let privacy = self.events.privacy();
        if self.is_offline {
            (self.data_system, self.events) = (DataSystem::custom(), Events::off());
            (self.cache_file, self.stores) = (None, StoreSettings::default());
            self.predecessor = None;
        }
        let close_timeout = positive("close_timeout", self.close_timeout)?;
        let siblings = self.accept_keys.clone();
        let siblings = siblings.map_err(|error| error.within("`accept_keys`"))?;
        let key = self.key.clone()?;
        key.accept(&siblings);
        let key = Arc::new(ArcSwap::from_pointee(key));
        let mut jitter = self
            .simulated
            .map_or_else(Jitter::random, |it| Jitter::seeded(it.seed));
        let (source_list, events, parts) = self.connect(&key, jitter.fork())?;
        let supply = self.supply(&source_list)?;
        self.check_paths()?;
        let host = Host::on(self.runtime.clone(), self.span.clone())?;
        let goals = parts.browser_service().map(|(http, base)| {
            Arc::new(GoalService {
                http,
                base,
                runtime: host.handle().clone(),
            })
        });

        let clock = host.clock().dated_from(self.simulated.map(|it| it.epoch));
        let (retire, retired) = mpsc::unbounded_channel();
        let retire = Arc::new(move |old| drop(retire.send(old)));
        let dataset = Arc::new(Dataset::new(Arc::clone(&key), clock, retire));
        let status = Arc::new(Publisher::new(Arc::clone(&dataset), supply));
        let report = reporter(&status);
        let Loaded {
            predecessor,
            mut cache,
            overrides,
        } = read_files(&mut self, &dataset, &report)?;
        if let Some(cache) = cache.as_mut().filter(|_| source_list.has_only_files()) {
            cache.keep_flag_files();
        }
        status.hear(News::Started {
            has_store: self.stores.flags.is_some(),
        });

        let stores_host = || Host::on(self.simulated.and(self.runtime), self.span);
        let stores = self.stores.build(
            stores_host,
            &dataset,
            &report,
            !source_list.is_empty(),
            jitter.fork(),
        )?;
        let delivery = events.as_ref().map(|events| events.handle.clone());
        let reader = Reader::new(ReaderParts {
            dataset: Arc::clone(&dataset),
            hooks: self.hooks.into_iter().map(|hook| hook.0).collect(),
            recorder: delivery.as_ref().map(|handle| Arc::clone(&handle.recorder)),
            lookups: stores
                .as_ref()
                .map(|it| it.lookups.clone())
                .unwrap_or_default(),
        });
        let link = StatusLink {
            status: Arc::clone(&status),
            reader: reader.clone(),
        };
        let (commands, inbox) = mpsc::unbounded_channel();
        let control = Arc::new(Control {
            status: Arc::clone(&status),
            key,
            former_keys: Default::default(),
            key_changes: cache
                .as_ref()
                .map(CacheFile::key_changes)
                .unwrap_or_default(),
            commands,
            delivery,
            goals: goals.as_ref().map(Arc::downgrade).unwrap_or_default(),
            privacy,
            shutdown: Latch::default(),
            finished: Latch::default(),
            close_timeout,
        });
        let background = Background {
            sources: (!source_list.is_empty()).then(|| {
                (
                    Driver::new(source_list, Arc::clone(&dataset), jitter, link.clone()),
                    inbox,
                )
            }),
            events,
            cache,
            stores,
            overrides,
            _predecessor: predecessor,
            key_file: self.key_file.and_then(|path| KeyFile::at(&path, &control)),
            dataset,
            _goals: goals,
            retired,
            status,
        };
        Ok(Assembled {
            client: Client { reader, control },
            host,
            background,
            link,
        })
    }

    /// Builds all that talks to the service.
    fn connect(
        &self,
        key: &Arc<ArcSwap<SdkKey>>,
        jitter: Jitter,
    ) -> Result<(SourceList, Option<Pipeline>, SharedParts), ConfigError> {
        let (endpoints, identity) = (self.endpoints.clone(), self.identity.clone());
        let mut parts = SharedParts::new(endpoints, self.http.clone(), identity, jitter);
        let source_list = SourceList::new(self.data_system.clone(), &mut parts)?;
        let setup = Setup {
            is_on_demand: self.data_system.is_on_demand,
            pace: source_list.pace(),
            has_sources: !source_list.is_empty(),
            has_store: self.stores.flags.is_some(),
        };
        let events = self.events.clone().build(&mut parts, key, setup);
        let events = events.map_err(|error| error.within("events"))?;
        parts.endpoints.check()?;
        ensure(
            !(parts.endpoints.is_key_sent && key.load().is_none()),
            "`sdk_key` is missing, and a source or the events need it; add it, as in \
             sdk_key = { env = \"FLAGS_SDK_KEY\" }",
        )?;
        Ok((source_list, events, parts))
    }

    fn supply(&self, source_list: &SourceList) -> Result<Supply, ConfigError> {
        if !source_list.is_empty() {
            return Ok(Supply::Sources(Activity::default()));
        }
        if self.stores.flags.is_some() {
            return Ok(Supply::StoreAlone {
                has_answered: false,
            });
        }
        ensure(
            self.is_offline || self.cache_file.is_some(),
            "the data system has no source and the client has no store, so there would never be \
             any flags; add one, or use `offline(true)` to serve the defaults",
        )?;
        Ok(if self.is_offline {
            Supply::Fixed
        } else {
            Supply::CacheAlone
        })
    }

    fn check_paths(&self) -> Result<(), ConfigError> {
        self.cache_file
            .as_deref()
            .map_or(Ok(()), CacheFile::check_path)?;
        self.overrides_files.iter().try_for_each(|path| {
            let file = Files::new(path).into_overrides(self.http.max_transfer);
            file.map(drop)
                .map_err(|error| error.within(self.overrides_setting()))
        })
    }

    fn overrides_setting(&self) -> &'static str {
        match self.overrides_files.len() {
            1 => "`overrides_file`",
            _ => "`overrides_files`",
        }
    }

    /// Offers the dataset what can be served before any source has run.
    fn read_files(
        &mut self,
        dataset: &Arc<Dataset>,
        report: &Reporter,
    ) -> Result<Loaded, ConfigError> {
        if let Some(flags) = self.file_data.take() {
            let (files, now) = (
                Supplier::live(Files::NAME, Family::Files),
                dataset.clock().moment(),
            );
            let kept = dataset.commit_now(flags, &files, Freshness::as_of(now));
            kept.map_err(ConfigError::from_cause)?;
        }
        let predecessor = self.predecessor.take().and_then(|it| dataset.inherit(&it));
        let open_cache = |path| CacheFile::open(path, Arc::clone(dataset), report.clone());
        let cache = self.cache_file.as_deref().map(open_cache);
        let setting = self.overrides_setting();
        let open = |(place, path)| {
            OverridesFile::open(place, path, self.http.max_transfer, Arc::clone(dataset))
        };
        let paths = self.overrides_files.drain(..).enumerate();
        let overrides: Result<_, _> = paths.map(open).collect();
        let overrides = overrides.map_err(|error| error.within(setting))?;
        predecessor
            .iter()
            .for_each(|it| dataset.continue_history(it));
        Ok(Loaded {
            predecessor,
            cache,
            overrides,
        })
    }
}

/// What a client has before any source has run.
#[derive(Default)]
struct Loaded {
    predecessor: Option<Frozen>,
    cache: Option<CacheFile>,
    overrides: Vec<OverridesFile>,
}

/// A client whose background work has yet to begin.
struct Assembled {
    client: Client,
    host: Host,
    background: Background,
    link: StatusLink,
}

impl Assembled {
    fn run(self) -> Result<Client, ConfigError> {
        let control = &self.client.control;
        let work = (self.background).start(control.shutdown.clone(), control.close_timeout)?;
        self.host.run(work, Cleanup::new(control, self.link))?;
        Ok(self.client)
    }
}

fn reporter(status: &Arc<Publisher>) -> Reporter {
    let status = Arc::clone(status);
    Callback(Arc::new(move |report| status.hear(News::Store(report))))
}

impl Client {
    /// A ready client with no background work, whose dataset the caller writes to.
    pub(crate) fn detached(dataset: Dataset, hook: Arc<dyn Hook>) -> Self {
        let dataset = Arc::new(dataset);
        let control = Control {
            status: Arc::new(Publisher::new(Arc::clone(&dataset), Supply::Fixed)),
            key: Arc::new(ArcSwap::from_pointee(SdkKey::none())),
            former_keys: Default::default(),
            key_changes: Arc::default(),
            commands: mpsc::unbounded_channel().0,
            delivery: None,
            goals: Default::default(),
            privacy: Privacy::default(),
            shutdown: Latch::default(),
            finished: Latch::default(),
            close_timeout: Duration::ZERO,
        };
        control.finished.release();
        let parts = ReaderParts {
            dataset,
            hooks: vec![hook],
            recorder: None,
            lookups: Lookups::default(),
        };
        Self {
            reader: Reader::new(parts),
            control: Arc::new(control),
        }
    }
}
