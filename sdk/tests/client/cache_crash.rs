//! The cache file, when its process is killed.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};
use std::time::Duration;
use std::{env, thread};

use flagkeel::sources::Streaming;
use flagkeel::{Client, DataSystem, Events};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use sdk_test_harness::mock::{Changes, Data, MockService};
use tempfile::TempDir;

use crate::cache::from_cache_alone;
use crate::child::{Process, command_for, current_test, is_child};
use crate::support::{KEY, PATIENCE, number, ready};

const KILLS: usize = 200;
/// Processes at a time, all on one file.
const SHARERS: usize = 4;

fn be_the_victim() {
    let (url, path) = (
        env::var("VICTIM_URL").unwrap(),
        env::var("VICTIM_CACHE").unwrap(),
    );
    let sources = DataSystem::custom().synchronizer(Streaming::new());
    let _client = ready(
        Client::builder(KEY)
            .base_url(url)
            .data_system(sources)
            .events(Events::off())
            .cache_file(path),
    );
    println!("\nready");
    thread::sleep(PATIENCE);
}

#[test]
fn a_killed_process_always_leaves_a_whole_cache_that_it_really_held() {
    if is_child() {
        return be_the_victim();
    }
    let test = &current_test();
    // The padding makes a write last long enough for kills to land in it.
    let padded = (0..300).fold(Data::new(), |data, n| {
        data.value(&format!("pad-{n}"), "x".repeat(1000))
    });
    let mock = MockService::builder()
        .data(padded.value("first", 0).value("second", 0))
        .record_limit(0)
        .start();
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("flags.cache");
    ready(crate::support::builder(&mock).cache_file(&path))
        .close_blocking()
        .unwrap();
    let (latest, is_over) = (AtomicI64::new(0), AtomicBool::new(false));

    let seen = thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(SeqCst) {
                let value = latest.fetch_add(1, SeqCst) + 1;
                mock.apply(Changes::new().value("first", value).value("second", value));
                thread::sleep(Duration::from_millis(10));
            }
        });
        let (mock, path, latest) = (&mock, &path, &latest);
        let sharers: Vec<_> = (0..SHARERS)
            .map(|seed| scope.spawn(move || kill_repeatedly(test, mock, path, latest, seed)))
            .collect();
        let seen: Vec<_> = sharers.into_iter().map(|sharer| sharer.join()).collect();
        is_over.store(true, SeqCst);
        seen
    });
    let mut seen: Vec<i64> = seen.into_iter().flat_map(Result::unwrap).collect();
    assert_eq!(seen.len(), KILLS);
    seen.dedup();
    assert!(
        seen.len() > KILLS / 10,
        "the victims hardly wrote: {seen:?}"
    );
}

/// Gives the value in the cache after each kill.
fn kill_repeatedly(
    test: &str,
    mock: &MockService,
    path: &Path,
    latest: &AtomicI64,
    seed: usize,
) -> Vec<i64> {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed as u64);
    let kill_once = |_| {
        let mut command = command_for(test);
        command
            .env("VICTIM_URL", mock.url())
            .env("VICTIM_CACHE", path)
            .stdout(Stdio::piped());
        let mut victim = Process(command.spawn().unwrap());
        let mut lines = BufReader::new(victim.0.stdout.take().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap() == "ready"));
        // The first write begins about now, and the second a quarter of a second later.
        thread::sleep(Duration::from_millis(
            random.random_range(0..=1) * 270 + random.random_range(0..60),
        ));
        drop(victim);

        let restarted = from_cache_alone(KEY, path);
        assert_eq!(restarted.status().last_error(), None);
        let value = number(&restarted, "first");
        assert_eq!(number(&restarted, "second"), value);
        assert!((0..=latest.load(SeqCst)).contains(&value));
        assert_eq!(
            restarted
                .variation("pad-299", &crate::support::user(), String::new())
                .len(),
            1000
        );
        value
    };
    (0..KILLS / SHARERS).map(kill_once).collect()
}
