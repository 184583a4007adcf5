//! `test`.

use crate::support::{Folder, Run};

const FLAGS: &str = "\
x-base: &base {on: true, variations: [false, true], offVariation: 0, fallthrough: {variation: 0}}
flagValues: {limit: {items: [25.0], id: 9007199254740993}}
segments:
  staff:
    rules:
      - clauses: [{attribute: age, op: lessThan, values: [18]}]
      - clauses: [{attribute: team, op: in, values: [shop]}]
flags:
  idle: {on: false, offVariation: null}
  payments:
    <<: *base
    rules:
      - {variation: 0, clauses: [{attribute: plan, op: in, values: [free]}]}
      - {variation: 1, clauses: [{op: segmentMatch, values: [staff]}]}
  cart:
    <<: *base
    prerequisites: [{key: payments, variation: 1}]
    rules:
      - {variation: 1, clauses: [{attribute: plan, op: in, values: [pro]}]}
      - {variation: 1, clauses: [{attribute: plan, op: in, values: [team]}]}
  broken: {on: 5}
unchecked: {flags: [broken]}
";
const PASSES: &str = "- {flag: cart, context: {key: u}, expect: false}\n";

fn run_with(options: &str, cases: &str) -> Run {
    let folder = Folder::new();
    folder.save("flags.yaml", FLAGS).save("cases.yaml", cases);
    folder.run(&format!("test cases.yaml --flags flags.yaml{options}"))
}

fn run(cases: &str) -> Run {
    run_with("", cases)
}

#[test]
fn rules_that_matched_no_case_are_listed_through_prerequisites_and_segments() {
    let cases = "\
- flag: cart
  description: Staff who pay get the cart
  context: &ann {key: ann, plan: pro, team: shop}
  expect: true
- {flag: idle, context: *ann, expect: null, x-ticket: 17}
";
    let expected = r#"No case reached rule 1 of flag "cart"
No case reached rule 0 of flag "payments"
No case reached rule 0 of segment "staff"
Ran 2 cases: 0 failed, 3 rules not reached
"#;
    assert_eq!(run(cases).ok(), expected);
}

#[test]
fn a_failure_has_its_file_line_and_explanation() {
    let fails = "- flag: payments\n  context: {key: u, plan: free}\n  expect: true\n";
    let run = run_with(" --github", &format!("# Cases\n{PASSES}{fails}{PASSES}"));
    let message = "expected true, but \"payments\" gives false";
    run.assert(1, &format!("cases.yaml:3:3: error: {message}\n"));
    run.assert(1, "\n  \"payments\" gives false, because rule 0 matched\n");
    let annotation = format!("\n::error file=cases.yaml,line=3,col=3::{message}%0A\"payments\"");
    run.assert(1, &annotation);
    run.assert(1, "Ran 3 cases: 1 failed");
}

#[test]
fn each_failure_keeps_its_own_explanation_whatever_the_order_of_anchors() {
    let cases = "\
- &first {flag: idle, context: {key: u}, expect: 1}
- {flag: cart, context: {key: u}, expect: 2}
- *first
";
    let out = run(cases).out;
    let lines = Vec::from_iter(out.lines());
    let failures = lines.windows(4).filter(|it| it[0].contains(" error: "));
    let flags = failures.map(|it| [it[0], it[3]].map(|line| line.split('"').nth(1).unwrap()));
    assert_eq!(
        Vec::from_iter(flags),
        [["idle"; 2], ["cart"; 2], ["idle"; 2]]
    );
}

#[test]
fn values_are_compared_as_json() {
    for (expect, code) in [
        ("{id: 9007199254740993, items: [25]}", 0),
        ("{id: 9007199254740992, items: [25]}", 1),
        ("{id: 9007199254740993, items: ['25']}", 1),
        ("{id: 9007199254740993, items: [25, 25]}", 1),
        ("{id: 9007199254740993, items: [25], more: null}", 1),
        ("{items: [25]}", 1),
    ] {
        let case = format!("- {{flag: limit, context: {{key: u}}, expect: {expect}}}");
        run(&case).assert(code, &format!("{code} failed"));
    }
}

#[test]
fn a_file_with_no_cases_never_passes() {
    for text in [
        "",
        "# to do\n",
        "[]",
        "{}",
        "---\n",
        &format!("cases:\n{PASSES}"),
    ] {
        run(text).assert(1, "it has no list of cases");
    }
}

#[test]
fn a_flag_that_is_missing_or_malformed_never_passes() {
    let case = |flag| {
        run(&format!(
            "- {{flag: {flag}, context: {{key: u}}, expect: null}}"
        ))
    };
    case("gone").assert(1, "there is no flag \"gone\"");
    case("broken").assert(1, "\"broken\" cannot be evaluated");
}

#[test]
fn a_case_that_could_be_misread_is_refused_with_its_line() {
    for (fields, cause) in [
        ("context: {key: u}, expect: no", "write false"),
        ("context: {key: u}, expect: ", "no value"),
        ("context: {key: u}", "no `expect`"),
        ("context: {key: u}, expected: false", "unknown field"),
        (
            "context: {key: u}, name: Ann, expect: false",
            "unknown field",
        ),
        ("context: {key: u}, expect: true, expect: false", "repeated"),
        (
            "context: {key: u, zip: 01234}, expect: false",
            "leading zero",
        ),
        ("context: {key: u, plan:pro}, expect: false", "no value"),
        ("context: {key: 17}, expect: false", "context is invalid"),
        ("context: {plan: pro}, expect: false", "context is invalid"),
        ("context: {kind: a b, key: u}, expect: false", "is invalid"),
        ("context: '@flags.yaml', expect: false", "must be a map"),
        ("expect: false", "no `context`"),
    ] {
        let run = run(&format!("{PASSES}- {{flag: cart, {fields}}}\n"));
        run.assert(1, cause);
        assert!(run.out.starts_with("cases.yaml:2:"), "{run:?}");
        run.assert(1, "no case was run");
    }
}

#[test]
fn an_attribute_that_cannot_match_is_warned_of() {
    let run = run("- {flag: payments, context: {key: u, age: '17'}, expect: false}");
    run.assert(0, "warning: cases.yaml:1: the context's \"age\" is \"17\"");
}

#[test]
fn every_file_is_run_and_one_that_is_missing_is_misuse() {
    let folder = Folder::new();
    let fails = r#"[{"flag": "cart", "context": {"key": "u"}, "expect": true}]"#;
    folder.save("flags.yaml", FLAGS);
    folder.save("a.yaml", PASSES).save("b.json", fails);
    let run = folder.run("test a.yaml b.json --flags flags.yaml");
    run.assert(1, "b.json:1:2: error: ");
    run.assert(1, "Ran 2 cases: 1 failed");
    let run = folder.run("test a.yaml gone.yaml --flags flags.yaml");
    run.assert(2, "gone.yaml");
}

#[test]
fn a_kind_in_another_letter_case_is_warned_of() {
    let run = run("- {flag: cart, context: {kind: User, key: u}, expect: false}");
    run.assert(0, r#"cases.yaml:1: the context's kind is "User""#);
}
