//! Connections that half-close, sit idle or come past the limit, with and without TLS.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use sdk_test_harness::mock::{Data, MockService};
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use super::running::environment;
use super::{Relay, service, wait_until};
use crate::support::{Folder, KEY};

const OFREP: &str = "POST /ofrep/v1/evaluate/flags/limit";
const CONTEXT: &str = r#"{"context": {"targetingKey": "u-17"}}"#;

/// A relay that has its flags, and the means to call it.
struct Server {
    relay: Relay,
    tls: Option<Arc<ClientConfig>>,
}

trait Transport: Read + Write {
    fn half_close(&mut self);
}

impl Transport for TcpStream {
    fn half_close(&mut self) {
        self.shutdown(Shutdown::Write).unwrap();
    }
}

impl Transport for StreamOwned<ClientConnection, TcpStream> {
    fn half_close(&mut self) {
        self.conn.send_close_notify();
        self.flush().unwrap();
        self.sock.half_close();
    }
}

struct Caller(BufReader<Box<dyn Transport>>);

impl Server {
    fn plain_and_tls(mock: &MockService, limits: &str) -> impl Iterator<Item = Self> {
        [false, true]
            .into_iter()
            .map(|has_tls| Self::start(mock, limits, has_tls))
    }

    fn start(mock: &MockService, limits: &str, has_tls: bool) -> Self {
        let (folder, mut tls) = (Folder::new(), None);
        let mut config = format!("{}[limits]\n{limits}\n", environment(&mock.url()));
        if has_tls {
            let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
            folder.save("cert.pem", made.cert.pem());
            folder.save("key.pem", made.signing_key.serialize_pem());
            config += "[tls]\ncertificate = 'cert.pem'\nkey = 'key.pem'";
            let mut roots = RootCertStore::empty();
            roots.add(made.cert.der().clone()).unwrap();
            let client = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into());
            let client = client.with_safe_default_protocol_versions().unwrap();
            tls = Some(
                client
                    .with_root_certificates(roots)
                    .with_no_client_auth()
                    .into(),
            );
        }
        let relay = Relay::in_folder(&folder, &config);
        let server = Self { relay, tls };
        wait_until("flags", || server.ask("GET /ready", "").answer().0 == 200);
        server
    }

    fn connect(&self) -> Caller {
        let socket = self.relay.raw("");
        socket.set_nodelay(true).unwrap();
        Caller(BufReader::new(match self.tls.clone() {
            None => Box::new(socket),
            Some(tls) => {
                let tls = ClientConnection::new(tls, self.relay.address().ip().into());
                Box::new(StreamOwned::new(tls.unwrap(), socket))
            }
        }))
    }

    fn ask(&self, route: &str, body: &str) -> Caller {
        let mut caller = self.connect();
        caller.send(&request(route, body)).unwrap();
        caller
    }

    fn has_streams(&self, count: usize) -> bool {
        let (_, metrics) = self.ask("GET /metrics", "").answer();
        metrics.contains(&format!(
            "flagkeel_relay_streams{{environment=\"default\"}} {count}\n"
        ))
    }

    /// The memory that each further caller takes, once a first lot has used up what was free.
    #[cfg(target_os = "linux")]
    fn kib_for_each(&self, open: impl Fn() -> Caller) -> usize {
        const LOT: usize = 100;
        let resident_kib = || {
            let status =
                std::fs::read_to_string(format!("/proc/{}/status", self.relay.process.id()));
            let (status, name) = (status.unwrap(), "RssAnon:");
            let mut words = status.split_whitespace().skip_while(|word| *word != name);
            words.nth(1).unwrap().parse::<usize>().unwrap()
        };
        let mut callers = Vec::from_iter((0..LOT).map(|_| open()));
        let before = resident_kib();
        callers.extend((0..2 * LOT).map(|_| open()));
        resident_kib().saturating_sub(before) / (2 * LOT)
    }
}

fn request(route: &str, body: &str) -> String {
    let length = body.len();
    format!("{route} HTTP/1.1\r\nAuthorization: {KEY}\r\nContent-Length: {length}\r\n\r\n{body}")
}

impl Caller {
    fn send(&mut self, text: &str) -> io::Result<()> {
        self.0.get_mut().write_all(text.as_bytes())?;
        self.0.get_mut().flush()
    }

    fn half_closed(mut self) -> Self {
        self.0.get_mut().half_close();
        self
    }

    /// Reads on to a line that has `part`, and returns what follows that.
    #[track_caller]
    fn find(&mut self, part: &str) -> String {
        let mut lines = (&mut self.0).lines().map(Result::unwrap);
        let rest = lines.find_map(|line| Some(line.split_once(part)?.1.to_owned()));
        rest.unwrap_or_else(|| panic!("the connection ended before {part:?}"))
    }

    #[track_caller]
    fn status(&mut self) -> u16 {
        self.find("HTTP/1.1 ")[..3].parse().unwrap()
    }

    #[track_caller]
    fn answer(&mut self) -> (u16, String) {
        let status = self.status();
        let mut body = vec![0; self.find("content-length: ").parse().unwrap()];
        (&mut self.0)
            .lines()
            .find(|line| line.as_ref().unwrap().is_empty());
        self.0.read_exact(&mut body).unwrap();
        (status, String::from_utf8(body).unwrap())
    }
}

/// More than the system buffers for one connection.
fn large_service() -> MockService {
    MockService::with_data(
        Data::new()
            .value("limit", 1)
            .value("large", "x".repeat(1 << 20)),
    )
}

#[test]
fn a_caller_that_half_closes_gets_its_whole_answer() {
    let mock = large_service();
    // A large body is read on another thread, so its answer comes well after the caller's end.
    let padded = |body: &str| body.to_owned() + &" ".repeat(100_000);
    for server in Server::plain_and_tls(&mock, "") {
        for (route, body, status) in [
            ("GET /ready", String::new(), 200),
            ("GET /sdk/poll", String::new(), 200),
            ("POST /bulk", padded("[{}]"), 202),
            (OFREP, padded(CONTEXT), 200),
        ] {
            let mut caller = server.ask(route, &body).half_closed();
            assert_eq!(caller.answer().0, status, "{route}");
            assert_eq!(caller.0.read(&mut [0]).unwrap(), 0);
        }
        let mut cut_short = server.connect();
        cut_short
            .send(request("POST /bulk", "[{}]").trim_end_matches(']'))
            .unwrap();
        assert_eq!(cut_short.half_closed().answer().0, 400);
    }
}

#[test]
fn a_stream_outlasts_a_half_close_and_ends_soon_after_its_caller() {
    let mock = service();
    for server in Server::plain_and_tls(&mock, "") {
        let open = || server.ask("GET /sdk/stream", "");
        let mut streams = [open().half_closed(), open(), open()];
        for stream in &mut streams {
            stream.find("payload-transferred");
        }
        let [early, late, whole] = streams;
        let mut streams = [early, late.half_closed(), whole];
        let key = format!("news-{}", server.tls.is_some());
        mock.set_value(&key, 1);
        for stream in &mut streams {
            stream.find(&key);
        }
        assert!(server.has_streams(3));

        drop(streams);
        let gone = Instant::now();
        wait_until("the streams to end", || server.has_streams(0));
        // Heartbeats alone would take over 20 seconds.
        assert!(gone.elapsed() < Duration::from_secs(15));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn an_idle_connection_keeps_little_of_a_large_request() {
    let (mock, body) = (service(), CONTEXT.to_owned() + &" ".repeat(500_000));
    for server in Server::plain_and_tls(&mock, "header_bytes = 500_000\nidle_timeout = '1h'") {
        let each = server.kib_for_each(|| {
            let mut caller = server.ask(OFREP, &body);
            assert_eq!(caller.answer().0, 200);
            caller
        });
        assert!(each <= 64, "{each} KiB at {}", server.relay.url);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_stalled_stream_keeps_little_of_its_payload_with_tls() {
    let mock = large_service();
    let server = Server::start(&mock, "send_timeout = '1h'", true);
    let each = server.kib_for_each(|| {
        let mut stream = server.ask("GET /sdk/stream", "");
        stream.find("server-intent");
        stream
    });
    assert!(each <= 88, "{each} KiB");
}

#[test]
fn the_limit_on_headers_is_exact_at_any_size() {
    let mock = service();
    for limit in [1000, 32 << 10, 500_000] {
        for server in Server::plain_and_tls(&mock, &format!("header_bytes = {limit}")) {
            for (size, status) in [(limit, 200), (limit + 1, 431)] {
                let head =
                    |cookie: &str| format!("GET /ready HTTP/1.1\r\nCookie: {cookie}\r\n\r\n");
                let mut caller = server.connect();
                caller
                    .send(&head(&"x".repeat(size - head("").len())))
                    .unwrap();
                assert_eq!(caller.status(), status, "{size} bytes");
            }
        }
    }
}

/// Returns the stream that has the relay's only place.
fn fill(server: &Server) -> Caller {
    let mut stream = None;
    // The test's own earlier connections may still be closing.
    wait_until("a place", || {
        stream.insert(server.ask("GET /sdk/stream", "")).status() == 200
    });
    stream.unwrap()
}

#[test]
fn health_is_answered_past_the_limit_and_only_refusals_are_counted() {
    let mock = service();
    for server in Server::plain_and_tls(&mock, "connections = 1") {
        let _stream = fill(&server);
        let refused = || {
            let status: serde_json::Value =
                server.ask("GET /status", "").answer().1.parse().unwrap();
            status["refusedConnections"].as_u64().unwrap()
        };
        let before = refused();
        assert_eq!(server.ask("GET /ready", "").answer().0, 200);
        assert!(server.has_streams(1));
        assert_eq!(server.ask("GET /sdk/poll", "").answer().0, 503);
        assert_eq!(refused(), before + 1);
    }
}

#[test]
fn health_is_answered_amid_a_crowd_that_is_silent_or_refused() {
    // More than there are spare places.
    const CROWD: usize = 1500;
    rlimit::increase_nofile_limit(8192).unwrap();
    let mock = service();
    for server in Server::plain_and_tls(&mock, "connections = 1") {
        let _stream = fill(&server);
        for (route, sent) in [
            ("GET /ready", ""),
            ("GET /status", "GET /sdk/str"),
            ("GET /metrics", "GET /sdk/stream HTTP/1.1\r\n\r\n"),
        ] {
            let crowd = || Vec::from_iter((0..CROWD).map(|_| server.relay.raw(sent)));
            let _ahead = crowd();
            thread::scope(|scope| {
                let _behind = scope.spawn(crowd);
                assert_eq!(server.ask(route, "").answer().0, 200);
            });
        }
    }
}

#[test]
fn a_silent_caller_gives_up_its_place_sooner_in_a_crowd() {
    let mock = service();
    for server in Server::plain_and_tls(&mock, "connections = 1") {
        let _stream = fill(&server);
        let mut first = server.connect();
        let mut crowd = Vec::from_iter((0..200).map(|_| server.relay.raw("")));
        assert_eq!(crowd[199].read(&mut [0]).unwrap(), 0);
        first.send(&request("GET /ready", "")).unwrap();
        assert_eq!(first.status(), 200);
    }
}
