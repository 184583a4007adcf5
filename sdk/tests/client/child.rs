//! Running a test again in a process of its own.

use std::env;
use std::process::{Child, Command};
use std::thread;

const MARK: &str = "FLAGKEEL_TEST_CHILD";

pub(crate) fn is_child() -> bool {
    env::var_os(MARK).is_some()
}

/// Runs the current test in a child process, with no proxy, certificate or AWS variables but these.
#[track_caller]
pub(crate) fn rerun(variables: &[(&str, &str)]) {
    let mut command = Command::new(env::current_exe().unwrap());
    for (name, _) in env::vars_os() {
        let upper = name.to_string_lossy().to_uppercase();
        if upper.ends_with("_PROXY") || upper.starts_with("SSL_CERT_") || upper.starts_with("AWS_")
        {
            command.env_remove(name);
        }
    }
    run(command.envs(variables.iter().copied()));
}

/// Runs the current test in a child process that dies past this much memory or a minute of CPU
/// time. Only Linux enforces a cap on memory.
#[track_caller]
pub(crate) fn rerun_capped(mebibytes: usize) {
    if !cfg!(target_os = "linux") {
        return rerun(&[]);
    }
    let script = r#"ulimit -d "$1" && ulimit -t 60 && shift && exec "$@""#;
    let mut command = Command::new("sh");
    command.args(["-c", script, "sh", &(mebibytes * 1024).to_string()]);
    run(command.arg(env::current_exe().unwrap()));
}

/// The name of the test that runs on this thread.
pub(crate) fn current_test() -> String {
    thread::current().name().unwrap().to_owned()
}

/// A command that runs `test` as a child, for a parent that talks to it while it runs.
pub(crate) fn command_for(test: &str) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    as_child(&mut command, test).arg("--nocapture");
    command
}

fn as_child<'a>(command: &'a mut Command, test: &str) -> &'a mut Command {
    command
        .args(["--exact", test, "--include-ignored"])
        .env(MARK, "1")
}

/// A process that is killed when this is dropped, so that a failing test leaves none behind.
pub(crate) struct Process(pub(crate) Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[track_caller]
fn run(command: &mut Command) {
    let output = as_child(command, &current_test()).output().unwrap();
    let [out, err] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    let has_passed = output.status.success() && out.contains(" 1 passed");
    assert!(has_passed, "{}\n{out}\n{err}", output.status);
}
