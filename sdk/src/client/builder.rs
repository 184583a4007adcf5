//! The settings of a client, and the way from them to a running one.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use tokio::runtime::Handle;
use tokio::sync::mpsc;

use super::background::{Background, Cleanup, StatusLink};
use super::goals::GoalService;
use super::key_file::KeyFile;
use super::overrides_file::OverridesFile;
use super::{Client, Control, Hook, Reader, ReaderParts};
use crate::callback::Callback;
use crate::context::Privacy;
use crate::data_system::{Activity, DataSystem, Driver, SourceList};
use crate::dataset::{Dataset, Family, Freshness, Frozen, Supplier};
use crate::error::{ConfigError, ensure, positive};
use crate::events::{Events, Pipeline, Setup};
use crate::http::{Endpoints, HttpSettings, Identity, Service, UrlSetting};
use crate::logging::Span;
use crate::model::ChangeSet;
use crate::retry::Jitter;
use crate::runtime::{Host, Latch, Moment};
use crate::sdk_key::SdkKey;
use crate::secret::Secret;
use crate::sources::{Files, SharedParts};
use crate::status::{Mode, Publisher, StatusEvent};
use crate::stores::{BigSegments, CacheFile, Lookups, PersistentStore, Reporter, StoreSettings};

/// Configures a [`Client`]. No setter fails; [`start`](Self::start) reports any mistake.
#[derive(Debug)]
#[must_use = "a builder does nothing until `start` is called"]
pub struct ClientBuilder {
    pub(super) key: Result<SdkKey, ConfigError>,
    pub(super) key_file: Option<PathBuf>,
    pub(super) accept_keys: Result<Vec<SdkKey>, ConfigError>,
    endpoints: Endpoints,
    pub(super) identity: Identity,
    pub(crate) http: HttpSettings,
    pub(super) data_system: DataSystem,
    pub(super) events: Events,
    pub(super) hooks: Vec<Callback<dyn Hook>>,
    pub(super) cache_file: Option<PathBuf>,
    pub(super) stores: StoreSettings,
    pub(super) overrides_files: Vec<PathBuf>,
    /// The flags of a client that was made from flag files, as they were read then.
    file_data: Option<ChangeSet>,
    predecessor: Option<Arc<Dataset>>,
    pub(super) span: Span,
    pub(super) close_timeout: Duration,
    pub(super) runtime: Option<Handle>,
    is_offline: bool,
    pub(crate) simulated: Option<Simulated>,
}

/// The seed and date that make a client's run repeatable. Only the SDK's own tests set them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Simulated {
    pub(crate) seed: u64,
    /// From this moment on, the date follows the clock of the client's runtime. Stores run there too.
    pub(crate) epoch: Moment,
}

impl ClientBuilder {
    pub(super) fn new(key: Result<SdkKey, ConfigError>) -> Self {
        Self {
            key,
            key_file: None,
            accept_keys: Ok(Vec::new()),
            endpoints: Endpoints::default(),
            identity: Identity::default(),
            http: HttpSettings::default(),
            data_system: DataSystem::default(),
            events: Events::default(),
            hooks: Vec::new(),
            cache_file: None,
            stores: StoreSettings::default(),
            overrides_files: Vec::new(),
            file_data: None,
            predecessor: None,
            span: Span::none(),
            close_timeout: Duration::from_secs(5),
            runtime: None,
            is_offline: false,
            simulated: None,
        }
    }

    pub(super) fn for_files(files: Files) -> Result<Self, ConfigError> {
        let builder = Self::new(Ok(SdkKey::none())).events(Events::off());
        let data = files.clone().into_set(builder.http.max_transfer)?.load();
        let file_data = Some(data.map_err(ConfigError::from_cause)?);
        Ok(Self {
            file_data,
            ..builder
        }
        .data_system(DataSystem::custom().synchronizer(files)))
    }

    /// Replaces the SDK key, for a builder made from [`Settings`](super::Settings) that have none.
    pub fn sdk_key(mut self, sdk_key: impl AsRef<str>) -> Self {
        (self.key, self.key_file) = (SdkKey::parse(sdk_key.as_ref()), None);
        self
    }

    pub(super) fn secret_key(mut self, key: Secret) -> Self {
        (self.key, self.key_file) = (SdkKey::parse(&key.text), key.file);
        self
    }

    /// Names further SDK keys of the same environment, such as the one that is being replaced. A
    /// cache file that was written under one of them is accepted. See [`Client::set_sdk_keys`].
    pub fn accept_keys(mut self, keys: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let keys = keys.into_iter().map(|key| SdkKey::parse(key.as_ref()));
        self.accept_keys = keys.collect();
        self
    }

    /// Starts with the flags that `other` has, as if they were in a cache file, and its history. With
    /// [`Client::close_into`], this changes a running client's settings and loses nothing.
    ///
    /// From the start on, and until the new client is closed, `other` takes no more updates. So
    /// no reader goes backward by moving over.
    ///
    /// It has no effect unless both have a key in common, be it one that they [accept](Self::accept_keys).
    pub fn starting_from(mut self, other: &Client) -> Self {
        self.predecessor = Some(Arc::clone(other.reader.dataset()));
        self
    }

    /// Logs the client's background work within this span, which tells several clients' lines apart.
    pub fn span(mut self, span: Span) -> Self {
        self.span = span;
        self
    }

    /// Sends streams, polls and events to one service, such as a relay.
    ///
    /// Once any URL is set, the SDK key never goes to a default host: every component in use
    /// needs a URL. The three settings below, and a component's own, outrank this one.
    pub fn base_url(mut self, url: impl Into<String>) -> Self {
        self.endpoints.base = Some(UrlSetting::new(url));
        self
    }

    /// The base URL of streaming sources.
    pub fn stream_url(mut self, url: impl Into<String>) -> Self {
        self.endpoints.set(Service::Stream, UrlSetting::new(url));
        self
    }

    /// The base URL of polling sources.
    pub fn poll_url(mut self, url: impl Into<String>) -> Self {
        self.endpoints.set(Service::Poll, UrlSetting::new(url));
        self
    }

    /// The base URL for events.
    pub fn events_url(mut self, url: impl Into<String>) -> Self {
        self.endpoints.set(Service::Events, UrlSetting::new(url));
        self
    }

    /// Replaces the default sources and timers.
    pub fn data_system(mut self, data_system: DataSystem) -> Self {
        self.data_system = data_system;
        self
    }

    /// Replaces the default settings of analytics events.
    pub fn events(mut self, events: Events) -> Self {
        self.events = events;
        self
    }

    /// Replaces the default proxy, TLS and size settings.
    pub fn http(mut self, settings: HttpSettings) -> Self {
        self.http = settings;
        self
    }

    /// Keeps the last good flags in this file, and serves them from the moment `start` returns.
    ///
    /// A file that is missing, damaged or from another key is ignored. Processes may share one.
    pub fn cache_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.cache_file = Some(path.into());
        self
    }

    /// Reads flags from a database, such as Redis, whenever no source has fresh ones. They are
    /// served unless the client has newer flags.
    pub fn store(mut self, store: PersistentStore) -> Self {
        self.stores.flags = Some(store);
        self
    }

    /// Looks up the members of big segments. Without this, only such a segment's rules apply.
    pub fn big_segments(mut self, big_segments: BigSegments) -> Self {
        self.stores.big_segments = Some(big_segments);
        self
    }

    /// Lays the flags and segments of this file over the service's, and follows its changes.
    ///
    /// It is a flag file, as [`Files`] reads, and is JSON if its name has no extension. It need not
    /// exist: make it to override flags, and delete it to stop.
    /// [`set_override`](Client::set_override), which outranks it, says what overriding does.
    pub fn overrides_file(self, path: impl Into<PathBuf>) -> Self {
        self.overrides_files([path])
    }

    /// Like [`overrides_file`](Self::overrides_file), for several, such as the host's and then the
    /// fleet's. The first file that has a key wins, and a bad save of one holds up no other.
    pub fn overrides_files(mut self, paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        self.overrides_files = paths.into_iter().map(Into::into).collect();
        self
    }

    /// Adds a hook after those already there.
    pub fn hook(mut self, hook: impl Hook) -> Self {
        self.hooks.push(Callback(Arc::new(hook)));
        self
    }

    /// Names the application to the service. Each part takes up to 64 of `A-Z a-z 0-9 . _ -`; one
    /// that is empty is left out, and so, with a warning, is one that is bad.
    pub fn application(mut self, id: impl Into<String>, version: impl Into<String>) -> Self {
        self.identity.application_id = id.into();
        self.identity.application_version = version.into();
        self
    }

    /// Names a library that wraps this SDK. The version may be empty.
    pub fn wrapper(mut self, name: impl Into<String>, version: impl Into<String>) -> Self {
        self.identity.wrapper_name = name.into();
        self.identity.wrapper_version = version.into();
        self
    }

    /// The longest that `flush` and `close` wait. The default is 5 seconds.
    pub fn close_timeout(mut self, timeout: Duration) -> Self {
        self.close_timeout = timeout;
        self
    }

    /// Runs the background work on this runtime, which needs I/O and time enabled.
    ///
    /// By default the client has a thread of its own, which neither load on the application's
    /// runtime nor that runtime's end can disturb. If the runtime given here shuts down, updates
    /// stop and the status says so. Do not call the `_blocking` methods from its only thread.
    pub fn runtime(mut self, runtime: Handle) -> Self {
        self.runtime = Some(runtime);
        self
    }

    /// With `true`, the client uses no network, cache or store, and every flag that is not
    /// overridden gives its default.
    pub fn offline(mut self, offline: bool) -> Self {
        self.is_offline = offline;
        self
    }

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
        let mode = self.mode(&source_list)?;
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
        let status = Arc::new(Publisher::new(Arc::clone(&dataset), mode));
        let report = reporter(&status);
        let Loaded {
            predecessor,
            mut cache,
            overrides,
        } = read_files(&mut self, &dataset, &report)?;
        if let Some(cache) = cache.as_mut().filter(|_| source_list.has_only_files()) {
            cache.keep_flag_files();
        }
        status.report(StatusEvent::Started {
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

    fn mode(&self, source_list: &SourceList) -> Result<Mode, ConfigError> {
        if !source_list.is_empty() {
            return Ok(Mode::Sources(Activity::default()));
        }
        if self.stores.flags.is_some() {
            return Ok(Mode::StoreAlone {
                has_answered: false,
            });
        }
        ensure(
            self.is_offline || self.cache_file.is_some(),
            "the data system has no source and the client has no store, so there would never be \
             any flags; add one, or use `offline(true)` to serve the defaults",
        )?;
        Ok(if self.is_offline {
            Mode::Fixed
        } else {
            Mode::CacheAlone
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

/// The flags and files that a client has loaded before any source has run.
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
    Callback(Arc::new(move |report| {
        status.report(StatusEvent::Store(report))
    }))
}

impl Client {
    /// A ready client with no background work, whose dataset the caller writes to.
    pub(crate) fn detached(dataset: Dataset, hook: Arc<dyn Hook>) -> Self {
        let dataset = Arc::new(dataset);
        let control = Control {
            status: Arc::new(Publisher::new(Arc::clone(&dataset), Mode::Fixed)),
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
