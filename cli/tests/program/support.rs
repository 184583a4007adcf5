//! What the tests share.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, iter};

use serde_json::Value;
use tempfile::TempDir;

pub(crate) const PROGRAM: &str = env!("CARGO_BIN_EXE_flagkeel");
pub(crate) const KEY: &str = "sdk-3f9c1e7a-test-key";

/// A shell that finds the program under test as `flagkeel`.
pub(crate) fn shell() -> Command {
    let own = Path::new(PROGRAM).parent().unwrap().to_owned();
    let others = env::var_os("PATH").unwrap();
    let path = env::join_paths(iter::once(own).chain(env::split_paths(&others)));
    let mut shell = Command::new("sh");
    shell.env("PATH", path.unwrap());
    shell
}

/// `object`, with the members of `more` in the place of its own.
pub(crate) fn merged(mut object: Value, more: Value) -> Value {
    for (name, member) in more.as_object().into_iter().flatten() {
        object[name] = member.clone();
    }
    object
}

/// A folder to run the program in.
pub(crate) struct Folder(pub(crate) TempDir);

#[derive(Debug)]
pub(crate) struct Run {
    pub(crate) code: i32,
    pub(crate) out: String,
    pub(crate) err: String,
}

impl Folder {
    pub(crate) fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn save(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        fs::write(self.path(name), contents).unwrap();
        self
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// The arguments are separated by single spaces.
    pub(crate) fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(PROGRAM);
        command.args(arguments.split(' ')).current_dir(&self.0);
        command.env("FLAGKEEL_SDK_KEY", KEY);
        command.env_remove("CLICOLOR_FORCE").env_remove("NO_COLOR");
        command
    }

    pub(crate) fn run(&self, arguments: &str) -> Run {
        Run::of(&mut self.command(arguments))
    }
}

impl Run {
    pub(crate) fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        Self {
            code: output.status.code().unwrap(),
            out: String::from_utf8(output.stdout).unwrap(),
            err: String::from_utf8(output.stderr).unwrap(),
        }
    }

    /// The output of a run that succeeded.
    #[track_caller]
    pub(crate) fn ok(self) -> String {
        assert_eq!(self.code, 0, "{self:?}");
        self.out
    }

    #[track_caller]
    pub(crate) fn json(self) -> Value {
        self.ok().parse().unwrap()
    }

    #[track_caller]
    pub(crate) fn assert(&self, code: i32, part: &str) {
        let says = self.out.contains(part) || self.err.contains(part);
        assert!(
            self.code == code && says,
            "not {code} with {part:?}: {self:?}"
        );
    }
}
