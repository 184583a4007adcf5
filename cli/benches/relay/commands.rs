//! The commands that read flags, each beside the time that `serde_json` takes to read their file.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use sdk_test_harness::mock::Data;
use serde_json::{Value, json};

use crate::load::KEY;
use crate::measures::ROUNDS;
use crate::servers::service;
use crate::workload::{COUNTRIES, flag, flags, key};

const FLAG_COUNTS: [usize; 2] = [1000, 10_000];
const CONTEXTS: usize = 10_000;
/// Each command's arguments and its exit status. `diff` finds changes, and `unused` finds flags.
const COMMANDS: [(&str, i32); 8] = [
    ("check old.json", 0),
    (r#"eval --flags old.json --context {"key":"u"}"#, 0),
    (
        "eval checkout-flag-0007 --flags old.json --contexts users.jsonl",
        0,
    ),
    ("test cases.json --flags old.json", 0),
    ("diff old.json new.json", 1),
    ("pull --flags old.json --out copy.json", 0),
    ("generate --flags old.json", 0),
    ("unused src --flags old.json", 1),
];

pub(crate) fn measure() {
    println!("| Command | Flags | Time | Over `serde_json` |\n|---|---|---|---|");
    for count in FLAG_COUNTS {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        write_inputs(folder, count);
        let parse = || serde_json::from_slice::<Value>(&fs::read(folder.join("old.json")).unwrap());
        for (arguments, status) in COMMANDS {
            let round = |_| {
                let time = seconds(|| run(folder, arguments, status));
                (time / seconds(|| drop(parse().unwrap())), time)
            };
            let mut rounds = Vec::from_iter((0..ROUNDS).map(round));
            rounds.sort_by(|a, b| a.0.total_cmp(&b.0));
            let (ratio, time) = rounds[ROUNDS / 2];
            let millis = time * 1e3;
            println!("| `{arguments}` | {count} | {millis:.0} ms | {ratio:.1} times |");
        }
    }
}

/// A tenth of the flags differ in `new.json`. Three tenths have a case, and half a source file.
fn write_inputs(folder: &Path, count: usize) {
    let edit = |data: Data, n| data.flag(&key(n), flag(n + 3));
    let edited = (4..count).step_by(10).fold(flags(count), edit);
    for (name, data) in [("old.json", flags(count)), ("new.json", edited)] {
        let mock = service(data);
        run(
            folder,
            &format!("pull --url {} --out {name}", mock.url()),
            0,
        );
    }
    let write = |name: &str, text: String| fs::write(folder.join(name), text).unwrap();
    let user = |n: usize| {
        let country = COUNTRIES[n % COUNTRIES.len()];
        json!({"kind": "user", "key": format!("user-{n:010}"), "country": country})
    };
    let lines = (0..CONTEXTS).map(|n| format!("{}\n", user(n)));
    write("users.jsonl", lines.collect());
    let case = |n| json!({"flag": key(n), "context": user(n), "expect": flag(n)["variations"][1]});
    let cases = (0..count).filter(|n| flag(*n)["on"] == false).map(case);
    write("cases.json", Value::from_iter(cases).to_string());
    fs::create_dir(folder.join("src")).unwrap();
    let other_lines = "total = price(item, \"text\") + 1\n".repeat(300);
    for n in (0..count).step_by(2) {
        let source = format!("{other_lines}flags.variation({:?}, user, 1)\n", key(n));
        write(&format!("src/{n}.py"), source);
    }
}

fn run(folder: &Path, arguments: &str, status: i32) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_flagkeel"));
    command.args(arguments.split(' ')).current_dir(folder);
    command.env("FLAGKEEL_SDK_KEY", KEY).stdout(Stdio::null());
    let output = command.output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(status), "{arguments}: {errors}");
}

fn seconds(work: impl FnOnce()) -> f64 {
    let began = Instant::now();
    work();
    began.elapsed().as_secs_f64()
}
