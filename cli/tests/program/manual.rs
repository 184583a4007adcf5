//! The manual's samples: each file is checked, and each `console` command is run.

use crate::support::{Folder, Run, shell};

/// Returns how many files and commands the page has.
fn follow(page: &str) -> (usize, usize) {
    let (folder, mut files, mut commands) = (Folder::new(), 0, 0);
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
                    let mut shell = shell();
                    shell.args(["-c", line]).env("NO_COLOR", "1");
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
