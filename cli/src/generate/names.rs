//! From flags' keys to the names of constants.

use std::collections::{HashMap, HashSet};

use heck::ToShoutySnakeCase;

/// One name for each key, and no two the same.
///
/// Keys that would share a name get a suffix that depends on the key alone. With a counter, a new
/// flag could take over the name of an old one, and code would read the wrong flag.
pub(super) fn constant_names<'a>(keys: impl Iterator<Item = &'a str>) -> Vec<String> {
    let plain: Vec<_> = keys.map(|key| (key, plain_name(key))).collect();
    let mut uses = HashMap::<&str, usize>::new();
    for (_, name) in &plain {
        *uses.entry(name).or_default() += 1;
    }
    let keeps_name = |key: &str, name: &str| {
        key == name.to_lowercase().replace('_', "-") || (uses[name] == 1 && key.is_ascii())
    };
    let kept = plain.iter().filter(|(key, name)| keeps_name(key, name));
    let mut taken: HashSet<_> = kept.map(|(_, name)| name.clone()).collect();
    let names = plain.iter().map(|(key, name)| {
        if keeps_name(key, name) {
            return name.clone();
        }
        let mut name = format!("{name}_{:08X}", checksum(key));
        while !taken.insert(name.clone()) {
            name.push('_');
        }
        name
    });
    names.collect()
}

fn plain_name(key: &str) -> String {
    let name = key
        .replace(|c: char| !c.is_ascii(), " ")
        .to_shouty_snake_case();
    match name.chars().next() {
        None => "FLAG".into(),
        Some('0'..='9') => format!("FLAG_{name}"),
        Some(_) => name,
    }
}

/// FNV-1a. The standard library's hashes may change from one release to the next.
fn checksum(key: &str) -> u32 {
    key.bytes().fold(0x811c_9dc5, |hash, byte| {
        (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193)
    })
}
