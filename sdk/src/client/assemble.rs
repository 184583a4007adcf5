//! From settings to a running client.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use tokio::sync::mpsc;

use super::background::{Background, Epilogue};
use super::overrides_file::OverridesFile;
use super::{Client, ClientBuilder, Control};
use crate::client::{Hook, Reader, ReaderParts};
use crate::context::Privacy;
use crate::data_system::{Command, DataSystem, Driver, Ledger, Sources};
use crate::dataset::Store;
use crate::error::ConfigError;
use crate::error::positive;
use crate::events::{Events, Pipeline, Setup};
use crate::model::ChangeSet;
use crate::retry::Jitter;
use crate::runtime::{Clock, Host, Latch};
use crate::sdk_key::SdkKey;
use crate::sources::{Files, SharedParts};
use crate::status::{Board, Facts, Freshness, Origin};
use crate::stores::{Archive, CacheFile};
use crate::stores::{Lookups, StoreSettings};

impl ClientBuilder {
    /// Starts the client, without waiting for the service; see [`ready`](Client::ready).
    ///
    /// It needs no runtime. It blocks only to read local files and the root certificates.
    ///
    /// # Errors
    ///
    /// If a setting cannot work. The message names it and the fix.
    pub fn start(mut self) -> Result<Client, ConfigError> {
        let privacy = self.events.privacy();
        if self.is_offline {
            (self.data_system, self.events) = (DataSystem::custom(), Events::off());
            (self.cache_file, self.stores) = (None, StoreSettings::default());
        }
        let host = self
            .runtime
            .take()
            .map_or_else(Host::own_thread, |handle| Ok(Host::borrowed(handle)))?;
        let close_timeout = positive("close_timeout", self.close_timeout)?;
        let (mut control, commands) = Control::new(self.key?, host.clock(), close_timeout);
        control.privacy = privacy;
        let board = Arc::clone(&control.board);

        let max_file_size = self.http.max_transfer;
        let parts = SharedParts::new(self.endpoints, self.http, self.identity, Jitter::random());
        let (sources, events) =
            connect(parts, self.data_system, self.events, &self.stores, &control)?;
        control.delivery = events.as_ref().map(|events| events.handle.clone());

        let (retire, retired) = mpsc::unbounded_channel();
        let store = Arc::new(Store::new(move |old| drop(retire.send(old))));
        let archive = (self.cache_file.is_some() || self.stores.is_written_to())
            .then(Arc::<Archive>::default);
        let (ledger, cache) = preload(
            &store,
            archive.clone(),
            self.cache_file,
            self.file_data,
            &control,
        )?;
        let overrides = self
            .overrides_file
            .map(|path| OverridesFile::open(path, max_file_size, Arc::clone(&store)));
        let overrides = overrides
            .transpose()
            .map_err(|error| error.within("`overrides_file`"))?;
        let has_sources = !sources.is_empty();
        let stores = self.stores.build(&store, archive, &board, has_sources)?;

        let reader = Reader::new(ReaderParts {
            store,
            hooks: self.hooks.into_iter().map(|hook| hook.0).collect(),
            recorder: events
                .as_ref()
                .map(|events| Arc::clone(&events.handle.recorder)),
            lookups: stores
                .as_ref()
                .map(|stores| stores.lookups.clone())
                .unwrap_or_default(),
        });
        let hooks = reader.clone();
        let on_environment = move |id: &str| hooks.set_environment_id(id);
        let driver = has_sources.then(|| {
            Driver::new(
                sources,
                ledger,
                Arc::clone(&board),
                Jitter::random(),
                on_environment,
            )
        });
        if !has_sources && reader.lookups().flags.is_none() {
            board.update(Facts::become_ready);
        }
        let background = Background {
            sources: driver.map(|driver| (driver, commands)),
            events,
            cache,
            stores,
            overrides,
            retired,
            board,
        };
        let work = background.start(control.shutdown.clone(), close_timeout)?;
        host.run(work, Epilogue::new(&control, reader.clone()))?;
        Ok(Client {
            reader,
            control: Arc::new(control),
        })
    }
}

/// Builds all that talks to the service.
fn connect(
    mut parts: SharedParts,
    data_system: DataSystem,
    events: Events,
    stores: &StoreSettings,
    control: &Control,
) -> Result<(Sources, Option<Pipeline>), ConfigError> {
    let is_on_demand = data_system.is_on_demand;
    let sources = data_system.build(&mut parts)?;
    let setup = Setup {
        is_on_demand,
        pace: sources.first_synchronizer().map(|first| first.spec.pace),
        has_sources: !sources.is_empty(),
        has_store: stores.flags.is_some(),
    };
    let events = events
        .build(&mut parts, &control.key, setup)
        .map_err(|error| error.within("events"))?;
    parts.endpoints.check()?;
    Ok((sources, events))
}

/// Fills memory with what can be served before any source has run.
fn preload(
    store: &Arc<Store>,
    archive: Option<Arc<Archive>>,
    cache_file: Option<PathBuf>,
    file_data: Option<ChangeSet>,
    Control { board, key, .. }: &Control,
) -> Result<(Ledger, Option<CacheFile>), ConfigError> {
    let key = SdkKey::clone(&key.load());
    let cache = cache_file
        .zip(archive.clone())
        .map(|(path, archive)| CacheFile::new(&path, archive));
    let mut cache = cache.transpose()?;
    let cached = cache.as_mut().and_then(|cache| cache.load(&key, board));
    let cached = cached.map(|(data, age)| (data, age, Origin::Cache));
    let from_file = file_data.map(|data| {
        (
            data,
            Duration::ZERO,
            Origin::Source {
                name: Files::NAME.into(),
            },
        )
    });

    let mut ledger = Ledger::new(Arc::clone(store), archive, key);
    if let Some((data, age, origin)) = cached.or(from_file) {
        ledger.preload(&data);
        board.update(|facts| {
            (facts.origin, facts.freshness) = (Some(origin), Freshness::aged(board.now(), age));
            facts.undecodable = ledger.undecodable();
        });
    }
    Ok((ledger, cache))
}

impl Control {
    fn new(
        key: SdkKey,
        clock: Clock,
        close_timeout: Duration,
    ) -> (Self, mpsc::UnboundedReceiver<Command>) {
        let (commands, receiver) = mpsc::unbounded_channel();
        let control = Self {
            board: Arc::new(Board::new(clock)),
            key: Arc::new(ArcSwap::from_pointee(key)),
            commands,
            delivery: None,
            privacy: Privacy::default(),
            shutdown: Latch::default(),
            finished: Latch::default(),
            close_timeout,
        };
        (control, receiver)
    }
}

impl Client {
    /// A ready client with no flags and no background work, whose store the caller writes to.
    pub(crate) fn detached(hook: Arc<dyn Hook>) -> Self {
        let store = Arc::new(Store::new(drop));
        store.commit(store.prepare(&ChangeSet::full()));
        let (control, _) = Control::new(SdkKey::none(), Clock::default(), Duration::ZERO);
        control.finished.release();
        control.board.update(|facts| {
            facts.become_ready();
            facts.freshness = Freshness::Live;
            facts.origin = Some(Origin::Source {
                name: "test".into(),
            });
        });
        let parts = ReaderParts {
            store,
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
