//! From settings to a running client.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use tokio::sync::mpsc;

use super::background::{Background, Cleanup, StatusLink};
use super::overrides_file::OverridesFile;
use super::{Client, ClientBuilder, Control, Hook, Reader, ReaderParts};
use crate::callback::Callback;
use crate::context::Privacy;
use crate::data_system::{Activity, DataSystem, Driver, Roster};
use crate::dataset::{Dataset, Family, Freshness, Supplier};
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
    pub fn start(mut self) -> Result<Client, ConfigError> {
        let privacy = self.events.privacy();
        if self.is_offline {
            (self.data_system, self.events) = (DataSystem::custom(), Events::off());
            (self.cache_file, self.stores) = (None, StoreSettings::default());
        }
        let close_timeout = positive("close_timeout", self.close_timeout)?;
        let key = Arc::new(ArcSwap::from_pointee(self.key.clone()?));
        let mut jitter = self
            .simulated
            .map_or_else(Jitter::random, |it| Jitter::seeded(it.seed));
        let (roster, events) = self.connect(&key, jitter.fork())?;
        let supply = self.supply(&roster)?;
        let host = Host::on(self.runtime.clone())?;

        let clock = host.clock().dated_from(self.simulated.map(|it| it.epoch));
        let (retire, retired) = mpsc::unbounded_channel();
        let retire = Arc::new(move |old| drop(retire.send(old)));
        let dataset = Arc::new(Dataset::new(Arc::clone(&key), clock, retire));
        let status = Arc::new(Publisher::new(Arc::clone(&dataset), supply));
        let report = reporter(&status);
        let (cache, overrides) = self.read_files(&dataset, &report)?;
        status.hear(News::Started {
            has_store: self.stores.flags.is_some(),
        });

        let stores_host = || Host::on(self.simulated.and(self.runtime));
        let stores = self.stores.build(
            stores_host,
            &dataset,
            &report,
            !roster.is_empty(),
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
        let background = Background {
            sources: (!roster.is_empty()).then(|| {
                (
                    Driver::new(roster, Arc::clone(&dataset), jitter, link.clone()),
                    inbox,
                )
            }),
            events,
            cache,
            stores,
            overrides,
            dataset,
            retired,
            status: Arc::clone(&status),
        };
        let control = Control {
            status,
            key,
            former_keys: Default::default(),
            commands,
            delivery,
            privacy,
            shutdown: Latch::default(),
            finished: Latch::default(),
            close_timeout,
        };
        let work = background.start(control.shutdown.clone(), close_timeout)?;
        host.run(work, Cleanup::new(&control, link))?;
        Ok(Client {
            reader,
            control: Arc::new(control),
        })
    }

    /// Builds all that talks to the service.
    fn connect(
        &self,
        key: &Arc<ArcSwap<SdkKey>>,
        jitter: Jitter,
    ) -> Result<(Roster, Option<Pipeline>), ConfigError> {
        let (endpoints, identity) = (self.endpoints.clone(), self.identity.clone());
        let mut parts = SharedParts::new(endpoints, self.http.clone(), identity, jitter);
        let roster = Roster::new(self.data_system.clone(), &mut parts)?;
        let setup = Setup {
            is_on_demand: self.data_system.is_on_demand,
            pace: roster.pace(),
            has_sources: !roster.is_empty(),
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
        Ok((roster, events))
    }

    fn supply(&self, roster: &Roster) -> Result<Supply, ConfigError> {
        if !roster.is_empty() {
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

    /// Offers the dataset what can be served before any source has run.
    fn read_files(
        &mut self,
        dataset: &Arc<Dataset>,
        report: &Reporter,
    ) -> Result<(Option<CacheFile>, Vec<OverridesFile>), ConfigError> {
        if let Some(flags) = self.file_data.take() {
            let (files, now) = (
                Supplier::live(Files::NAME, Family::Files),
                dataset.clock().moment(),
            );
            let kept = dataset.commit_now(flags, &files, Freshness::as_of(now));
            kept.map_err(ConfigError::from_cause)?;
        }
        let open_cache = |path| CacheFile::open(path, Arc::clone(dataset), report.clone());
        let cache = self.cache_file.as_deref().map(open_cache).transpose()?;
        let open = |(place, path)| {
            OverridesFile::open(place, path, self.http.max_transfer, Arc::clone(dataset))
        };
        let setting = match self.overrides_files.len() {
            1 => "`overrides_file`",
            _ => "`overrides_files`",
        };
        let paths = self.overrides_files.drain(..).enumerate();
        let overrides: Result<_, _> = paths.map(open).collect();
        Ok((cache, overrides.map_err(|error| error.within(setting))?))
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
            commands: mpsc::unbounded_channel().0,
            delivery: None,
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
