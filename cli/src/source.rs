//! Where a command gets its flags.

use std::env;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::{ArgGroup, Args};
use flagkeel::sources::{
    Attempt, ChangeSet, Fdv1Polling, Fdv1Streaming, Files, Finding, Polling, Source, SourceError,
    Streaming,
};
use flagkeel::{Client, ClientBuilder, DataSystem, Events, FlagSet, stores};
use serde_json::value::RawValue;

use crate::check;
use crate::output::{Failure, counted};
use crate::stale::warn_if_stale;

pub(crate) const KEY_VARIABLE: &str = "FLAGKEEL_SDK_KEY";

#[derive(Args)]
#[command(next_help_heading = "Where the flags come from")]
#[command(group = ArgGroup::new("source").required(true).args(["flags", "cache", "url"]))]
pub(crate) struct FlagSource {
    /// A flag file in JSON or YAML, or a folder of them. Repeat it to merge several
    #[arg(long, value_name = "PATH")]
    flags: Vec<PathBuf>,
    /// A client's cache file. It needs no SDK key
    #[arg(long, value_name = "FILE")]
    cache: Option<PathBuf>,
    /// A flag service or relay. The SDK key is taken from FLAGKEEL_SDK_KEY
    #[arg(long)]
    url: Option<String>,
    /// How long to wait for the flags
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = humantime::parse_duration)]
    timeout: Duration,
}

impl FlagSource {
    /// Starts a client that sends no events, and waits for its flags.
    pub(crate) fn client(&self, overrides: Option<&PathBuf>) -> Result<Client, Failure> {
        let files = check::merged(&self.flags);
        let mut builder = match (files.clone(), &self.cache, &self.url) {
            (Some(files), ..) => local(DataSystem::custom().synchronizer(files)),
            (_, Some(path), _) => {
                let flags = stores::read_cache_file(path).map_err(Failure::misuse)?;
                local(DataSystem::custom().initializer(Cached(flags)))
            }
            (.., url) => remote(url.as_deref().unwrap_or_default())?,
        };
        if let Some(path) = overrides {
            let findings = Files::new(path).check_as_overrides();
            show_findings(findings.map_err(Failure::misuse)?)?;
            builder = builder.overrides_file(path);
        }
        if self.url.is_some() {
            return fetched(builder, self.timeout);
        }
        // The client reads the files in the background while they are checked here.
        let client = start(builder)?;
        if let Some(files) = files {
            show_findings(files.check().map_err(Failure::misuse)?)?;
        }
        client
            .ready_blocking(self.timeout)
            .map_err(Failure::failed)?;
        Ok(client)
    }

    /// What `--flags` names.
    pub(crate) fn paths(&self) -> &[PathBuf] {
        &self.flags
    }

    /// The flags and segments, as they were received.
    pub(crate) fn items(&self) -> Result<FlagSet, Failure> {
        items_of(&self.client(None)?)
    }
}

pub(crate) fn start(builder: ClientBuilder) -> Result<Client, Failure> {
    builder
        .events(Events::off())
        .start()
        .map_err(Failure::misuse)
}

/// Waits for the flags of a [`remote`] client, and says if they are stale.
pub(crate) fn fetched(builder: ClientBuilder, timeout: Duration) -> Result<Client, Failure> {
    let (began, client) = (Instant::now(), start(builder)?);
    client.ready_blocking(timeout).map_err(Failure::failed)?;
    warn_if_stale(client.status().stale_for(), began.elapsed());
    Ok(client)
}

pub(crate) fn items_of(client: &Client) -> Result<FlagSet, Failure> {
    let first = pollster::block_on(client.updates().changed());
    let first = first.ok_or_else(|| Failure::failed("the client closed without flags"))?;
    Ok(first.snapshot().clone())
}

/// With no source that has a URL, the key goes nowhere.
pub(crate) fn local(sources: DataSystem) -> ClientBuilder {
    Client::builder("unused").data_system(sources)
}

/// Without what a file or a paste may have put around it.
pub(crate) fn sdk_key() -> Option<String> {
    let text = env::var(KEY_VARIABLE).ok()?;
    let key = text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
    (!key.is_empty()).then(|| key.to_owned())
}

/// Tries each protocol once, so that a service that is down fails the command at once.
pub(crate) fn remote(url: &str) -> Result<ClientBuilder, Failure> {
    let key = sdk_key().ok_or_else(|| {
        Failure::misuse(format_args!(
            "a URL needs the SDK key; set {KEY_VARIABLE} to it"
        ))
    })?;
    let sources = DataSystem::custom()
        .initializer(Polling::new())
        .initializer(Streaming::new())
        .initializer(Fdv1Polling::new())
        .initializer(Fdv1Streaming::new());
    Ok(Client::builder(key).base_url(url).data_system(sources))
}

fn show_findings(findings: Vec<Finding>) -> Result<(), Failure> {
    let mut stderr = anstream::stderr().lock();
    for finding in &findings {
        check::show(finding, &mut stderr)?;
    }
    match findings.iter().filter(|finding| finding.is_error()).count() {
        0 => Ok(()),
        errors => Err(Failure::failed(format_args!(
            "a client would refuse these flags, for {}",
            counted(errors, "error")
        ))),
    }
}

/// Serves what a cache file holds, and leaves the file as it is.
struct Cached(FlagSet);

impl Source for Cached {
    fn name(&self) -> &str {
        "cache file"
    }

    async fn run(&self, attempt: &Attempt) -> Result<(), SourceError> {
        let mut changes = ChangeSet::full();
        for item in self.0.items() {
            let json = RawValue::from_string(item.json().unwrap_or_default().into());
            changes.put_raw(
                item.kind(),
                item.key(),
                json.map_err(SourceError::invalid_data)?,
            );
        }
        attempt.deliver(changes).await;
        Ok(())
    }
}
