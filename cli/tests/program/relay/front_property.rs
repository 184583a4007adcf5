//! A stream's events, applied as SDKs apply them, give what a fresh poll gives.

use std::collections::BTreeSet;
use std::env;

use fastrand::Rng;
use sdk_test_harness::mock::{Data, MockService};
use serde_json::{Value, json};

use super::front_sdk::{Following, Sdk, for_segment, visible};
use super::running::environment;
use super::{CLIENT_ID, CREDENTIALS, MOBILE_KEY, Relay, wait_until};
use crate::support::Folder;

const FLAGS: [&str; 6] = ["a", "b", "c", "d", "e", "f"];
const SEGMENTS: [&str; 3] = ["s", "t", "u"];
const USERS: [&str; 3] = ["ann", "bob", "cy"];
const STEPS: usize = 60;

struct World {
    rng: Rng,
    mock: MockService,
    folder: Folder,
    relay: Relay,
    /// It rises with each barrier and each save of the overrides.
    count: u64,
}

impl World {
    fn start(seed: u64) -> Self {
        let data = Data::new().flag("saved", visible(0, json!({})));
        let (mock, folder) = (MockService::with_data(data), Folder::new());
        folder.save("overrides.json", "{}");
        let config = environment(&mock.url()) + CREDENTIALS + "overrides_file = 'overrides.json'";
        let relay = Relay::in_folder(&folder, &config).ready();
        mock.wait_for_streams(1);
        Self {
            rng: Rng::with_seed(seed),
            mock,
            folder,
            relay,
            count: 0,
        }
    }

    fn one_of<T: Copy, const N: usize>(&mut self, all: [T; N]) -> T {
        all[self.rng.usize(..N)]
    }

    fn flag(&mut self) -> Value {
        let mut flag = visible(self.rng.u8(..2), json!({"on": self.rng.u8(..6) > 0}));
        // Most edits leave most results as they are.
        for _ in 0..self.rng.u8(..4) {
            let shares = [0, 1].map(|it| json!({"variation": it, "weight": 50_000}));
            let (name, member) = match self.rng.u8(..11) {
                0..3 => ("rules", for_segment(self.one_of(SEGMENTS))["rules"].take()),
                3..6 => (
                    "prerequisites",
                    json!([{"key": self.one_of(FLAGS), "variation": 0}]),
                ),
                6 => (
                    "targets",
                    json!([{"values": [self.one_of(USERS)], "variation": 1}]),
                ),
                7 => (
                    "fallthrough",
                    json!({"rollout": {"kind": "experiment", "variations": shares}}),
                ),
                8 => ("trackEvents", json!(true)),
                _ => (
                    "clientSideAvailability",
                    json!({"usingEnvironmentId": self.rng.bool(), "usingMobileKey": self.rng.bool()}),
                ),
            };
            flag[name] = member;
        }
        flag
    }

    fn segment(&mut self) -> Value {
        let mut segment = json!({"included": [self.one_of(USERS)]});
        if self.rng.u8(..3) == 0 {
            segment["rules"] =
                json!([{"clauses": for_segment(self.one_of(SEGMENTS))["rules"][0]["clauses"]}]);
        }
        segment
    }

    fn edit(&mut self) {
        let (key, segment_key) = (self.one_of(FLAGS), self.one_of(SEGMENTS));
        let (mut flag, segment) = (self.flag(), self.segment());
        match self.rng.u8(..14) {
            0..6 => self.mock.upsert_flag(key, flag),
            6..10 => self.mock.upsert_segment(segment_key, segment),
            10 => self.mock.delete_flag(key),
            11 => self.mock.delete_segment(segment_key),
            _ => {
                flag["version"] = self.one_of([0_u64, 1, 500, 1 << 40]).into();
                self.mock.upsert_flag(key, flag);
                self.mock.push_full();
            }
        }
    }

    fn save_overrides(&mut self, sdk: Sdk) {
        self.count += 1;
        let mut overrides = json!({"flagValues": {"saved": self.count}});
        for _ in 0..self.rng.u8(..3) {
            overrides["flagValues"][self.one_of(FLAGS)] = self.rng.u8(..2).into();
        }
        if self.rng.bool() {
            overrides["segments"][self.one_of(SEGMENTS)] =
                json!({"included": [self.one_of(USERS)]});
        }
        self.folder.save("overrides.json", overrides.to_string());
        wait_until("the overrides", || {
            *sdk.poll(&self.relay).value("saved") == self.count
        });
    }

    /// The first change may come amid the events of earlier ones. The second comes after them all.
    fn barrier(&mut self, streams: &mut [(Sdk, Following)]) {
        for _ in 0..2 {
            self.count += 1;
            self.mock
                .upsert_flag("barrier", visible(self.count, json!({})));
            for (_, stream) in &mut *streams {
                stream.until("barrier", self.count);
            }
        }
    }

    /// Checks a poll against the service's flags, and against OFREP under the SDK key.
    fn check_poll(&self, sdk: Sdk, values: Vec<(&str, &Value)>) {
        let data = self.mock.data();
        let is_visible = |key: &&str| {
            let member = match sdk.credential {
                CLIENT_ID => "usingEnvironmentId",
                _ => "usingMobileKey",
            };
            (data.flag_json(key)).is_some_and(|it| it["clientSideAvailability"][member] != false)
        };
        let keys = FLAGS.into_iter().chain(["barrier", "saved"]);
        let shown = BTreeSet::from_iter(values.iter().map(|(key, _)| *key));
        assert_eq!(shown, keys.filter(is_visible).collect(), "{sdk:?}");
        let context = json!({"context": {"targetingKey": sdk.user}}).to_string();
        let all = self.relay.post("/ofrep/v1/evaluate/flags", context).json();
        for (key, value) in values {
            let mut all = all["flags"].as_array().unwrap().iter();
            assert_eq!(
                *value,
                all.find(|it| it["key"] == key).unwrap()["value"],
                "{key} {sdk:?}"
            );
        }
    }
}

fn run(seed: u64) {
    println!("seed {seed}");
    let mut world = World::start(seed);
    let sdks = (0..8).map(|n| Sdk {
        credential: [CLIENT_ID, MOBILE_KEY][n % 2],
        is_fdv2: n & 2 > 0,
        with_reasons: n & 4 > 0,
        user: USERS[n % USERS.len()],
    });
    let mut streams = Vec::from_iter(sdks.map(|sdk| (sdk, sdk.stream(&world.relay))));
    for step in 0..STEPS {
        let edits = world.one_of([1, 1, 1, 2, 12]);
        (0..edits).for_each(|_| world.edit());
        let (sdk, stream) = &mut streams[world.rng.usize(..8)];
        match world.rng.u8(..12) {
            0 => world.save_overrides(*sdk),
            1 => *stream = sdk.stream(&world.relay),
            _ => {}
        }
        world.barrier(&mut streams);
        for (n, (sdk, Following { held, .. })) in streams.iter().enumerate() {
            let (poll, place) = (
                sdk.poll(&world.relay),
                format!("seed {seed}, step {step}, {sdk:?}"),
            );
            assert_eq!(held.comparable(), poll.comparable(), "{place}");
            assert_eq!(
                (&held.state, held.puts, held.repeats),
                (&poll.state, 1, 0),
                "{place}"
            );
            if n == step % streams.len() {
                let values = poll.results.iter().map(|(key, it)| (&**key, &it["value"]));
                world.check_poll(*sdk, values.collect());
            }
        }
    }
}

/// `FLAGKEEL_SEEDS` asks for more seeds.
#[test]
fn a_streams_events_always_give_what_a_poll_gives() {
    let seeds = env::var("FLAGKEEL_SEEDS")
        .ok()
        .and_then(|it| it.parse().ok());
    (0..seeds.unwrap_or(3)).for_each(run);
}
