//! `flagkeel diff` against the evaluator, on random flags.
//!
//! One file holds many sets, each under keys with its own suffix, so that one run compares them all.

use std::collections::{BTreeMap, BTreeSet};

use flagkeel::{AllFlagsOptions, Client, Context};
use serde_json::{Value, json};

use crate::relay::real_clients::generator::{FLAGS, Generator, SEGMENTS};
use crate::support::Folder;

const SECTIONS: [&str; 2] = ["flags", "segments"];

fn random_set(random: &mut Generator) -> Value {
    let mut set = json!({"flags": {}, "segments": {}});
    for (position, key) in FLAGS.iter().enumerate() {
        set["flags"][key] = random.flag(position);
    }
    for (position, key) in SEGMENTS.iter().enumerate() {
        set["segments"][key] = random.segment(position);
    }
    set
}

fn entries(list: Option<&mut Value>) -> impl Iterator<Item = &mut Value> {
    list.and_then(Value::as_array_mut).into_iter().flatten()
}

/// Every item is `unchecked`, so that malformed ones load too.
fn file_of(sets: &[Value]) -> String {
    let mut file = json!({"flags": {}, "segments": {}});
    for (number, set) in sets.iter().enumerate() {
        let rename = |key: &mut Value| {
            if let Value::String(key) = key {
                *key += &format!("#{number}");
            }
        };
        for section in SECTIONS {
            for (key, mut item) in set[section].as_object().unwrap().clone() {
                let needed = entries(item.get_mut("prerequisites"));
                needed.filter_map(|it| it.get_mut("key")).for_each(rename);
                for rule in entries(item.get_mut("rules")) {
                    for clause in entries(rule.get_mut("clauses")) {
                        if clause["op"] == "segmentMatch" {
                            entries(clause.get_mut("values")).for_each(rename);
                        }
                    }
                }
                file[section][format!("{key}#{number}")] = item;
            }
        }
    }
    for section in SECTIONS {
        let keys = file[section].as_object().unwrap().keys().cloned();
        file["unchecked"][section] = keys.collect();
    }
    file.to_string()
}

/// The pointer to each part of `value`, but not to `value` itself.
fn pointers(value: &Value, path: &str, all: &mut Vec<String>) {
    let parts: Vec<(String, &Value)> = match value {
        Value::Array(list) => (0..).map(|it: u8| it.to_string()).zip(list).collect(),
        Value::Object(members) => members
            .iter()
            .map(|(name, it)| (name.clone(), it))
            .collect(),
        _ => return,
    };
    for (name, part) in parts.into_iter().filter(|(_, it)| !it.is_null()) {
        all.push(format!("{path}/{name}"));
        pointers(part, &format!("{path}/{name}"), all);
    }
}

/// One small edit, anywhere in one item.
fn edit(set: &mut Value, random: &mut Generator) {
    let (rng, mut all) = (&mut random.rng, Vec::new());
    let items = set[SECTIONS[usize::from(rng.u8(..3) == 0)]]
        .as_object_mut()
        .unwrap();
    let key = items.keys().nth(rng.usize(..items.len())).unwrap().clone();
    pointers(&items[&key], "", &mut all);
    let Some(pointer) = rng.choice(all).filter(|_| rng.u8(..40) > 0) else {
        return drop(items.remove(&key));
    };
    let texts: &[&str] = match pointer.rsplit('/').next().unwrap() {
        "key" => &FLAGS,
        "contextKind" | "rolloutContextKind" => &["", "user", "org"],
        "attribute" | "bucketBy" => &["", "key", "/plan", "kind", "/kind", "/address/country"],
        "op" => &["in", "startsWith", "lessThan", "segmentMatch"],
        "kind" => &["rollout", "experiment"],
        _ => &["u-1", "u-17", "acme", "pro", "beta", "staff", "a"],
    };
    match items[&key].pointer_mut(&pointer).unwrap() {
        part if rng.u8(..8) == 0 => *part = Value::Null,
        Value::Bool(switch) => *switch = !*switch,
        Value::String(text) => *text = rng.choice(texts).unwrap().to_string(),
        Value::Number(weight) if pointer.ends_with("weight") => *weight = rng.u32(..100_000).into(),
        Value::Number(number) => *number = rng.u8(..3).into(),
        Value::Array(list) if list.len() > 1 && rng.u8(..3) > 0 => list.rotate_left(1),
        Value::Array(list) if !list.is_empty() => drop(list.remove(rng.usize(..list.len()))),
        part => *part = Value::Null,
    }
}

fn reverse(set: &mut Value, list: &str) {
    for key in FLAGS {
        if let Value::Array(list) = &mut set["flags"][key][list] {
            list.reverse();
        }
    }
}

/// It then fails as a prerequisite.
fn turn_off_keeping_value(flag: &mut Value) {
    (flag["on"], flag["offVariation"]) = (false.into(), flag["fallthrough"]["variation"].clone());
}

/// Reverses each flag's variations and each rule's clauses, and mends the positions to suit.
fn rewrite(set: &mut Value) {
    let count = |flag: &Value| flag["variations"].as_array().unwrap().len() as f64;
    let counts = BTreeMap::from(FLAGS.map(|key| (key, count(&set["flags"][key]))));
    for key in FLAGS {
        let (flag, mut all) = (&mut set["flags"][key], Vec::new());
        flag["variations"].as_array_mut().unwrap().reverse();
        (flag["version"], flag["notes"]) = (9.into(), "Rewritten".into());
        pointers(flag, "", &mut all);
        // The last come first, since reversing a list moves what is in it.
        for pointer in all.iter().rev().filter(|it| !it.starts_with("/variations")) {
            let (parent, name) = pointer.rsplit_once('/').unwrap();
            let owner = flag.pointer(parent).unwrap()["key"].as_str();
            let count = counts[owner.filter(|_| !parent.is_empty()).unwrap_or(key)];
            match (name, flag.pointer_mut(pointer).unwrap()) {
                ("variation" | "offVariation", it) => {
                    *it = json!(count - 1.0 - it.as_f64().unwrap())
                }
                ("clauses" | "values" | "prerequisites", Value::Array(list)) => list.reverse(),
                _ => {}
            }
        }
    }
}

fn saved(old: &[Value], new: &[Value]) -> Folder {
    let folder = Folder::new();
    folder
        .save("old.json", file_of(old))
        .save("new.json", file_of(new));
    folder
}

fn report(folder: &Folder, more: &str) -> Value {
    let run = folder.run(&format!("diff old.json new.json --json{more}"));
    assert_eq!(run.code, 1, "{}", run.err);
    run.out.parse().unwrap()
}

#[test]
fn a_flag_whose_value_differs_for_some_context_is_listed() {
    let mut random = Generator::new(24);
    let old = Vec::from_iter((0..400).map(|_| random_set(&mut random)));
    let mut new = old.clone();
    for set in &mut new {
        if random.chance(25) {
            rewrite(set);
        }
        match random.rng.u8(..6) {
            0 => reverse(set, "rules"),
            1 => reverse(set, "contextTargets"),
            2 => turn_off_keeping_value(&mut set["flags"][FLAGS[0]]),
            _ => (0..3).for_each(|_| edit(set, &mut random)),
        }
    }
    let folder = saved(&old, &new);
    let report = report(&folder, "");
    let listed = report["flags"].as_array().unwrap().iter();
    let listed = listed.filter(|it| it["valuesCanChange"] == true);
    let listed = BTreeSet::from_iter(listed.map(|it| it["key"].as_str().unwrap().to_owned()));

    let clients = ["old.json", "new.json"].map(|it| Client::from_file(folder.path(it)).unwrap());
    let mut differing = BTreeSet::new();
    for _ in 0..60 {
        let context: Context = serde_json::from_value(random.context()).unwrap();
        let all = (clients.each_ref()).map(|it| it.all_flags(&context, AllFlagsOptions::new()));
        for (key, _) in all[0].iter() {
            let [before, after] = all.each_ref().map(|flags| {
                let detail = flags.get(key)?;
                detail.variation_index.map(|_| detail.value)
            });
            if before != after && differing.insert(key.to_owned()) {
                let number: usize = key.rsplit('#').next().unwrap().parse().unwrap();
                let (old, new) = (&old[number], &new[number]);
                assert!(
                    listed.contains(key),
                    "{key} for {}\n{old}\n{new}",
                    json!(context)
                );
            }
        }
    }
    // It would also pass if nothing differed, or if everything were listed.
    let (differing, listed) = (differing.len(), listed.len());
    assert!(
        differing > 150 && listed < 2 * differing,
        "{differing} differ, {listed} are listed"
    );
}

#[test]
fn another_way_to_write_the_same_flags_is_no_change() {
    let mut random = Generator::new(25);
    let old = Vec::from_iter((0..100).map(|_| random_set(&mut random)));
    let mut new = old.clone();
    new.iter_mut().for_each(rewrite);
    assert_eq!(
        saved(&old, &new).run("diff old.json new.json").ok(),
        "No change\n"
    );
}

/// The flag `split` is a rollout, and `member` says who is in a segment with a weight.
fn random_rollouts(random: &mut Generator) -> Value {
    let rng = &mut random.rng;
    let mut shares = Vec::new();
    for _ in 0..rng.usize(1..=5) {
        let weight = if rng.u8(..6) == 0 {
            0
        } else {
            rng.u32(..50_000)
        };
        shares.push(json!({"variation": rng.u8(..3), "weight": weight}));
    }
    let mut rarely = |value: Value| if rng.u8(..8) == 0 { value } else { Value::Null };
    let (salt, by) = (rarely(json!("pepper")), rarely(json!("team")));
    let rollout = json!({"variations": shares, "seed": rarely(json!(61)), "bucketBy": by});
    let in_segment = json!({"variation": 0, "clauses": [{"op": "segmentMatch", "values": ["s"]}]});
    json!({
        "flags": {
            "split": {"on": true, "salt": salt, "variations": [1, 2, 3], "fallthrough": {"rollout": rollout}},
            "member": {"on": true, "variations": ["in", "out"], "rules": [in_segment], "fallthrough": {"variation": 1}},
        },
        "segments": {"s": {"salt": salt, "rules": [{"weight": rng.u32(..100_000), "bucketBy": by}]}},
    })
}

#[test]
fn the_shares_agree_with_sampling() {
    const CONTEXTS: usize = 4000;
    let mut random = Generator::new(26);
    let [old, new] =
        [(); 2].map(|()| Vec::from_iter((0..30).map(|_| random_rollouts(&mut random))));
    let folder = saved(&old, &new);
    let line = |it| format!("{}\n", json!({"key": format!("u-{it}"), "team": it}));
    folder.save("users.jsonl", String::from_iter((0..CONTEXTS).map(line)));
    let report = report(&folder, " --contexts users.jsonl");
    let items = SECTIONS
        .iter()
        .flat_map(|it| report[it].as_array().unwrap());
    let items = BTreeMap::from_iter(items.map(|it| (it["key"].as_str().unwrap(), it)));

    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let name = |it: &Value| it.get("value").unwrap_or(it).to_string();
    let (mut compared, mut afresh) = (0, 0);
    for (key, flag) in items.iter().filter(|(key, _)| !key.starts_with("s#")) {
        let mut pairs = BTreeMap::<_, [f64; 2]>::new();
        for reason in list(&items[&*key.replace("member", "s")]["reasons"]) {
            afresh += usize::from(reason["dealtAfreshBy"].is_string());
            for it in list(&reason["moves"]) {
                let pair = pairs
                    .entry((name(&it["from"]), name(&it["to"])))
                    .or_default();
                pair[0] = it["percent"].as_f64().unwrap() / 100.0;
            }
        }
        for it in list(&flag["contexts"])
            .iter()
            .filter(|it| it["from"] != it["to"])
        {
            let pair = pairs
                .entry((name(&it["from"]), name(&it["to"])))
                .or_default();
            pair[1] = it["count"].as_f64().unwrap() / CONTEXTS as f64;
        }
        for (pair, [told, sampled]) in pairs {
            let deviation = (told * (1.0 - told) / CONTEXTS as f64).sqrt();
            assert!(
                (told - sampled).abs() <= 4.5 * deviation,
                "{key} {pair:?}: {told} and {sampled}"
            );
            compared += 1;
        }
    }
    assert!(compared > 80 && afresh > 10, "{compared} and {afresh}");
}
