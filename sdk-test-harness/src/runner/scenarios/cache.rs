//! The cache file.

use std::fs;
use std::path::PathBuf;

use serde_json::json;
use tempfile::TempDir;

use super::{EXTENSIONS, FLAG, healthy_mock, scenarios};
use crate::mock::{Endpoint, Fault, MockService};
use crate::runner::check::{Check, ensure, equal, requests};
use crate::runner::client::{Client, DEFAULT};
use crate::runner::config::{Config, SDK_KEY};
use crate::runner::service::Sdk;

scenarios! {
    "cache":
    a_restart_in_an_outage_serves_the_last_flags [EXTENSIONS],
    a_restart_resumes_by_delta [EXTENSIONS],
    a_damaged_file_is_ignored [EXTENSIONS],
    a_file_from_another_key_is_ignored [EXTENSIONS],
    the_key_is_not_in_the_file [EXTENSIONS],
    a_path_that_cannot_be_written_holds_nothing_back [EXTENSIONS],
}

/// A mock, and the cache of a client that saw the flag change to 2 and was closed.
struct Cached {
    mock: MockService,
    path: PathBuf,
    config: Config,
    _folder: TempDir,
}

impl Cached {
    fn by_an_earlier_client(sdk: &Sdk<'_>) -> Check<Self> {
        let folder = TempDir::new().map_err(|error| error.to_string())?;
        let (mock, path) = (healthy_mock(), folder.path().join("flags.cache"));
        let config = Config::streaming(&mock).set("dataSystem.cacheFile", path.to_string_lossy());
        let client = sdk.start(config.clone())?;
        mock.set_value(FLAG, 2);
        client.sees(FLAG, 2)?;
        client.close()?;
        ensure("a cache file after close", path.exists(), "none")?;
        mock.clear_requests();
        Ok(Self {
            mock,
            path,
            config,
            _folder: folder,
        })
    }

    fn contents(&self) -> Check<Vec<u8>> {
        fs::read(&self.path).map_err(|error| format!("reading the cache file: {error}"))
    }

    fn restart_in_an_outage<'a>(&self, sdk: &'a Sdk<'_>) -> Check<Client<'a>> {
        self.mock.fault(Endpoint::Stream, Fault::status(503));
        sdk.start(self.config.clone().without_waiting())
    }

    fn is_ignored(&self, sdk: &Sdk<'_>) -> Check {
        let client = self.restart_in_an_outage(sdk)?;
        let [stream] = requests(&self.mock, Endpoint::Stream)?;
        equal("the basis", stream.basis(), None)?;
        client.serves(FLAG, DEFAULT)?;
        self.mock.heal_all();
        client.sees(FLAG, 2)
    }
}

fn a_restart_in_an_outage_serves_the_last_flags(sdk: &Sdk<'_>) -> Check {
    let cached = Cached::by_an_earlier_client(sdk)?;
    let client = cached.restart_in_an_outage(sdk)?;
    client.serves(FLAG, 2)?;
    client
        .reports(&json!({"/state": "INITIALIZING", "/hasData": true, "/origin/kind": "cache"}))?;
    cached.mock.heal_all();
    client.comes_to_report(&json!({"/state": "VALID", "/staleForMs": 0}))
}

fn a_restart_resumes_by_delta(sdk: &Sdk<'_>) -> Check {
    let cached = Cached::by_an_earlier_client(sdk)?;
    let held = cached.mock.selector();
    cached.mock.set_value("missed", true);
    let client = sdk.start(cached.config.clone())?;
    client.serves("missed", true)?;
    client.serves(FLAG, 2)?;
    let [stream] = requests(&cached.mock, Endpoint::Stream)?;
    equal("the basis", stream.basis(), Some(held))
}

fn a_damaged_file_is_ignored(sdk: &Sdk<'_>) -> Check {
    let cached = Cached::by_an_earlier_client(sdk)?;
    let mut contents = cached.contents()?;
    contents.truncate(contents.len() * 9 / 10);
    fs::write(&cached.path, contents).map_err(|error| error.to_string())?;
    cached.is_ignored(sdk)
}

fn a_file_from_another_key_is_ignored(sdk: &Sdk<'_>) -> Check {
    let mut cached = Cached::by_an_earlier_client(sdk)?;
    cached.config = cached.config.set("credential", "another-key");
    cached.is_ignored(sdk)
}

fn the_key_is_not_in_the_file(sdk: &Sdk<'_>) -> Check {
    let contents = Cached::by_an_earlier_client(sdk)?.contents()?;
    let text = String::from_utf8_lossy(&contents);
    ensure(
        "no SDK key in the cache file",
        !text.contains(SDK_KEY),
        &text,
    )
}

fn a_path_that_cannot_be_written_holds_nothing_back(sdk: &Sdk<'_>) -> Check {
    let cached = Cached::by_an_earlier_client(sdk)?;
    let under_a_file = cached.path.join("flags.cache");
    let client = sdk.start(
        cached
            .config
            .clone()
            .set("dataSystem.cacheFile", under_a_file.to_string_lossy()),
    )?;
    cached.mock.set_value(FLAG, 3);
    client.sees(FLAG, 3)
}
