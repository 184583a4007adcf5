//! From settings to a running client.

use std::sync::Arc;

use arc_swap::ArcSwap;
use tokio::sync::mpsc;

use super::background::{Background, Epilogue};
use super::{Client, ClientBuilder, Control};
use crate::change_set::ChangeSet;
use crate::config_error::ConfigError;
use crate::data_system::{DataSystem, Driver, Ledger};
use crate::delivery::{Events, Setup};
use crate::duration::positive;
use crate::persistence::{Archive, CacheFile};
use crate::read::{Reader, ReaderParts};
use crate::retry::Jitter;
use crate::runtime::{Host, Latch};
use crate::sources::{Files, Workshop};
use crate::status::{Board, Freshness, Origin};
use crate::store::Store;

impl ClientBuilder {
    /// Starts the client, without waiting for the service; see [`ready`](Client::ready).
    ///
    /// It needs no runtime. It blocks only to read the cache file and the root certificates.
    ///
    /// # Errors
    ///
    /// If a setting cannot work. The message names it and the fix.
    pub fn start(mut self) -> Result<Client, ConfigError> {
        if self.is_offline {
            (self.data_system, self.events, self.cache_file) =
                (DataSystem::custom(), Events::off(), None);
        }
        let key = self.key?;
        let shared_key = Arc::new(ArcSwap::from_pointee(key.clone()));
        let close_timeout = positive("close_timeout", self.close_timeout)?;

        let mut workshop = Workshop::new(self.endpoints, self.http, self.identity);
        let is_on_demand = self.data_system.is_on_demand;
        let sources = self.data_system.build(&mut workshop)?;
        let setup = Setup {
            is_on_demand,
            pace: sources.first_synchronizer().map(|first| first.spec.pace),
            has_sources: !sources.is_empty(),
            has_store: false,
        };
        let events = self
            .events
            .build(&mut workshop, &shared_key, setup)
            .map_err(|error| error.within("events"))?;
        workshop.endpoints.check()?;
        let archive = self
            .cache_file
            .is_some()
            .then(|| Arc::new(Archive::new(false)));
        let cache = self
            .cache_file
            .zip(archive.clone())
            .map(|(path, archive)| CacheFile::new(&path, archive));
        let mut cache = cache.transpose()?;

        let host = self
            .runtime
            .map_or_else(Host::own_thread, |handle| Ok(Host::borrowed(handle)));
        let host = host.map_err(no_thread)?;
        let board = Arc::new(Board::new(host.clock()));
        let (retire, retired) = mpsc::unbounded_channel();
        let store = Arc::new(Store::new(move |old| drop(retire.send(old))));
        let delivery = events.as_ref().map(|events| events.handle.clone());
        let reader = Reader::new(ReaderParts {
            store: Arc::clone(&store),
            hooks: self.hooks.into_iter().map(|hook| hook.0).collect(),
            recorder: delivery
                .as_ref()
                .map(|delivery| Arc::clone(&delivery.recorder)),
            offline: self.is_offline,
        });

        let mut ledger = Ledger::new(store, archive, key.clone());
        if let Some((data, age)) = cache.as_mut().and_then(|cache| cache.load(&key, &board)) {
            preload(
                &mut ledger,
                &board,
                &data,
                Origin::Cache,
                Freshness::aged(board.now(), age),
            );
        }
        if let Some(data) = self.file_data {
            let origin = Origin::Source {
                name: Files::NAME.into(),
            };
            preload(
                &mut ledger,
                &board,
                &data,
                origin,
                Freshness::as_of(board.now()),
            );
        }
        let on_environment = {
            let reader = reader.clone();
            move |id: &str| reader.set_environment_id(id)
        };
        let driver = Driver::new(
            sources,
            ledger,
            Arc::clone(&board),
            Jitter::random(),
            on_environment,
        );

        let (commander, commands) = mpsc::unbounded_channel();
        let control = Control {
            board: Arc::clone(&board),
            key: shared_key,
            commands: commander,
            delivery,
            shutdown: Latch::default(),
            finished: Latch::default(),
            close_timeout,
        };
        let background = Background {
            driver,
            commands,
            events,
            cache,
            retired,
            board,
        };
        let work = background.run(control.shutdown.clone(), close_timeout);
        host.run(work, Epilogue::new(&control, reader.clone()))
            .map_err(no_thread)?;
        Ok(Client {
            reader,
            control: Arc::new(control),
        })
    }
}

fn preload(
    ledger: &mut Ledger,
    board: &Board,
    data: &ChangeSet,
    origin: Origin,
    freshness: Freshness,
) {
    ledger.preload(data);
    board.update(|facts| {
        (facts.origin, facts.freshness) = (Some(origin), freshness);
        facts.undecodable = ledger.undecodable();
    });
}

fn no_thread(error: std::io::Error) -> ConfigError {
    ConfigError::new(format!("the background thread cannot be started: {error}"))
}
