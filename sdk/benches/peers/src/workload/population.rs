//! The contexts of a generated workload, and the clauses and lists that refer to them.

use serde_json::{Value, json};

use super::dice::{AREAS, COUNTRIES, Dice, GROUPS, NAMES, PLANS, REGIONS, TOPICS};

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
    pub(super) fn new(dice: &mut Dice, count: usize) -> Self {
        let (mut users, mut organizations) = (Vec::new(), Vec::new());
        let mut context = |_| {
            let key = dice.key("user");
            let mut user = user(dice, &key);
            users.push(key);
            if dice.chance(0.7) {
                user["kind"] = "user".into();
                return user;
            }
            let key = dice.key("organization");
            let organization =
                json!({"key": key, "region": dice.word(REGIONS), "seats": dice.skewed(5000)});
            organizations.push(key);
            let mut multi = json!({"kind": "multi", "user": user, "organization": organization});
            if dice.chance(0.3) {
                multi["device"] =
                    json!({"key": dice.key("device"), "os": dice.word("ios android web")});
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
    pub(super) fn keys(&self, dice: &mut Dice, kind: &str, count: usize) -> Vec<String> {
        let known = match kind {
            "user" => &self.users,
            _ => &self.organizations,
        };
        let mut keys = dice.sample(known, count.div_ceil(2).min(known.len().div_ceil(5)));
        keys.resize_with(count, || dice.key(kind));
        dice.shuffle(&mut keys);
        keys
    }

    /// The clauses of an ordinary rule: one, or sometimes two.
    pub(super) fn plain_clauses(&self, dice: &mut Dice) -> Vec<Value> {
        let mut clauses = vec![self.plain_clause(dice)];
        if dice.chance(0.3) {
            clauses.push(self.plain_clause(dice));
            clauses[1]["negate"] = dice.chance(0.3).into();
        }
        clauses
    }

    fn plain_clause(&self, dice: &mut Dice) -> Value {
        let of_organization = |mut clause: Value| {
            clause["contextKind"] = "organization".into();
            clause
        };
        match dice.between(0, 10) {
            0 | 1 => {
                let count = dice.skewed(MAX_IN_VALUES);
                clause("key", "in", self.keys(dice, "user", count))
            }
            2 => clause("country", "in", dice.some(COUNTRIES, 4)),
            3 => clause("plan", "in", dice.some(PLANS, 1)),
            4 => clause("groups", "in", dice.some(GROUPS, 1)),
            5 => of_organization(clause("region", "in", dice.some(REGIONS, 2))),
            6 => clause("email", "startsWith", dice.some(NAMES, 2)),
            7 => {
                let domains = (0..dice.between(1, 3)).map(|_| dice.domain());
                clause("email", "endsWith", Vec::from_iter(domains))
            }
            8 => clause("email", "contains", dice.some(AREAS, 2)),
            9 => clause("age", "greaterThanOrEqual", [dice.between(60, 80)]),
            _ => of_organization(clause("seats", "lessThan", [dice.between(2, 50)])),
        }
    }
}

pub(super) fn version_or_date_clause(dice: &mut Dice) -> Value {
    if dice.chance(0.5) {
        let op = dice.word("semVerLessThan semVerGreaterThan semVerEqual");
        let version = format!("{}.{}.0", dice.between(1, 5), dice.between(0, 19));
        return clause("appVersion", op, [version]);
    }
    let instant = YEAR_2020_MS + dice.between(0, 6 * 365 * 24) as u64 * HOUR_MS;
    clause("createdAt", dice.word("before after"), [instant])
}

pub(super) fn pattern_clause(dice: &mut Dice) -> Value {
    let [names, areas] = [NAMES, AREAS].map(|words| dice.words(words, 2).join("|"));
    let (attribute, pattern) = match dice.between(0, 3) {
        0 => ("email", format!(r"^[a-z0-9._]+@({areas})\.example$")),
        1 => ("email", format!("^({names})[0-9]+@")),
        2 => ("email", format!(r".*@{}\.example", dice.word(TOPICS))),
        _ => ("appVersion", format!(r"^{}\.\d+\.\d+$", dice.between(1, 5))),
    };
    clause(attribute, "matches", [pattern])
}

pub(super) fn clause(attribute: &str, op: &str, values: impl Into<Value>) -> Value {
    json!({
        "contextKind": "user", "attribute": attribute, "op": op, "values": values.into(),
        "negate": false,
    })
}

fn user(dice: &mut Dice, key: &str) -> Value {
    let name = dice.word(NAMES);
    let [major, minor, patch, year, month, day, hour] = [
        (1, 5),
        (0, 19),
        (0, 9),
        (2020, 2025),
        (1, 12),
        (1, 28),
        (0, 23),
    ]
    .map(|(low, high)| dice.between(low, high));
    json!({
        "key": key,
        "name": format!("{name} {}", dice.word(NAMES)),
        "email": format!("{name}{}@{}", dice.between(0, 999), dice.domain()),
        "country": dice.word(COUNTRIES),
        "plan": dice.word(PLANS),
        "age": dice.between(18, 80),
        "appVersion": format!("{major}.{minor}.{patch}"),
        "createdAt": format!("{year}-{month:02}-{day:02}T{hour:02}:00:00Z"),
        "groups": dice.some(GROUPS, 3),
    })
}
