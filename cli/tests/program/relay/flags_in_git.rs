//! The manual's page on flags in git, followed from top to bottom.

use std::fs;
use std::process::Command;

use super::{Relay, wait_until};
use crate::support::{Folder, KEY, Run, shell};

const PAGE: &str = include_str!("../../../../docs/flags-in-git.md");

fn step(line: &str, folder: &Folder) -> Command {
    let mut step = shell();
    step.args(["-ec", line])
        .current_dir(folder.path("repository"));
    step.env("FLAGKEEL_SDK_KEY", KEY);
    step.env("GIT_CONFIG_GLOBAL", folder.path("gitconfig"));
    step.env("GITHUB_BASE_REF", "main")
        .env("RUNNER_TEMP", folder.path(""));
    step.env("GITHUB_STEP_SUMMARY", folder.path("summary.md"));
    step
}

#[track_caller]
fn run(line: &str, folder: &Folder) -> Run {
    Run::of(&mut step(line, folder))
}

/// Runs the job's steps as GitHub does, but for the one that installs the program.
fn passes_in_ci(folder: &Folder) -> bool {
    run("git update-ref refs/remotes/origin/main main", folder).ok();
    run("rm -rf ../old && git worktree prune", folder).ok();
    let job = folder.read("repository/.github/workflows/flags.yaml");
    let steps = job
        .lines()
        .filter_map(|line| line.trim().strip_prefix("- run: "));
    steps.skip(1).all(|step| run(step, folder).code == 0)
}

#[test]
fn its_commands_print_what_it_shows_and_its_job_and_its_relay_work() {
    let (folder, mut commands, mut relays) = (Folder::new(), 0, Vec::new());
    folder.save("gitconfig", "[user]\nname = test\nemail = test@example.com");
    for block in PAGE.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("yaml", text) => {
                let name = text.lines().next().unwrap().strip_prefix("# ").unwrap();
                let path = folder.path("repository").join(name);
                fs::create_dir_all(path.parent().unwrap()).unwrap();
                fs::write(path, text).unwrap();
            }
            ("console", text) => {
                for exchange in text.strip_prefix("$ ").unwrap().split("\n$ ") {
                    let (line, shown) = exchange.split_once('\n').unwrap_or((exchange, ""));
                    let Run { out, err, .. } = run(line, &folder);
                    assert_eq!((out.trim_end(), &*err), (shown.trim_end(), ""), "{line}");
                    commands += 1;
                }
            }
            (_, line) => relays.push(line.split(" --listen").next().unwrap()),
        }
    }
    assert_eq!((commands, relays.len()), (7, 1));
    assert!(passes_in_ci(&folder));
    assert!(
        folder
            .read("summary.md")
            .contains("5% go from `true` to `false`")
    );

    let mut command = step(&format!(r#"exec {} "$@""#, relays[0]), &folder);
    let relay = Relay::spawn(command.arg("sh"));
    let diff = || run(&format!("flagkeel diff {} flags", relay.url), &folder);
    assert_eq!(diff().ok(), "No change\n");
    run("git checkout -q flags", &folder).ok();
    wait_until("the checkout", || diff().code == 0);
    let changes = run(&format!("flagkeel changes --url {}", relay.url), &folder);
    changes.assert(0, "true for 50%, now 5%");

    run("sed -i.bak s/25/26/ flags/cart.yaml", &folder).ok();
    assert!(!passes_in_ci(&folder));
}
