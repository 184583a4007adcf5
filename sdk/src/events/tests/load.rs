use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Barrier;
use std::thread;

use allocation_counter::measure;
use serde_json::{Value, json};

use crate::events::Summary;
use crate::test_support::{Rig, flag, needing, user};

#[test]
fn counts_are_exact_while_threads_read_and_flags_change_and_flushes_run() {
    const THREADS: u64 = 4;
    /// Each thread reads until it has raced with this many updates and flushes.
    const VERSIONS: usize = 200;
    let version = |version: u64| flag(json!({"version": version, "variations": [version]}));
    let rig = Rig::new(json!({"flags": {"f": version(1)}}));
    let read_many = || {
        let who = user("a");
        let mut served = BTreeMap::new();
        while served.len() < VERSIONS {
            *served.entry(rig.read("f", &who, 0_u64)).or_insert(0_u64) += 1;
        }
        served
    };

    let mut summary = Summary::default();
    let mut served = BTreeMap::new();
    thread::scope(|scope| {
        let readers: Vec<_> = (0..THREADS).map(|_| scope.spawn(read_many)).collect();
        for next in (2..).take_while(|_| !readers.iter().all(|reader| reader.is_finished())) {
            rig.put_flag("f", version(next));
            summary.merge(rig.recorder.drain().summary);
            thread::yield_now();
        }
        for (value, count) in readers
            .into_iter()
            .flat_map(|reader| reader.join().unwrap())
        {
            *served.entry(value).or_insert(0) += count;
        }
    });
    summary.merge(rig.recorder.drain().summary);

    let counters = served.iter().map(
        |(value, count)| json!({"version": value, "variation": 0, "value": value, "count": count}),
    );
    let reads: u64 = served.values().sum();
    assert_eq!(
        json!(summary)["features"]["f"]["counters"],
        json!(counters.collect::<Vec<_>>())
    );
    assert_eq!(summary.evaluations(), reads);
    assert_eq!(
        (rig.recorder.deduplicated(), rig.recorder.dropped()),
        (reads - 1, 0)
    );
}

#[test]
fn endless_contexts_and_unknown_keys_stay_bounded() {
    const CALLS: u64 = 50_000;
    let rig = Rig::new(json!({}));
    let read_all = |keys: Range<u64>| {
        for key in keys.map(|n| n.to_string()) {
            rig.read(&key, &user(&key), false);
        }
    };
    let filling = measure(|| read_all(0..CALLS / 2));
    assert!(filling.bytes_max < 16 << 20, "{filling:?}");
    assert_eq!(measure(|| read_all(CALLS / 2..CALLS)).bytes_current, 0);
    let drained = rig.recorder.drain();
    assert_eq!(
        (drained.events.len(), drained.summary.flag_count()),
        (10_000, 10_000)
    );
    assert_eq!(rig.recorder.dropped(), 2 * (CALLS - 10_000));
}

#[test]
fn many_threads_that_read_many_flags_stay_within_the_budget_and_count_exactly() {
    let (peak, after_flushes) = bytes_for_counting(64);
    assert!((20 << 20..34 << 20).contains(&peak), "{peak}");
    assert!(after_flushes[0] < 2 << 20, "{after_flushes:?}");

    // Within the budget, some tables stay until a flush finds them unused.
    let (peak, [first, second]) = bytes_for_counting(16);
    assert!(peak > 16 << 20, "{peak}");
    assert!(
        (8 << 20..14 << 20).contains(&first) && second < 2 << 20,
        "{first} {second}"
    );
}

/// The bytes held once this many threads have read 2,000 flags each, and after each of two flushes.
fn bytes_for_counting(threads: usize) -> (i64, [i64; 2]) {
    let keys: Vec<_> = (0..2000).map(|n| n.to_string()).collect();
    let flags = Value::from_iter(keys.iter().map(|key| (key.as_str(), needing(&[]))));
    let (rig, who) = (Rig::new(json!({"flags": flags})), user("a"));
    let all_alive = Barrier::new(threads);
    let read_all = || {
        keys.iter()
            .for_each(|key| assert!(rig.read(key, &who, false)))
    };
    let reader = || {
        let first = measure(read_all);
        all_alive.wait();
        first.bytes_current
    };
    let peak: i64 = thread::scope(|scope| {
        let readers: Vec<_> = (0..threads).map(|_| scope.spawn(reader)).collect();
        readers
            .into_iter()
            .map(|reader| reader.join().unwrap())
            .sum()
    });
    let (mut held, mut evaluations) = (peak, 0);
    let after_flushes = [(); 2].map(|()| {
        held += measure(|| evaluations += rig.recorder.drain().summary.evaluations()).bytes_current;
        held
    });
    assert_eq!(evaluations, (threads * keys.len()) as u64);
    (peak, after_flushes)
}

#[test]
fn the_limit_on_unknown_keys_is_for_all_threads_together() {
    let rig = Rig::new(json!({}));
    let all_alive = Barrier::new(3);
    thread::scope(|scope| {
        for thread in 0..3 {
            let (rig, all_alive, who) = (&rig, &all_alive, user("a"));
            scope.spawn(move || {
                (0..4000).for_each(|n| assert!(rig.read(&format!("{thread}-{n}"), &who, true)));
                all_alive.wait();
            });
        }
    });
    assert_eq!(rig.recorder.dropped(), 2000);
    assert_eq!(rig.recorder.drain().summary.evaluations(), 10_000);
}

#[test]
fn threads_that_have_ended_leave_their_counts_and_their_shards_to_the_next() {
    let rig = Rig::new(json!({"flags": {"f": needing(&[])}}));
    let who = user("a");
    let read_on_a_new_thread = || {
        let read = || measure(|| assert!(rig.read("f", &who, false)));
        thread::scope(|scope| scope.spawn(read).join().unwrap())
    };
    // A new shard allocates its table. Other tests' threads decide how many shards there are.
    let new_shards = (0..1000)
        .filter(|_| read_on_a_new_thread().count_total > 0)
        .count();
    assert!(new_shards < 500, "{new_shards}");
    assert_eq!(rig.recorder.drain().summary.evaluations(), 1000);
}
