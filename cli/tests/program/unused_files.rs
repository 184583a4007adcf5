//! `unused`: which files are searched, and how they are read.

use std::fs;
use std::process::Command;

use crate::support::{Folder, Run};
use crate::unused::{listed, unused, with_flags};

fn git(folder: &Folder, arguments: &str) {
    let mut git = Command::new("git");
    Run::of(git.args(arguments.split(' ')).current_dir(&folder.0)).ok();
}

#[test]
fn files_that_only_name_a_flag_are_no_use_of_it() {
    let folder = with_flags(&[
        "dead",
        "in-code",
        "in-settings",
        "in-map",
        "in-mdx",
        "in-ci",
    ]);
    folder
        .run("pull --flags flags.json --out last-resort.yaml")
        .ok();
    let staging = "x-s: &s {on: true, variations: [1, 2]}\nflags:\n  dead: {<<: *s}";
    let cache = include_str!("../../../sdk/tests/samples/format-1.cache");
    folder
        .put("staging/flags.YML", staging)
        .save("overrides.json", r#"{"flagValues": {"dead": false}}"#)
        .save(
            "cases.yaml",
            "- {flag: dead, context: {key: u}, expect: true}",
        )
        .save("state", format!("{cache} \"dead\""))
        .save("CHANGELOG", "Add dead")
        .put("docs/flags.md", "`dead`")
        .save("app.wasm", b"\0asm\x01\0\0\0\x04\x02 dead \0")
        .save("changelog.py", "'in-code'")
        .save(
            "app.yaml",
            "flags: {x: {variations: [1]}}\ngate: in-settings",
        )
        .save("app.json", r#"{"flags": {"in-map": {"expect": 1}}}"#)
        .save("page.mdx", "<Flag name='in-mdx'/>")
        .put(".github/workflows/ci.yml", "flag: in-ci")
        .put(".hg/last-message.txt", "dead");
    assert_eq!(unused(&folder), ["dead"]);
    let run = folder.run("unused --flags flags.json .");
    run.assert(1, "flag \"dead\", though CHANGELOG mentions it");
}

#[test]
fn the_files_in_a_folder_of_flags_are_no_use_but_a_script_among_them_is() {
    let folder = Folder::new();
    folder
        .put(
            "flags/shop/cart.yaml",
            "flagValues: {cart: true, pay: true}",
        )
        .put("flags/segments.yaml", "segments: {cart: {included: [u]}}")
        .put("flags/probe.sh", "pay");
    let run = folder.run("unused --flags flags .");
    assert_eq!(listed(&run, "unused"), ["cart"]);
}

#[test]
fn a_source_may_have_any_encoding() {
    let keys = [
        "16be", "16le", "32be", "32le", "bare-be", "bare-le", "größe", "zero", "日本",
    ];
    let folder = with_flags(&keys);
    let code = |key| format!("// Привет\nflags.BoolVariation(\"{key}\", user);");
    let utf16 = |text: String, order: fn(u16) -> [u8; 2]| {
        Vec::from_iter(text.encode_utf16().flat_map(order))
    };
    let utf32 = |text: String, order: fn(u32) -> [u8; 4]| {
        Vec::from_iter(text.chars().map(u32::from).flat_map(order))
    };
    let marked = |key| format!("\u{feff}{}", code(key));
    folder
        .save("a.cs", utf16(marked("16be"), u16::to_be_bytes))
        .save("b.cs", utf16(marked("16le"), u16::to_le_bytes))
        .save("c.cs", utf32(marked("32be"), u32::to_be_bytes))
        .save("d.cs", utf32(marked("32le"), u32::to_le_bytes))
        .save("e.cs", utf16(code("bare-be"), u16::to_be_bytes))
        .save("f.cs", utf16(code("bare-le"), u16::to_le_bytes))
        .save("latin.php", b"get('gr\xf6\xdfe')")
        .save("sjis.rb", b"get('\x93\xfa\x96\x7b')")
        .save("zero.js", "split('\0'); get('zero')");
    assert_eq!(unused(&folder), [""; 0]);
}

#[test]
fn a_huge_line_is_searched_to_its_end_and_no_word_is_cut() {
    // Wherever the file is divided for reading, one of these words lies across the cut.
    let keys = Vec::from_iter((0..40).map(|n| format!("key-{n:02}")));
    let mut all = Vec::from_iter(keys.iter().map(|it| &**it));
    all.extend(["cart", "last"]);
    let folder = with_flags(&all);
    let words = String::from_iter(keys.iter().map(|key| format!("'{key}',")));
    let mut text = " ".repeat((1 << 20) - 150) + &words;
    text += &"xcart,cartx,,".repeat(250_000);
    folder.save("app.min.js", text + "last");
    assert_eq!(unused(&folder), ["cart"]);
}

#[test]
fn gitignore_is_obeyed_with_and_without_a_repository() {
    let folder = with_flags(&["built", "kept", "nested", "other-tool"]);
    folder
        .save(".gitignore", "/src/out/\n*.log\n!keep.log\n[bad")
        .save(".ignore", "vendor")
        .put("src/out/app.js", "built")
        .put("src/keep.log", "kept")
        .put("src/web/.gitignore", "gen.js")
        .put("src/web/gen.js", "nested")
        .put("src/vendor/lib.js", "other-tool");
    for _ in 0..2 {
        for path in [".", "src", "./src"] {
            let run = folder.run(&format!("unused --flags flags.json {path}"));
            assert_eq!(listed(&run, "unused"), ["built", "nested"], "{run:?}");
        }
        git(&folder, "init -q");
    }
    let run = folder.run("unused --flags flags.json . src/out");
    assert_eq!(listed(&run, "unused"), ["nested"]);
    git(&folder, "add -f src/web/gen.js");
    assert_eq!(unused(&folder), ["built"]);
    let run = folder.run("unused --flags flags.json . --exclude /src/web/");
    assert_eq!(listed(&run, "unused"), ["built", "nested"]);
}

#[test]
fn a_gitignore_above_the_project_hides_nothing() {
    let folder = with_flags(&["cart"]);
    folder.save(".gitignore", "*.py");
    folder.put("shop/app.py", "cart").put("shop/app.c", "");
    for _ in 0..2 {
        let mut command = folder.command("unused --flags ../flags.json .");
        Run::of(command.current_dir(folder.path("shop"))).assert(0, "0 unused flags");
        git(&folder, "init -q shop");
    }
}

#[test]
fn a_file_that_names_every_flag_is_pointed_out_and_can_be_excluded() {
    let keys = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j"];
    let folder = with_flags(&keys);
    folder.put("ops/all.csv", keys.join(",")).save("app.c", "a");
    let run = folder.run("unused --flags flags.json .");
    run.assert(0, "all.csv names every flag");
    let run = folder.run("unused --flags flags.json . --exclude *.csv");
    run.assert(1, "9 unused flags");
}

#[test]
fn a_path_with_nothing_to_search_is_misuse_and_lists_nothing() {
    let folder = with_flags(&["cart"]);
    folder.put("src/app.c", "").put("docs/a.md", "");
    fs::create_dir(folder.path("empty")).unwrap();
    for (paths, says) in [
        ("src missing", "missing cannot be read"),
        ("src empty", "empty has no files"),
        ("docs flags.json", "no source file"),
        ("src --exclude {a", "--exclude"),
    ] {
        let run = folder.run(&format!("unused --flags flags.json {paths}"));
        run.assert(2, says);
        assert_eq!(run.out, "");
    }
}

#[cfg(unix)]
#[test]
fn links_are_followed_and_odd_ones_do_no_harm() {
    use std::os::unix::fs::symlink;

    let (folder, shared) = (with_flags(&["dead", "shared"]), Folder::new());
    shared.save("lib.py", "shared");
    symlink(shared.path(""), folder.path("lib")).unwrap();
    symlink(".", folder.path("loop")).unwrap();
    symlink("nowhere", folder.path("dangling")).unwrap();
    symlink("flags.json", folder.path("flags.link")).unwrap();
    Run::of(Command::new("mkfifo").arg(folder.path("pipe"))).ok();
    assert_eq!(unused(&folder), ["dead"]);
}

#[cfg(unix)]
#[test]
fn a_file_that_cannot_be_read_stops_the_search() {
    let folder = with_flags(&["cart"]);
    folder.save("app.c", "").put("deep/app.c", "cart");
    // Permissions do not stop root, but a path that is too long does.
    for _ in 0..20 {
        fs::create_dir(folder.path("outer")).unwrap();
        fs::rename(
            folder.path("deep"),
            folder.path("outer").join("d".repeat(250)),
        )
        .unwrap();
        fs::rename(folder.path("outer"), folder.path("deep")).unwrap();
    }
    let run = folder.run("unused --flags flags.json .");
    run.assert(2, "cannot be read");
    assert_eq!(run.out, "");
}
