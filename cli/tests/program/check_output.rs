//! `check`'s output for programs.

use serde_json::{Value, json};

use crate::support::Folder;

const MISTAKES: &str = "\
flags:
  a: {on: false}
segments:
  b: {rules: [{weight: 25}]}
flag: {}
";

#[test]
fn json_has_each_finding_and_nothing_else_is_printed() {
    let folder = Folder::new();
    folder.save("a.yaml", MISTAKES).save("b.json", "{}");
    let run = folder.run("check --json a.yaml b.json");
    let mut report: Value = run.out.parse().unwrap();
    let findings = report["findings"].take();
    let counts = json!({"files": 2, "errors": 2, "warnings": 1, "findings": null});
    assert_eq!((run.code, report), (1, counts));
    let top = json!({
        "path": "a.yaml", "line": 5, "column": 1, "level": "error", "kind": null, "key": null,
        "message": "unknown field `flag` at the top; write `flags`",
    });
    assert_eq!(findings[2], top);
    let of = |at: usize| json!(["level", "kind", "key"].map(|name| &findings[at][name]));
    assert_eq!(of(0), json!(["warning", "flag", "a"]));
    assert_eq!(of(1), json!(["error", "segment", "b"]));
    let clean = folder.run("check --json b.json").json();
    assert_eq!(clean["findings"], json!([]));
}

#[cfg(unix)]
#[test]
fn annotations_are_escaped_as_github_reads_them() {
    let folder = Folder::new();
    folder.save("a,b::50%.yaml", MISTAKES);
    let run = folder.run("check --github .");
    let commands = Vec::from_iter(run.out.lines().filter(|line| line.starts_with("::")));
    let file = "file=a%2Cb%3A%3A50%25.yaml";
    assert_eq!((run.code, commands.len()), (1, 3));
    assert!(commands[0].starts_with(&format!("::warning {file},line=2,col=3::flag \"a\": ")));
    let start = "line=4,col=24::segment \"b\": the weight 25 is 0.025%25; write 25000 for 25%25, ";
    assert!(commands[1].starts_with(&format!("::error {file},{start}")));
}
