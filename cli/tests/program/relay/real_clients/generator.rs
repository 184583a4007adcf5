//! Random flags, segments and contexts, in every shorthand.
//!
//! It does not know the rules for flag files, and some of its items break them. `check` picks.

use fastrand::Rng;
use serde_json::{Value, json};

/// An item refers only to those before it, so a file and its overrides make no cycle together.
pub(crate) const FLAGS: [&str; 6] = ["a", "new-cart", "c.d_e", "größe 2", "shop/limit", "f"];
pub(crate) const SEGMENTS: [&str; 3] = ["beta", "a", "staff"];

const KEYS: [&str; 6] = ["u-1", "u-2", "u-17", "u-99", "acme", "zoë"];
const JOINED: i64 = 1_748_772_000_000;

pub(crate) struct Generator {
    pub(crate) rng: Rng,
    /// The mock serves the items. As a service does, it leaves patterns, times and ratios alone.
    pub(crate) has_service: bool,
}

/// Flags and segments.
impl Generator {
    pub(crate) fn new(seed: u64) -> Self {
        Self {
            rng: Rng::with_seed(seed),
            has_service: false,
        }
    }

    pub(crate) fn plain_value(&mut self) -> Value {
        let values = self.variations();
        self.pick(values)
    }

    pub(crate) fn flag(&mut self, position: usize) -> Value {
        let variations = self.variations();
        let count = variations.as_array().unwrap().len();
        let mut flag = self.item(FLAGS[position]);
        flag["on"] = self.chance(85).into();
        flag["variations"] = variations;
        let fallthrough = self.choice(count);
        let percent = if flag["on"] == true { 100 } else { 50 };
        self.maybe(&mut flag, "fallthrough", percent, fallthrough, json!({}));
        let off = self.below(count);
        self.maybe(&mut flag, "offVariation", 80, off, Value::Null);
        self.maybe_list(&mut flag, "rules", 70, |it| it.rule(count));
        if position > 0 {
            // Rust sees a cycle if it twice meets a flag whose prerequisite fails. `a` has none.
            let mut keys = vec![FLAGS[self.rng.usize(..position)]];
            self.maybe_list(&mut flag, "prerequisites", 25, |it| {
                let variations = if it.chance(50) { 1 } else { 2 };
                json!({"key": keys.pop().unwrap_or(FLAGS[0]), "variation": it.below(variations)})
            });
        }
        self.targets(&mut flag, count);
        self.settings(&mut flag);
        flag
    }

    pub(crate) fn segment(&mut self, position: usize) -> Value {
        let mut segment = self.item(SEGMENTS[position]);
        let mut keys = self.shuffled_keys();
        if self.chance(5) {
            segment["unbounded"] = true.into();
            segment["generation"] = self.whole(2);
            self.maybe_kind(&mut segment, "unboundedContextKind");
            // It gets no rules: with no store, some SDKs try those and others do not.
            return segment;
        }
        for (users, lists) in [
            ("included", "includedContexts"),
            ("excluded", "excludedContexts"),
        ] {
            let listed = Value::from_iter(keys.pop());
            self.maybe(&mut segment, users, 50, listed, json!([]));
            self.maybe_list(&mut segment, lists, 40, |it| {
                let mut list = json!({"values": Value::from_iter(keys.pop())});
                it.maybe_kind(&mut list, "contextKind");
                list
            });
        }
        self.maybe_list(&mut segment, "rules", 60, |it| it.segment_rule(position));
        segment
    }

    /// What flags and segments have in common.
    fn item(&mut self, key: &str) -> Value {
        let mut item = json!({});
        let key = self.pick(json!([key, key, "copied-from-another"]));
        self.maybe(&mut item, "key", 30, key, Value::Null);
        let version = self.below(4);
        self.maybe(&mut item, "version", 30, version, Value::Null);
        let salt = self.pick(json!(["pepper", "sea salt"]));
        self.maybe(&mut item, "salt", 30, salt, json!(""));
        self.maybe(&mut item, "deleted", 3, json!(true), json!(false));
        self.maybe(&mut item, "description", 10, json!("Why"), json!(""));
        self.maybe(&mut item, "x-own", 10, json!({"on": 1.0}), json!([]));
        item
    }

    /// None is listed twice: a relay's override can stand for only one position of a prerequisite.
    fn variations(&mut self) -> Value {
        let mut values = self.pick(json!([
            [false, true],
            [false, true],
            ["red", "grün", "", "a \"b\"\n"],
            [0, 1.0, 2.5, -3],
            [25, 1e3, 1e21, 0.1],
            [null, {"max": 1.0, "tag": null, "variation": ""}, [1, "eu"], {}],
            [null, {"max": 1, "tag": null, "variation": ""}, [1.0, "eu"], {}],
        ]));
        self.rng.shuffle(values.as_array_mut().unwrap());
        values
    }

    /// Members that decide no value, and that an SDK must still be able to read.
    fn settings(&mut self, flag: &mut Value) {
        let (mut availability, mut migration) = (json!({}), json!({}));
        for name in ["usingEnvironmentId", "usingMobileKey"] {
            self.maybe(&mut availability, name, 50, json!(true), json!(false));
        }
        let (ratio, most) = (self.below(3), if self.has_service { 1e3 } else { 1e10 });
        self.maybe(&mut migration, "checkRatio", 50, ratio, Value::Null);
        for (name, value, idle) in [
            ("trackEvents", json!(true), json!(false)),
            ("trackEventsFallthrough", json!(true), json!(false)),
            ("excludeFromSummaries", json!(true), json!(false)),
            ("clientSide", json!(true), json!(false)),
            ("clientSideAvailability", availability, json!({})),
            ("migration", migration, json!({})),
            ("debugEventsUntilDate", self.whole(JOINED), json!(0)),
            ("samplingRatio", self.pick(json!([0, 2.0, most])), json!(1)),
        ] {
            self.maybe(flag, name, 10, value, idle);
        }
    }

    fn targets(&mut self, flag: &mut Value, count: usize) {
        let mut keys = self.shuffled_keys();
        let mut target = |it: &mut Self| {
            let values = Value::from_iter(keys.pop());
            let mut target = json!({"variation": it.below(count), "values": values});
            it.maybe_kind(&mut target, "contextKind");
            target
        };
        self.maybe_list(flag, "targets", 30, &mut target);
        self.maybe_list(flag, "contextTargets", 40, &mut target);
        // Beside `contextTargets`, each of `targets` needs an entry there with no values.
        let users = flag["targets"].as_array().cloned().unwrap_or_default();
        if let Some(Value::Array(list)) = flag.get_mut("contextTargets") {
            for target in users {
                let mut entry = json!({"variation": target["variation"]});
                self.maybe(&mut entry, "contextKind", 50, json!("user"), json!(""));
                self.maybe(&mut entry, "values", 50, json!([]), Value::Null);
                list.insert(self.rng.usize(..=list.len()), entry);
            }
        }
    }

    fn rule(&mut self, count: usize) -> Value {
        let mut rule = self.choice(count);
        rule["clauses"] = self.clauses(SEGMENTS.len());
        self.maybe(&mut rule, "id", 20, json!("rule-1"), json!(""));
        self.maybe(&mut rule, "trackEvents", 10, json!(true), json!(false));
        rule
    }

    fn segment_rule(&mut self, position: usize) -> Value {
        let (mut rule, mut percent) = (json!({}), 100);
        if self.chance(40) {
            let weight = self.rng.choice([0, 30_000, 60_000, 100_000]).unwrap();
            rule["weight"] = self.whole(weight);
            self.bucketing(&mut rule, "rolloutContextKind");
            percent = 50;
        }
        let clauses = self.clauses(position);
        self.maybe(&mut rule, "clauses", percent, clauses, json!([]));
        self.maybe(&mut rule, "id", 20, json!("rule-1"), json!(""));
        rule
    }

    /// A variation or a rollout.
    fn choice(&mut self, count: usize) -> Value {
        if self.chance(65) {
            let mut choice = json!({"variation": self.below(count)});
            let idle = json!({"variations": []});
            self.maybe(&mut choice, "rollout", 0, Value::Null, idle);
            return choice;
        }
        let weights: [&[i64]; 4] = [
            &[25_000, 75_000],
            &[33_333; 3],
            &[0, 60_000, 40_000],
            &[100_000],
        ];
        let first = self.rng.usize(..count);
        let shares = (first..).zip(self.rng.choice(weights).unwrap());
        let shares = shares.map(|(position, &weight)| {
            let variation = self.whole((position % count) as i64);
            let mut share = json!({"variation": variation, "weight": self.whole(weight)});
            self.maybe(&mut share, "untracked", 10, json!(true), json!(false));
            share
        });
        let mut rollout = json!({"variations": Value::from_iter(shares)});
        self.bucketing(&mut rollout, "contextKind");
        let kind = self.pick(json!(["experiment", "rollout"]));
        self.maybe(&mut rollout, "kind", 30, kind, json!(""));
        // No seed is 0, which Node takes for none.
        let seed = self.rng.choice([61, -7]).unwrap();
        let seed = self.whole(seed);
        self.maybe(&mut rollout, "seed", 30, seed, Value::Null);
        let mut choice = json!({"rollout": rollout});
        self.maybe(&mut choice, "variation", 0, Value::Null, Value::Null);
        choice
    }

    fn bucketing(&mut self, part: &mut Value, kind: &str) {
        self.maybe_kind(part, kind);
        let attribute = self.pick(json!(["key", "plan", "age", "a/b", "/address/country"]));
        self.maybe(part, "bucketBy", 30, attribute, json!(""));
    }

    /// They may name the first `segments` of the segments.
    fn clauses(&mut self, segments: usize) -> Value {
        let count = self.rng.choice([0, 1, 1, 1, 1, 1, 1, 1, 2, 2]).unwrap();
        (0..count).map(|_| self.clause(segments)).collect()
    }

    fn clause(&mut self, segments: usize) -> Value {
        let mut clause = json!({});
        self.maybe(&mut clause, "negate", 25, json!(true), json!(false));
        self.maybe_kind(&mut clause, "contextKind");
        let [operators, attributes, operands] = if segments > 0 && self.chance(30) {
            let attributes = json!([null, "", "segmentMatch", "key"]);
            [
                json!(["segmentMatch"]),
                attributes,
                json!(SEGMENTS[..segments]),
            ]
        } else if !self.has_service && self.chance(20) {
            serde_json::from_value(self.pick(comparisons_to_rewrite())).unwrap()
        } else {
            serde_json::from_value(self.pick(comparisons())).unwrap()
        };
        clause["op"] = self.pick(operators);
        let percent = if clause["op"] == "segmentMatch" {
            30
        } else {
            100
        };
        let attribute = self.pick(attributes);
        self.maybe(&mut clause, "attribute", percent, attribute, Value::Null);
        let values = (0..self.rng.usize(1..=2)).map(|_| self.pick(operands.clone()));
        clause["values"] = values.collect();
        clause
    }
}

/// Operators, with attributes and values that suit them.
fn comparisons() -> Value {
    json!([
        [["in"], ["key", "/key", "name"], KEYS],
        [
            ["in"],
            ["plan", "groups", "a/b", "/a~1b"],
            ["pro", "team", "free"]
        ],
        [["in"], ["/address/country"], ["fr", "se"]],
        // Not `/kind`, which we read from the clause's own kind, and other SDKs from every kind.
        [["in", "startsWith"], ["kind"], ["user", "org"]],
        [["in"], ["age"], [30, 30.0, 17.5, "30"]],
        [["in"], ["anonymous", "paying"], [true, false]],
        [
            ["startsWith", "endsWith", "contains"],
            ["email", "groups"],
            ["ann", ".com", "ë", "ro"]
        ],
        [
            ["matches"],
            ["email", "key"],
            ["^[a-z]+@example\\.", "\\d$", "ann|zo"]
        ],
        [
            ["lessThan", "lessThanOrEqual"],
            ["age"],
            [30, 30.0, 17.5, 65]
        ],
        [
            ["greaterThan", "greaterThanOrEqual"],
            ["age"],
            [30, 30.0, 17.5, -1]
        ],
        [
            ["before", "after"],
            ["joined"],
            [
                JOINED,
                JOINED as f64,
                "2025-06-01T10:00:00Z",
                "2026-01-01T00:00:00.5-08:00"
            ]
        ],
        [
            ["semVerEqual", "semVerLessThan", "semVerGreaterThan"],
            ["app"],
            ["2", "2.1", "2.10.0", "2.1.0-rc.1", "2.1.0+7"]
        ],
        [["in", "fromANewerService"], ["plan"], ["pro"]],
    ])
}

/// Those that some SDK would read differently as they are.
fn comparisons_to_rewrite() -> Value {
    let patterns = [
        "(?i)^ANN",
        r"\A[[:alpha:]]+@",
        r"^\w+(?P<at>@|\z)",
        r"\Qe.c\Eo{1,2}",
        r"(?s)^.{2}\W",
    ];
    json!([
        [["matches"], ["email", "key"], patterns],
        [["before", "after"], ["joined"], ["2025-06-01t09:59:60z"]],
    ])
}

/// Contexts.
impl Generator {
    pub(crate) fn context(&mut self) -> Value {
        let kind = self.pick(json!(["user", "user", "org", "multi", "multi"]));
        let mut context = match kind == "multi" {
            true => json!({"user": self.attributes(), "org": self.attributes()}),
            false => self.attributes(),
        };
        context["kind"] = kind;
        context
    }

    fn attributes(&mut self) -> Value {
        let mut context = json!({"key": self.pick(json!(KEYS))});
        for (name, values) in [
            ("name", json!(KEYS)),
            ("anonymous", json!([true, false])),
            ("paying", json!([true, false])),
            ("plan", json!(["pro", "team", "free"])),
            ("a/b", json!(["pro", "free"])),
            ("groups", json!([[], ["pro"], ["team", "ann"]])),
            ("address", json!([{"country": "fr"}, {"country": "se"}, {}])),
            ("email", json!(["ann@example.com", "zoë@example.org"])),
            ("age", json!([17, 17.5, 30, 70, "30"])),
            (
                "joined",
                json!([
                    JOINED - 1,
                    "2025-06-01T12:00:00+02:00",
                    "2027-01-01T00:00:00Z"
                ]),
            ),
            (
                "app",
                json!(["2.0.0", "2.1", "2.1.0-rc.2", "10.0.0", "new"]),
            ),
        ] {
            if self.chance(80) {
                context[name] = self.pick(values);
            }
        }
        context
    }
}

/// The ways to write one thing.
impl Generator {
    pub(crate) fn chance(&mut self, percent: u8) -> bool {
        self.rng.u8(..100) < percent
    }

    fn pick(&mut self, mut list: Value) -> Value {
        let position = self.rng.usize(..list.as_array().unwrap().len());
        list[position].take()
    }

    fn shuffled_keys(&mut self) -> Vec<&'static str> {
        let mut keys = KEYS.to_vec();
        self.rng.shuffle(&mut keys);
        keys
    }

    /// `1` or `1.0`.
    fn whole(&mut self, number: i64) -> Value {
        match self.chance(15) {
            true => json!(number as f64),
            false => json!(number),
        }
    }

    fn below(&mut self, limit: usize) -> Value {
        let number = self.rng.i64(0..limit as i64);
        self.whole(number)
    }

    /// Sets the member so often. Otherwise it is left out, null or `idle`, which all mean the same.
    fn maybe(&mut self, part: &mut Value, name: &str, percent: u8, value: Value, idle: Value) {
        part[name] = match self.rng.u8(..10) {
            _ if self.chance(percent) => value,
            0 => Value::Null,
            1 => idle,
            _ => return,
        };
    }

    fn maybe_kind(&mut self, part: &mut Value, name: &str) {
        let kind = self.pick(json!(["user", "org"]));
        self.maybe(part, name, 60, kind, json!(""));
    }

    fn maybe_list(
        &mut self,
        part: &mut Value,
        name: &str,
        percent: u8,
        mut entry: impl FnMut(&mut Self) -> Value,
    ) {
        let list = (0..self.rng.usize(1..=3)).map(|_| entry(self)).collect();
        self.maybe(part, name, percent, list, json!([]));
    }
}
