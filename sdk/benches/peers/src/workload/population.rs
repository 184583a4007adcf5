//! The contexts of a generated workload, and the clauses and lists that refer to them.

use serde_json::{Value, json};

use super::random::{AREAS, COUNTRIES, GROUPS, NAMES, PLANS, REGIONS, Random, TOPICS};

const MAX_IN_VALUES: usize = 200;
const YEAR_2020_MS: u64 = 1_577_836_800_000;
const HOUR_MS: u64 = 3_600_000;

pub(super) struct Population {
    pub(super) contexts: Vec<Value>,
    users: Vec<String>,
    organizations: Vec<String>,
}

impl Population {
    /// Of the contexts, 70% are a user, and the rest add an organization and perhaps a device.
    pub(super) fn new(random: &mut Random, count: usize) -> Self {
        let (mut users, mut organizations) = (Vec::new(), Vec::new());
        let mut context = |_| {
            let key = random.key("user");
            let mut user = user(random, &key);
            users.push(key);
            if random.chance(0.7) {
                user["kind"] = "user".into();
                return user;
            }
            let key = random.key("organization");
            let organization =
                json!({"key": key, "region": random.word(REGIONS), "seats": random.skewed(5000)});
            organizations.push(key);
            let mut multi = json!({"kind": "multi", "user": user, "organization": organization});
            if random.chance(0.3) {
                multi["device"] =
                    json!({"key": random.key("device"), "os": random.word("ios android web")});
            }
            multi
        };
        Self {
            contexts: (0..count).map(&mut context).collect(),
            users,
            organizations,
        }
    }

    /// Keys of which up to half are those of contexts.
    pub(super) fn keys(&self, random: &mut Random, kind: &str, count: usize) -> Vec<String> {
        let known = match kind {
            "user" => &self.users,
            _ => &self.organizations,
        };
        let mut keys = random.sample(known, count.div_ceil(2).min(known.len().div_ceil(5)));
        keys.resize_with(count, || random.key(kind));
        random.shuffle(&mut keys);
        keys
    }

    /// The clauses of an ordinary rule: one, or sometimes two.
    pub(super) fn plain_clauses(&self, random: &mut Random) -> Vec<Value> {
        let mut clauses = vec![self.plain_clause(random)];
        if random.chance(0.3) {
            clauses.push(self.plain_clause(random));
            clauses[1]["negate"] = random.chance(0.3).into();
        }
        clauses
    }

    fn plain_clause(&self, random: &mut Random) -> Value {
        let of_organization = |mut clause: Value| {
            clause["contextKind"] = "organization".into();
            clause
        };
        match random.between(0, 10) {
            0 | 1 => {
                let count = random.skewed(MAX_IN_VALUES);
                clause("key", "in", self.keys(random, "user", count))
            }
            2 => clause("country", "in", random.some(COUNTRIES, 4)),
            3 => clause("plan", "in", random.some(PLANS, 1)),
            4 => clause("groups", "in", random.some(GROUPS, 1)),
            5 => of_organization(clause("region", "in", random.some(REGIONS, 2))),
            6 => clause("email", "startsWith", random.some(NAMES, 2)),
            7 => {
                let domains = (0..random.between(1, 3)).map(|_| random.domain());
                clause("email", "endsWith", Vec::from_iter(domains))
            }
            8 => clause("email", "contains", random.some(AREAS, 2)),
            9 => clause("age", "greaterThanOrEqual", [random.between(60, 80)]),
            _ => of_organization(clause("seats", "lessThan", [random.between(2, 50)])),
        }
    }
}

pub(super) fn version_or_date_clause(random: &mut Random) -> Value {
    if random.chance(0.5) {
        let op = random.word("semVerLessThan semVerGreaterThan semVerEqual");
        let version = format!("{}.{}.0", random.between(1, 5), random.between(0, 19));
        return clause("appVersion", op, [version]);
    }
    let instant = YEAR_2020_MS + random.between(0, 6 * 365 * 24) as u64 * HOUR_MS;
    clause("createdAt", random.word("before after"), [instant])
}

pub(super) fn pattern_clause(random: &mut Random) -> Value {
    let [names, areas] = [NAMES, AREAS].map(|words| random.words(words, 2).join("|"));
    let (attribute, pattern) = match random.between(0, 3) {
        0 => ("email", format!(r"^[a-z0-9._]+@({areas})\.example$")),
        1 => ("email", format!("^({names})[0-9]+@")),
        2 => ("email", format!(r".*@{}\.example", random.word(TOPICS))),
        _ => (
            "appVersion",
            format!(r"^{}\.\d+\.\d+$", random.between(1, 5)),
        ),
    };
    clause(attribute, "matches", [pattern])
}

pub(super) fn clause(attribute: &str, op: &str, values: impl Into<Value>) -> Value {
    json!({
        "contextKind": "user", "attribute": attribute, "op": op, "values": values.into(),
        "negate": false,
    })
}

fn user(random: &mut Random, key: &str) -> Value {
    let name = random.word(NAMES);
    let [major, minor, patch, year, month, day, hour] = [
        (1, 5),
        (0, 19),
        (0, 9),
        (2020, 2025),
        (1, 12),
        (1, 28),
        (0, 23),
    ]
    .map(|(low, high)| random.between(low, high));
    json!({
        "key": key,
        "name": format!("{name} {}", random.word(NAMES)),
        "email": format!("{name}{}@{}", random.between(0, 999), random.domain()),
        "country": random.word(COUNTRIES),
        "plan": random.word(PLANS),
        "age": random.between(18, 80),
        "appVersion": format!("{major}.{minor}.{patch}"),
        "createdAt": format!("{year}-{month:02}-{day:02}T{hour:02}:00:00Z"),
        "groups": random.some(GROUPS, 3),
    })
}
