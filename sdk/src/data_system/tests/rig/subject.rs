//! The client under test. Each method returns once it has done all that it will do at that time.

use std::time::{Duration, SystemTime};

use futures_util::{FutureExt, StreamExt};
use tempfile::TempDir;
use tokio::runtime::{Builder, Runtime};
use tokio::task::{JoinHandle, yield_now};
use tokio::time::{Instant, advance, sleep_until};

use super::{Call, Request, Script, Setup, Step, secs};
use crate::client::Simulated;
use crate::model::ItemKind;
use crate::runtime::{Moment, keep_work_on_this_thread};
use crate::sources::Report;
use crate::{Client, Events, Status};

pub(crate) struct Subject {
    pub(crate) script: Script,
    pub(crate) client: Client,
    runtime: Runtime,
    last_call: Option<Call>,
    _folder: Option<TempDir>,
}

impl Subject {
    pub(crate) fn new(setup: &Setup, seed: u64) -> Self {
        let (script, folder) = (
            Script::default(),
            setup.has_cache.then(|| TempDir::new().unwrap()),
        );
        if folder.is_some() {
            let mut earlier =
                Self::start(&Setup::of(&[super::STREAM]), seed, &script, folder.as_ref());
            earlier.step(Step::Data);
            earlier.close();
        }
        let subject = Self::start(setup, seed, &script, folder.as_ref());
        Self {
            _folder: folder,
            ..subject
        }
    }

    fn start(setup: &Setup, seed: u64, script: &Script, folder: Option<&TempDir>) -> Self {
        keep_work_on_this_thread();
        let runtime = Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build()
            .unwrap();
        let mut builder = Client::builder("old-key")
            .events(Events::off())
            .data_system(setup.data_system(script))
            .runtime(runtime.handle().clone());
        if let Some(folder) = folder {
            builder = builder.cache_file(folder.path().join("flags.cache"));
        }
        let epoch = Moment {
            instant: runtime.block_on(async { Instant::now() }),
            date: SystemTime::now(),
        };
        builder.simulated = Some(Simulated { seed, epoch });
        let mut subject = Self {
            script: script.clone(),
            client: builder.start().unwrap(),
            runtime,
            last_call: None,
            _folder: None,
        };
        subject.settle();
        subject
    }

    pub(crate) fn now(&self) -> Instant {
        self.status().now.instant
    }

    pub(crate) fn call(&self) -> Option<Call> {
        self.script.call()
    }

    pub(crate) fn status(&self) -> Status {
        self.client.status()
    }

    /// The version of the flags being served.
    pub(crate) fn version(&self) -> Option<u64> {
        let served = self.client.reader().dataset().load();
        let version = |key| Some(served.contents.text_of(ItemKind::Flag, key)?.version);
        assert_eq!(version("a"), version("b"), "part of a transfer is visible");
        version("a")
    }

    /// Has the running source do something.
    pub(crate) fn step(&mut self, step: Step) {
        let before = self.version();
        self.script.step(step);
        self.settle();
        let is_data = matches!(step, Step::Data | Step::UnnamedData);
        let expected = is_data.then(|| self.script.version()).or(before);
        assert_eq!(
            self.version(),
            expected,
            "the last good flags are not served"
        );
    }

    pub(crate) fn report(&mut self, report: Report) {
        self.script.report(report);
        self.settle();
    }

    pub(crate) fn request(&mut self, request: Request) {
        match request {
            Request::RetryNow => self.client.retry_now(),
            Request::ChangeKey => self.client.set_sdk_key("new-key").unwrap(),
            Request::Refresh => drop(self.refresh()),
        }
        self.settle();
    }

    /// Asks for flags that are newer than any held.
    pub(crate) fn refresh(&mut self) -> Refresh {
        self.runtime.block_on(advance(Duration::from_nanos(1)));
        let client = self.client.clone();
        let refresh = async move { client.refresh(Duration::ZERO, secs(600)).await.is_ok() };
        let task = self.runtime.spawn(refresh);
        self.settle();
        Refresh(task)
    }

    /// Lets time pass until the client acts, or until `limit`.
    pub(crate) fn wait(&mut self, limit: Instant) {
        let mut changes = self.client.status_changes().skip(1);
        self.runtime.block_on(async {
            tokio::select! {
                () = self.script.changed.notified() => {}
                Some(_) = changes.next() => {}
                () = sleep_until(limit) => {}
            }
        });
        self.settle();
    }

    /// Moves the clock while the client cannot act, as when a process is suspended.
    pub(crate) fn jump(&mut self, by: Duration) {
        self.runtime.block_on(advance(by));
        self.settle();
    }

    /// Closes, and asserts that nothing is left or ever runs again.
    pub(crate) fn close(&mut self) {
        self.runtime.block_on(self.client.close()).unwrap();
        assert_eq!(
            self.runtime.metrics().num_alive_tasks(),
            0,
            "a task outlived close"
        );
        assert_eq!(self.call(), None, "a source outlived close");
        self.expect_no_change(secs(7200));
    }

    /// Lets the client run, and checks any selector that it gives a new attempt.
    fn settle(&mut self) {
        self.runtime.block_on(async {
            for _ in 0..3 {
                yield_now().await;
            }
        });
        let call = self.call();
        if call.is_some()
            && call != self.last_call
            && let Some(selector) = self.script.selector()
        {
            assert_eq!(
                selector.parse().ok(),
                self.version(),
                "the selector names other data"
            );
        }
        self.last_call = call;
    }
}

/// A call of `refresh` that is under way.
pub(crate) struct Refresh(JoinHandle<bool>);

impl Refresh {
    /// Whether it succeeded, once it has ended.
    pub(crate) fn outcome(&mut self) -> Option<bool> {
        (&mut self.0).now_or_never().map(Result::unwrap)
    }
}
