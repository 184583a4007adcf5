//! The changes as text, Markdown or JSON.

use std::io::{self, Write};

use flagkeel::sources::ItemKind;
use serde::Serialize;
use serde_json::Value;

use super::compare::{Change, Status};
use super::counts::{Counts, Group};
use super::reason::Reason;
use super::split::Outcome;
use super::wording::Markup;
use crate::output::{BOLD, counted};

/// GitHub refuses a comment of more than 65,536 characters.
const MAX_MARKDOWN: usize = 60_000;

pub(super) struct Report<'a> {
    pub(super) changes: &'a [Change<'a>],
    pub(super) counts: Option<Counts>,
}

impl Report<'_> {
    pub(super) fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        for at in 0..self.changes.len() {
            for (depth, line) in self.lines(at, Markup::Plain) {
                match depth {
                    0 => writeln!(out, "{BOLD}{line}{BOLD:#}")?,
                    _ => writeln!(out, "{:1$}{line}", "", 2 * depth)?,
                }
            }
        }
        writeln!(out, "{}", self.total())
    }

    pub(super) fn write_markdown(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "### {}\n", self.total())?;
        let mut written = 0;
        for (depth, line) in (0..self.changes.len()).flat_map(|at| self.lines(at, Markup::Markdown))
        {
            let line = format!("{:1$}- {line}\n", "", 2 * depth);
            written += line.len();
            if written > MAX_MARKDOWN {
                return writeln!(
                    out,
                    "\nThe rest is too long for a comment. `flagkeel diff` lists it all."
                );
            }
            out.write_all(line.as_bytes())?;
        }
        Ok(())
    }

    fn total(&self) -> String {
        let flags = self
            .changes
            .iter()
            .filter(|it| it.kind == ItemKind::Flag)
            .count();
        match (flags, self.changes.len() - flags) {
            (0, 0) => "No change".into(),
            (_, 0) => format!("Changes to {}", counted(flags, "flag")),
            (_, others) => format!(
                "Changes to {} and {}",
                counted(flags, "flag"),
                counted(others, "segment")
            ),
        }
    }

    /// Each with its depth.
    fn lines(&self, at: usize, markup: Markup) -> Vec<(usize, String)> {
        let change = &self.changes[at];
        let status = match change.status {
            Status::Added => "is added",
            Status::Removed => "is removed",
            Status::Changed => "changes",
        };
        let mut lines = vec![(
            0,
            format!("{} {} {status}", change.kind, markup.key(change.key)),
        )];
        for reason in &change.reasons {
            lines.push((1, markup.reason(reason)));
            lines.extend(reason.inner().iter().map(|it| (2, markup.reason(it))));
        }
        if let Some(counts) = self
            .counts
            .as_ref()
            .filter(|_| change.kind == ItemKind::Flag)
        {
            let groups = &counts.groups[at];
            let moved = groups.iter().filter(|it| it.values[0] != it.values[1]);
            let moved: usize = moved.map(|it| it.count).sum();
            let all = counted(counts.contexts, "context");
            lines.push((1, format!("another value for {moved} of {all}")));
            lines.extend(groups.iter().map(|group| (2, group_line(group, markup))));
        }
        lines
    }

    pub(super) fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        let of_kind = |is_flag: bool| {
            let changes = self.changes.iter().enumerate();
            let changes = changes.filter(|(_, it)| (it.kind == ItemKind::Flag) == is_flag);
            Vec::from_iter(changes.map(|(at, change)| {
                ChangeJson {
                    key: change.key,
                    status: change.status,
                    values_can_change: change.reasons.iter().any(Reason::is_about_values),
                    reasons: Vec::from_iter(
                        change
                            .reasons
                            .iter()
                            .map(|it| ReasonJson::of(it, it.inner())),
                    ),
                    contexts: (self.counts.as_ref().filter(|_| is_flag)).map(|it| &*it.groups[at]),
                }
            }))
        };
        let report = ReportJson {
            flags: of_kind(true),
            segments: of_kind(false),
            contexts: self.counts.as_ref().map(|it| it.contexts),
        };
        serde_json::to_writer_pretty(&mut *out, &report)?;
        writeln!(out)
    }
}

fn group_line(group: &Group, markup: Markup) -> String {
    let texts = texts(group);
    let [from, to] = texts.each_ref().map(outcome);
    if from == to {
        return format!("{} still with {}", group.count, markup.outcome(to));
    }
    let keys = Vec::from_iter(group.keys.iter().map(|key| markup.key(key))).join(", ");
    let lead = if group.count > group.keys.len() {
        ", such as"
    } else {
        ":"
    };
    format!("{} {}{lead} {keys}", group.count, markup.passage(from, to))
}

fn texts(group: &Group) -> [Option<String>; 2] {
    (group.values.each_ref()).map(|value| value.as_ref().map(Value::to_string))
}

fn outcome(json: &Option<String>) -> Outcome<'_> {
    json.as_deref().map_or(Outcome::Default, Outcome::Value)
}

#[derive(Serialize)]
struct ReportJson<'a> {
    flags: Vec<ChangeJson<'a>>,
    segments: Vec<ChangeJson<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    contexts: Option<usize>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ChangeJson<'a> {
    key: &'a str,
    status: Status,
    values_can_change: bool,
    reasons: Vec<ReasonJson<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    contexts: Option<&'a [Group]>,
}

#[derive(Serialize)]
struct ReasonJson<'a> {
    #[serde(flatten)]
    reason: &'a Reason<'a>,
    text: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    reasons: Vec<Self>,
}

impl<'a> ReasonJson<'a> {
    fn of(reason: &'a Reason<'a>, inner: &'a [Reason<'a>]) -> Self {
        Self {
            reason,
            text: Markup::Plain.reason(reason),
            reasons: inner.iter().map(|it| Self::of(it, &[])).collect(),
        }
    }
}

impl Serialize for Group {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let texts = texts(self);
        let [from, to] = texts.each_ref().map(outcome);
        let json =
            serde_json::json!({"from": from, "to": to, "count": self.count, "keys": self.keys});
        json.serialize(serializer)
    }
}
