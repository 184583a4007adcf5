//! `check`, and what all commands have in common.

use crate::support::{Folder, Run};

const NEEDS_BETA: &str = "\
flags:
  cart:
    on: true
    variations: [false, true]
    fallthrough: {variation: 0}
    rules: [{variation: 1, clauses: [{op: segmentMatch, values: [beta]}]}]
";

#[test]
fn files_are_one_set_unless_each_is_asked_for() {
    let folder = Folder::new();
    folder.save("flags.yaml", NEEDS_BETA);
    folder.save("a.json", r#"{"segments": {"beta": {}}}"#);
    folder.save("b.json", r#"{"segments": {"beta": {}}}"#);
    folder
        .run("check flags.yaml")
        .assert(1, "flags.yaml:6:66: error: flag \"cart\"");
    folder
        .run("check flags.yaml a.json")
        .assert(0, "2 files: 0 errors");
    folder.run("check a.json b.json").assert(1, "add --each");
    folder
        .run("check --each a.json b.json")
        .assert(0, "0 errors");
    folder
        .run("check --each flags.yaml a.json")
        .assert(1, "1 error");
}

#[test]
fn an_overrides_file_may_refer_to_what_it_lacks() {
    let folder = Folder::new();
    folder
        .save("a.yaml", NEEDS_BETA)
        .save("b.yaml", "# flagValues: {a: 1}");
    folder
        .run("check --overrides a.yaml b.yaml")
        .assert(0, "0 errors");
    folder.run("check b.yaml").assert(1, "it is empty");
}

#[test]
fn a_broken_file_does_not_hide_the_mistakes_of_another() {
    let folder = Folder::new();
    folder
        .save("a.json", "{\n,}")
        .save("b.yaml", "flagValues: {a: no}");
    let run = folder.run("check a.json b.yaml");
    run.assert(1, "a.json:2:1: error: invalid JSON");
    run.assert(1, "b.yaml:1:17: error: flag \"a\"");
}

#[test]
fn a_warning_is_shown_and_is_no_failure() {
    let folder = Folder::new();
    folder.save("a.yaml", "flags: {cart: {on: false}}");
    folder
        .run("check a.yaml")
        .assert(0, "a.yaml:1:9: warning: ");
}

#[test]
fn misuse_exits_with_2() {
    let folder = Folder::new();
    folder.run("check").assert(2, "<FILE>");
    folder.run("check gone.yaml").assert(2, "gone.yaml");
    folder.run("check flags.txt").assert(2, "must end in .json");
    folder.run("generate").assert(2, "--flags");
    folder
        .run("generate --flags a.yaml --cache b")
        .assert(2, "cannot be used with");
    folder.run("generate --cache gone").assert(2, "gone");
}

#[test]
fn colour_is_the_programs_own_and_only_for_a_terminal() {
    let folder = Folder::new();
    folder.save("a.json", "{\"flags\": {\"\\u001b[2J\": \"\u{1b}[2J\"}}");
    assert!(!folder.run("check a.json").out.contains('\u{1b}'));
    let forced = Run::of(folder.command("check a.json").env("CLICOLOR_FORCE", "1"));
    forced.assert(1, "\u{1b}[31merror");
    assert!(!forced.out.contains("\u{1b}[2J"), "{forced:?}");
}

#[test]
fn a_file_of_one_long_line_is_shown_in_part() {
    let folder = Folder::new();
    let padding = "x".repeat(100_000);
    folder.save(
        "a.json",
        format!(r#"{{"_a": "{padding}", "flag": 1, "_b": "{padding}"}}"#),
    );
    let run = folder.run("check a.json");
    run.assert(1, "a.json:1:100012: ");
    assert!(run.out.len() < 1000);
}

#[test]
fn completions_and_the_schema_are_printed() {
    let folder = Folder::new();
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        folder
            .run(&format!("completions {shell}"))
            .assert(0, "explain");
    }
    assert!(folder.run("schema").json()["properties"]["flagValues"].is_object());
}

#[test]
fn a_url_in_place_of_a_path_is_refused_and_not_shown() {
    let folder = Folder::new();
    folder.save("flags.yaml", "flagValues: {a: 1}");
    for command in [
        "check",
        "relay --config",
        "relay --flags",
        "generate --flags",
        "generate --cache",
        "generate --flags flags.yaml --check",
        "pull --flags flags.yaml --out",
    ] {
        let run = folder.run(&format!("{command} http://me:hunter2@127.0.0.1:1/a.json"));
        assert!(!run.err.contains("hunter2"), "{}", run.err);
        run.assert(2, "is a URL");
    }
}
