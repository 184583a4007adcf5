//! One seed's story: storms, each followed by a calm in which the client must recover.

use std::fs;
use std::time::{Duration, SystemTime};

use tempfile::TempDir;
use tokio::runtime::{Builder, Handle};
use tokio::task::yield_now;
use tokio::time::{Instant, sleep};

use super::application::Application;
use super::history::FLAGS;
use super::oracle::{self, Observation, Oracle};
use super::random::Random;
use super::scenario::{self, CACHE, OVERRIDES, SHIPPED, Scenario, SourceSetup};
use super::service::Service;
use super::store::Database;
use super::{HOUR, Totals, secs};
use crate::Origin;
use crate::client::Simulated;
use crate::runtime::{Clock, Moment, keep_work_on_this_thread};
use crate::stores::Health;

/// After the last fault: a read timeout, a fallback time, and the longest timeout and retry wait.
const SETTLING: Duration = secs(12 * 60);
/// How long a change may then take to arrive: a poll's first interval, and a failover.
const PROMPTLY: Duration = secs(60);

const SKEW: Duration = secs(600);

pub(super) fn run(seed: u64, is_traced: bool) -> Totals {
    keep_work_on_this_thread();
    let runtime = Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap();
    runtime.block_on(async {
        let mut world = World::new(seed, is_traced);
        // So that some clients start in the middle of an outage.
        world.service.begin_storm();
        // So that what the store holds is from before the start.
        pass(secs(1)).await;
        let mut process = world.start();
        for _ in 0..2 {
            process = world.storm(process).await;
            world.calm(&mut process).await;
        }
        process = world.storm(process).await;
        world.close(process).await;
        world.assert_silence().await
    })
}

struct World {
    scenario: Scenario,
    service: Service,
    database: Database,
    folder: TempDir,
    random: Random,
    epoch: Moment,
    /// Half of the processes then have a clock that is `SKEW` ahead.
    has_skewed_clocks: bool,
    key: u64,
    /// Counts down, and gives each file and override a value of its own.
    local_value: i64,
    file_value: i64,
    file_override: Option<i64>,
    totals: Totals,
    is_traced: bool,
}

struct Process {
    application: Application,
    oracle: Oracle,
    /// What the cache file must hold at least, if the process starts from it.
    cached: Option<(Option<u64>, i64)>,
}

impl World {
    fn new(seed: u64, is_traced: bool) -> Self {
        let mut random = Random::new(seed);
        let scenario = Scenario::random(&mut random);
        // In memory where there is a choice, since the client syncs each write of its cache file.
        let folder = TempDir::new_in("/dev/shm")
            .or_else(|_| TempDir::new())
            .unwrap();
        let epoch = Moment {
            instant: Instant::now(),
            date: SystemTime::now(),
        };
        let clock = Clock::of(Handle::current()).dated_from(Some(epoch));
        let mut world = Self {
            service: Service::new(scenario.service_kind, random.seed()),
            scenario,
            database: Database::new(random.percent(60), random.percent(60).then_some(clock)),
            has_skewed_clocks: random.percent(30),
            folder,
            random,
            epoch,
            key: 0,
            local_value: 0,
            file_value: 0,
            file_override: None,
            totals: Totals {
                episodes: 1,
                ..Totals::default()
            },
            is_traced,
        };
        world.trace(format_args!("{:#?}", world.scenario));
        world.save_file();
        if world.random.percent(70) {
            world.database.fill(1);
        }
        world
    }

    fn start(&mut self) -> Process {
        let key = format!("key-{}", self.key);
        let builder = self.scenario.builder(
            &key,
            &self.service,
            &self.database.store,
            self.folder.path(),
        );
        let mut builder = builder.runtime(Handle::current());
        let skew = SKEW * u32::from(self.has_skewed_clocks && self.random.percent(50));
        builder.simulated = Some(Simulated {
            seed: self.random.seed(),
            epoch: Moment {
                date: self.epoch.date + skew,
                ..self.epoch
            },
        });
        self.service.forget_client();
        self.totals.starts += 1;
        let mut oracle = Oracle::default();
        oracle.has_no_sources = self.scenario.sources == SourceSetup::NoSources;
        oracle.clock_error = SKEW * u32::from(self.has_skewed_clocks);
        Process {
            application: Application::new(builder.start().unwrap(), self.scenario.has_listeners),
            oracle,
            cached: None,
        }
    }

    /// Closes the client, and asserts that every event was delivered or counted as dropped.
    async fn close(&mut self, process: Process) {
        let Application {
            client, recorded, ..
        } = process.application;
        let _ = client.close().await;
        let mut service = self.service.records();
        assert_eq!(service.open_requests, 0, "a request outlived close");
        let (stats, sink) = (client.event_stats(), std::mem::take(&mut service.sink));
        if self.scenario.has_events {
            assert_eq!(
                stats.sent + stats.evaluations_sent + stats.dropped,
                recorded,
                "{stats:?}"
            );
            let has_arrived = sink.tracked.len() as u64 >= stats.sent
                && sink.evaluations >= stats.evaluations_sent;
            assert!(has_arrived, "{stats:?} claims more than {sink:?}");
            self.totals.events += recorded;
        }
    }

    async fn assert_silence(mut self) -> Totals {
        self.totals.time = self.epoch.instant.elapsed();
        self.totals.requests = self.service.records().requests;
        sleep(2 * HOUR).await;
        assert_eq!(
            self.service.records().requests,
            self.totals.requests,
            "a request after close"
        );
        assert_eq!(
            Handle::current().metrics().num_alive_tasks(),
            0,
            "a task outlived close"
        );
        self.totals
    }

    async fn storm(&mut self, mut process: Process) -> Process {
        self.service.begin_storm();
        let end = Instant::now() + self.random.time(&[60, 900, 7200]);
        while Instant::now() < end {
            self.look(&mut process).await;
            let pause = self.random.time(&[0, 2, 30, 30, 200]);
            pass(pause).await;
            process = self.do_something(process).await;
        }
        process
    }

    async fn do_something(&mut self, mut process: Process) -> Process {
        let (action, application) = (self.random.seed() % 100, &mut process.application);
        self.trace(format_args!("action {action}"));
        match action {
            0..30 => self.service.change_flags(),
            30..45 => application.track(self.random.seed()),
            45..53 => self.write_store(),
            53..59 => {
                let health = [
                    Health::Well,
                    Health::Well,
                    Health::Down,
                    Health::Hanging,
                    Health::AnswersOnlyProbes,
                    Health::Full,
                ];
                self.database.set_health(self.random.pick(&health));
            }
            59 => self.database.empty(),
            60..63 => self.service.begin_storm(),
            63..65 => application.client.retry_now(),
            65 => {
                self.key += 1;
                // A store stays with its environment.
                let is_elsewhere = self.scenario.store.is_none() && self.random.percent(50);
                self.service.records().environment += u64::from(is_elsewhere);
                application
                    .client
                    .set_sdk_key(format!("key-{}", self.key))
                    .unwrap();
            }
            66..69 => application.set_override(self.maybe_local_value()),
            69..71 if self.scenario.has_overrides_file => self.save_overrides().await,
            71..73 => self.save_file(),
            73..78 => drop(application.client.refresh(secs(60), HOUR).await),
            78..82 => return self.restart(process, action == 78).await,
            82 => self.database.evict(),
            _ => {}
        }
        process
    }

    /// A crash leaves the cache file as it was at that moment.
    async fn restart(&mut self, process: Process, is_a_crash: bool) -> Process {
        let (path, last_live) = (self.folder.path().join(CACHE), process.oracle.last_live);
        let left_behind = fs::read(&path);
        self.close(process).await;
        match left_behind {
            Ok(file) if is_a_crash => fs::write(path, file).unwrap(),
            _ => {}
        }
        pass(self.random.time(&[1, 600])).await;
        Process {
            cached: last_live.filter(|_| !is_a_crash),
            ..self.start()
        }
    }

    /// Once faults stop, and the waits that they earned are over, each change must arrive.
    async fn calm(&mut self, process: &mut Process) {
        self.trace(format_args!("calm"));
        self.service.end_storm();
        self.database.set_health(Health::Well);
        // An answer that was on its way may earn a wait too.
        pass(secs(1)).await;
        let settled = self.service.records().excused_until.max(Instant::now()) + SETTLING;
        while Instant::now() < settled {
            pass(self.random.time(&[300])).await;
            self.look(process).await;
        }
        for _ in 0..4 {
            self.service.change_flags();
            self.write_store();
            pass(PROMPTLY).await;
            if self.scenario.sources == SourceSetup::OnDemand {
                let refreshed = process.application.client.refresh(secs(30), HOUR).await;
                refreshed.expect("a healthy service was not heard");
                pass(secs(2)).await;
            }
            self.assert_current(process).await;
            pass(self.random.time(&[1, 400])).await;
        }
        self.totals.recoveries += 1;
    }

    async fn assert_current(&mut self, process: &mut Process) {
        let current = self.service.records().history.current();
        let is_a_file = self.scenario.sources == SourceSetup::FileAlone;
        let seen = self.look(process).await;
        let expected = if is_a_file { self.file_value } else { current };
        assert_eq!(
            seen.value,
            Some(expected),
            "updates have stopped: {:?}",
            seen.status
        );
        let environment = Some(self.service.records().environment);
        assert_eq!(seen.environment, environment.filter(|_| !is_a_file));
        if self.scenario.store.is_some() && !is_a_file {
            let stored = self.database.values().expect("the store is empty");
            assert_eq!(stored[0], Some(current), "the store is behind");
            oracle::assert_whole(stored, None);
        }
    }

    /// Reads flags, in one of the two ways, and has the oracle judge them.
    async fn look(&mut self, process: &mut Process) -> Observation {
        let Process {
            application,
            oracle,
            cached,
        } = process;
        let (asked, is_from_view) = (Instant::now(), self.random.percent(50));
        let seen = if is_from_view {
            let (values, seen) = application.read_all().await;
            let overridden = application.code_override.or(self.file_override);
            match self
                .scenario
                .store
                .is_some_and(|it| it.is_written_by_client)
                && seen.status.origin() == Some(&Origin::Store)
            {
                true => oracle::assert_whole(oracle::without_leftover(values), overridden),
                false => oracle::assert_whole(values, overridden),
            }
            application.check_listeners(values);
            seen
        } else {
            application.read_one().await
        };
        self.trace(format_args!(
            "view {is_from_view}: {:?}, {:?}",
            seen.value, seen.status
        ));
        self.totals.reads += 1;
        oracle.judge(&seen, &self.service.records());

        if seen.status.origin() == Some(&Origin::Cache) {
            let found = seen.value.map(|value| (seen.environment, value));
            assert!(found >= *cached, "the cache file is behind {cached:?}");
        }
        let store = &mut self.database;
        if seen.value.is_some_and(|value| value < 0)
            && self.scenario.sources != SourceSetup::FileAlone
        {
            oracle::assert_not_fresh(&seen.status, application.started);
            // Time for an earlier answer to run out, and for a call that hangs to be given up.
            let has_had_time = |since| since < application.started || since + secs(150) < asked;
            let is_outranked =
                self.scenario.store.is_some() && store.usable_since.is_some_and(has_had_time);
            assert!(
                !is_outranked,
                "a flag file is served in place of the store's flags"
            );
        }
        if let Some(stored) = store.values() {
            assert!(stored[0] > Some(0), "a flag file has reached the store");
            let before = std::mem::replace(&mut store.high_water, stored[0]);
            assert!(
                stored[0] >= before,
                "the store went from {before:?} back to {stored:?}"
            );
            oracle::assert_whole(oracle::without_leftover(stored), None);
        }
        seen
    }

    /// Where the client does not write the store, some other SDK does.
    fn write_store(&mut self) {
        if self
            .scenario
            .store
            .is_some_and(|store| !store.is_written_by_client)
        {
            self.database.fill(self.service.records().history.current());
        }
    }

    fn maybe_local_value(&mut self) -> Option<i64> {
        self.local_value -= 1;
        self.random.percent(50).then_some(self.local_value)
    }

    fn save_file(&mut self) {
        self.local_value -= 1;
        self.file_value = self.local_value;
        scenario::save(&self.folder.path().join(SHIPPED), &FLAGS, self.file_value);
    }

    async fn save_overrides(&mut self) {
        self.file_override = self.maybe_local_value();
        let keys = Vec::from_iter(self.file_override.map(|_| "overridden"));
        scenario::save(&self.folder.path().join(OVERRIDES), &keys, self.local_value);
        pass(secs(1)).await;
    }

    fn trace(&self, what: std::fmt::Arguments<'_>) {
        if self.is_traced {
            println!("{:.3?} {what}", self.epoch.instant.elapsed());
        }
    }
}

/// Lets time pass, and the client then do all that it will do at that moment.
async fn pass(time: Duration) {
    sleep(time).await;
    for _ in 0..8 {
        yield_now().await;
    }
}
