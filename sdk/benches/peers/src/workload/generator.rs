//! A synthetic workload. Its mix is an assumption about typical use, not a sample of real data.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::population::{Population, clause, pattern_clause, version_or_date_clause};
use super::random::{AREAS, GROUPS, REGIONS, Random, TOPICS};
use super::{Label, ValueType, Workload};

/// The percentage of flags in each class. A class may refer to those before it.
const CLASSES: [(&str, usize); 9] = [
    ("off", 30),
    ("fallthrough", 25),
    ("rollout", 10),
    ("targets", 8),
    ("rules", 12),
    ("semver_date", 3),
    ("regex", 2),
    ("segment", 6),
    ("prerequisite", 4),
];
const TYPES: [(ValueType, usize); 4] = [
    (ValueType::Bool, 70),
    (ValueType::String, 15),
    (ValueType::Number, 10),
    (ValueType::Json, 5),
];
const CONTEXTS: usize = 1000;
const FLAGS_PER_SEGMENT: usize = 20;
const MAX_TARGET_KEYS: usize = 1000;
const MAX_SEGMENT_KEYS: usize = 10_000;
const MAX_PREREQUISITE_DEPTH: usize = 4;

pub(super) fn generate(flag_count: usize, seed: u64) -> Workload {
    let mut random = Random::new(seed);
    let population = Population::new(&mut random, CONTEXTS);
    let classes = random.apportion(&CLASSES, flag_count);
    let mut generator = Generator {
        random,
        population,
        segments: Vec::new(),
        roots: Vec::new(),
        chain: None,
    };
    let segment_count = flag_count.div_ceil(FLAGS_PER_SEGMENT);
    let segments = Map::from_iter((0..segment_count).map(|index| generator.segment(index)));
    let (mut flags, mut labels) = (Map::new(), BTreeMap::new());
    for (class, _) in CLASSES {
        let numbers = Vec::from_iter((0..flag_count).filter(|&number| classes[number] == class));
        let types = generator.random.apportion(&TYPES, numbers.len());
        for (nth, (number, value_type)) in numbers.into_iter().zip(types).enumerate() {
            let (key, mut flag) = generator.plain_flag(number, value_type);
            generator.give_class(&mut flag, &key, class, nth);
            flags.insert(key.clone(), flag);
            let class = class.to_owned();
            labels.insert(key, Label { class, value_type });
        }
    }
    Workload {
        data: json!({"flags": flags, "segments": segments}).to_string(),
        contexts: generator.population.contexts,
        flags: labels,
    }
}

struct Generator {
    random: Random,
    population: Population,
    segments: Vec<String>,
    /// The flags at which a chain of prerequisites may end.
    roots: Vec<String>,
    /// The last flag of the chain being made, and how many more it takes.
    chain: Option<(String, usize)>,
}

impl Generator {
    /// Of the segments, 2% have 10,000 keys, 10% have 200 to 2,000, and the rest up to 100.
    fn segment(&mut self, index: usize) -> (String, Value) {
        let (random, population) = (&mut self.random, &self.population);
        let included = match index {
            _ if index.is_multiple_of(50) => MAX_SEGMENT_KEYS,
            _ if index % 10 == 5 => random.between(200, 2000),
            _ => random.skewed(100),
        };
        let (excluded, organizations) = (random.between(0, 3), random.skewed(50));
        let others = random.chance(0.2).then(|| {
            let keys = population.keys(random, "organization", organizations);
            json!({"contextKind": "organization", "values": keys})
        });
        let rules = (0..random.between(0, 3))
            .map(|_| json!({"id": random.id(), "clauses": population.plain_clauses(random)}));
        let rules = Vec::from_iter(rules);
        let key = format!("{}-segment-{index}", random.word(GROUPS));
        self.segments.push(key.clone());
        let segment = json!({
            "key": key, "included": population.keys(random, "user", included),
            "excluded": population.keys(random, "user", excluded),
            "includedContexts": others.as_slice(), "excludedContexts": [], "salt": random.salt(),
            "rules": rules, "unbounded": false, "generation": null,
            "version": random.between(1, 50), "deleted": false,
        });
        (key, segment)
    }

    /// A flag that is on, and serves its first variation to everyone.
    fn plain_flag(&mut self, number: usize, value_type: ValueType) -> (String, Value) {
        let random = &mut self.random;
        let key = format!("{}-{}-{number:05}", random.word(AREAS), random.word(TOPICS));
        let (variations, client_side) = (variations(random, value_type), random.chance(0.3));
        let flag = json!({
            "key": key, "on": true, "prerequisites": [], "targets": [], "contextTargets": [],
            "rules": [], "fallthrough": {"variation": 0}, "offVariation": variations.len() - 1,
            "variations": variations, "clientSide": client_side, "salt": random.salt(),
            "clientSideAvailability":
                {"usingMobileKey": random.chance(0.3), "usingEnvironmentId": client_side},
            "trackEvents": false, "trackEventsFallthrough": false, "debugEventsUntilDate": null,
            "version": random.between(1, 200), "deleted": false,
        });
        (key, flag)
    }

    /// The flag is the `nth` of its class.
    fn give_class(&mut self, flag: &mut Value, key: &str, class: &str, nth: usize) {
        let variations = flag["variations"].as_array().map_or(0, Vec::len);
        match class {
            "off" => flag["on"] = false.into(),
            "fallthrough" => self.roots.push(key.to_owned()),
            "rollout" => {
                flag["fallthrough"] = json!({"rollout": rollout(&mut self.random, variations)});
                self.roots.push(key.to_owned());
            }
            "targets" => self.add_targets(flag, nth),
            "prerequisite" => {
                flag["prerequisites"] = json!([{"key": self.extend_chain(key), "variation": 0}]);
            }
            _ => {
                let rules = self
                    .clauses_of_rules(class, nth)
                    .into_iter()
                    .map(|clauses| {
                        json!({
                            "id": self.random.id(), "variation": self.random.between(1, variations - 1),
                            "clauses": clauses, "trackEvents": false,
                        })
                    });
                flag["rules"] = rules.collect();
            }
        }
    }

    fn clauses_of_rules(&mut self, class: &str, nth: usize) -> Vec<Vec<Value>> {
        let random = &mut self.random;
        let count = match class {
            "rules" => random.between(3, 10),
            "semver_date" => random.between(1, 3),
            "regex" => random.between(1, 2),
            _ => 1 + usize::from(random.chance(0.3)),
        };
        let in_segment = |key: &str| vec![clause("segmentMatch", "segmentMatch", [key])];
        let clauses = |rule| match class {
            "rules" => self.population.plain_clauses(random),
            "semver_date" => vec![version_or_date_clause(random)],
            "regex" => vec![pattern_clause(random)],
            _ if rule == 0 => in_segment(&self.segments[nth % self.segments.len()]),
            _ => in_segment(random.one_of::<String>(&self.segments)),
        };
        (0..count).map(clauses).collect()
    }

    fn add_targets(&mut self, flag: &mut Value, nth: usize) {
        let random = &mut self.random;
        let users = match nth {
            0 => MAX_TARGET_KEYS,
            _ => random.skewed(MAX_TARGET_KEYS),
        };
        let organizations = random.chance(0.25).then(|| random.skewed(50));
        let mut target = |kind, count| {
            let keys = self.population.keys(random, kind, count);
            json!({"contextKind": kind, "variation": 1, "values": keys})
        };
        flag["targets"] = json!([target("user", users)]);
        // An empty user entry stands for the entry in `targets`.
        let stand_in = target("user", 0);
        let others = organizations.map(|count| target("organization", count));
        flag["contextTargets"] = [stand_in].into_iter().chain(others).collect();
    }

    /// Returns the prerequisite of `key`.
    fn extend_chain(&mut self, key: &str) -> String {
        let unfinished = self.chain.take().filter(|(_, left)| *left > 0);
        let (last, left) = unfinished.unwrap_or_else(|| {
            let root = self.random.one_of(&self.roots).clone();
            (root, self.random.between(1, MAX_PREREQUISITE_DEPTH))
        });
        self.chain = Some((key.to_owned(), left - 1));
        last
    }
}

/// One in ten is an experiment.
fn rollout(random: &mut Random, variations: usize) -> Value {
    let mut percentages = random.sample(&Vec::from_iter(1..100), variations - 1);
    percentages.extend([0, 100]);
    percentages.sort_unstable();
    let shares = percentages.array_windows().enumerate();
    let shares =
        shares.map(|(index, [from, to])| json!({"variation": index, "weight": (to - from) * 1000}));
    let mut rollout = json!({"contextKind": "user", "variations": Vec::from_iter(shares)});
    if random.chance(0.1) {
        rollout["kind"] = "experiment".into();
        rollout["seed"] = random.between(0, 1 << 31).into();
    }
    rollout
}

fn variations(random: &mut Random, value_type: ValueType) -> Vec<Value> {
    let count = random.between(2, 4);
    match value_type {
        ValueType::Bool => vec![true.into(), false.into()],
        ValueType::Number => (0..count).map(|_| random.between(1, 9999).into()).collect(),
        ValueType::String => {
            let topics = random.words(TOPICS, count).into_iter();
            topics.map(|it| format!("variant-{it}").into()).collect()
        }
        ValueType::Json => (0..random.between(2, 3)).map(|_| page(random)).collect(),
    }
}

/// An object of about 1 KB.
fn page(random: &mut Random) -> Value {
    let widget = |_| {
        json!({
            "id": random.key("widget"), "title": format!("{} {}", random.word(AREAS), random.word(TOPICS)),
            "enabled": random.chance(0.5), "weight": random.between(0, 999) as f64 / 1000.0,
        })
    };
    let widgets = Vec::from_iter((0..11).map(widget));
    json!({
        "theme": random.word(TOPICS), "timeoutMs": random.between(100, 9999),
        "regions": random.some(REGIONS, 4), "widgets": widgets,
    })
}
