//! A real `redis-server`, on a free loopback port.

use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};
use std::{fs, iter};

use flagkeel::stores::Redis;
use redis::{Cmd, FromRedisValue, RedisResult};
use serde_json::Value;
use tempfile::TempDir;
use tokio::net::TcpSocket;

use crate::child::Process;
use crate::support::wait_until;

pub(crate) struct Server {
    process: Option<Process>,
    pub(crate) port: u16,
    arguments: Vec<String>,
    folder: TempDir,
}

/// A port for a server that cannot choose its own.
///
/// It is below those that the system hands out, so no other socket takes it first. The trial socket
/// never listens: a copy of it lives on for a moment in any child that another test is starting.
pub(crate) fn free_port() -> u16 {
    static TAKEN: AtomicU16 = AtomicU16::new(0);
    let is_free = |port: &u16| {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_reuseaddr(true).unwrap();
        socket.bind(([127, 0, 0, 1], *port).into()).is_ok()
    };
    let first = 10_000 + (std::process::id() % 100) as u16 * 200;
    iter::repeat_with(|| first + TAKEN.fetch_add(1, Ordering::Relaxed))
        .find(is_free)
        .unwrap()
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
        // A sentinel must have a file to keep its state in.
        fs::write(self.folder.path().join("redis.conf"), "").unwrap();
        let mut command = Command::new("redis-server");
        command.args([
            "./redis.conf",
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

    #[track_caller]
    pub(crate) fn run<T: FromRedisValue>(&self, words: &[&str]) -> T {
        self.try_run(words).unwrap()
    }

    pub(crate) fn try_run<T: FromRedisValue>(&self, words: &[&str]) -> RedisResult<T> {
        let client = redis::Client::open(("127.0.0.1", self.port))?;
        Cmd::new().arg(words).query(&mut client.get_connection()?)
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
