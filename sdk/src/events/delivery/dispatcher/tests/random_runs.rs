//! Random traffic, failures and changes of key. `DeliveryRig` and `ModelService` check that nothing
//! arrives twice or in the wrong environment, that the server's waits are kept, and that whatever
//! does not arrive is counted as dropped.

use std::time::Duration;

use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::model_service::{POISON, ServiceState, environment_of};
use super::rig::{DeliveryRig, secs};
use crate::events::delivery::dispatcher::DeliveryInput;

const SEEDS: u64 = 60;
const MOVES: u64 = 120;
const STATES: [ServiceState; 12] = [
    ServiceState::Well,
    ServiceState::Well,
    ServiceState::Status(401),
    ServiceState::Status(429),
    ServiceState::Status(500),
    ServiceState::Status(503),
    ServiceState::RetryAfter(2),
    ServiceState::RetryAfter(200),
    ServiceState::Flaky(0.5),
    ServiceState::LosesAnswers,
    ServiceState::Hangs,
    ServiceState::RateLimited,
];

struct RandomRun {
    rig: DeliveryRig,
    random: Xoshiro256PlusPlus,
    capacity: usize,
    /// Whether there are bad events, and revoked keys of other environments.
    is_lossy: bool,
    evaluations: u64,
    /// How many times the application did something that may lead to a request.
    nudges: u64,
}

impl RandomRun {
    fn new(seed: u64) -> Self {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let capacity = *[5, 40, 10_000].choose(&mut random).unwrap();
        let mut rig = DeliveryRig::new(seed, capacity);
        let limits = [None, None, Some((600, 400)), Some((600, 413))];
        rig.service.limit = *limits.choose(&mut random).unwrap();
        rig.service.poison_status = *[400, 403, 413, 500].choose(&mut random).unwrap();
        rig.learn_environment();
        Self {
            is_lossy: random.random(),
            rig,
            random,
            capacity,
            evaluations: 0,
            nudges: 0,
        }
    }

    fn make_a_move(&mut self, number: u64) {
        let Self { rig, random, .. } = self;
        self.nudges += 1;
        match random.random_range(0..20) {
            0..6 => {
                let evaluations = random.random_range(0..3);
                rig.record(
                    &format!("f{}", number % 7),
                    random.random_range(0..12),
                    evaluations,
                );
                self.evaluations += evaluations;
            }
            6 if self.is_lossy => rig.record(POISON, random.random_range(0..2), 1),
            7 | 8 => rig.flush(),
            9 => rig.tell(DeliveryInput::RetryNow),
            10 | 11 => rig.service.state = *STATES.choose(random).unwrap(),
            12 => self.change_key(number),
            _ => {
                self.nudges -= 1;
                let longest = *[100, 5000, 120_000].choose(random).unwrap();
                rig.pass(Duration::from_millis(random.random_range(0..longest)));
            }
        }
    }

    fn change_key(&mut self, number: u64) {
        let Self { rig, random, .. } = self;
        let old_key = rig.key.load().expose().to_owned();
        let environment = if self.is_lossy {
            ["live", "test"].choose(random).unwrap()
        } else {
            environment_of(&old_key)
        };
        rig.change_key(&format!("{environment}/{number}"));
        rig.key.load().set_accepted();
        if random.random() {
            rig.service.revoked_keys.insert(old_key);
        }
        rig.pass(Duration::from_millis(random.random_range(0..500)));
        if !self.is_lossy || random.random() {
            rig.learn_environment();
        }
    }

    fn play(&mut self) {
        let began = self.rig.now;
        for number in 0..MOVES {
            self.make_a_move(number);
            let held = self.rig.progress().held_events;
            // Kept, in flight, and set aside by a change of key.
            assert!(held <= 3 * self.capacity, "{held} events are held");
        }
        // Each split takes a request and adds a part; the rest follow waits of half a second or more.
        let seconds = (self.rig.now - began).as_secs();
        let most = self.rig.recorded + self.nudges + seconds / 2;
        assert!(self.rig.requests <= most, "{} requests", self.rig.requests);
        assert!(self.rig.notices <= self.nudges + seconds / 30);
    }
}

fn for_each_seed(check: impl Fn(RandomRun)) {
    for seed in 0..SEEDS {
        // Shown if the test fails.
        println!("seed {seed}");
        let mut run = RandomRun::new(seed);
        run.play();
        check(run);
    }
}

#[test]
fn closing_in_any_state_ends_in_time_and_accounts_for_everything() {
    for_each_seed(|mut run| run.rig.close());
}

#[test]
fn once_the_service_is_well_all_that_had_room_arrives() {
    for_each_seed(|mut run| {
        let rig = &mut run.rig;
        rig.service.state = ServiceState::Well;
        rig.flush();
        rig.pass(secs(4000));
        if !run.is_lossy {
            assert!(rig.is_flushed());
            assert_eq!(rig.service.evaluations, run.evaluations);
            assert!(run.capacity < 10_000 || rig.dropped() == 0);
        }
        rig.close();
    });
}

#[test]
fn a_seed_replays_its_run() {
    let [first, second] = [(); 2].map(|()| {
        let mut run = RandomRun::new(7);
        run.play();
        (run.rig.requests, run.rig.dropped(), run.rig.service.events)
    });
    assert!(first.0 > 0);
    assert_eq!(first, second);
}
