//! Notes in a flag file, which programs can read and which change no value.

use std::fs;

use flagkeel::{AllFlagsOptions, Client};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::user;

#[test]
fn notes_are_in_an_items_json_and_change_no_evaluation() {
    let folder = TempDir::new().unwrap();
    let load = |name: &str, notes: &str| {
        let path = folder.path().join(name);
        let flag = "on: true, variations: [a, b], offVariation: 0, fallthrough: {variation: 1}";
        fs::write(&path, format!("flags:\n  cart: {{{flag}, {notes}}}")).unwrap();
        Client::from_file(path).unwrap()
    };
    let notes = "description: The cart, expires: 2001-01-31, x-default: a, x-rust-type: Cart";
    let clients = [load("plain.yaml", ""), load("noted.yaml", notes)];

    let update = pollster::block_on(clients[1].updates().changed()).unwrap();
    let item = update.snapshot().items().next().unwrap();
    let item: Value = item.json().unwrap().parse().unwrap();
    let read = ["description", "expires", "x-default", "x-rust-type"].map(|name| &item[name]);
    assert_eq!(json!(read), json!(["The cart", "2001-01-31", "a", "Cart"]));

    let [plain, noted] = clients.map(|it| json!(it.all_flags(&user(), AllFlagsOptions::new())));
    assert_eq!(noted["cart"], "b");
    assert_eq!(plain, noted);
}
