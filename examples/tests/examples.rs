//! Each example, run as a user runs it.

use std::process::{Command, Output};

#[track_caller]
fn assert_prints_in_order(output: &Output, parts: &[&str]) {
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.success(),
        "{text}{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let mut rest = &*text;
    for part in parts {
        rest = rest
            .split_once(part)
            .unwrap_or_else(|| panic!("{part:?} is missing from\n{text}"))
            .1;
    }
}

fn run(program: &str) -> Output {
    Command::new(program).output().unwrap()
}

fn tour_over(name: &str, text: &str) -> Output {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), text).unwrap();
    Command::new(env!("CARGO_BIN_EXE_tour"))
        .arg("--flags")
        .arg(folder.path().join(name))
        .output()
        .unwrap()
}

#[test]
fn the_tour_runs_over_a_flag_file() {
    let steps = [
        "has 4 flags",
        "= green",
        "HTTP 401",
        "streaming is parked",
        "polling is active",
        "= amber",
        "streaming is unparked",
        "valid: streaming is active",
        "fdv1-polling is active",
        "= white",
        "valid: streaming is active",
        "= gold",
        "off",
    ];
    assert_prints_in_order(
        &tour_over("flags.yml", "flagValues: {a: 1, b: 2, c: 3}"),
        &steps,
    );
}

#[test]
fn the_tour_fails_on_a_bad_flag_file_and_says_why() {
    let output = tour_over("flags.json", r#"{"flagz": {}}"#);
    let error = String::from_utf8_lossy(&output.stderr);
    assert!(
        !output.status.success() && error.contains("flags.json") && error.contains("flagz"),
        "{error}"
    );
}

#[test]
fn the_custom_source_delivers_and_is_failed_over_from() {
    let output = run(env!("CARGO_BIN_EXE_custom-source"));
    assert_prints_in_order(
        &output,
        &["is 20", "is 30", "bus: the topic was deleted", "is 40"],
    );
}

#[test]
fn the_job_fetches_only_when_its_flags_are_too_old() {
    let steps = [
        "100 (requests so far: 1)",
        "100 (requests so far: 1)",
        "500 (requests so far: 2)",
        "3 evaluations",
    ];
    assert_prints_in_order(&run(env!("CARGO_BIN_EXE_job")), &steps);
}

#[test]
fn the_pages_shrink_until_they_arrive() {
    let steps = [
        "502  /flags?limit=100",
        "502  /flags?limit=50",
        "200  /flags?limit=25",
        "all 100 flags",
    ];
    assert_prints_in_order(&run(env!("CARGO_BIN_EXE_paged")), &steps);
}

#[cfg(unix)]
#[test]
fn the_service_answers_and_delivers_its_events_when_it_is_stopped() {
    use std::io::{BufRead, BufReader, Read, Write};

    let mut command = Command::new(env!("CARGO_BIN_EXE_service"));
    let mut service = command
        .args(["--port", "0"])
        .stdout(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(service.stdout.take().unwrap())
        .lines()
        .map(Result::unwrap);
    let greeting = lines.next().unwrap();
    let address = greeting.split(' ').nth(2).unwrap().trim_end_matches('.');
    let get = |path: &str, headers: &str| {
        let mut socket = std::net::TcpStream::connect(address)?;
        write!(
            socket,
            "GET {path} HTTP/1.1\r\nhost: shop\r\nconnection: close\r\n{headers}\r\n"
        )?;
        let mut response = String::new();
        socket.read_to_string(&mut response).map(|_| response)
    };
    let answers = [
        (
            get("/checkout", "x-user: ada\r\nx-plan: pro\r\n"),
            r#"{"maxItems":25,"page":"new"}"#,
        ),
        (get("/checkout", "x-user: bob\r\n"), r#""page":"classic""#),
        (get("/checkout", ""), "400 Bad Request"),
        (get("/ready", ""), r#""hasData":true"#),
        (get("/metrics", ""), "flagkeel_has_data 1"),
    ];
    Command::new("sh")
        .args(["-c", &format!("kill -TERM {}", service.id())])
        .status()
        .unwrap();

    assert_eq!(
        lines.last().unwrap(),
        "Closed. The flag service has counted 4 evaluations."
    );
    assert!(service.wait().unwrap().success());
    for (response, expected) in answers {
        let response = response.unwrap();
        assert!(response.contains(expected), "{response}");
    }
}
