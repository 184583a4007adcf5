//! The settings of a client.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;

use crate::callback::Callback;
use crate::client::{Client, Hook};
use crate::data_system::DataSystem;
use crate::dataset::Dataset;
use crate::error::ConfigError;
use crate::events::Events;
use crate::http::{Endpoints, HttpSettings, Identity, Service, UrlSetting};
use crate::logging::Span;
use crate::model::ChangeSet;
use crate::runtime::Moment;
use crate::sdk_key::SdkKey;
use crate::secret::Secret;
use crate::sources::Files;
use crate::stores::{BigSegments, PersistentStore, StoreSettings};

/// Configures a [`Client`](super::Client). No setter fails; [`start`](Self::start) reports any mistake.
#[derive(Debug)]
#[must_use = "a builder does nothing until `start` is called"]
pub struct ClientBuilder {
    pub(super) key: Result<SdkKey, ConfigError>,
    pub(super) key_file: Option<PathBuf>,
    pub(super) accept_keys: Result<Vec<SdkKey>, ConfigError>,
    pub(super) endpoints: Endpoints,
    pub(super) identity: Identity,
    pub(crate) http: HttpSettings,
    pub(super) data_system: DataSystem,
    pub(super) events: Events,
    pub(super) hooks: Vec<Callback<dyn Hook>>,
    pub(super) cache_file: Option<PathBuf>,
    pub(super) stores: StoreSettings,
    pub(super) overrides_files: Vec<PathBuf>,
    /// What the files said when the client was made from them.
    pub(super) file_data: Option<ChangeSet>,
    pub(super) predecessor: Option<Arc<Dataset>>,
    pub(super) span: Span,
    pub(super) close_timeout: Duration,
    pub(super) runtime: Option<Handle>,
    pub(super) is_offline: bool,
    pub(crate) simulated: Option<Simulated>,
}

/// What makes a client's run the same each time. Only the SDK's own tests set it.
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
    /// [`set_override`](super::Client::set_override), which outranks it, says what overriding does.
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
}
