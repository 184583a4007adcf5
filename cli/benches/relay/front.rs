//! Browsers' streams: 10,000 of them, each with its own context, and 350 flags that they see.

use std::fs;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use futures_util::future::join_all;
use sdk_test_harness::mock::MockService;
use serde_json::json;
use tokio::time::sleep;

use crate::load::{Caller, KEY, request, request_with};
use crate::measures::{ROUNDS, connect, show_times, take_turns, time};
use crate::servers::{Server, environment, events_in, service};
use crate::workload::{COUNTRIES, flag, flags};

const CLIENT_ID: &str = "5f8a1c2e9b3d4e6f7a8b9c0d";
const STREAMS: usize = 10_000;
/// The streams are in so many cohorts.
const COHORTS: usize = 100;
const POLLERS: usize = 50;
/// Long enough for the relay to finish with a change that nobody is told of.
const SETTLE: Duration = Duration::from_millis(50);

struct Protocol {
    name: &'static str,
    stream: &'static str,
    poll: &'static str,
    /// It stands near the end of each transfer.
    mark: &'static [u8],
}

const PROTOCOLS: [Protocol; 2] = [
    Protocol {
        name: "FDv1",
        stream: "/eval/ID",
        poll: "/sdk/evalx/ID/contexts",
        mark: b"flagVersion",
    },
    Protocol {
        name: "FDv2",
        stream: "/sdk/stream/eval",
        poll: "/sdk/poll/eval",
        mark: b"payload-transferred",
    },
];

struct Bench {
    mock: MockService,
    relay: Server,
    protocol: &'static Protocol,
    /// The first cohort's value, and everyone else's.
    values: [usize; 2],
}

fn request_of(route: &str, user: usize) -> Vec<u8> {
    let context = json!({
        "kind": "user", "key": format!("user-{user:010}"), "cohort": user % COHORTS, "plan": "pro",
        "country": COUNTRIES[user % COUNTRIES.len()], "email": format!("user{user}@shop{}.example", user % 5),
    });
    let context = BASE64_URL_SAFE_NO_PAD.encode(context.to_string());
    let target = format!("GET {}/{context}", route.replace("ID", CLIENT_ID));
    request_with(CLIENT_ID, &target, "", b"")
}

impl Bench {
    fn start(protocol: &'static Protocol) -> Self {
        let mock = service(flags(349));
        let limits = format!("limits.public_connections = {}\n", STREAMS * 3 / 2);
        let config = limits + &environment("default", KEY, &mock);
        let relay = Server::relay(&format!("{config}client_id = '{CLIENT_ID}'"));
        mock.wait_for_streams(1);
        let mut bench = Self {
            mock,
            relay,
            protocol,
            values: [0; 2],
        };
        bench.change([0, 0]);
        bench
    }

    /// Adds to the values. The flag tries three rules and then a rollout, for nearly everyone.
    fn change(&mut self, [first, others]: [usize; 2]) {
        self.values = [self.values[0] + first, self.values[1] + others];
        let ([first, others], mut flag) = (self.values, flag(17));
        flag["variations"] = json!([others, others + 1000, first]);
        let clause = json!({"attribute": "cohort", "op": "in", "values": [0]});
        let rule = json!({"id": "first-cohort", "variation": 2, "clauses": [clause]});
        flag["rules"].as_array_mut().unwrap().insert(0, rule);
        self.mock.upsert_flag("changing", flag);
    }

    async fn open(&self, user: usize, keep: impl FnMut(&[u8])) -> Caller {
        let mut stream = Caller::connect(self.relay.address).await;
        stream.send(&request_of(self.protocol.stream, user)).await;
        stream.read_events(self.protocol.mark, keep).await;
        stream
    }

    async fn open_all(&self) -> Vec<Caller> {
        let mut streams = Vec::new();
        for first in (0..STREAMS).step_by(500) {
            let users = first..first + 500;
            streams.extend(join_all(users.map(|user| self.open(user, |_| ()))).await);
        }
        streams
    }

    async fn evaluations(&self) -> u64 {
        let (mut caller, mut text) = (Caller::connect(self.relay.address).await, Vec::new());
        caller.send(&request("GET", "/metrics", "")).await;
        caller.read_answer(|piece| text.extend(piece)).await;
        let text = String::from_utf8(text).unwrap();
        let name = "flagkeel_relay_stream_evaluations_total{";
        let line = text.lines().find(|line| line.starts_with(name)).unwrap();
        line.rsplit(' ').next().unwrap().parse().unwrap()
    }

    /// One for each stream, over connections that stay open.
    async fn polls(&self) {
        let poll = async |first| {
            let mut caller = Caller::connect(self.relay.address).await;
            for user in (first..STREAMS).step_by(POLLERS) {
                caller.send(&request_of(self.protocol.poll, user)).await;
                caller.read_answer(|_| ()).await;
            }
        };
        join_all((0..POLLERS).map(poll)).await;
    }

    async fn read_each(&self, streams: impl Iterator<Item = &Caller>) {
        for stream in streams {
            stream.read_events(self.protocol.mark, |_| ()).await;
        }
    }

    async fn change_for_few(&mut self, streams: &[Caller]) {
        let (mut others_told, name) = (0, self.protocol.name);
        let times = take_turns(async |side| {
            if side == 1 {
                return time(&self.relay, self.polls()).await.0;
            }
            let before = self.relay.cpu_time();
            self.change([1, 0]);
            self.read_each(streams.iter().step_by(COHORTS)).await;
            sleep(SETTLE).await;
            let used = self.relay.cpu_time().saturating_sub(before);
            others_told += streams.iter().filter(|it| it.has_events()).count();
            [used.as_secs_f64(); 2]
        });
        let [_, [change, polls]] = times.await.map(|it| it.map(|seconds| seconds * 1e3));
        println!(
            "| {name}: processor time for a change that alters 1% of 10,000 streams, and {others_told} others are told | {change:.1} ms | {polls:.1} ms for 10,000 polls | 1/{:.0} |",
            polls / change
        );
    }

    async fn hidden_change(&self, streams: &[Caller]) {
        let before = self.evaluations().await;
        for round in 0..ROUNDS {
            self.mock.set_value("hidden", round);
            let segment = json!({"included": [format!("user-{round:010}")]});
            self.mock.upsert_segment("unused", segment);
            sleep(SETTLE).await;
        }
        let evaluations = self.evaluations().await - before;
        let told = streams.iter().filter(|it| it.has_events()).count();
        println!(
            "| {}: changes that no visible flag depends on | {evaluations} evaluations, {told} streams told | | |",
            self.protocol.name
        );
    }

    /// How long a server-side stream waits for a change, while browsers are told of another.
    async fn server_side_delay(&mut self, streams: &[Caller]) {
        let (witness, mut count) = (connect(&self.relay, 1).await.remove(0), 0);
        let times = take_turns(async |side| {
            if side == 0 {
                self.change([1, 1]);
                witness.read_transfer(|_| ()).await;
            }
            sleep(SETTLE / 5).await;
            count += 1;
            let began = Instant::now();
            self.mock.set_value("hidden", count);
            witness.read_transfer(|_| ()).await;
            let waited = began.elapsed().as_secs_f64() * 1e3;
            self.read_each(streams.iter().filter(|_| side == 0)).await;
            [waited; 2]
        });
        let [[busy, idle], _] = times.await;
        println!(
            "| {}: a change reaches a server-side stream while 10,000 are told of another | {busy:.1} ms | {idle:.1} ms when idle | {:+.1} ms |",
            self.protocol.name,
            busy - idle
        );
    }

    async fn change_for_all(&mut self) {
        let (mut transfer, mut update) = (Vec::new(), Vec::new());
        let (stream, mark) = (
            self.open(1, |it| transfer.extend(it)).await,
            self.protocol.mark,
        );
        self.change([1, 1]);
        stream.read_events(mark, |it| update.extend(it)).await;
        let folder = tempfile::tempdir().unwrap();
        for (name, bytes) in [
            ("transfer", &transfer),
            ("update", &update),
            ("evaluation", &vec![]),
        ] {
            fs::write(folder.path().join(name), events_in(bytes)).unwrap();
        }
        let floor = Server::floor(folder.path());
        let times = take_turns(async |side| {
            let mut streams = Vec::new();
            match side {
                0 => streams = self.open_all().await,
                _ => {
                    for _ in 0..STREAMS {
                        streams.push(Caller::open_stream(floor.address).await);
                        self.read_each(streams.last().into_iter()).await;
                    }
                }
            }
            // The first also pays for what is left of the connecting.
            let mut times = [0.0; 2];
            for _ in 0..2 {
                let cpu_time = |it: &Self| [&it.relay, &floor][side].cpu_time();
                let mut caller = Caller::connect(floor.address).await;
                let (used, began) = (cpu_time(self), Instant::now());
                match side {
                    0 => self.change([1, 1]),
                    _ => caller.send(&request("POST", "/update", "")).await,
                }
                self.read_each(streams.iter()).await;
                let spans = [began.elapsed(), cpu_time(self).saturating_sub(used)];
                times = spans.map(|it| it.as_secs_f64());
            }
            times
        });
        let times = times.await;
        let name = self.protocol.name;
        show_times(
            &format!("{name}: a change alters all of 10,000 streams"),
            times,
        );
    }
}

pub(crate) async fn changes() {
    for protocol in &PROTOCOLS {
        let mut bench = Bench::start(protocol);
        sleep(SETTLE).await;
        let streams = bench.open_all().await;
        bench.change_for_few(&streams).await;
        bench.hidden_change(&streams).await;
        bench.server_side_delay(&streams).await;
        drop(streams);
        bench.change_for_all().await;
    }
}

pub(crate) async fn memory() {
    const LOT: usize = STREAMS / 2;
    let mut each = [0.0; 2];
    for (side, each) in each.iter_mut().enumerate() {
        let (bench, mut streams) = (Bench::start(&PROTOCOLS[0]), Vec::new());
        // The first lot uses up memory that the relay had already freed.
        for _ in 0..2 {
            let before = bench.relay.resident_kib();
            for _ in 0..LOT {
                match side {
                    0 => streams.push(bench.open(streams.len(), |_| ()).await),
                    _ => streams.extend(connect(&bench.relay, 1).await),
                }
            }
            *each = (bench.relay.resident_kib() - before) / LOT as f64;
        }
    }
    let [browser, server] = each;
    println!(
        "| Memory of one browser's stream | {browser:.1} KiB | {server:.1} KiB for a server's | {:+.1} KiB |",
        browser - server
    );
}
