//! `unused`: what counts as a use, and what is listed.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Folder, Run};

impl Folder {
    /// Saves a file, and makes the folders above it.
    pub(crate) fn put(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        self.save(name, contents)
    }
}

/// A folder whose `flags.json` has these flags.
pub(crate) fn with_flags(keys: &[&str]) -> Folder {
    let folder = Folder::new();
    let values = Value::from_iter(keys.iter().map(|key| (*key, true)));
    folder.save("flags.json", json!({"flagValues": values}).to_string());
    folder
}

/// The keys of the flags that are listed as of this kind.
pub(crate) fn listed(run: &Run, kind: &str) -> Vec<String> {
    let start = format!("{kind}: flag \"");
    let lines = run.out.lines().filter_map(|it| it.strip_prefix(&start));
    lines
        .map(|it| it.split('"').next().unwrap().into())
        .collect()
}

#[track_caller]
pub(crate) fn unused(folder: &Folder) -> Vec<String> {
    let run = folder.run("unused --flags flags.json .");
    let keys = listed(&run, "unused");
    run.assert((!keys.is_empty()).into(), "Searched");
    keys
}

#[test]
fn a_key_counts_wherever_it_is_whole() {
    let uses = [
        ("a-1", "get('a-1')"),
        ("a-2", "${CART:-a-2}"),
        ("a-3", "run --a-3"),
        ("a-4", r#""x\na-4""#),
        ("a-5", "?f=%22a-5%22"),
        ("a-6", r"\u0022a-6\u0022"),
        ("a-7", "<!--a-7-->"),
        ("limit", "flags.limit-1"),
        ("search", "flags.search.value"),
        ("ui:dark mode", "`ui:dark mode`"),
        ("größe", "«größe»"),
        ("señal", r#""se\u00f1al""#),
        ("café", "'cafe\u{301}'"),
        ("it's", r"'it\'s'"),
        ("a/b", r#""a\/b""#),
    ];
    let folder = with_flags(&uses.map(|it| it.0));
    folder.save("app.txt", uses.map(|it| it.1).join("\n"));
    assert_eq!(unused(&folder), [""; 0]);
}

#[test]
fn a_part_of_a_word_or_of_a_longer_key_does_not_count() {
    let folder = with_flags(&[
        "caf",
        "cart",
        "new-cart",
        "pay",
        "pay.v2",
        "ui",
        "ui:dark mode",
        "v2",
    ]);
    folder.save(
        "app.py",
        "café carts my_cart Cart new-cart-v3 brand-new-cart new-cart2 'pay.v2' 'ui:dark mode'",
    );
    assert_eq!(
        unused(&folder),
        ["caf", "cart", "new-cart", "pay", "ui", "v2"]
    );
    folder.save("other.py", "'pay.v2' 'pay'");
    assert_eq!(unused(&folder), ["caf", "cart", "new-cart", "ui", "v2"]);
}

#[test]
fn a_key_that_may_be_built_from_parts_is_not_called_unused() {
    let folder = with_flags(&["eu-vat", "pay-eu", "tax.eu", "ship_eu", "old-eu"]);
    folder.save(
        "app.js",
        "get('pay-' + r); get(`tax.${r}`); f(\"ship_%s\"); `${r}-vat`; 'old-us'",
    );
    let run = folder.run("unused --flags flags.json .");
    assert_eq!(
        listed(&run, "maybe used"),
        ["eu-vat", "pay-eu", "ship_eu", "tax.eu"]
    );
    assert_eq!(listed(&run, "unused"), ["old-eu"]);
}

#[test]
fn a_key_in_camel_case_counts_where_react_would_offer_it() {
    let folder = with_flags(&["new-cart", "dark-mode", "old-cart"]);
    folder.save("cart.tsx", "const { newCart } = useFlags();");
    folder.save("theme.jsx", "props.flags.darkMode; function oldCart() {}");
    let run = folder.run("unused --flags flags.json .");
    assert_eq!(listed(&run, "maybe used"), ["old-cart"]);
    assert!(unused(&folder).is_empty());
}

#[test]
fn a_generated_constant_counts_only_where_it_is_used() {
    let keys = [
        "alias", "dead", "glob", "helper", "new-cart", "new_cart", "renamed",
    ];
    let folder = with_flags(&keys);
    let module = folder.run("generate --flags flags.json").ok();
    folder.put(
        "src/main.rs",
        "use flags::{*, ALIAS as A}; fn f() { (GLOB, NEW_CART_67FB7F10, OTHER, DEAD_END); }",
    );
    folder.save("run.sh", "DEAD=1");
    // The build may make the module.
    assert_eq!(unused(&folder), ["dead", "helper", "new-cart", "renamed"]);
    let edited = module.replace("RENAMED", "OTHER") + "pub fn help() { HELPER.key(); }";
    folder.put("src/flags.rs", format!("// A licence.\r\n{edited}"));
    assert_eq!(unused(&folder), ["dead", "new-cart"]);
}

#[test]
fn nothing_that_generate_prints_is_a_use() {
    let folder = Folder::new();
    let flag = |variations| json!({"on": false, "offVariation": 0, "variations": variations});
    let mut flags =
        json!({"dark": flag(json!(["theme", "own"])), "theme": flag(json!(["dark", "own"]))});
    flags["own"] = flag(json!(["dark", "theme"]));
    flags["own"]["x-rust-type"] = "crate::Own".into();
    flags["own"]["description"] = "See THEME and dark".into();
    folder.save("flags.json", json!({"flags": flags}).to_string());
    folder.save(
        "flags.rs",
        folder.run("generate --flags flags.json --enums").ok(),
    );
    folder.save("main.rs", "mod flags;");
    assert_eq!(unused(&folder), ["dark", "own", "theme"]);
}

#[test]
fn a_constant_keeps_its_flag_when_a_newer_key_would_take_its_name() {
    let module = with_flags(&["new_cart"])
        .run("generate --flags flags.json")
        .ok();
    let folder = with_flags(&["new-cart", "new_cart"]);
    folder.save("main.rs", "get(&NEW_CART)");
    let run = folder.run("unused --flags flags.json .");
    run.assert(0, r#"maybe used: flag "new_cart": main.rs has NEW_CART"#);
    folder.save("flags.rs", module);
    assert_eq!(unused(&folder), ["new-cart"]);
}

#[test]
fn what_a_used_flag_needs_is_used_and_what_only_unused_flags_need_is_not() {
    let folder = Folder::new();
    folder.save("app.go", r#"Bool("top")"#).save(
        "flags.yaml",
        "
x-flag: &flag {on: true, variations: [false, true], offVariation: 0,
  fallthrough: {rollout: {variations: [{variation: 0, weight: 50000}, {variation: 1, weight: 50000}]}}}
flags:
  top: {<<: *flag, prerequisites: [{key: middle, variation: 1}]}
  middle: {<<: *flag, prerequisites: [{key: bottom, variation: 1}]}
  bottom: {<<: *flag, rules: [{variation: 1, clauses: [{op: segmentMatch, values: [outer]}]}]}
  dead: {<<: *flag, prerequisites: [{key: base, variation: 1}, {key: bottom, variation: 1}]}
  base: {<<: *flag, rules: [{variation: 1, clauses: [{op: segmentMatch, values: [old]}]}]}
segments:
  outer: {rules: [{clauses: [{op: segmentMatch, values: [inner], negate: true}]}]}
  inner: {included: [u]}
  old: {included: [u]}
  top: {included: [u]}
",
    );
    let run = folder.run("unused --flags flags.yaml .");
    let expected = r#"unused: flag "base"; remove flag "dead" first
unused: flag "dead"
unused: segment "old"; remove flag "base" first
unused: segment "top"
Searched 1 source file for 5 flags: 2 unused flags, 2 unused segments
"#;
    assert_eq!((run.code, &*run.out, &*run.err), (1, expected, ""));
    folder.save("old.go", r#"Bool("dead")"#);
    folder
        .run("unused --flags flags.yaml .")
        .assert(0, "0 unused flags, 1 unused segment");
}

#[test]
fn flags_with_one_value_and_expired_ones_are_listed_and_fail_nothing() {
    let folder = Folder::new();
    folder.save("app.c", "a b c d e f g h i j k l m").save(
        "flags.yaml",
        "
x-flag: &flag {on: true, variations: [x, z], offVariation: 0, fallthrough: {variation: 1}}
x-pro: &pro [{attribute: plan, op: in, values: [pro]}]
flagValues: {a: 25}
flags:
  b: {<<: *flag, expires: 2020-01-31}
  c: {<<: *flag, on: false, rules: [{variation: 0, clauses: *pro}], expires: 2999-01-01}
  d: {on: false, variations: [x, z]}
  e: {<<: *flag, rules: [{variation: 1, clauses: *pro}]}
  f: {<<: *flag, fallthrough: {rollout: {variations: [{variation: 0, weight: 100000}, {variation: 1, weight: 0}]}}}
  g: {<<: *flag, prerequisites: [{key: b, variation: 1}]}
  h: {<<: *flag, prerequisites: [{key: c, variation: 0}]}
  i: {<<: *flag, rules: [{variation: 0, clauses: []}]}
  j: {<<: *flag, rules: [{variation: 0, clauses: *pro}]}
  k: {<<: *flag, prerequisites: [{key: j, variation: 1}]}
  l: {<<: *flag, contextTargets: [{contextKind: org, variation: 0, values: [acme]}]}
  m: {<<: *flag, fallthrough: {rollout: {variations: [{variation: 0, weight: 1000}, {variation: 1, weight: 99000}]}}}
",
    );
    let expected = r#"expired: flag "b" was to go by 2020-01-31
one value: flag "a" gives everyone 25
one value: flag "b" gives everyone "z"
one value: flag "c" gives everyone "x"
one value: flag "d" gives everyone the default in the code
one value: flag "e" gives everyone "z"
one value: flag "f" gives everyone "x"
one value: flag "g" gives everyone "z"
one value: flag "h" gives everyone "x"
one value: flag "i" gives everyone "x"
Searched 1 source file for 13 flags: 0 unused flags, 0 unused segments
"#;
    assert_eq!(folder.run("unused --flags flags.yaml .").ok(), expected);
}

#[test]
fn camel_case_counts_in_any_file_of_an_application_that_wraps_reacts_hook() {
    let folder = with_flags(&["enable-mfa", "new-cart", "old-cart"]);
    folder.put("account.tsx", "if (featureFlags.enableMfa) {}");
    folder.put("cart.tsx", "const { newCart } = useOurs();");
    assert_eq!(unused(&folder), ["new-cart", "old-cart"]);
    folder.put("hook.ts", "export const useOurs = () => useFlags();");
    assert_eq!(unused(&folder), ["old-cart"]);
}

#[test]
fn a_prefix_that_many_keys_have_keeps_only_those_whose_rest_is_named() {
    let keys = Vec::from_iter((10..22).map(|number| format!("fflag_n{number}")));
    let folder = with_flags(&Vec::from_iter(keys.iter().map(|it| &**it)));
    folder.put("base.py", "PREFIX = 'fflag_'\nget(PREFIX + 'n10')");
    assert_eq!(unused(&folder), keys[1..]);
    folder.put("regions.py", "get('fflag_' + region)");
    assert!(unused(&folder).is_empty());
}
