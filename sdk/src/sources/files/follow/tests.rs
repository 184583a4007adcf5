use std::fs::{self, File};
use std::path::Path;

use super::*;
use crate::sources::Files;

/// The file's time is long past, as after `rsync`, so that no look waits for it to settle.
fn save(path: &Path, keys: &[&str]) {
    let values: Vec<_> = keys.iter().map(|key| format!("{key:?}: 1")).collect();
    fs::write(
        path,
        format!(r#"{{"flagValues": {{{}}}}}"#, values.join(",")),
    )
    .unwrap();
    let file = File::options().write(true).open(path).unwrap();
    file.set_modified(SystemTime::UNIX_EPOCH).unwrap();
}

/// Each call is one look, and gives the keys that it brought.
fn follow(folder: &Path) -> impl FnMut() -> Option<String> + use<> {
    let files = Files::new(folder).into_set(1 << 20).unwrap();
    let mut seen = LastLook::default();
    let mut look = move || match files.look(&mut seen) {
        Look::Changed(result) => {
            let changes = result.unwrap().changes.into_iter();
            Some(changes.map(|change| change.key.to_string()).collect())
        }
        Look::Wait(_) => None,
    };
    assert!(look().or_else(&mut look).is_some());
    look
}

#[test]
fn no_step_of_a_checkout_is_served() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    save(&path("1.json"), &["a"]);
    save(&path("2.json"), &["b", "c"]);
    let mut look = follow(folder.path());
    fs::remove_file(path("2.json")).unwrap();
    assert_eq!(look(), None);
    save(&path("2.json"), &["b"]);
    assert_eq!(look(), None);
    save(&path("3.json"), &["c", "d"]);
    assert_eq!([look(), look(), look()], [None, Some("abcd".into()), None]);
}

#[cfg(unix)]
#[test]
fn no_step_of_a_config_maps_swap_is_served() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    let link = |target, name| std::os::unix::fs::symlink(target, path(name)).unwrap();
    for name in ["..old", "..new"] {
        fs::create_dir(path(name)).unwrap();
    }
    save(&path("..old/1.json"), &["a", "b"]);
    save(&path("..old/2.json"), &["c"]);
    link("..old", "..data");
    link("..data/1.json", "1.json");
    link("..data/2.json", "2.json");
    let mut look = follow(folder.path());

    save(&path("..new/1.json"), &["a"]);
    save(&path("..new/3.json"), &["b", "d"]);
    link("..new", "..data_tmp");
    assert_eq!([look(), look()], [None, None]);
    fs::rename(path("..data_tmp"), path("..data")).unwrap();
    assert_eq!(look(), None);
    link("..data/3.json", "3.json");
    assert_eq!(look(), None);
    fs::remove_file(path("2.json")).unwrap();
    assert_eq!([look(), look()], [None, Some("abd".into())]);
}

#[test]
fn files_that_stay_bad_are_not_parsed_at_each_retry() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("1.json");
    save(&path, &["a", "a"]);
    let files = Files::new(&path).into_set(1 << 20).unwrap();
    let retry = || match files.look(&mut LastLook::default()) {
        Look::Changed(result) => result.err().map(|error| error.to_string()),
        Look::Wait(_) => panic!("the file is settled"),
    };
    assert!(retry().unwrap().contains("defined twice"));
    files.last_refusal.lock().as_mut().unwrap().1 = SourceError::invalid_data("kept");
    assert!(retry().unwrap().contains("kept"));
    save(&path, &["a"]);
    assert_eq!(retry(), None);
}

#[test]
fn a_large_folder_is_looked_at_less_often() {
    let folder = tempfile::tempdir().unwrap();
    for n in 0..3000 {
        save(&folder.path().join(format!("{n}.json")), &[]);
    }
    let files = Files::new(folder.path()).into_set(1 << 20).unwrap();
    let mut seen = LastLook::default();
    let [.., last] = [(); 3].map(|()| files.look(&mut seen));
    assert!(matches!(last, Look::Wait(rest) if rest == Duration::from_millis(300)));
}
