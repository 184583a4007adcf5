//! Folders of flag files, with what really lies in them.

use std::fs;
use std::path::{Path, PathBuf};

use flagkeel::sources::Files;
use flagkeel::{Client, DataSystem, Events, State};
use tempfile::TempDir;

use crate::support::{number, wait_until};

fn save(folder: &Path, name: &str, values: &str) {
    let path = folder.join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, format!(r#"{{"flagValues": {{{values}}}}}"#)).unwrap();
}

fn names(folder: &Path) -> Vec<PathBuf> {
    let paths = Files::new(folder).list().unwrap().into_iter();
    let names = paths.map(|path| path.strip_prefix(folder).unwrap().to_owned());
    names.collect()
}

#[track_caller]
fn wait_for_error(client: &Client, cause: &str) {
    wait_until(cause, || {
        let error = client.status().last_error().map(ToString::to_string);
        error.is_some_and(|error| error.contains(cause))
    });
}

#[test]
fn only_flag_files_are_read_at_any_depth() {
    let folder = TempDir::new().unwrap();
    let root = folder.path().join(".config/flags.d");
    save(&root, "b.YML", r#""b": 2"#);
    save(&root, "shop/cart/c.json", r#""c": 3"#);
    save(&root, "a.yaml", r#""a": 1"#);
    let clutter = "README.md LICENSE a.yaml~ a.yaml.bak a.yaml.orig .a.yaml.swp #a.yaml# ._a.yaml \
                   .git/x.json .github/ci.yml flag-file.schema.json lost+found/a.json";
    for name in clutter.split(' ') {
        save(&root, name, "not flags");
    }
    let expected = ["a.yaml", "b.YML", "shop/cart/c.json"];
    assert_eq!(names(&root), expected.map(PathBuf::from));
    let client = Client::from_file(root).unwrap();
    assert_eq!(["a", "b", "c"].map(|key| number(&client, key)), [1, 2, 3]);
}

#[cfg(unix)]
#[test]
fn links_are_followed_but_not_back_or_up_and_a_broken_one_is_refused() {
    let folder = TempDir::new().unwrap();
    let root = folder.path().join("prod");
    save(&root, "a.json", r#""a": 1"#);
    save(folder.path(), "staging.json", r#""a": 2"#);
    save(folder.path(), "common/b.json", r#""b": 2"#);
    let link = |target, name| std::os::unix::fs::symlink(target, root.join(name)).unwrap();
    link("../common", "common");
    link("../common", "common-again");
    link("../prod", "common/back");
    link(".", "here");
    link("..", "up");
    link("ann@laptop.4711", ".#a.json");
    link("gone", "README.md");
    assert_eq!(names(&root), ["a.json", "common/b.json"].map(PathBuf::from));

    for (target, name) in [("gone", "c.json"), ("gone", "team"), ("d.json", "d.json")] {
        link(target, name);
        let refusal = Client::from_file(&root).unwrap_err().to_string();
        assert!(refusal.contains(&format!("prod/{name}: ")), "{refusal}");
        fs::remove_file(root.join(name)).unwrap();
    }
}

#[test]
fn files_that_come_and_go_are_followed() {
    let folder = TempDir::new().unwrap();
    save(folder.path(), "a.json", r#""a": 1"#);
    let client = Client::from_file(folder.path()).unwrap();
    let missing = number(&client, "b");
    save(folder.path(), "team/b.json", r#""b": 2"#);
    wait_until("the new file", || number(&client, "b") == 2);
    fs::remove_dir_all(folder.path().join("team")).unwrap();
    wait_until("the file to go", || number(&client, "b") == missing);
    assert_eq!(number(&client, "a"), 1);
}

#[test]
fn a_folder_that_is_empty_or_gone_takes_no_flags_away() {
    let folder = TempDir::new().unwrap();
    let root = folder.path().join("flags");
    let refusal = || Client::from_file(&root).unwrap_err().to_string();
    assert!(refusal().contains("flags: No such file"));
    save(&root, "README.md", "");
    assert!(refusal().contains("flags: the folder has no .json"));

    save(&root, "a.json", r#""a": 1"#);
    let client = Client::from_file(&root).unwrap();
    fs::remove_file(root.join("a.json")).unwrap();
    wait_for_error(&client, "the folder has no .json");
    fs::remove_dir_all(&root).unwrap();
    wait_for_error(&client, "No such file");
    assert_eq!(number(&client, "a"), 1);
    save(&root, "b.json", r#""a": 2"#);
    wait_until("the folder to be back", || number(&client, "a") == 2);
}

#[test]
fn a_folder_may_appear_after_the_start() {
    let folder = TempDir::new().unwrap();
    let root = folder.path().join("flags");
    let sources = DataSystem::custom().synchronizer(Files::new(&root));
    let builder = Client::builder("unused").events(Events::off());
    let client = builder.data_system(sources).start().unwrap();
    wait_for_error(&client, "No such file");
    save(&root, "a.json", r#""a": 1"#);
    wait_until("the folder", || number(&client, "a") == 1);
}

#[test]
fn a_flag_that_is_copied_to_another_file_and_then_removed_is_always_served() {
    let folder = TempDir::new().unwrap();
    save(folder.path(), "a.json", r#""a": 1"#);
    let client = Client::from_file(folder.path()).unwrap();
    save(folder.path(), "b.json", r#""a": 2"#);
    wait_for_error(&client, "it is also in");
    assert_eq!(number(&client, "a"), 1);
    save(folder.path(), "a.json", "");
    wait_until("the move", || number(&client, "a") == 2);
    wait_until("recovery", || client.status().state() == State::Valid);
}

#[test]
fn a_checkout_is_served_only_once_git_has_let_go_of_its_lock() {
    let (folder, witness) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let clients =
        [&folder, &witness].map(|it| {
            save(it.path(), "flags/a.json", r#""a": 1"#);
            save(it.path(), "flags/b.json", r#""b": 1"#);
            crate::support::ready(Client::builder("unused").events(Events::off()).data_system(
                DataSystem::custom().synchronizer(Files::new(it.path().join("flags"))),
            ))
        });
    save(folder.path(), ".git/index.lock", "");
    fs::remove_file(folder.path().join("flags/b.json")).unwrap();
    // By the witness's third change, the other client has had several looks.
    for value in 2..5 {
        save(witness.path(), "flags/b.json", &format!(r#""b": {value}"#));
        wait_until("the witness", || number(&clients[1], "b") == value);
    }
    assert_eq!(number(&clients[0], "b"), 1);
    fs::remove_file(folder.path().join(".git/index.lock")).unwrap();
    wait_until("the checkout", || number(&clients[0], "b") == -1);
}

#[test]
fn a_cache_file_in_the_folder_is_no_flag_file() {
    let folder = TempDir::new().unwrap();
    save(folder.path(), "a.json", r#""a": 1"#);
    let (cache, sources) = (folder.path().join("cache.json"), DataSystem::custom());
    let builder = Client::builder("unused")
        .events(Events::off())
        .cache_file(&cache);
    let client = builder
        .data_system(sources.synchronizer(Files::new(folder.path())))
        .start()
        .unwrap();
    wait_until("the cache file", || cache.exists());
    save(folder.path(), "a.json", r#""a": 2"#);
    wait_until("the save", || number(&client, "a") == 2);
}
