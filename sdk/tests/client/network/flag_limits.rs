//! Flags and reads without bound, each met in a process with a cap on memory and time.

use flagkeel::{AllFlagsOptions, Client, Context, EvalError, Events};
use sdk_test_harness::mock::{Changes, Data, MockService};
use serde_json::{Value, json};

use crate::child::{is_child, rerun_capped};
use crate::support::{PATIENCE, builder, number, ready, user, wait_until};

const CAP_MIB: usize = 192;
const MILLION: u64 = 1_000_000;

fn flag_with(member: &str, value: Value) -> Value {
    json!({"on": true, "variations": [1], "offVariation": 0, "fallthrough": {"variation": 0}, member: value})
}

fn rule(op: &str, values: Value) -> Value {
    json!([{"variation": 0, "clauses": [{"attribute": "key", "op": op, "values": values}]}])
}

/// `levels` flags, and as many segments, each of which refers `width` times to the next.
fn ladder(levels: usize, width: usize) -> Data {
    let data = (0..levels).fold(Data::new(), |data, level| {
        let next = vec![format!("n{}", level + 1); width];
        let needed = next
            .iter()
            .map(|key| json!({"key": key, "variation": 0}))
            .collect();
        let key = format!("n{level}");
        data.flag(&key, flag_with("prerequisites", needed))
            .segment(&key, json!({"rules": rule("segmentMatch", json!(next))}))
    });
    data.value(&format!("n{levels}"), 1).flag(
        "by-segment",
        flag_with("rules", rule("segmentMatch", json!(["n0"]))),
    )
}

#[track_caller]
fn assert_malformed(data: Data, keys: &[&str]) {
    let mock = MockService::with_data(data.value("sound", 1));
    let client = ready(builder(&mock));
    for key in keys {
        assert_eq!(
            client.variation_detail(key, &user(), 0).reason.error(),
            Some(EvalError::MalformedFlag)
        );
    }
    assert_eq!(number(&client, "sound"), 1);
}

#[test]
fn prerequisites_and_segments_that_are_deep_or_multiply() {
    if !is_child() {
        return rerun_capped(CAP_MIB);
    }
    assert_malformed(ladder(5000, 1), &["n0", "by-segment"]);
    assert_malformed(ladder(60, 2), &["n0", "by-segment"]);
}

/// One flag at a time, this is 5,000 times 65,535 visits, which is past the cap on time.
#[test]
fn all_flags_over_prerequisites_and_segments_that_fork() {
    if !is_child() {
        return rerun_capped(CAP_MIB);
    }
    let needing = |key| flag_with("prerequisites", json!([{"key": key, "variation": 0}]));
    let within = |key| flag_with("rules", rule("segmentMatch", json!([key])));
    let data = (0..5000).fold(ladder(60, 2), |data, n| {
        data.flag(&format!("fits-{n}"), needing("n45"))
            .flag(&format!("fits-by-segment-{n}"), within("n44"))
            .flag(&format!("past-{n}"), needing("n0"))
    });
    let mock = MockService::with_data(data);
    let client = ready(builder(&mock));
    let all = client.all_flags(&user(), AllFlagsOptions::new());
    for (key, value) in [
        ("fits-7", json!(1)),
        ("fits-by-segment-7", json!(1)),
        ("past-7", Value::Null),
    ] {
        assert_eq!(*all.get(key).unwrap().value, value);
        assert_eq!(client.variation(key, &user(), Value::Null), value);
    }
}

/// A flag that is 1 for a key that matches one of the patterns, and otherwise 0.
fn matching_any(patterns: impl IntoIterator<Item = String>) -> Value {
    let rules = rule("matches", patterns.into_iter().collect());
    json!({"on": true, "variations": [1, 0], "rules": rules, "fallthrough": {"variation": 1}})
}

fn read_for(client: &Client, flag: &str, key: &str) -> i64 {
    client.variation(flag, &Context::user(key).unwrap(), -1)
}

#[test]
fn a_delta_of_patterns_that_repeat_unicode_classes() {
    if !is_child() {
        return rerun_capped(CAP_MIB);
    }
    let mock = MockService::with_data(Data::new());
    let client = ready(builder(&mock));
    mock.apply((0..300).fold(Changes::new(), |delta, n| {
        let pattern = format!(r"^[\pL\pN ]{{1,100}}-{n}$");
        delta.flag(&n.to_string(), matching_any([pattern]))
    }));
    wait_until("the delta", || number(&client, "299") == 0);
    for n in 0..300 {
        let read = |name| read_for(&client, &n.to_string(), &format!("{name}-{n}"));
        assert_eq!((read("Zoë 北京 ٤"), read("Zoë — 4")), (1, 0));
    }
}

#[test]
fn a_thousand_email_patterns_in_one_flag() {
    if !is_child() {
        return rerun_capped(CAP_MIB);
    }
    let patterns = (0..1000).map(|n| format!(r"(?i)^[a-z0-9._%+-]+@customer-{n}\.example\.com$"));
    let mock = MockService::with_data(Data::new().flag("f", matching_any(patterns)));
    let client = ready(builder(&mock));
    assert_eq!(read_for(&client, "f", "ada@Customer-999.example.com"), 1);
    let stranger = Context::user("ada@customer-1000.example.com").unwrap();
    let read = || assert_eq!(client.variation("f", &stranger, -1), 0);
    read();
    assert_eq!(allocation_counter::measure(read).count_total, 0);
}

/// Large patterns may hold 64 MiB, and these come to about 90.
#[test]
fn patterns_past_the_memory_for_them_give_right_answers_and_leave_room_for_ordinary_ones() {
    if !is_child() {
        return rerun_capped(CAP_MIB);
    }
    let data = (0..30).fold(Data::new(), |data, n| {
        let pattern = format!("^(?:{}|key-{n})$", ".{1000}".repeat(3));
        data.flag(&n.to_string(), matching_any([pattern]))
    });
    let mock = MockService::with_data(data);
    let client = ready(builder(&mock));
    let memory = allocation_counter::measure(|| {
        for n in 0..30 {
            assert_eq!(read_for(&client, &n.to_string(), &format!("key-{n}")), 1);
        }
        assert_eq!(read_for(&client, "29", "key-28"), 0);
    });
    let held_mib = memory.bytes_current >> 20;
    assert!((56..=68).contains(&held_mib), "{held_mib} MiB");

    mock.apply(Changes::new().flag("ordinary", matching_any([r"^u-\d+$".into()])));
    wait_until("the delta", || number(&client, "ordinary") == 1);
    let user = user();
    let read = || assert_eq!(client.variation("ordinary", &user, -1), 1);
    assert_eq!(allocation_counter::measure(read).count_total, 0);
}

#[test]
fn a_huge_pattern() {
    if !is_child() {
        return rerun_capped(CAP_MIB);
    }
    let matching = |pattern: String| flag_with("rules", rule("matches", json!([pattern])));
    let data = Data::new()
        .flag("long", matching("a".repeat(1 << 20)))
        .flag("wide", matching(r"\pL{1000}".repeat(100)));
    assert_malformed(data, &["long", "wide"]);
}

/// Reads a million times with no flush in between, and gives the evaluations counted and the
/// events dropped.
fn counted(read: impl Fn(&Client, u64)) -> (u64, u64) {
    let mock = MockService::builder()
        .data(Data::new().value("sound", 1))
        .record_limit(0)
        .start();
    let events = Events::new().flush_interval(std::time::Duration::MAX);
    let client = ready(builder(&mock).events(events).close_timeout(PATIENCE));
    (0..MILLION).for_each(|n| read(&client, n));
    let dropped = client.close_blocking().unwrap_err().dropped();
    (client.event_stats().evaluations_sent, dropped)
}

#[test]
fn a_million_contexts() {
    if !is_child() {
        return rerun_capped(CAP_MIB);
    }
    let read = |client: &Client, n: u64| {
        assert_eq!(
            client.variation("sound", &Context::user(n.to_string()).unwrap(), 0),
            1
        )
    };
    assert_eq!(counted(read), (MILLION, MILLION - 10_000));
}

#[test]
fn a_million_unknown_keys() {
    if !is_child() {
        return rerun_capped(CAP_MIB);
    }
    let user = user();
    let read = |client: &Client, n: u64| assert_eq!(client.variation(&n.to_string(), &user, 0), 0);
    assert_eq!(counted(read), (10_000, MILLION - 10_000));
}
