//! Seeded runs of writers that lag, go silent and crash, on a store that fails and loses things.
//! `FLAGKEEL_SEED=N` replays one, step by step.

use std::panic::catch_unwind;
use std::time::Duration;

use tokio::runtime::Builder;
use tokio::time::Instant;

use super::Health;
use super::memory_store::Tables;
use super::processes::{
    CACHE_TIME, Group, Process, ProcessOptions, ServiceState, has_gate, pass, salted, value_of,
};
use crate::model::ItemKind;
use crate::retry::Jitter;

const MAX_ITEM_BYTES: usize = 1000;

/// State `n` gives `n` for `limit`, and for `again` unless that is deleted. It is made anew, from
/// version 1, in every fourth. A denial moves between `gate` and its segment with each state, and
/// `large` is at times too large for DynamoDB.
fn service_state(state: i64) -> ServiceState {
    let mut service_state = ServiceState::with_limit(state as u64, state);
    for (id, item) in service_state.0.iter_mut().filter(|(id, _)| id.1 != "limit") {
        item["version"] = state.into();
        item["denies"] = ((state % 2 == 0) == (id.0 == ItemKind::Flag)).into();
    }
    let mut large = salted("large", state as u64, state);
    large["notes"] = "x"
        .repeat(usize::from(state % 5 == 0) * MAX_ITEM_BYTES)
        .into();
    let service_state = service_state.with("large", large);
    match state % 4 {
        0 => service_state,
        version => service_state.with(
            "again",
            salted(&(state / 4).to_string(), version as u64, state),
        ),
    }
}

struct Writing {
    process: Process,
    is_hearing: bool,
}

struct Reading {
    process: Process,
    last: Option<i64>,
}

struct Run {
    group: Group,
    random: Jitter,
    /// When each state began. The first is state 1.
    began: Vec<Instant>,
    writers: Vec<Writing>,
    readers: Vec<Reading>,
    replica: Tables,
    /// The highest state that the store has had since it last lost anything.
    high_water: Option<i64>,
    /// A stream can die unnoticed, and then nobody can know how old the flags are.
    has_silent_streams: bool,
    has_another_sdk: bool,
    has_losses: bool,
    has_skewed_clocks: bool,
    /// A writer of another environment, which has the same prefix by mistake.
    staging: Option<Process>,
    is_traced: bool,
}

impl Run {
    async fn new(seed: u64, is_traced: bool) -> Self {
        let mut random = Jitter::seeded(seed);
        let kinds = [
            Group::with_redis,
            Group::with_redis,
            Group::with_dynamodb,
            Group::new,
        ];
        let mut group = kinds[random.number() as usize % kinds.len()]();
        let is_dynamodb = group.store.max_item_bytes.is_some();
        group.store.max_item_bytes = is_dynamodb.then_some(MAX_ITEM_BYTES);
        let mut one_in = |sides| random.number().is_multiple_of(sides);
        group.store.is_not_atomic |= one_in(2);
        let mut run = Self {
            has_silent_streams: one_in(2),
            has_another_sdk: one_in(4),
            has_losses: one_in(2) && !is_dynamodb,
            has_skewed_clocks: one_in(2),
            staging: None,
            group,
            random,
            began: vec![Instant::now()],
            writers: Vec::new(),
            readers: Vec::new(),
            replica: Tables::default(),
            high_water: None,
            is_traced,
        };
        for _ in 0..3 {
            let (writer, reader) = (run.new_writer().await, run.new_reader().await);
            run.writers.push(writer);
            run.readers.push(reader);
        }
        run
    }

    fn state(&self) -> i64 {
        self.began.len() as i64
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.number() as usize % choices.len()]
    }

    /// It may be behind a relay that lags and does not say so.
    async fn new_writer(&mut self) -> Writing {
        let lag = self.pick(&[0, 0, 1, 3]) * i64::from(self.has_silent_streams);
        let options = ProcessOptions {
            skew: self.pick(&[-600, 0, 600]) * i64::from(self.has_skewed_clocks),
            key: self.pick(&["old-key", "new-key"]),
            environment: Some("production"),
        };
        let service_state = service_state((self.state() - lag).max(1));
        Writing {
            process: self.group.writer_with(options, &service_state).await,
            is_hearing: lag == 0,
        }
    }

    async fn new_reader(&mut self) -> Reading {
        let cache_time = self.pick(&[Duration::ZERO, Duration::from_secs(2), CACHE_TIME]);
        Reading {
            process: self.group.reader(cache_time).await,
            last: None,
        }
    }

    fn change_flags(&mut self) {
        self.began.push(Instant::now());
        let service_state = service_state(self.state());
        let hearing = self.writers.iter_mut().filter(|writer| writer.is_hearing);
        hearing.for_each(|writer| writer.process.hear_at_once(&service_state));
    }

    async fn do_something(&mut self) {
        let (action, who) = (self.random.number() % 100, self.pick(&[0, 1, 2]));
        let faults = [
            Health::Down,
            Health::Hanging,
            Health::Full,
            Health::FailsWholeReads,
            Health::Slow,
        ];
        let fault = self.pick(&faults);
        let health = self.pick(&[Health::Well, Health::Well, fault]);
        self.trace(format_args!("action {action} by {who}, {health:?}"));
        let now = service_state(self.state());
        match action {
            0..30 => self.change_flags(),
            30..38 => {
                let writer = &mut self.writers[who];
                if std::mem::take(&mut writer.is_hearing) && !self.has_silent_streams {
                    writer.process.lose_stream(Duration::ZERO);
                }
            }
            38..44 => self.writers[who].hear_again(&now, false).await,
            44..48 => self.writers[who].hear_again(&now, true).await,
            48..58 => self.writers[who].process.store.set_health(health),
            58..62 => self.readers[who].process.store.set_health(health),
            62..68 => self.writers[who] = self.new_writer().await,
            68..72 => self.readers[who] = self.new_reader().await,
            72..76 => self.replica = self.group.store.tables().clone(),
            76..84 if self.has_losses => self.lose_something(action),
            84..90 if self.has_another_sdk => self.group.store.tables().fill(now.foreign_texts()),
            90..92 if self.has_another_sdk => {
                let text = self.pick(&["null", "\\xff"]).to_owned();
                let odd = (ItemKind::Flag, "odd".to_owned());
                self.group.store.tables().items.insert(odd, text);
            }
            92..98 => self.move_to_a_replica(who).await,
            // A store that has lost its record no longer says whose it is.
            98 if !self.has_losses => {
                let (key, flags) = ("staging", ServiceState::with_limit(9999, -1));
                let options = ProcessOptions {
                    key,
                    environment: Some(key),
                    skew: 0,
                };
                self.staging = Some(self.group.writer_with(options, &flags).await);
            }
            _ => {}
        }
    }

    /// A writer's relay gives way to one that was cut off some states ago, and says so.
    async fn move_to_a_replica(&mut self, who: usize) {
        let state = (self.state() - self.pick(&[1, 2, 4])).max(1);
        // Two states may begin in one instant.
        let age =
            self.began[state as usize - 1].elapsed() + Duration::from_micros(1000 - state as u64);
        let writer = &mut self.writers[who];
        let before = writer.process.value("limit").await;
        writer
            .process
            .reconnect(&service_state(state), Some(age), age)
            .await;
        writer.is_hearing = false;
        let after = writer.process.value("limit").await;
        assert!(
            after >= before,
            "a writer went from {before:?} to {after:?}"
        );
    }

    fn lose_something(&mut self, action: u64) {
        let mut tables = self.group.store.tables();
        match action % 8 {
            0 | 1 => tables.evict(ItemKind::Segment),
            2 | 3 => tables.evict(ItemKind::Flag),
            4 => tables.is_initialized = false,
            5 => *tables = Tables::default(),
            _ => *tables = self.replica.clone(),
        }
        self.high_water = None;
    }

    async fn judge(&mut self) {
        let stored = self.group.stored("limit");
        self.trace(format_args!("{:?}", *self.group.store.tables()));
        assert!(
            stored >= self.high_water,
            "the store went back to {stored:?}"
        );
        self.high_water = stored;

        let who = self.pick(&[0, 1, 2]);
        let reader = &mut self.readers[who];
        let served = reader.process.find().await;
        let (value, stale_for) = (value_of(&served, "limit"), reader.process.stale_for());
        let last = std::mem::replace(&mut reader.last, value);
        self.trace(format_args!("reader {who}: {value:?}, {stale_for:?}"));
        let is_denied = served
            .contents
            .texts()
            .any(|it| it.json.replace(' ', "").contains(r#""denies":true"#));
        // Otherwise the store itself may have had neither denial.
        if has_gate(&served) && !self.has_losses && !self.group.store.is_not_atomic {
            assert!(is_denied, "a reader has a state that the store never had");
        }
        assert!(
            value.is_some() || last.is_none(),
            "a reader has lost a flag"
        );
        // A lagging source that declares no age passes for the latest, and what another SDK writes
        // has no date. So after a loss either may be taken for newer. So may a wrong clock's date.
        let has_wrong_dates = self.has_skewed_clocks && self.group.store.clock.is_none();
        let may_go_back =
            self.has_losses && (self.has_silent_streams || self.has_another_sdk || has_wrong_dates);
        assert!(
            value >= last || may_go_back,
            "a reader went from {last:?} to {value:?}"
        );
        let ended = value.and_then(|value| self.began.get(value as usize));
        let is_dated = served.provenance.heard().is_some();
        if let Some(ended) = ended.filter(|_| is_dated && !self.has_silent_streams) {
            let truth = ended.elapsed();
            // Without the store's clock, a record that is never seen to move has only its date.
            let margin = Duration::from_secs(if has_wrong_dates { 601 } else { 1 });
            assert!(stale_for + margin >= truth, "{stale_for:?} < {truth:?}");
        }
    }

    /// Once the faults stop, everyone has the present flags, and knows it.
    async fn calm(&mut self) {
        self.trace(format_args!("calm"));
        let now = service_state(self.state());
        for writer in &mut self.writers {
            writer.process.store.set_health(Health::Well);
            writer.hear_again(&now, false).await;
        }
        self.staging = None;
        let readers = self.readers.iter().map(|reader| &reader.process);
        readers.for_each(|reader| reader.store.set_health(Health::Well));
        // A call that hangs is given up after a minute.
        pass(130.0).await;
        self.trace(format_args!("{:?}", *self.group.store.tables()));
        let (limit, again) = (
            Some(self.state()),
            Some(self.state()).filter(|it| it % 4 != 0),
        );
        assert_eq!(self.group.stored("limit"), limit, "the store is behind");
        assert_eq!(self.group.stored("again"), again, "the store is behind");
        for Reading { process, .. } in &self.readers {
            assert_eq!(process.value("limit").await, limit, "a reader is behind");
            assert_eq!(process.value("again").await, again, "a reader is behind");
            assert!(process.has_gate().await && !process.is_failing());
            assert!(
                process.stale_for() < 4 * CACHE_TIME,
                "{:?}",
                process.stale_for()
            );
        }
    }

    fn trace(&self, what: std::fmt::Arguments<'_>) {
        if self.is_traced {
            let time = self.began[0].elapsed();
            println!("{time:.3?} state {}: {what}", self.state());
        }
    }
}

impl Writing {
    async fn hear_again(&mut self, service_state: &ServiceState, in_full: bool) {
        self.is_hearing = true;
        match in_full {
            true => self.process.hear_all(service_state).await,
            false => self.process.hear(service_state).await,
        }
    }
}

fn play(seed: u64, is_traced: bool) {
    let mut runtime = Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        let mut run = Run::new(seed, is_traced).await;
        for _ in 0..60 {
            run.do_something().await;
            pass(run.pick(&[0.0, 0.003, 0.3, 2.0, 7.0])).await;
            run.judge().await;
        }
        run.calm().await;
    });
}

fn play_seeds(seeds: u64) {
    if let Ok(seed) = std::env::var("FLAGKEEL_SEED") {
        return play(seed.parse().expect("FLAGKEEL_SEED is a number"), true);
    }
    let fails = |seed: &u64| catch_unwind(|| play(*seed, false)).is_err();
    let failed: Vec<_> = (0..seeds).filter(fails).collect();
    assert!(
        failed.is_empty(),
        "replay one of {failed:?} with FLAGKEEL_SEED"
    );
}

#[test]
fn a_shared_store_keeps_its_promises() {
    play_seeds(30);
}

#[test]
#[ignore = "takes minutes; run it with --release"]
fn five_thousand_runs() {
    play_seeds(5_000);
}
