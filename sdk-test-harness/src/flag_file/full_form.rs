//! A file's flags and segments, with every member that a real service would send.
//!
//! Most SDKs refuse a whole transfer if one item lacks a member. A member of the wrong type is
//! left as it is, so that SDKs can be tested against it.

use serde_json::{Value, json};

pub(super) fn flag(mut flag: Value) -> Value {
    let defaults = json!({
        "on": false, "variations": [], "fallthrough": {}, "offVariation": null, "salt": "",
        "prerequisites": [], "targets": [], "contextTargets": [], "rules": [],
        "trackEvents": false, "trackEventsFallthrough": false, "deleted": false,
    });
    fill(&mut flag, &defaults);
    let availability = json!({"usingEnvironmentId": false, "usingMobileKey": false});
    fill_each(&mut flag, "clientSideAvailability", availability);
    fill_each(&mut flag, "migration", json!({}));
    fill_each(&mut flag, "prerequisites", json!({}));
    fill_each(&mut flag, "fallthrough", json!({}))
        .iter_mut()
        .for_each(choice);
    targets(&mut flag);
    let defaults = json!({"id": "", "clauses": [], "trackEvents": false});
    for rule in fill_each(&mut flag, "rules", defaults) {
        clauses(rule);
        choice(rule);
    }
    flag
}

pub(super) fn segment(mut segment: Value) -> Value {
    let defaults = json!({
        "included": [], "excluded": [], "rules": [], "salt": "", "deleted": false,
    });
    fill(&mut segment, &defaults);
    for name in ["includedContexts", "excludedContexts"] {
        fill_each(&mut segment, name, any_target());
    }
    for rule in fill_each(&mut segment, "rules", json!({"id": "", "clauses": []})) {
        // Some SDKs would count a context that lacks the kind as within the weight.
        let kind = rule
            .get("rolloutContextKind")
            .unwrap_or(&json!("user"))
            .clone();
        if rule["weight"].is_number()
            && let Some(list) = rule["clauses"].as_array_mut()
        {
            list.push(json!({"attribute": "kind", "op": "in", "values": [kind]}));
        }
        clauses(rule);
    }
    segment
}

fn clauses(rule: &mut Value) {
    let defaults = json!({"attribute": "", "values": [], "negate": false});
    fill_each(rule, "clauses", defaults);
}

fn choice(choice: &mut Value) {
    for rollout in fill_each(choice, "rollout", json!({"variations": []})) {
        let shares = fill_each(rollout, "variations", json!({}));
        // Python would give an empty first share to the contexts that lack the rollout's kind.
        if let Some(first) = shares.iter().position(|share| share["weight"] != 0) {
            rollout["variations"] = shares[first..].into();
        }
    }
}

fn any_target() -> Value {
    json!({"contextKind": "user", "values": []})
}

/// SDKs look for users' keys only in `targets`, and for other keys only in `contextTargets`. There,
/// an entry with no keys gives the turn of the users who get its variation.
fn targets(flag: &mut Value) {
    let [users, mut all] =
        ["targets", "contextTargets"].map(|name| fill_each(flag, name, any_target()).to_vec());
    let is_users = |target: &Value| target["contextKind"] == "user";
    let is_turn = |target: &Value| is_users(target) && target["values"] == json!([]);
    if users.iter().all(is_users) && all.iter().all(|it| is_turn(it) || !is_users(it)) {
        return;
    }
    if all.is_empty() {
        all.clone_from(&users);
    }
    let (mut users_lists, mut turns, mut rules) = (Vec::<Value>::new(), Vec::new(), Vec::new());
    for entry in &all {
        let is_alike = |it: &Value| it["variation"] == entry["variation"];
        let listed = users.iter().find(|it| is_turn(entry) && is_alike(it));
        let mut target = listed.unwrap_or(entry).clone();
        // A variation has one turn, so from a second one on only rules can keep the order.
        if !rules.is_empty() || (is_users(&target) && users_lists.iter().any(is_alike)) {
            let clause = json!({
                "contextKind": target["contextKind"], "attribute": "key",
                "op": "in", "values": target["values"],
            });
            rules.push(json!({"variation": target["variation"], "clauses": [clause]}));
            continue;
        }
        if is_users(&target) {
            users_lists.push(target.clone());
            target["values"] = json!([]);
        }
        turns.push(target);
    }
    (flag["targets"], flag["contextTargets"]) = (users_lists.into(), turns.into());
    if let Some(own) = flag["rules"].as_array_mut() {
        own.splice(..0, rules);
    }
}

/// Fills the map that is called `name`, or each map of that list, and returns them.
fn fill_each<'a>(whole: &'a mut Value, name: &str, defaults: Value) -> &'a mut [Value] {
    let found = match whole.get_mut(name) {
        Some(Value::Array(list)) => &mut list[..],
        other => other.map(std::slice::from_mut).unwrap_or_default(),
    };
    found.iter_mut().for_each(|part| fill(part, &defaults));
    found
}

/// A null or empty text counts as left out, and a whole number becomes an integer.
fn fill(part: &mut Value, defaults: &Value) {
    let Value::Object(members) = part else { return };
    members.retain(|name, value| !value.is_null() && (value != "" || name == "key"));
    for value in members.values_mut().filter(|value| value.is_f64()) {
        if let Some(whole) = value.as_f64().filter(|number| number.fract() == 0.0) {
            *value = (whole as i64).into();
        }
    }
    for (name, value) in defaults.as_object().into_iter().flatten() {
        members.entry(name).or_insert_with(|| value.clone());
    }
}
