//! Prints what the client itself reports: its status, and the value of a flag.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::{Duration, Instant};

use flagkeel::{
    AllFlagsOptions, Client, Context, Flag, SourceState, State, Status, StatusChanges, Watch,
};
use serde_json::Value;
use tokio::time::timeout;

use crate::Result;

pub(crate) const BANNER: Flag<String> = Flag::new("tour-banner", || "grey (the default)".into());

/// Only a step that does not happen waits this out.
const TIMEOUT: Duration = Duration::from_secs(120);

pub(crate) struct Timeline {
    flags: Client,
    user: Context,
    began: Instant,
    statuses: StatusChanges,
    status: Status,
    banner: Watch<String>,
    last_printed: String,
    other_flags: Option<BTreeMap<String, Value>>,
}

impl Timeline {
    pub(crate) fn new(flags: &Client) -> Result<Self> {
        let user = Context::user("tourist")?;
        Ok(Self {
            began: Instant::now(),
            statuses: flags.status_changes(),
            status: flags.status(),
            banner: flags.watch(&BANNER, user.clone()),
            last_printed: String::new(),
            other_flags: None,
            flags: flags.clone(),
            user,
        })
    }

    pub(crate) fn chapter(&self, title: &str) {
        println!("\n{title}");
    }

    pub(crate) fn line(&self, who: &str, what: impl Display) {
        println!(
            "{:>7.2}s  {who:<8} {what}",
            self.began.elapsed().as_secs_f64()
        );
    }

    /// From now on, each step also checks that the flags other than the banner stay as they are.
    pub(crate) fn remember_the_flags(&mut self) {
        let others = self.read_other_flags();
        let banner = self.flags.get(&BANNER, &self.user);
        self.line(
            "client",
            format_args!(
                "has {} flags; {} is {banner}",
                others.len() + 1,
                BANNER.key()
            ),
        );
        self.other_flags = Some(others);
    }

    pub(crate) async fn until(&mut self, what: &str, holds: impl Fn(&Status) -> bool) -> Result {
        self.follow(what, |timeline| holds(&timeline.status)).await
    }

    pub(crate) async fn until_banner(&mut self, colour: &str) -> Result {
        self.follow("the update", |timeline| timeline.banner.current() == colour)
            .await?;
        self.line(
            "client",
            format_args!(
                "reads {} = {}",
                BANNER.key(),
                self.flags.get(&BANNER, &self.user)
            ),
        );
        Ok(())
    }

    async fn follow(&mut self, what: &str, is_done: impl Fn(&Self) -> bool) -> Result {
        let following = async {
            while !is_done(self) {
                tokio::select! {
                    biased;
                    Some(status) = self.statuses.changed() => self.show(status),
                    Some(_) = self.banner.changed() => {}
                    else => return false,
                }
            }
            true
        };
        if timeout(TIMEOUT, following).await != Ok(true) {
            return Err(
                format!("waited in vain for {what}; the status is: {}", self.status).into(),
            );
        }
        match &self.other_flags {
            Some(before) if *before != self.read_other_flags() => {
                Err("another flag changed".into())
            }
            _ => Ok(()),
        }
    }

    fn show(&mut self, status: Status) {
        if let Some(error) = status
            .last_error()
            .filter(|error| self.status.last_error() != Some(error))
        {
            self.line("error", error);
        }
        for (before, now) in self
            .status
            .synchronizers()
            .iter()
            .zip(status.synchronizers())
        {
            if before.state == SourceState::Parked && now.state != SourceState::Parked {
                self.line("status", format_args!("{} is unparked", now.name));
            }
        }
        let summary = summarize(&status);
        if summary != self.last_printed {
            self.line("status", &summary);
        }
        (self.status, self.last_printed) = (status, summary);
    }

    fn read_other_flags(&self) -> BTreeMap<String, Value> {
        let all = self.flags.all_flags(&self.user, AllFlagsOptions::new());
        let others = all.iter().filter(|(key, _)| *key != BANNER.key());
        others
            .map(|(key, value)| (key.to_owned(), value.clone()))
            .collect()
    }
}

fn summarize(status: &Status) -> String {
    let sources = status
        .synchronizers()
        .into_iter()
        .chain(status.fdv1_fallback());
    let notable = sources.filter_map(|source| match source.state {
        SourceState::Active => Some(format!("{} is active", source.name)),
        SourceState::Parked => Some(format!("{} is parked", source.name)),
        _ => None,
    });
    match notable.collect::<Vec<_>>().join(", ") {
        _ if status.state() == State::Off => "off; the last flags can still be read".into(),
        sources if sources.is_empty() => status.state().to_string(),
        sources => format!("{}: {sources}", status.state()),
    }
}
