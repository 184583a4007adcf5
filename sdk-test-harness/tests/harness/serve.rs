//! The `serve` command, as a process.

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use crate::client::{Response, connect, send};

const COMMIT: &str = "payload-transferred";

pub(crate) fn command() -> Command {
    Command::new(env!("CARGO_BIN_EXE_sdk-test-harness"))
}

struct Server {
    process: Child,
    lines: mpsc::Receiver<String>,
    address: Option<SocketAddr>,
}

impl Server {
    fn start(flags: &Path) -> Self {
        let (output, writer) = std::io::pipe().unwrap();
        let process = command()
            .args(["serve", "--port", "0", "--key", "k", "--flags"])
            .arg(flags)
            .stdin(Stdio::null())
            .stdout(writer.try_clone().unwrap())
            .stderr(writer)
            .spawn()
            .unwrap();
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || {
            BufReader::new(output)
                .lines()
                .try_for_each(|line| sender.send(line.unwrap()))
        });
        let mut server = Self {
            process,
            lines,
            address: None,
        };
        server.address = server
            .says("Serving")
            .split("http://")
            .nth(1)
            .map(|address| address.parse().unwrap());
        server
    }

    /// Skips to the next line of output that has `text`.
    fn says(&self, text: &str) -> String {
        let mut lines =
            std::iter::from_fn(|| self.lines.recv_timeout(Duration::from_secs(30)).ok());
        lines
            .find(|line| line.contains(text))
            .unwrap_or_else(|| panic!("it never said {text:?}"))
    }

    fn send(&self, line: &str, body: &str) -> Response {
        send(
            connect(self.address.unwrap()),
            line,
            &[("Authorization", "k")],
            body.as_bytes(),
        )
        .unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[test]
fn each_save_pushes_what_changed_and_a_bad_one_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("flags.yaml");
    fs::write(&path, "flagValues: {a: 1, b: 1}").unwrap();
    let server = Server::start(&path);
    let (mut fdv2, mut fdv1) = (
        server.send("GET /sdk/stream", ""),
        server.send("GET /all", ""),
    );
    assert_eq!((fdv2.streamed(4).len(), fdv1.streamed(1).len()), (4, 1));

    fs::write(&path, "flagValues: {a: 2, b: 1}").unwrap();
    assert_eq!(fdv2.streamed(2), ["put-object flag a v2", COMMIT]);

    for (bad, cause) in [("", "empty"), ("flagValues: {a: [", "line 1")] {
        fs::write(&path, bad).unwrap();
        assert!(server.says(cause).contains("flags.yaml"));
    }
    fs::write(
        &path,
        "# only the layout changes\nflagValues:\n  b: 1\n  a: 2",
    )
    .unwrap();
    server.says("0 changed");

    let draft = folder.path().join("draft");
    fs::write(&draft, "flagValues: {a: 3}").unwrap();
    fs::rename(&draft, &path).unwrap();
    assert_eq!(
        fdv2.streamed(3),
        ["put-object flag a v3", "delete-object flag b v2", COMMIT]
    );
    assert_eq!(
        fdv1.streamed(3),
        [
            "patch /flags/a v2",
            "patch /flags/a v3",
            "delete /flags/b v2"
        ]
    );
}

#[cfg(unix)]
#[test]
fn a_swapped_link_is_followed_even_to_a_file_of_the_same_size_and_time() {
    use std::os::unix::fs::symlink;

    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    for value in ["1", "2"] {
        fs::create_dir(at(value)).unwrap();
        let file = at(value).join("flags.json");
        fs::write(&file, format!(r#"{{"flagValues": {{"a": {value}}}}}"#)).unwrap();
        fs::File::open(file)
            .unwrap()
            .set_modified(std::time::UNIX_EPOCH)
            .unwrap();
    }
    symlink("1", at("current")).unwrap();
    symlink("current/flags.json", at("flags.json")).unwrap();
    let server = Server::start(&at("flags.json"));

    symlink("2", at("next")).unwrap();
    fs::rename(at("next"), at("current")).unwrap();
    server.says("1 changed");
    assert_eq!(
        server.send("GET /sdk/latest-all", "").json()["flags"]["a"]["variations"][0],
        2
    );
}

#[test]
fn the_example_in_the_help_is_served_and_faults_can_be_switched() {
    let help = String::from_utf8(command().arg("--help").output().unwrap().stdout).unwrap();
    let example = help
        .split("\n\n")
        .find(|part| part.contains("flagValues:"))
        .unwrap();
    let file = tempfile::NamedTempFile::with_suffix(".yaml").unwrap();
    fs::write(&file, example).unwrap();
    let server = Server::start(file.path());
    let mut stream = server.send("GET /sdk/stream", "");
    assert_eq!(stream.streamed(6)[4], "put-object segment beta v1");

    let fault = r#"{"status": 429, "headers": {"Retry-After": "30"}}"#;
    assert_eq!(server.send("PUT /control/faults/every", fault).status, 204);
    assert_eq!(stream.chunk().unwrap(), b"");
    assert_eq!(
        server.send("GET /sdk/stream", "").header("retry-after"),
        Some("30")
    );

    let statuses = || ["GET /sdk/stream", "GET /sdk/poll"].map(|line| server.send(line, "").status);
    server.send("DELETE /control/faults/stream", "");
    assert_eq!(statuses(), [200, 429]);
    server.send("DELETE /control/faults", "");
    assert_eq!(statuses(), [200, 200]);

    let mistakes = [
        ("streem", "{}", "streem"),
        ("poll", r#"{"staus": 500}"#, "staus"),
        ("poll", r#"{"status": 7}"#, "status"),
        ("poll", r#"{"kind": "hang", "status": 500}"#, "status"),
        ("poll", r#"{"headers": {"a": "b\r\nc: d"}}"#, "header"),
    ];
    for (endpoint, body, named) in mistakes {
        let mut refusal = server.send(&format!("PUT /control/faults/{endpoint}"), body);
        assert_eq!(refusal.status, 400);
        assert!(
            refusal.json()["message"].as_str().unwrap().contains(named),
            "{body}"
        );
    }
    assert_eq!(statuses(), [200, 200]);
}

#[test]
fn a_slip_is_served() {
    let file = tempfile::NamedTempFile::with_suffix(".yaml").unwrap();
    fs::write(&file, "{}").unwrap();
    let server = Server::start(file.path());
    fs::write(&file, "flags: {cart: {on: false, enabled: true}}").unwrap();
    server.says("1 changed");
}

#[test]
fn a_missing_file_fails_the_start() {
    let output = command()
        .args(["serve", "--flags", "no-such-file.yaml"])
        .output()
        .unwrap();
    assert!(!output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("no-such-file.yaml"));
}
