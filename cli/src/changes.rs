//! `flagkeel changes`.

use std::error::Error;
use std::io::Write;
use std::iter::successors;
use std::time::{Duration, Instant};

use clap::Args;
use flagkeel::HistoryEntry;
use flagkeel::reqwest::header::{AUTHORIZATION, HeaderValue};
use flagkeel::reqwest::{self, StatusCode, Url, redirect};
use serde::Deserialize;

use crate::output::{Failure, Outcome, exit_code, printable, warn};
use crate::source::{KEY_VARIABLE, sdk_key};
use crate::stale::warn_if_stale;

/// Far more than a relay's whole history takes.
const MAX_ANSWER_BYTES: usize = 64 << 20;

#[derive(Args)]
#[command(after_help = "\
Example:
  FLAGKEEL_SDK_KEY=... flagkeel changes new-cart --url http://127.0.0.1:8030 --since 30m

The oldest change comes first. Times are in UTC, and say when the relay began to serve the change.")]
pub(crate) struct Changes {
    /// Show only this flag, with its prerequisites and segments
    key: Option<String>,
    /// The relay. The SDK key is taken from FLAGKEEL_SDK_KEY
    #[arg(long)]
    url: String,
    /// Show only the changes of this last while, such as 30m or 2h
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    since: Option<Duration>,
    /// Print the changes as JSON
    #[arg(long)]
    json: bool,
    /// How long to wait for the answer
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = humantime::parse_duration)]
    timeout: Duration,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Answer {
    changes: Vec<HistoryEntry>,
    has_data: bool,
    #[serde(default)]
    is_unknown_flag: bool,
}

impl Changes {
    pub(crate) fn run(self, out: &mut dyn Write) -> Outcome {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build();
        let began = Instant::now();
        let (body, age) = runtime.map_err(Failure::failed)?.block_on(self.fetch())?;
        let answer: Answer = serde_json::from_slice(&body).map_err(|_| no_relay())?;
        match answer.has_data {
            true => warn_if_stale(age, began.elapsed()),
            false => warn("the relay has no flags yet"),
        }
        if let Some(key) = self.key.as_ref().filter(|_| answer.is_unknown_flag) {
            warn(format_args!("the relay has no flag {key:?}"));
        }
        if self.json {
            writeln!(out, "{:#}", serde_json::json!(answer.changes))?;
        } else if answer.changes.is_empty() {
            writeln!(out, "No changes")?;
        } else {
            for entry in &answer.changes {
                let time = humantime::format_rfc3339_seconds(entry.time);
                writeln!(out, "{time}  {}", printable(entry))?;
            }
        }
        Ok(exit_code(true))
    }

    /// No error quotes the URL, which may have a password.
    fn address(&self) -> Result<Url, Failure> {
        let url = Url::parse(self.url.trim()).ok();
        let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = url.ok_or(Failure::misuse("--url must begin with http:// or https://"))?;
        url.set_path(&format!("{}/changes", url.path().trim_end_matches('/')));
        if let Some(key) = &self.key {
            url.query_pairs_mut().append_pair("key", key);
        }
        if let Some(since) = self.since {
            let since = humantime::format_duration(since).to_string();
            url.query_pairs_mut().append_pair("since", &since);
        }
        Ok(url)
    }

    /// The relay's answer, and how stale it says its flags are.
    async fn fetch(&self) -> Result<(Vec<u8>, Duration), Failure> {
        let key = sdk_key().and_then(|key| HeaderValue::try_from(key).ok());
        let mut key = key.ok_or(Failure::misuse(format_args!(
            "--url needs the SDK key; set {KEY_VARIABLE} to it"
        )))?;
        key.set_sensitive(true);
        let url = self.address()?;
        // A redirect must not take the key elsewhere.
        let mut http = reqwest::Client::builder().redirect(redirect::Policy::none());
        if url.scheme() == "http" {
            // A minimal container has no root certificates, and this request needs none.
            http = http.tls_certs_only([]);
        }
        let http = http.timeout(self.timeout).build().map_err(unanswered)?;
        let request = http
            .get(url)
            .headers([(AUTHORIZATION, key)].into_iter().collect());
        let mut response = request.send().await.map_err(unanswered)?;
        match response.status() {
            StatusCode::OK => {}
            StatusCode::NOT_FOUND => return Err(no_relay()),
            StatusCode::UNAUTHORIZED => {
                return Err(Failure::failed(format_args!(
                    "the relay does not know the key in {KEY_VARIABLE}"
                )));
            }
            status => return Err(Failure::failed(format_args!("the answer is HTTP {status}"))),
        }
        let age = response.headers().get("x-flagkeel-stale-ms");
        let age = age.and_then(|millis| millis.to_str().ok()?.parse().ok());
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(unanswered)? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_ANSWER_BYTES {
                return Err(no_relay());
            }
        }
        Ok((body, Duration::from_millis(age.unwrap_or(0))))
    }
}

fn no_relay() -> Failure {
    Failure::failed("this URL has no list of changes; only a flagkeel relay keeps one")
}

fn unanswered(error: reqwest::Error) -> Failure {
    let error = error.without_url();
    let causes = successors(Some(&error as &dyn Error), |&error| error.source());
    let cause = causes.last().unwrap_or(&error);
    Failure::failed(format_args!("the relay cannot be asked: {cause}"))
}
