//! A real client as a child process, which answers one line of JSON to each command.

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::{fs, thread};

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::relay::PATIENCE;
use crate::support::KEY;

#[derive(Clone, Copy, Debug)]
pub(super) enum Language {
    Python,
    Node,
    Rust,
    /// Node, as the host of pages and phones.
    FrontEnds,
}

pub(super) struct RealClient {
    /// Its language and its latest mode.
    pub(super) name: String,
    language: Language,
    process: Child,
    answers: Receiver<String>,
    log: NamedTempFile,
    /// How much of the log is from earlier SDK clients.
    log_start: usize,
}

impl RealClient {
    pub(super) fn spawn(language: Language) -> Self {
        Self::spawn_with(language, &[])
    }

    /// These variables are set too, or in place of `SDK_KEY`.
    pub(super) fn spawn_with(language: Language, variables: &[(&str, &str)]) -> Self {
        let (program, script) = match language {
            Language::Python => (installed("venv/bin/python"), Some("client.py")),
            Language::Node => ("node".into(), Some("client.mjs")),
            Language::FrontEnds => ("node".into(), Some("front-ends.mjs")),
            Language::Rust => (installed("target/debug/rust-client"), None),
        };
        let log = NamedTempFile::new().unwrap();
        let mut process = Command::new(program)
            .args(script.map(installed))
            .envs([("SDK_KEY", KEY), ("no_proxy", "*"), ("RUST_LOG", "warn")])
            .envs(variables.iter().copied())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(log.reopen().unwrap())
            .spawn()
            .expect("run .ci/real-clients, which installs the clients");
        let (sender, answers) = mpsc::channel();
        let lines = BufReader::new(process.stdout.take().unwrap()).lines();
        thread::spawn(move || {
            lines
                .map_while(Result::ok)
                .try_for_each(|line| sender.send(line))
        });
        Self {
            name: format!("{language:?}"),
            language,
            process,
            answers,
            log,
            log_start: 0,
        }
    }

    /// Starts a new SDK client in the process. Call `wait_for_flags` next.
    pub(super) fn connect(&mut self, mode: &str, url: &str, sends_events: bool) {
        self.name = format!("{:?}/{mode}", self.language);
        self.log_start = fs::metadata(&self.log).unwrap().len() as usize;
        let connection = json!({"mode": mode, "url": url, "events": sends_events});
        self.send("connect", &connection);
    }

    #[track_caller]
    pub(super) fn wait_for_flags(&self) {
        let has_flags = self.answer() == true;
        assert!(has_flags, "{} has no flags\n{}", self.name, self.log());
    }

    #[track_caller]
    pub(super) fn ask(&self, command: &str, argument: impl Into<Value>) -> Value {
        self.send(command, &argument.into());
        self.answer()
    }

    /// What the SDK has logged since it connected, with no line twice.
    pub(super) fn log(&self) -> String {
        let (log, mut seen) = (fs::read_to_string(&self.log).unwrap(), HashSet::new());
        let lines = log[self.log_start..]
            .lines()
            .filter(|line| seen.insert(*line));
        lines
            .take(30)
            .map(|line| format!("    {line:.300}\n"))
            .collect()
    }

    fn send(&self, command: &str, argument: &Value) {
        let line = format!("{command} {argument}\n");
        // If the process has ended, `answer` says why.
        let _ = (self.process.stdin.as_ref().unwrap()).write_all(line.as_bytes());
    }

    #[track_caller]
    fn answer(&self) -> Value {
        match self.answers.recv_timeout(PATIENCE) {
            Ok(line) => line.parse().unwrap(),
            Err(why) => panic!("{} gave no answer: {why}\n{}", self.name, self.log()),
        }
    }
}

impl Drop for RealClient {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn installed(path: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR"))
        .join("real-clients")
        .join(path)
}
