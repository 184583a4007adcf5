//! The manual's samples: each file is checked, and each `console` command is run.

use std::path::Path;
use std::process::Command;
use std::{env, iter};

use crate::support::{Folder, PROGRAM, Run};

/// Returns how many files and commands the page has.
fn follow(page: &str) -> (usize, usize) {
    let (folder, mut files, mut commands) = (Folder::new(), 0, 0);
    let search = env::var_os("PATH").unwrap();
    let own = Path::new(PROGRAM).parent().unwrap().to_owned();
    let search = env::join_paths(iter::once(own).chain(env::split_paths(&search))).unwrap();
    for block in page.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("yaml", text) if text.starts_with("# broken.yaml") => {
                folder.save("broken.yaml", text);
            }
            ("yaml", text) => {
                let run = folder.save("flags.yaml", text).run("check flags.yaml");
                run.assert(0, " 0 errors, 0 warnings");
                files += 1;
            }
            ("console", text) => {
                for exchange in text.strip_prefix("$ ").unwrap().split("\n$ ") {
                    let (line, shown) = exchange.split_once('\n').unwrap_or((exchange, ""));
                    let mut shell = Command::new("sh");
                    shell
                        .args(["-c", line])
                        .env("PATH", &search)
                        .env("NO_COLOR", "1");
                    let run = Run::of(shell.current_dir(&folder.0));
                    assert_eq!(
                        (run.out.trim_end(), &*run.err),
                        (shown.trim_end(), ""),
                        "{line}"
                    );
                    commands += 1;
                }
            }
            _ => {}
        }
    }
    (files, commands)
}

#[test]
fn the_recipes_load_and_give_what_the_page_shows() {
    let (files, commands) = follow(include_str!("../../../docs/flag-files.md"));
    assert!(files >= 8 && commands >= 8);
}

#[test]
fn the_programs_page_shows_what_it_prints() {
    let (files, commands) = follow(include_str!("../../../docs/cli.md"));
    assert!(files >= 1 && commands >= 4);
}
