use std::sync::Arc;

use serde_json::json;

use super::Contents;
use crate::model::ItemKind::Flag;
use crate::model::{ChangeSet, Scanner};

const FLAGS: usize = 30;

fn text(version: usize) -> String {
    json!({"version": version, "salt": "x".repeat(100)}).to_string()
}

/// A full set of flags with these versions, and the one text that they are parts of.
fn transfer(version_of: impl Fn(usize) -> usize) -> (ChangeSet, Arc<String>) {
    let members = (0..FLAGS).map(|n| format!(r#""{n}":{}"#, text(version_of(n))));
    let mut whole = format!("{{{}}}", members.collect::<Vec<_>>().join(","));
    whole.shrink_to_fit();
    let (mut set, whole) = (ChangeSet::full(), Arc::new(whole));
    let mut put = |scanner: &mut Scanner<'_>, key: &str| {
        scanner.item().map(|item| set.put_json(Flag, key, item))
    };
    Scanner::sharing(&whole, 0).object(&mut put).unwrap();
    (set, whole)
}

fn edited(contents: &Contents, key: usize) -> Contents {
    let mut delta = ChangeSet::partial();
    delta.put_text(Flag, key.to_string(), text(2).into());
    contents.after(delta)
}

fn is_compiled(contents: &Contents, key: &str) -> bool {
    contents.flags.find(key).unwrap().is_compiled()
}

#[test]
fn a_flag_is_compiled_once_it_is_read_and_so_are_its_later_versions() {
    let contents = Contents::default().after(transfer(|_| 1).0);
    assert_eq!(contents.audit().undecodable().count(), 0);
    assert!(!is_compiled(&contents, "0"));
    assert!(contents.flags.find("0").unwrap().live().is_some());
    let later = edited(&edited(&contents, 0), 1);
    assert!(is_compiled(&later, "0") && !is_compiled(&later, "1"));
}

#[test]
fn the_audit_compiles_an_item_that_is_too_large_for_a_read_to() {
    let mut set = ChangeSet::full();
    set.put(Flag, "large", &json!({"salt": "x".repeat(300_000)}));
    let contents = Contents::default().after(set);
    contents.audit();
    assert!(is_compiled(&contents, "large"));
}

#[test]
fn a_transfer_is_let_go_once_a_third_of_it_has_been_replaced() {
    let (set, whole) = transfer(|_| 1);
    let mut contents = edited(&Contents::default().after(set), 0);
    assert_eq!(Arc::strong_count(&whole), FLAGS);
    assert!(contents.flags.find("29").unwrap().live().is_some());
    for key in 1..=FLAGS / 3 {
        contents = edited(&contents, key);
    }
    assert_eq!(Arc::strong_count(&whole), 1);
    assert_eq!(contents.text_of(Flag, "29").unwrap().json, text(1));
    assert!(is_compiled(&contents, "29"));
}

#[test]
fn a_later_transfer_is_not_kept_for_the_few_items_that_are_new() {
    let contents = Contents::default().after(transfer(|_| 1).0);
    let (set, whole) = transfer(|n| if n == 7 { 2 } else { 1 });
    let later = contents.after(set);
    assert_eq!(Arc::strong_count(&whole), 1);
    assert_eq!(later.text_of(Flag, "7").unwrap().version, 2);
}
