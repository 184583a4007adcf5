//! A real `redis-server`, on a free loopback port.

use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};

use flagkeel::stores::Redis;
use redis::{Cmd, FromRedisValue};
use serde_json::Value;
use tempfile::TempDir;

use crate::child::Process;
use crate::support::wait_until;

pub(crate) struct Server {
    process: Option<Process>,
    pub(crate) port: u16,
    arguments: Vec<String>,
    folder: TempDir,
}

pub(crate) fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port()
}

impl Server {
    pub(crate) fn start() -> Self {
        Self::start_with(&[])
    }

    pub(crate) fn start_with(arguments: &[&str]) -> Self {
        let arguments = arguments
            .iter()
            .map(|argument| argument.to_string())
            .collect();
        let mut server = Self {
            process: None,
            port: free_port(),
            arguments,
            folder: TempDir::new().unwrap(),
        };
        server.restart();
        server
    }

    pub(crate) fn stop(&mut self) {
        self.process = None;
    }

    /// Starts it empty, on the same port.
    pub(crate) fn restart(&mut self) {
        self.stop();
        let mut command = Command::new("redis-server");
        command.args([
            "--bind",
            "127.0.0.1",
            "--save",
            "",
            "--port",
            &self.port.to_string(),
        ]);
        command
            .args(&self.arguments)
            .current_dir(&self.folder)
            .stdout(Stdio::null());
        self.process = Some(Process(
            command.spawn().expect("redis-server is not installed"),
        ));
        wait_until("Redis to listen", || {
            TcpStream::connect(("127.0.0.1", self.port)).is_ok()
        });
    }

    pub(crate) fn store(&self) -> Redis {
        Redis::new(format!("redis://127.0.0.1:{}", self.port)).unwrap()
    }

    pub(crate) fn run<T: FromRedisValue>(&self, words: &[&str]) -> T {
        let client = redis::Client::open(("127.0.0.1", self.port)).unwrap();
        Cmd::new()
            .arg(words)
            .query(&mut client.get_connection().unwrap())
            .unwrap()
    }

    pub(crate) fn put_flag(&self, key: &str, flag: &Value) {
        self.run::<()>(&["HSET", "launchdarkly:features", key, &flag.to_string()]);
    }

    /// Null if there is none.
    pub(crate) fn flag(&self, key: &str) -> Value {
        let json: Option<String> = self.run(&["HGET", "launchdarkly:features", key]);
        json.map_or(Value::Null, |json| serde_json::from_str(&json).unwrap())
    }

    pub(crate) fn mark_initialized(&self) {
        self.run::<()>(&["SET", "launchdarkly:$inited", ""]);
    }

    #[track_caller]
    pub(crate) fn wait_for_value(&self, key: &str, value: i64) {
        wait_until("the value to reach Redis", || {
            self.flag(key)["variations"][0] == value
        });
    }
}
