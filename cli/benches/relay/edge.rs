//! All flags for one context, beside Unleash Edge, with `wrk` as the load.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;

use sdk_test_harness::mock::Data;
use serde_json::{Value, json};

use crate::load::{KEY, request_with};
use crate::measures::ROUNDS;
use crate::servers::{Server, environment, service};
use crate::workload::{COUNTRIES, key};

const FLAGS: usize = 350;
const USERS: usize = 500;
const EDGE_TOKEN: &str = "*:development.benchmark";

/// A server, and how it is asked for a user's flags.
struct Side {
    server: Server,
    path: &'static str,
    key: &'static str,
    body: fn(user: String, country: &str) -> Value,
}

pub(crate) fn compare(edge: &Path) {
    let (folder, keys) = (tempfile::tempdir().unwrap(), (0..FLAGS).map(key));
    let mock = service(
        keys.clone()
            .fold(Data::new(), |data, key| data.flag(&key, our_flag())),
    );
    let relay = Side {
        server: Server::relay(&environment("default", KEY, &mock)),
        path: "/ofrep/v1/evaluate/flags",
        key: KEY,
        body: |user, country| json!({"context": {"targetingKey": user, "country": country}}),
    };
    mock.wait_for_streams(1);
    let features = folder.path().join("features.json");
    let all = json!({"version": 2, "features": Vec::from_iter(keys.map(their_flag))});
    fs::write(&features, all.to_string()).unwrap();
    let edge = Side {
        server: start_edge(edge, &features),
        path: "/api/frontend/all",
        key: EDGE_TOKEN,
        body: |user, country| json!({"userId": user, "properties": {"country": country}}),
    };

    let shares = [
        relay.share_on("flags", "value"),
        edge.share_on("toggles", "enabled"),
    ];
    assert!((shares[0] - shares[1]).abs() < 0.05, "{shares:?} are on");
    let round = |_| [&relay, &edge].map(|side| side.rate(folder.path()));
    let mut rounds = Vec::from_iter((0..ROUNDS).map(round));
    rounds.sort_by(|[a, b], [c, d]| (a / b).total_cmp(&(c / d)));
    let [ours, theirs] = rounds[ROUNDS / 2];
    let [least, most] = [rounds[0], rounds[ROUNDS - 1]].map(|[ours, theirs]| ours / theirs);
    println!(
        "Answers each second: relay {ours:.0}, Edge {theirs:.0}. {:.1} times, from {least:.1} to {most:.1}",
        ours / theirs
    );
}

impl Side {
    fn bodies(&self) -> impl Iterator<Item = String> {
        let country = |n: usize| COUNTRIES[n % COUNTRIES.len()];
        (0..USERS).map(move |n| (self.body)(format!("user-{n:010}"), country(n)).to_string())
    }

    /// The two hash differently, so they agree only in how many flags are on.
    fn share_on(&self, list: &str, value: &str) -> f64 {
        let count_on = |body: String| {
            let headers = "Content-Type: application/json\r\nConnection: close\r\n";
            let request = request_with(
                self.key,
                &format!("POST {}", self.path),
                headers,
                body.as_bytes(),
            );
            let (mut socket, mut answer) = (
                TcpStream::connect(self.server.address).unwrap(),
                String::new(),
            );
            socket.write_all(&request).unwrap();
            socket.read_to_string(&mut answer).unwrap();
            let json: Value = answer.split_once("\r\n\r\n").unwrap().1.parse().unwrap();
            let results = json[list].as_array().expect(&answer);
            assert_eq!(results.len(), FLAGS);
            results.iter().filter(|it| it[value] == true).count()
        };
        self.bodies().map(count_on).sum::<usize>() as f64 / (USERS * FLAGS) as f64
    }

    /// Answers each second, with the users taking turns.
    fn rate(&self, folder: &Path) -> f64 {
        let bodies = String::from_iter(self.bodies().map(|body| format!("'{body}',")));
        let script = folder.join("requests.lua");
        let turns = "request = function() n = n % #all + 1; return wrk.format('POST', nil, nil, all[n]) end";
        fs::write(&script, format!("all, n = {{{bodies}}}, 0\n{turns}")).unwrap();
        let output = Command::new("wrk")
            .args(["--threads=1", "--connections=16", "--duration=2s"])
            .args(["--header", "Content-Type: application/json"])
            .args([
                "--header",
                &format!("Authorization: {}", self.key),
                "--script",
            ])
            .arg(script)
            .arg(format!("http://{}{}", self.server.address, self.path))
            .output();
        let report = String::from_utf8(output.expect("wrk is installed").stdout).unwrap();
        assert!(!report.contains("Non-2xx"), "{report}");
        let rate = report
            .lines()
            .find_map(|it| it.strip_prefix("Requests/sec:"));
        rate.expect(&report).trim().parse().unwrap()
    }
}

fn start_edge(program: &Path, features: &Path) -> Server {
    let address = TcpListener::bind("127.0.0.1:0").and_then(|it| it.local_addr());
    let (address, mut edge) = (address.unwrap(), Command::new(program));
    edge.args(["--interface=127.0.0.1", "--workers=1"])
        .arg(format!("--port={}", address.port()))
        .args([
            "offline",
            "--client-tokens=*:development.unused",
            "--frontend-tokens",
            EDGE_TOKEN,
            "--bootstrap-file",
        ])
        .arg(features);
    Server::other(&mut edge, address)
}

/// It is on for two countries, and for half of everyone else.
fn our_flag() -> Value {
    let clause = json!({"attribute": "country", "op": "in", "values": COUNTRIES[..2]});
    let shares = [0, 1].map(|variation| json!({"variation": variation, "weight": 50_000}));
    json!({
        "on": true, "variations": [true, false], "offVariation": 1,
        "rules": [{"id": "by-country", "variation": 0, "clauses": [clause]}],
        "fallthrough": {"rollout": {"variations": shares}},
        "salt": "6378505bb4a31e86730deab513e331ef",
    })
}

fn their_flag(key: String) -> Value {
    let constraint = json!({"contextName": "country", "operator": "IN", "values": COUNTRIES[..2]});
    let parameters = json!({"rollout": "50", "stickiness": "userId", "groupId": key});
    json!({"name": key, "enabled": true, "strategies": [
        {"name": "default", "constraints": [constraint]},
        {"name": "flexibleRollout", "parameters": parameters},
    ]})
}
