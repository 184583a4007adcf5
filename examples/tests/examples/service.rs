//! The `service` example, over sockets and across a restart.

use std::io::{BufRead, BufReader, Lines, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use sdk_test_harness::mock::{Data, Endpoint, Fault, MockService};

struct Shop {
    process: Child,
    lines: Lines<BufReader<ChildStdout>>,
    address: String,
}

impl Shop {
    fn start(folder: &Path, arguments: &[&str]) -> Self {
        let mut process = Command::new(env!("CARGO_BIN_EXE_service"))
            .args(["--port", "0"])
            .args(arguments)
            .current_dir(folder)
            .env("FLAGS_SDK_KEY", "any-key")
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let greeting = lines.next().unwrap().unwrap();
        let address = greeting
            .split(' ')
            .nth(2)
            .unwrap()
            .trim_end_matches('.')
            .into();
        Self {
            process,
            lines,
            address,
        }
    }

    #[track_caller]
    fn answers(&self, request: &str, headers: &str, expected: &str) {
        let mut socket = TcpStream::connect(&self.address).unwrap();
        let head =
            format!("{request} HTTP/1.1\r\nhost: shop\r\nconnection: close\r\n{headers}\r\n");
        socket.write_all(head.as_bytes()).unwrap();
        let mut response = String::new();
        socket.read_to_string(&mut response).unwrap();
        assert!(response.contains(expected), "{response}");
    }

    /// Gives its last words and its log.
    fn stop(mut self) -> (String, String) {
        let kill = format!("kill -TERM {}", self.process.id());
        Command::new("sh").args(["-c", &kill]).status().unwrap();
        let log = std::io::read_to_string(self.process.stderr.take().unwrap()).unwrap();
        assert!(self.process.wait().unwrap().success(), "{log}");
        (self.lines.by_ref().last().unwrap().unwrap(), log)
    }
}

impl Drop for Shop {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[test]
fn the_service_answers_and_delivers_its_events_when_it_is_stopped() {
    let folder = tempfile::tempdir().unwrap();
    let shop = Shop::start(folder.path(), &[]);
    let pro = "x-user: ada\r\nx-plan: pro\r\n";
    shop.answers("GET /checkout", pro, r#"{"maxItems":25,"page":"new"}"#);
    shop.answers("GET /checkout", "x-user: bob\r\n", r#""page":"classic""#);
    shop.answers("GET /checkout", "", "400 Bad Request");
    shop.answers("POST /buy", pro, "thank you");
    shop.answers("GET /ready", "", r#""hasData":true"#);
    shop.answers("GET /metrics", "", "flagkeel_has_data 1");
    assert_eq!(
        shop.stop().0,
        "Closed. The flag service has counted 4 evaluations."
    );
}

#[test]
fn with_the_manuals_settings_it_restarts_on_its_cache_while_the_flag_service_hangs() {
    let mock = MockService::with_data(Data::new().value("new-checkout", true));
    let page = include_str!("../../../docs/service.md");
    let settings = page
        .split("```toml")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    let settings = settings.replace("http://127.0.0.1:8030", &mock.url());
    assert!(settings.contains(&mock.url()));
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("flagkeel.toml"), settings).unwrap();
    let start = || Shop::start(folder.path(), &["--settings", "flagkeel.toml"]);
    start().stop();

    mock.fault(Endpoint::Poll, Fault::hang());
    mock.fault(Endpoint::Stream, Fault::hang());
    let shop = start();
    shop.answers("GET /ready", "", r#""origin":{"kind":"cache"}"#);
    shop.answers("GET /checkout", "x-user: bob\r\n", r#""page":"new""#);
    let (_, log) = shop.stop();
    assert!(!log.contains("starting with the defaults"), "{log}");
    assert!(
        log.contains("no such flag") && log.contains("cart-limits"),
        "{log}"
    );
}
