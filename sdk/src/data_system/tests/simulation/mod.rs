//! Random sources against the real schedule and the real loop, with every step checked.
//!
//! A seed fixes the cast, the faults and the jitter. `FLAGKEEL_SEED=N` replays one, step by step.

mod checker;
mod record;
mod script;
mod world;

use std::panic::catch_unwind;
use std::thread;
use std::time::Duration;

use self::world::{Tally, World};
use super::rig::{Bare, Cast, FDV1, FIRST_POLL, Looped, POLL, STREAM, Subject};

const HOUR: Duration = Duration::from_secs(3600);

/// Storms, each followed by a calm in which the client must recover.
const STORMS: u32 = 4;

/// Threads, each with seeds of its own. A fixed number gives the same run on any machine.
const LANES: u32 = 4;

fn on_the_schedule(seed: u64, is_traced: bool) -> Tally {
    let cast = script::cast(seed);
    let mut bare = Bare::new(&cast, seed);
    let mut world = World::new(&cast, &mut bare, seed, is_traced);
    (0..STORMS).for_each(|_| world.storm_and_calm());
    world.tally()
}

fn on_the_loop(seed: u64, is_traced: bool) -> Tally {
    let cast = script::cast(seed);
    let mut looped = Looped::new(&cast, seed);
    let mut world = World::new(&cast, &mut looped, seed, is_traced);
    (0..seed % u64::from(STORMS)).for_each(|_| world.storm_and_calm());
    // So that the close comes at any moment of a storm, the start included.
    world.storm();
    let tally = world.tally();
    looped.close();
    tally
}

type Episode = fn(u64, bool) -> Tally;

fn simulate(episode: Episode, hours: u32) {
    if let Ok(seed) = std::env::var("FLAGKEEL_SEED") {
        episode(seed.parse().expect("FLAGKEEL_SEED is a number"), true);
        return;
    }
    let mut total = Tally::default();
    thread::scope(|scope| {
        let start = |lane| scope.spawn(move || run_lane(episode, lane, HOUR * hours / LANES));
        let lanes: Vec<_> = (0..LANES).map(start).collect();
        lanes
            .into_iter()
            .for_each(|lane| total.add(lane.join().unwrap()));
    });
    println!("{total}");
}

fn run_lane(episode: Episode, lane: u32, time: Duration) -> Tally {
    let mut total = Tally::default();
    let mut seed = u64::from(lane) << 32;
    while total.time < time {
        match catch_unwind(|| episode(seed, false)) {
            Ok(tally) => total.add(tally),
            Err(_) => panic!("replay this test with FLAGKEEL_SEED={seed}"),
        }
        seed += 1;
    }
    total
}

#[test]
fn the_schedule_keeps_its_promises() {
    simulate(on_the_schedule, 1000);
}

#[test]
fn the_loop_keeps_its_promises() {
    simulate(on_the_loop, 100);
}

#[test]
#[ignore = "takes minutes; run it with --release"]
fn a_million_hours() {
    simulate(on_the_schedule, 1_000_000);
}

#[test]
#[ignore = "takes a minute; run it with --release"]
fn ten_thousand_hours_of_the_loop() {
    simulate(on_the_loop, 10_000);
}

#[test]
fn memory_does_not_grow() {
    let cast = Cast::of(&[STREAM, POLL]).after(&[FIRST_POLL]).or(FDV1);
    let subjects: [&mut dyn Subject; 2] = [&mut Bare::new(&cast, 1), &mut Looped::new(&cast, 1)];
    for subject in subjects {
        let mut world = World::new(&cast, subject, 1, false);
        let mut storms = |count| (0..count).for_each(|_| world.storm_and_calm());
        storms(5);
        let growth = allocation_counter::measure(|| storms(60)).bytes_current;
        let steps = world.tally().steps;
        assert!(steps > 4000, "{steps} steps would not show a leak");
        assert!(
            growth < 4000,
            "the heap grew by {growth} bytes in {steps} steps"
        );
    }
}
