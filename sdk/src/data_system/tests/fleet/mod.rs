//! A fleet of clients, each with its own real schedule, through faults that hit them all at once.

mod member;
mod picture;
mod service;

use std::fmt;
use std::time::Duration;

use self::service::{Scenario, Trouble};
use super::rig::secs;
use crate::data_system::{DataSystem, SourceList};
use crate::http::{Endpoints, UrlSetting};
use crate::retry::Jitter;
use crate::sources::{SharedParts, Streaming};

/// The default synchronizers, and then the fallback.
const ENDPOINTS: [&str; 4] = ["stream", "poll", "FDv1 stream", "FDv1 poll"];

const SCENARIOS: [Scenario; 7] = [
    Scenario::new("Total outage, refused", Trouble::Refused, 30),
    Scenario::new("Total outage, hanging", Trouble::Hanging, 30),
    Scenario::new("Total outage, stalled transfer", Trouble::Stalled, 30),
    Scenario::new("Stream-only outage", Trouble::StreamRefused, 30),
    Scenario::new("401 for an hour", Trouble::Unauthorized, 60),
    Scenario::new("429 with Retry-After: 60", Trouble::Throttled, 30),
    Scenario::new("FDv1 directive, TTL 5 min", Trouble::Directed, 30),
];

/// What a fleet did from the start of a fault.
struct Outcome {
    scenario: Scenario,
    clients: u32,
    /// For each second, the requests to each endpoint.
    requests: Vec<[u32; 4]>,
    /// For each client, sorted: the time from the fault's end until its flags were current.
    catch_ups: Vec<Duration>,
    /// The time from the fault's end until the last client was streaming again.
    last_return: Duration,
    /// The greatest age of any client's flags once it had reached polling.
    oldest_when_polling: Duration,
}

impl Outcome {
    fn of(scenario: Scenario, source_list: &SourceList, clients: u32) -> Self {
        let mut outcome = Self {
            scenario,
            clients,
            requests: Vec::new(),
            catch_ups: Vec::new(),
            last_return: Duration::ZERO,
            oldest_when_polling: Duration::ZERO,
        };
        (0..clients).for_each(|seed| member::live(source_list, seed.into(), &mut outcome));
        outcome.catch_ups.sort();
        outcome
    }

    fn count_request(&mut self, time: Duration, endpoint: usize) {
        let second = time.as_secs() as usize;
        self.requests
            .resize(self.requests.len().max(second + 1), [0; 4]);
        self.requests[second][endpoint] += 1;
    }

    /// The busiest second of each endpoint, after the first minute.
    fn peaks(&self) -> [u32; 4] {
        let later = &self.requests[60..];
        [0, 1, 2, 3].map(|endpoint| {
            later
                .iter()
                .map(|second| second[endpoint])
                .max()
                .unwrap_or(0)
        })
    }

    fn assert_bounds(&self) {
        println!("{self}");
        assert!(
            self.peaks().iter().all(|peak| peak * 10 <= self.clients),
            "in step: {self}"
        );
        if self.scenario.trouble == Trouble::StreamRefused {
            assert!(
                (secs(30)..=secs(60)).contains(&self.oldest_when_polling),
                "{self}"
            );
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let catch_up = |percent: usize| self.catch_ups[(self.catch_ups.len() - 1) * percent / 100];
        write!(f, "{}: peak requests/s", self.scenario.title)?;
        for (endpoint, peak) in ENDPOINTS.iter().zip(self.peaks()) {
            write!(f, " {endpoint} {peak},")?;
        }
        write!(
            f,
            " current after {:.0?} (median) to {:.0?}, all streaming after {:.0?}",
            catch_up(50),
            catch_up(100),
            self.last_return,
        )?;
        if self.scenario.trouble == Trouble::StreamRefused {
            write!(
                f,
                ", oldest flags when polling {:.1?}",
                self.oldest_when_polling
            )?;
        }
        Ok(())
    }
}

/// Without the initializers, since the fleet is streaming already. Nothing is ever sent.
fn source_list(mut settings: DataSystem) -> SourceList {
    settings.initializers = Some(Vec::new());
    let mut endpoints = Endpoints::default();
    endpoints.base = Some(UrlSetting::new("http://127.0.0.1:1"));
    let mut parts = SharedParts::new(
        endpoints,
        Default::default(),
        Default::default(),
        Jitter::seeded(0),
    );
    SourceList::new(settings, &mut parts).unwrap()
}

fn default_fleet(clients: u32) -> [Outcome; SCENARIOS.len()] {
    let source_list = source_list(DataSystem::default());
    SCENARIOS.map(|scenario| Outcome::of(scenario, &source_list, clients))
}

#[test]
fn a_small_fleet_stays_out_of_step() {
    default_fleet(1000).iter().for_each(Outcome::assert_bounds);
}

#[test]
fn timeouts_do_not_keep_a_fleet_with_one_source_in_step() {
    for trouble in [Trouble::Hanging, Trouble::Stalled] {
        let scenario = Scenario::new("Only a stream", trouble, 15);
        let only_a_stream = source_list(DataSystem::custom().synchronizer(Streaming::new()));
        Outcome::of(scenario, &only_a_stream, 2000).assert_bounds();
    }
}

#[test]
#[ignore = "takes a minute, and rewrites docs/fleet.svg; run it with --release"]
fn a_hundred_thousand_clients() {
    let outcomes = default_fleet(100_000);
    outcomes.iter().for_each(Outcome::assert_bounds);
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/fleet.svg");
    std::fs::write(path, picture::draw(&outcomes)).unwrap();
}
