//! A run of random faults over real sockets, against clients in a process of their own.
//!
//! The long form: `cargo test --workspace --test client soak::five_minutes -- --ignored --nocapture`.

mod subject;

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{ChildStdout, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use sdk_test_harness::mock::{Changes, Data, Endpoint, Fault, MockService};
use sdk_test_harness::proxy::Proxy;
use serde_json::json;

use self::subject::{FORGED_LINE, PROXY_PASSWORD, Usage};
use crate::child::{Process, command_for, current_test, is_child};
use crate::support::KEY;

#[test]
fn a_few_seconds() {
    soak(Duration::from_secs(6));
}

#[test]
#[ignore = "takes five minutes"]
fn five_minutes() {
    soak(Duration::from_secs(300));
}

fn soak(length: Duration) {
    if is_child() {
        return subject::run();
    }
    let mut run = Run::start();
    run.misbehave_for(length / 3);
    let before = run.heal_and_measure();
    run.misbehave_for(length * 2 / 3);
    let after = run.heal_and_measure();

    println!(
        "{} faults; warm: {before:?}; at the end: {after:?}",
        run.faults
    );
    // Idle connections come and go, each with its task: one for each client and host at the most.
    assert!(after.sockets <= before.sockets + 4 && after.tasks <= before.tasks + 4);
    assert!(after.resident_kib < before.resident_kib + 8 * 1024);
    drop(run.subject.0.stdin.take());
    assert!(run.subject.0.wait().unwrap().success());
    assert!(run.impostor.all_requests().is_empty());
    assert!(
        run.proxy
            .requests()
            .iter()
            .any(|request| request.status == 200)
    );
}

struct Run {
    mock: MockService,
    impostor: MockService,
    proxy: Proxy,
    subject: Process,
    answers: Lines<BufReader<ChildStdout>>,
    random: Xoshiro256PlusPlus,
    value: i64,
    faults: usize,
}

impl Run {
    fn start() -> Self {
        let data = (0..20).fold(Data::new(), |data, n| data.value(&format!("other-{n}"), n));
        let mock = MockService::builder()
            .data(data.value("left", 0).value("right", 0))
            .record_limit(0);
        let mock = mock.key(KEY).heartbeat(Duration::from_millis(50)).start();
        let impostor = MockService::builder().https_for_wrong_host().start();
        let proxy = Proxy::start_with_password("me", PROXY_PASSWORD);

        let mut command = command_for(&current_test());
        command
            .env("SOAK_SERVICE", mock.url())
            .env("SOAK_IMPOSTOR", impostor.url());
        command
            .env("SOAK_PROXY", proxy.address().to_string())
            .env_remove("NO_PROXY")
            .env_remove("no_proxy");
        let mut subject = Process(
            command
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()
                .unwrap(),
        );
        let answers = BufReader::new(subject.0.stdout.take().unwrap()).lines();
        let random = Xoshiro256PlusPlus::seed_from_u64(7);
        let mut run = Self {
            mock,
            impostor,
            proxy,
            subject,
            answers,
            random,
            value: 0,
            faults: 0,
        };
        run.heal_and_measure();
        run
    }

    fn misbehave_for(&mut self, length: Duration) {
        let began = Instant::now();
        while began.elapsed() < length {
            self.set_a_fault();
            self.disturb();
            self.update();
            sleep(Duration::from_millis(self.random.random_range(0..60)));
        }
    }

    fn update(&mut self) {
        self.value += 1;
        self.mock.apply(
            Changes::new()
                .value("left", self.value)
                .value("right", self.value),
        );
    }

    fn set_a_fault(&mut self) {
        let faults = [
            Fault::reset(),
            Fault::hang(),
            Fault::silence(),
            Fault::stall(),
            Fault::cut(),
            Fault::garbage(),
            Fault::status(503).body(format!("your key is {KEY}")),
            Fault::status(401),
            Fault::fdv1_directive(Some(1)),
            Fault::none().in_chunks(self.random.random_range(1..40)),
            Fault::none(),
        ];
        let endpoints = [
            Endpoint::Stream,
            Endpoint::Poll,
            Endpoint::Fdv1Poll,
            Endpoint::Events,
        ];
        let endpoint = *endpoints.choose(&mut self.random).unwrap();
        self.mock.heal(endpoint);
        self.mock.fault(
            endpoint,
            faults.choose(&mut self.random).unwrap().clone().times(2),
        );
        self.faults += 1;
    }

    fn disturb(&mut self) {
        match self.random.random_range(0..20) {
            0..=2 => self.mock.drop_streams(),
            3..=5 => self.mock.reset_streams(),
            6 => self.mock.silence_streams(),
            7 => self.mock.forget_history(),
            8 => self
                .mock
                .push_event("goodbye", json!({"reason": format!("\n{FORGED_LINE}")})),
            9 => {
                self.signal("STOP");
                self.update();
                sleep(Duration::from_millis(self.random.random_range(0..600)));
                self.signal("CONT");
            }
            _ => {}
        }
    }

    fn signal(&self, name: &str) {
        let command = format!("kill -{name} {}", self.subject.0.id());
        assert!(
            Command::new("sh")
                .args(["-c", &command])
                .status()
                .unwrap()
                .success()
        );
    }

    /// The subject answers once every client is current.
    fn heal_and_measure(&mut self) -> Usage {
        self.mock.heal_all();
        self.update();
        writeln!(self.subject.0.stdin.as_mut().unwrap(), "{}", self.value).unwrap();
        let mut answers = self.answers.by_ref().map(Result::unwrap);
        answers
            .find_map(|line| serde_json::from_str(&line).ok())
            .expect("the subject has failed")
    }
}
