//! `generate`: descriptions, enums, `x-default` and `x-rust-type`.

use std::process::Command;

use flagkeel::{Client, Context, EvalError, testing::TestFlags};
use serde_json::{Value, json};

use crate::support::{Folder, Run};

const FLAGS: &str = include_str!("../samples/notes.json");
const MODULE: &str = include_str!("../samples/notes.rs");

#[derive(Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Retry {
    tries: u32,
}

#[expect(unreachable_pub, dead_code)]
mod notes {
    include!("../samples/notes.rs");
}

/// Runs `generate` on one flag with these members.
fn generate(members: &str, options: &str) -> Run {
    let file = format!("flags: {{f: {{on: false, offVariation: 0, {members}}}}}");
    (Folder::new().save("flags.yaml", file)).run(&format!("generate --flags flags.yaml{options}"))
}

#[test]
fn the_module_that_is_compiled_here_is_what_it_prints_and_passes_the_check() {
    let folder = Folder::new();
    folder.save("flags.json", FLAGS).save("flags.rs", MODULE);
    assert_eq!(
        folder.run("generate --flags flags.json --enums").ok(),
        MODULE
    );
    for options in ["", " --enums"] {
        let run = folder.run(&format!(
            "generate --flags flags.json --check flags.rs{options}"
        ));
        run.assert(0, "17 constants: 0 errors");
    }
    let plain = folder.run("generate --flags flags.json").ok();
    assert!(plain.contains(r#"THEME: Flag<String> = Flag::new("theme", || "system".into())"#));
    assert!(!plain.contains("enum"));
}

#[test]
fn the_notes_choose_the_default_and_the_type() {
    use notes::*;

    assert!(PAYMENTS_ENABLED.default_value());
    assert_eq!(THEME.default_value(), ThemeValue::System);
    assert_eq!(LIMIT.default_value(), 20_u8);
    assert_eq!(RATIO.default_value(), 0.1_f32);
    assert_eq!(ANY.default_value(), Value::Null);
    assert_eq!(REGIONS.default_value(), ["eu"]);
    assert_eq!(QUOTAS.default_value()["a"], (1, None));
    assert_eq!(RETRY.default_value(), Retry { tries: 3 });
    assert_eq!(
        [PLAIN.default_value(), BANNER.default_value()],
        ["a", "Hello"]
    );

    let folder = Folder::new();
    let client = Client::from_file(folder.save("flags.json", FLAGS).path("flags.json")).unwrap();
    let user = Context::user("u").unwrap();
    assert!(!client.get(&PAYMENTS_ENABLED, &user));
    assert_eq!(client.get(&THEME, &user), ThemeValue::Dark);
}

#[test]
fn an_enum_reads_each_text_as_a_variant_of_its_own() {
    let (flags, user) = (TestFlags::new(), Context::user("u").unwrap());
    let file = FLAGS.parse::<Value>().unwrap();
    for text in file["flags"]["result"]["variations"].as_array().unwrap() {
        flags.set("result", text.clone());
        assert_eq!(json!(flags.client().get(&notes::RESULT, &user)), *text);
    }
    flags.set("result", "new");
    let detail = flags.client().detail(&notes::RESULT, &user);
    assert_eq!(detail.reason.error(), Some(EvalError::WrongType));
    assert_eq!(json!(detail.value), "Self");
    generate("variations: [hello]", " --enums").assert(0, "Flag<String>");
}

#[test]
fn rustdoc_finds_no_test_and_no_fault_in_a_description() {
    let mut file = FLAGS.parse::<Value>().unwrap();
    let flags = file["flags"].as_object_mut().unwrap();
    flags.retain(|_, flag| flag["description"].is_string());
    let folder = Folder::new();
    folder.save("flags.json", file.to_string());
    let module = folder.run("generate --flags flags.json").ok();
    assert!(module.contains("/// Turn this off if the bank is down.\npub const PAYMENTS"));
    let library = "mod flagkeel { pub struct Flag<T>(fn() -> T); impl<T> Flag<T> { \
                   pub const fn new(_: &str, default: fn() -> T) -> Self { Self(default) } } }";
    folder.save("flags.rs", module + library);
    let rustdoc = |options: &[&str]| {
        let mut command = Command::new("rustdoc");
        command
            .arg(folder.path("flags.rs"))
            .args(["--edition=2024", "-Dwarnings"]);
        Run::of(command.args(options))
    };
    rustdoc(&["--test"]).assert(0, "running 0 tests");
    rustdoc(&["-o", folder.path("doc").to_str().unwrap()]).ok();
}

#[test]
fn a_default_or_a_type_that_does_not_fit_is_an_error() {
    for (members, says) in [
        (
            "variations: [false, true], x-default: 'true'",
            r#"`x-default` is "true""#,
        ),
        (
            "variations: [false, true], x-default: null",
            "`x-default` is null",
        ),
        ("variations: [1, 2], x-default: 0.5", "`x-default` is 0.5"),
        ("variations: [a, b], x-default: 1", "`x-default` is 1"),
        (
            "variations: [1, 2], x-rust-type: u8, x-default: 256",
            "`u8` cannot hold",
        ),
        (
            "variations: [1, -2], x-rust-type: u32",
            "cannot hold the variation -2",
        ),
        (
            "variations: [[a], [1]], x-rust-type: Vec<String>",
            "the variation [1]",
        ),
        (
            "variations: [[1], [1, 2]], x-rust-type: '[u8; 1]'",
            "the variation [1,2]",
        ),
        ("variations: [1, 2], x-rust-type: 32", "`x-rust-type` is 32"),
    ] {
        let run = generate(members, " --enums");
        run.assert(1, says);
        run.assert(1, "flag \"f\"");
        assert_eq!(run.out, "");
    }
    let deep = format!("{}u8{}", "Vec<".repeat(5000), ">".repeat(5000));
    for text in [
        "",
        "a number",
        "int",
        "string",
        "Vec",
        "Vec<int>",
        "Vec<u8",
        "&str",
        "_",
        "()",
        "Self",
        "impl Copy",
        "dyn Send",
        "fn()",
        "u8 // x",
        "u8> = 1; const X: Flag<u8",
        "m!()",
        "u8<3>",
        "Fn(u8)",
        &deep,
    ] {
        generate(&format!("variations: [1, 2], x-rust-type: '{text}'"), "")
            .assert(1, "no Rust type");
    }
}

#[test]
fn check_fails_when_an_enum_or_a_chosen_type_cannot_read_its_flag() {
    let folder = Folder::new();
    let check = |module: &str, from: &str, to: &str| {
        assert!(FLAGS.contains(from));
        folder
            .save("flags.rs", module)
            .save("flags.json", FLAGS.replace(from, to));
        folder.run("generate --flags flags.json --check flags.rs")
    };
    let (light, sepia) = (r#""light", "dark""#, r#""sepia", "dark""#);
    check(MODULE, light, sepia).assert(1, r#""theme" has the variation "sepia", which the enum"#);
    check(MODULE, light, r#""system", "dark""#).assert(0, "0 errors");
    let open = MODULE.replace("    System,", "    #[serde(other)] System,");
    check(&open, light, sepia).assert(0, "0 errors");
    check(
        MODULE,
        r#"20.0], "offVariation": 1, "x-rust-type": "u8""#,
        r#"300], "offVariation": 1, "x-rust-type": "u16""#,
    )
    .assert(1, r#""limit" has changed type, to u16"#);
}

#[test]
fn a_known_type_gets_its_path() {
    let flag =
        "{on: false, offVariation: 0, variations: [{}], x-rust-type: 'HashMap<String, Value>'}";
    let folder = Folder::new();
    let run = folder
        .save("f.yaml", format!("flags: {{a: {flag}}}"))
        .run("generate --flags f.yaml");
    run.assert(
        0,
        "Flag<std::collections::HashMap<String, flagkeel::serde_json::Value>>",
    );
}
