use serde_json::json;

use crate::retry::tests::response;
use crate::retry::{Action, Backoff, Filter, RetryPolicy};

/// Seconds, `None` for stepping aside, or an error.
fn wait(source: &str, body: &str, attempt_count: u32) -> Result<Option<f64>, String> {
    let policy = RetryPolicy::new()
        .config("waits", json!([10, 20, 30]))
        .backoff(Backoff::expression(source));
    policy.check().unwrap();
    let error = response(503, &[("X-Rate", "4"), ("X-Word", "undefined")], body);
    let chosen = policy.chosen_wait(&error, attempt_count)?;
    Ok(chosen.map(|(wait, _)| wait.as_secs_f64()))
}

#[test]
fn every_variable_and_function_can_be_read() {
    for (source, seconds) in [
        ("{{ response.wait }}", 7.0),
        ("{% if status_code == 503 %} 2.5 {% endif %}\n", 2.5),
        ("response.get('missing', 3)", 3.0),
        ("response.text", 8.0),
        ("headers['x-RATE']", 4.0),
        ("headers.get('X-Rate')", 4.0),
        ("6 if 'X-RATE' in headers", 6.0),
        ("config.waits[attempt_count]", 30.0),
        ("5 if attempt_count == 2 and attempt_count is even", 5.0),
        ("min(headers['x-rate'], 100)", 4.0),
        ("max([1, response.text])", 8.0),
        ("body_text | regex_search('[0-9]+')", 7.0),
        ("response.part * 2", 19.5),
        ("5 if '\"wait\": 7' in response | tojson", 5.0),
        ("5 if now() > 1700000000", 5.0),
        ("response.missing | int(4)", 4.0),
        ("response.missing | float(default=4)", 4.0),
        ("config.optional | default(3)", 3.0),
        (
            "config.optional.a if config.optional is defined else 3",
            3.0,
        ),
        ("config.get('optional', 3)", 3.0),
        ("{{ 3 if '| lowr is config.x' }}{# it's | lowr #}", 3.0),
    ] {
        assert_eq!(
            wait(source, r#"{"wait":7,"text":" 8 ","part":9.75}"#, 2),
            Ok(Some(seconds)),
            "{source}"
        );
    }
    assert_eq!(
        wait("response[0].wait", r#"[{"wait":7}]"#, 1),
        Ok(Some(7.0))
    );
}

#[test]
fn what_is_undefined_or_not_a_positive_number_steps_aside() {
    for source in [
        "''",
        "0",
        "0.0",
        "'0'",
        "false",
        "true",
        "none",
        "-3",
        "'inf'",
        "'nan'",
        "'soon'",
        "[]",
        "5 if false",
        "response",
        "response.a",
        "response.a.b",
        "response['a'][0]",
        "response.a + 1",
        "-response.a",
        "1 / response.a",
        "response.a | int",
        "response.a | float * 2",
        "response.a | round",
        "response.a | length",
        "response.a | abs",
        "response.a.lower()",
        "response.get('a')",
        "5 if response.a > 1",
        "5 if 'x' in response.a",
        "min(response.a, 5)",
        "headers.missing",
        "regex_search(response.a, '[0-9]+')",
        "regex_search(body_text, 'x([0-9])') | int",
    ] {
        for body in ["{}", "[1]", "<html>", "null", "7.5e999", "\"text\""] {
            assert_eq!(wait(source, body, 1), Ok(None), "{source} on {body}");
        }
    }
}

#[test]
fn any_other_mistake_is_an_error() {
    for source in [
        "1 / 0",
        "headers['x-rate'] * headers['x-rate']",
        "headers['x-word'] | float",
        "'soon' | unix_time",
        "regex_search('', '(')",
        "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}",
    ] {
        assert!(wait(source, "{}", 1).is_err(), "{source}");
    }
}

#[test]
fn a_power_of_the_attempt_count_never_overflows() {
    for (attempts, seconds) in [(1, 2.0), (6, 64.0), (200, 120.0), (u32::MAX, 120.0)] {
        assert_eq!(
            wait("min(2 ** attempt_count, 120)", "", attempts),
            Ok(Some(seconds))
        );
    }
}

#[test]
fn a_comparison_with_something_missing_is_false() {
    for (condition, holds) in [
        ("response.missing == 1", false),
        ("response.missing != 1", true),
        ("response.missing < 1", false),
        ("1 >= response.missing", false),
        ("response.nothing < 1", false),
        ("response.nothing == none", true),
        ("headers.missing | int < 1", false),
        ("headers.missing | float <= 1", false),
        ("'quota' in response.missing | lower", false),
        ("'quota' not in response.missing", true),
        ("response.missing in [1, 2]", false),
        ("not response.missing > 1", true),
        ("headers['x-rate'] < 5 and headers['x-rate'] == 4", true),
        ("headers['x-word'] > 5", false),
        ("500 <= status_code < 504 != 7", true),
        ("500 <= status_code < 503", false),
        ("1 + 2 * 3 > max(2, 6) and -1<0", true),
        (
            "[1 < 2, {'a': {'b': 2 < 1}}] == [true, {'a': {'b': false}}]",
            true,
        ),
        ("(1 if 2 < 1 else 3) > 2", true),
        ("'a < b' == \"a < b\" and 'a' < 'b'", true),
        ("response.if == 2 and response.if is not odd == true", true),
    ] {
        let body = r#"{"nothing":null,"if":2}"#;
        let expected = Ok(Some(if holds { 1.0 } else { 2.0 }));
        for source in [
            format!("1 if {condition} else 2"),
            format!("{{%- set is_so = {condition} -%}} {{{{- 1 if is_so else 2 -}}}}"),
            format!("{{% if false %}}{{% elif {condition}%}}1{{% else %}}2{{% endif %}}"),
        ] {
            assert_eq!(wait(&source, body, 1), expected, "{source}");
        }
        let filter = Filter::new(Action::Park).when_expression(condition);
        let error = response(503, &[("X-Rate", "4"), ("X-Word", "undefined")], body);
        let (action, _) = RetryPolicy::new().filter(filter).action(&error, 1);
        assert_eq!(action == Action::Park, holds, "{condition}");
    }
}

#[test]
fn the_largest_body_can_be_searched_several_times() {
    let body = format!(r#"{{"message":"{}Quota"}}"#, "x".repeat(65_000));
    let source = "5 if 'a b' in body_text | lower or 'quota' in response | tojson | lower";
    assert_eq!(wait(source, &body, 1), Ok(Some(5.0)));
}
