//! The relay as a child process.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};
use std::thread;

use sdk_test_harness::mock::MockService;
use serde_json::Value;
use tempfile::NamedTempFile;

use super::wait_until;
use crate::support::Folder;

/// It is killed when dropped.
pub(super) struct Relay {
    pub(super) url: String,
    pub(super) process: Child,
    log: NamedTempFile,
    _folder: Option<Folder>,
}

/// An environment called `default` that hardly waits after a failure. More of its keys may follow.
pub(super) fn environment(url: &str) -> String {
    format!(
        r#"[environments.default]
        sdk_key = {{ env = "FLAGKEEL_SDK_KEY" }}
        base_url = "{url}"
        close_timeout = "60s"
        events.diagnostics = false
        data_system.timers.retry_delay = "20ms"
        data_system.timers.max_retry_delay = "100ms"
        data_system.timers.park_delay = "100ms"
        data_system.timers.max_park_delay = "100ms"
        data_system.timers.failover_delay = "20ms"
        data_system.timers.min_poll_interval = "20ms"
        "#
    )
}

impl Relay {
    /// Returns once it listens, on a port of its own choice.
    #[track_caller]
    pub(super) fn spawn(command: &mut Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        command
            .args(["--listen", "127.0.0.1:0"])
            .env("RUST_LOG", "trace");
        command
            .stdout(Stdio::piped())
            .stderr(File::create(log.path()).unwrap());
        let mut relay = Self {
            url: String::new(),
            process: command.spawn().unwrap(),
            log,
            _folder: None,
        };
        let mut line = String::new();
        let out = relay.process.stdout.take().unwrap();
        BufReader::new(out).read_line(&mut line).unwrap();
        relay.url = line
            .trim()
            .strip_prefix("listening on ")
            .unwrap()
            .to_owned();
        relay
    }

    #[track_caller]
    pub(super) fn in_folder(folder: &Folder, config: &str) -> Self {
        Self::spawn(
            &mut folder
                .save("relay.toml", config)
                .command("relay --config relay.toml"),
        )
    }

    #[track_caller]
    pub(super) fn configured(config: &str) -> Self {
        let folder = Folder::new();
        let mut relay = Self::in_folder(&folder, config);
        relay._folder = Some(folder);
        relay
    }

    /// One that has the mock's flags, and streams them. `more` is added to its [`environment`].
    #[track_caller]
    pub(super) fn of(mock: &MockService, more: &str) -> Self {
        let sources = r#"data_system.initializers = []
            data_system.synchronizers = ["streaming"]"#;
        Self::configured(&format!("{}{sources}\n{more}", environment(&mock.url()))).ready()
    }

    #[track_caller]
    pub(super) fn ready(self) -> Self {
        wait_until("the relay's flags", || self.get("/ready").status == 200);
        self
    }

    /// Waits until it serves the mock's latest flags.
    #[track_caller]
    pub(super) fn catch_up_with(&self, mock: &MockService) {
        let state = Value::from(mock.selector()).to_string();
        wait_until("the latest flags", || {
            self.get("/sdk/poll").text().contains(&state)
        });
    }

    pub(super) fn address(&self) -> SocketAddr {
        self.url.split_once("://").unwrap().1.parse().unwrap()
    }

    /// What `/status` has at this path under the environment `default`.
    pub(super) fn status(&self, path: &str) -> Value {
        let status = self.get("/status").json();
        status
            .pointer(&format!("/environments/default/{path}"))
            .unwrap_or(&Value::Null)
            .clone()
    }

    pub(super) fn log(&self) -> String {
        std::fs::read_to_string(self.log.path()).unwrap()
    }

    /// Sends a signal, such as `HUP`.
    #[track_caller]
    pub(super) fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.process.id());
        let status = Command::new("sh").args(["-c", &kill]).status();
        assert!(status.unwrap().success());
    }

    /// Waits until the log has `text` so many times.
    #[track_caller]
    pub(super) fn wait_for_log(&self, text: &str, times: usize) {
        wait_until(text, || self.log().matches(text).count() >= times);
    }

    #[track_caller]
    pub(super) fn has_metric(&self, line: &str) -> bool {
        self.get("/metrics").text().lines().any(|it| it == line)
    }

    /// Sends SIGTERM, and waits for a clean end.
    #[track_caller]
    pub(super) fn terminate(&mut self) {
        self.signal("TERM");
        wait_until("the relay's end", || {
            self.process.try_wait().unwrap().is_some()
        });
        assert!(self.process.wait().unwrap().success());
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
        if thread::panicking() {
            let log = self.log();
            let notable = Vec::from_iter(log.lines().filter(|line| !line.contains(" TRACE ")));
            let last = &notable[notable.len().saturating_sub(20)..];
            eprintln!("the relay's log ends with:\n{}", last.join("\n"));
        }
    }
}
