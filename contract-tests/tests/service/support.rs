use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

/// The service's process, on a free port. It is ended when dropped.
pub(crate) struct Service {
    pub(crate) url: String,
    pub(crate) process: Child,
}

impl Service {
    pub(crate) fn start() -> Self {
        Self::start_with(|_| {})
    }

    pub(crate) fn start_with(configure: impl FnOnce(&mut Command)) -> Self {
        let mut command = command("0");
        configure(&mut command);
        let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut greeting = BufReader::new(process.stdout.take().unwrap()).lines();
        let greeting = greeting.next().unwrap().unwrap();
        let url = greeting.strip_prefix("Listening on ").unwrap().to_owned();
        Self { url, process }
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

pub(crate) fn command(port: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_contract-tests"));
    command.args(["--port", port]);
    // The tests provoke errors on purpose.
    command.env("RUST_LOG", "off");
    // The mocks are on loopback, where a developer's proxy cannot reach.
    for variable in ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"] {
        command.env_remove(variable);
        command.env_remove(variable.to_lowercase());
    }
    command
}
