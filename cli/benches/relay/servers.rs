//! A relay on the mock, and a floor that has been given that relay's answers.

use std::io::{BufRead, BufReader};
use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, fs, thread};

use sdk_test_harness::mock::{Data, MockService};
use tempfile::{NamedTempFile, TempDir};
use tokio_rustls::TlsConnector;

use crate::load::{Caller, KEY, request};
use crate::tls;

pub(crate) fn service(data: Data) -> MockService {
    MockService::builder().data(data).record_limit(0).start()
}

/// A part of a relay's configuration.
pub(crate) fn environment(name: &str, key: &str, mock: &MockService) -> String {
    let url = mock.url();
    format!("[environments.{name}]\nsdk_key = '{key}'\nbase_url = '{url}'\n")
}

pub(crate) struct Server {
    pub(crate) address: SocketAddr,
    process: Child,
    /// A relay follows its file, and would log its loss.
    config: Option<NamedTempFile>,
}

impl Server {
    pub(crate) fn relay(config: &str) -> Self {
        let file = NamedTempFile::new().unwrap();
        fs::write(&file, config).unwrap();
        let mut relay = Command::new(env!("CARGO_BIN_EXE_flagkeel"));
        relay.args(["relay", "--listen", "127.0.0.1:0", "--config"]);
        let mut server = Self::spawn(relay.arg(file.path()));
        server.config = Some(file);
        server
    }

    pub(crate) fn floor(folder: &Path) -> Self {
        Self::spawn(
            Command::new(env::current_exe().unwrap())
                .arg("floor")
                .arg(folder),
        )
    }

    /// A program that has been told where to listen, once it does.
    pub(crate) fn other(command: &mut Command, address: SocketAddr) -> Self {
        let mut process = command.stdout(Stdio::null()).spawn().unwrap();
        while TcpStream::connect(address).is_err() {
            assert!(process.try_wait().unwrap().is_none(), "{command:?} ended");
            thread::sleep(Duration::from_millis(10));
        }
        Self {
            address,
            process,
            config: None,
        }
    }

    fn spawn(command: &mut Command) -> Self {
        command
            .env("TOKIO_WORKER_THREADS", "1")
            .env("RUST_LOG", "error");
        let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(process.stdout.take().unwrap())
            .lines()
            .next();
        let line = line.unwrap().unwrap();
        let address = line.split_once("://").unwrap().1.parse().unwrap();
        Self {
            address,
            process,
            config: None,
        }
    }

    /// Of all its threads, in the kernel too.
    pub(crate) fn cpu_time(&self) -> Duration {
        let threads = fs::read_dir(format!("/proc/{}/task", self.process.id())).unwrap();
        let of = |thread: fs::DirEntry| {
            let figures = fs::read_to_string(thread.path().join("schedstat")).ok()?;
            figures
                .split(' ')
                .next()?
                .parse()
                .ok()
                .map(Duration::from_nanos)
        };
        threads.flatten().filter_map(of).sum()
    }

    pub(crate) fn resident_kib(&self) -> f64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
        line.unwrap()
            .trim()
            .trim_end_matches(" kB")
            .parse()
            .unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

pub(crate) struct Pair {
    pub(crate) relay: Server,
    pub(crate) floor: Server,
    pub(crate) mock: MockService,
    pub(crate) transfer_bytes: usize,
    pub(crate) evaluation_bytes: usize,
    folder: TempDir,
}

impl Pair {
    /// The floor answers every OFREP request as the relay answers `evaluation`.
    pub(crate) async fn start(data: Data, evaluation: &[u8]) -> Self {
        let mock = service(data);
        let relay = Server::relay(&environment("default", KEY, &mock));
        mock.wait_for_streams(1);

        let (mut transfer, mut update, mut answer) = (Vec::new(), Vec::new(), Vec::<u8>::new());
        let stream = Caller::open_stream(relay.address).await;
        stream.read_transfer(|piece| transfer.extend(piece)).await;
        mock.set_value("changing", 0);
        stream.read_transfer(|piece| update.extend(piece)).await;
        let mut caller = Caller::connect(relay.address).await;
        caller.send(evaluation).await;
        caller.read_answer(|piece| answer.extend(piece)).await;

        let folder = tempfile::tempdir().unwrap();
        let (transfer, update) = (events_in(&transfer), events_in(&update));
        for (name, bytes) in [
            ("transfer", &transfer),
            ("update", &update),
            ("evaluation", &answer),
        ] {
            fs::write(folder.path().join(name), bytes).unwrap();
        }
        Self {
            floor: Server::floor(folder.path()),
            relay,
            mock,
            transfer_bytes: transfer.len(),
            evaluation_bytes: answer.len(),
            folder,
        }
    }

    /// Starts both servers afresh, with TLS.
    pub(crate) fn switch_to_tls(&mut self) -> TlsConnector {
        let (settings, connector) = tls::certify(self.folder.path());
        self.relay = Server::relay(&(settings + &environment("default", KEY, &self.mock)));
        self.floor = Server::floor(self.folder.path());
        connector
    }

    /// The relay hears of it from upstream, and the floor from a request.
    pub(crate) async fn update(&self, server: &Server, value: usize) {
        if server.address == self.relay.address {
            return self.mock.set_value("changing", value);
        }
        let mut caller = Caller::connect(server.address).await;
        caller.send(&request("POST", "/update", "")).await;
        tokio::spawn(async move { caller.read_answer(|_| ()).await });
    }
}

/// Chunks of a stream, without what HTTP has put around them.
pub(crate) fn events_in(bytes: &[u8]) -> Vec<u8> {
    let text = str::from_utf8(bytes).unwrap();
    let chunks = text.split_once("\r\n\r\n").map_or(text, |(_, body)| body);
    // No event has a carriage return, so sizes and contents take turns.
    let contents = chunks.split("\r\n").skip(1).step_by(2);
    String::from_iter(contents.skip_while(|it| it.starts_with(':'))).into()
}
