//! Folders in place of flag files.

use std::fs;

use crate::support::Folder;

fn environments() -> Folder {
    let folder = Folder::new();
    for (name, limit) in [("prod", 1), ("staging", 2)] {
        fs::create_dir_all(folder.path(&format!("envs/{name}"))).unwrap();
        let values = format!("flagValues: {{limit: {limit}}}");
        folder.save(&format!("envs/{name}/a.yaml"), values);
        folder.save(&format!("envs/{name}/b.json"), r#"{"segments": {"s": {}}}"#);
    }
    folder
}

#[test]
fn a_folder_is_one_set_even_with_each() {
    let folder = environments();
    let run = folder.run("check --each envs/prod envs/staging");
    run.assert(0, "4 files: 0 errors");
    let run = folder.run("check envs/prod envs/staging");
    run.assert(1, "add --each");
    for command in ["check envs", "check --each envs"] {
        let run = folder.run(command);
        run.assert(1, "envs/staging/a.yaml:1:14: error: ");
        run.assert(1, "--each FOLDER/*");
    }
}

#[test]
fn flags_come_from_a_folder_but_not_from_an_empty_one() {
    let folder = environments();
    let eval = |path| {
        folder.run(&format!(
            r#"eval limit --context {{"key":"u"}} --flags {path}"#
        ))
    };
    assert_eq!(eval("envs/staging").ok(), "2\n");
    fs::create_dir(folder.path("empty")).unwrap();
    eval("empty").assert(2, "empty: the folder has no .json");
    folder.run("check empty").assert(2, "the folder has no");
    folder.run("check gone").assert(2, "gone: No such file");
}
