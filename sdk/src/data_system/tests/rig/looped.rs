//! The real loop, with a real store, on tokio's paused clock.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use futures_util::StreamExt;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{mpsc, oneshot};
use tokio::task::yield_now;
use tokio::time::{Instant, advance, sleep_until};

use super::{Call, Cast, Cue, Order, Stage, Subject, secs};
use crate::data_system::{Command, Driver, Ledger};
use crate::dataset::Store;
use crate::retry::Jitter;
use crate::runtime::{Host, Latch};
use crate::sdk_key::SdkKey;
use crate::sources::{ChangeSet, ItemKind, Report};
use crate::status::{Board, Origin, Status};

pub(crate) struct Looped {
    pub(crate) stage: Stage,
    pub(crate) board: Arc<Board>,
    runtime: Runtime,
    store: Arc<Store>,
    commands: mpsc::UnboundedSender<Command>,
    shutdown: Latch,
    last_call: Option<Call>,
}

impl Looped {
    pub(crate) fn new(cast: &Cast, seed: u64) -> Self {
        let runtime = Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build()
            .unwrap();
        let board = Arc::new(Board::new(Host::borrowed(runtime.handle().clone()).clock()));
        let (stage, store) = (Stage::default(), Arc::new(Store::new(drop)));
        let mut ledger = Ledger::new(Arc::clone(&store), None, SdkKey::parse("old-key").unwrap());
        if cast.has_cache {
            let mut data = stage.next_data(ChangeSet::full());
            data.set_selector(stage.version().to_string());
            ledger.preload(&data);
            board.update(|facts| facts.origin = Some(Origin::Cache));
        }
        let jitter = Jitter::seeded(seed);
        let driver = Driver::new(
            cast.sources(&stage),
            ledger,
            Arc::clone(&board),
            jitter,
            |_| (),
        );
        let (commands, inbox) = mpsc::unbounded_channel();
        let shutdown = Latch::default();
        let latch = shutdown.clone();
        runtime.spawn(async move { driver.run(&latch, inbox).await });
        let mut looped = Self {
            stage,
            board,
            runtime,
            store,
            commands,
            shutdown,
            last_call: None,
        };
        looped.settle(1);
        looped
    }

    pub(crate) fn report(&mut self, report: Report) {
        self.stage.report(report);
        self.settle(1);
    }

    pub(crate) fn refresh(&mut self) -> oneshot::Receiver<bool> {
        let (answer, receiver) = oneshot::channel();
        self.command(Command::Refresh(answer));
        receiver
    }

    /// The version of the flags being served.
    pub(crate) fn version(&self) -> Option<u64> {
        let snapshot = self.store.load();
        let [a, b] = ["a", "b"].map(|key| snapshot.version_of(ItemKind::Flag, key));
        assert_eq!(a, b, "part of a transfer is visible");
        a
    }

    /// Closes, and asserts that nothing is left or ever runs again.
    pub(crate) fn close(&mut self) {
        self.shutdown.release();
        self.run_tasks(1);
        assert_eq!(
            self.runtime.metrics().num_alive_tasks(),
            0,
            "a task outlived close"
        );
        assert_eq!(self.call(), None, "a source outlived close");
        self.expect_no_change(secs(7200));
    }

    fn command(&mut self, command: Command) {
        self.commands.send(command).unwrap();
        self.settle(1);
    }

    fn run_tasks(&self, rounds: u32) {
        self.runtime.block_on(async {
            for _ in 0..=rounds {
                yield_now().await;
            }
        });
    }

    /// Lets the loop run, and checks what only the real one has: tasks, data and selectors.
    fn settle(&mut self, rounds: u32) {
        self.run_tasks(rounds);
        let tasks = usize::from(!self.shutdown.is_released());
        assert_eq!(self.runtime.metrics().num_alive_tasks(), tasks);
        let (version, call) = (self.version(), self.call());
        if call.is_some()
            && call != self.last_call
            && let Some(selector) = self.stage.selector()
        {
            assert_eq!(
                selector.parse().ok(),
                version,
                "the selector names other data"
            );
        }
        self.last_call = call;
    }
}

impl Subject for Looped {
    fn now(&self) -> Instant {
        self.board.now()
    }

    fn call(&self) -> Option<Call> {
        self.stage.call()
    }

    fn status(&self) -> Status {
        self.board.status()
    }

    fn cue(&mut self, cue: Cue) {
        let before = self.version();
        self.stage.cue(cue);
        // The loop yields to other tasks now and then during a flood.
        self.settle(if cue == Cue::Flood { 20 } else { 1 });
        let is_data = matches!(cue, Cue::Data | Cue::UnnamedData | Cue::Flood);
        let expected = if is_data {
            Some(self.stage.version())
        } else {
            before
        };
        assert_eq!(
            self.version(),
            expected,
            "the last good flags are not served"
        );
    }

    fn order(&mut self, order: Order) {
        match order {
            Order::RetryNow => self.command(Command::RetryNow),
            Order::Refresh => drop(self.refresh()),
            Order::ChangeKey => {
                let key = ArcSwap::from_pointee(SdkKey::parse("new-key").unwrap());
                self.command(Command::ChangeKey(Arc::new(key)));
            }
        }
    }

    fn wait(&mut self, limit: Instant) {
        let mut changes = self.board.changes().skip(1);
        self.runtime.block_on(async {
            tokio::select! {
                () = self.stage.changed.notified() => {}
                Some(_) = changes.next() => {}
                () = sleep_until(limit) => {}
            }
        });
        self.settle(1);
    }

    fn jump(&mut self, by: Duration) {
        self.runtime.block_on(advance(by));
        self.settle(1);
    }
}
