//! `flagkeel eval --contexts`, and the warnings of contexts that do not fit the flags.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{Folder, Run};

const FLAGS: &str = "
flagValues: {max-items: 25}
flags:
  new-cart:
    on: true
    variations: [false, true]
    offVariation: 0
    rules:
      - {variation: 1, clauses: [{attribute: age, op: greaterThan, values: [17]}]}
      - {variation: 1, clauses: [{contextKind: user, attribute: /plan/name, op: in, values: [pro]}]}
      - {variation: 1, clauses: [{contextKind: org, attribute: key, op: in, values: [acme]}]}
    fallthrough: {variation: 0}
";
const USERS: &str = r#"{"key": "zoë", "age": 30}
{"key": "bob", "age": 9, "plan": {"name": "free"}}
{"kind": "org", "key": "acme"}
"#;
const VALUES: &str = "zoë\ttrue\nbob\tfalse\norg:acme\ttrue\n";

fn eval(arguments: &str, contexts: impl AsRef<[u8]>) -> Run {
    let folder = Folder::new();
    folder
        .save("flags.yaml", FLAGS)
        .save("users.jsonl", contexts);
    folder.run(&format!(
        "eval --flags flags.yaml --contexts users.jsonl {arguments}"
    ))
}

#[test]
fn each_context_gets_a_line() {
    let run = eval("new-cart", USERS);
    assert_eq!((run.code, &*run.out, &*run.err), (0, VALUES, ""));
    let lines = eval("--json", USERS).ok();
    let second: Value = lines.lines().nth(1).unwrap().parse().unwrap();
    let parts = ["context", "flag", "value"].map(|name| &second[name]);
    assert_eq!(json!(parts), json!(["zoë", "new-cart", true]));
    assert_eq!(lines.lines().count(), 6);
    eval("old-cart", USERS).assert(1, r#"there is no flag "old-cart""#);
}

#[test]
fn a_summary_has_the_share_of_each_value() {
    let summary = "\
max-items:
  100.00%  3  25
new-cart:
   66.67%  2  true
   33.33%  1  false
Evaluated 3 contexts
";
    assert_eq!(eval("--summary", USERS).ok(), summary);
    let json = eval("new-cart --summary --json", USERS).json();
    assert_eq!(json["flags"]["new-cart"][0]["count"], 2);
}

#[test]
fn a_line_is_answered_before_the_next_arrives() {
    let folder = Folder::new();
    let mut command =
        (folder.save("flags.yaml", FLAGS)).command("eval new-cart --flags flags.yaml --contexts -");
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut answers = BufReader::new(child.stdout.take().unwrap()).lines();
    for (context, value) in USERS.lines().zip(VALUES.lines()) {
        writeln!(child.stdin.as_ref().unwrap(), "{context}").unwrap();
        assert_eq!(answers.next().unwrap().unwrap(), value);
    }
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_file_as_windows_saves_it_reads_the_same() {
    let text = format!("\u{feff}{}", USERS.replace('\n', "\r\n \r\n").trim_end());
    let utf_16 = Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    assert_eq!(eval("new-cart", text).ok(), VALUES);
    assert_eq!(eval("new-cart", utf_16).ok(), VALUES);
}

#[test]
fn a_line_that_is_no_context_is_named_with_the_cause() {
    let too_long = format!(r#"{{"key": "{}"}}"#, "a".repeat(5 << 20));
    for (line, cause) in [
        (&b"{\"key\": \"zo\xeb\"}"[..], "it is not UTF-8"),
        (br#"[{"key": "a"}]"#, "this is a list"),
        (b"{\n\"key\": \"a\"}", "one whole context on each line"),
        (
            br#"{"key": "a"} {"key": "b"}"#,
            "trailing characters at column 14",
        ),
        (b"{\"key\": \"a\"}\r{\"key\": \"b\"}", "lone CR"),
        (
            br#"{"key": "a", "age": 1, "age": 2}"#,
            r#""age" is repeated"#,
        ),
        (br#"{"Kind": "org", "key": "a"}"#, r#"write "kind""#),
        (br#"{"key": "a", "age": NaN}"#, "JSON has no NaN"),
        (b"# users", "this is a comment"),
        (br#"{"id": "a"}"#, "key"),
        (too_long.as_bytes(), "longer than 4 MiB"),
    ] {
        let run = eval("--summary", [USERS.as_bytes(), b"\n", line].concat());
        run.assert(2, "users.jsonl:5: ");
        run.assert(2, cause);
        assert_eq!(run.out, "");
    }
    eval("--summary", "\n").assert(2, "it has no contexts");
}

#[test]
fn a_mistake_in_the_contexts_is_warned_of_once() {
    let run = eval("new-cart", USERS.replace("30", "\"30\"").repeat(2));
    run.assert(
        0,
        r#"users.jsonl:1: the context's "age" is "30", but a rule needs a number"#,
    );
    assert_eq!(run.err.lines().count(), 1);
    for plan in [r#""Pro""#, r#""pro ""#, r#"["a", "ｐｒｏ."]"#] {
        let run = eval("new-cart", USERS.replace(r#""free""#, plan));
        run.assert(0, r#"users.jsonl:2: the context's "plan/name" is "#);
        run.assert(0, r#"but a rule needs exactly "pro""#);
    }
    eval("new-cart", USERS.replace("age", "Age")).assert(0, r#"no context has user "age""#);
}

#[test]
fn a_kind_in_another_letter_case_is_warned_of() {
    let warning = r#"the context's kind is "Org", but the flags use "org""#;
    eval("new-cart", USERS.replace("org", "Org")).assert(0, &format!("users.jsonl:3: {warning}"));
    let folder = Folder::new();
    folder.save("flags.yaml", FLAGS);
    let of_kind = |kind| {
        folder.run(&format!(
            r#"eval --flags flags.yaml --context {{"kind":"{kind}","key":"a"}}"#
        ))
    };
    of_kind("Org").assert(0, warning);
    of_kind("USER").assert(0, r#"the flags use "user""#);
    assert_eq!(of_kind("org").err + &of_kind("device").err, "");
    let as_served = FLAGS.replace("contextKind: org", "contextKind: User");
    folder.save("flags.yaml", as_served + "unchecked: {flags: [new-cart]}");
    of_kind("user").assert(0, r#"the flags use "User""#);
}
