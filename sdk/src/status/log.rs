//! What the log says of the data system: changes of state, and not each retry.

use std::sync::Arc;
use std::time::Duration;

use crate::runtime::Moment;

use super::{Facts, State, StatusEvent};
use crate::data_system::{Incident, Plan, SourceState};
use crate::duration::rounded;
use crate::error::SourceErrorKind;
use crate::logging;

#[derive(Debug, Default)]
pub(super) struct Log {
    /// The failures logged since the last success.
    failures: Vec<(Arc<str>, SourceErrorKind, Option<u16>)>,
}

#[derive(Debug)]
pub(super) enum Line {
    Failure { incident: Incident, is_repeat: bool },
    Directed(Duration),
    NowActive(Arc<str>),
    Loaded,
    CurrentAgain(Duration),
}

impl Log {
    pub(super) fn lines(
        &mut self,
        event: StatusEvent,
        before: &Facts,
        after: &Facts,
        now: Moment,
    ) -> Vec<Line> {
        let StatusEvent::Schedule(activity, incidents) = event else {
            return Vec::new();
        };
        if !activity.is_failing {
            self.failures.clear();
        }
        let mut lines: Vec<_> = incidents
            .into_iter()
            .map(|each| self.failure(each))
            .collect();
        if let (None, Some(end)) = (before.plan.directed_until, after.plan.directed_until) {
            lines.push(Line::Directed(end - now.instant));
        }
        let moved_to = active(&after.plan).filter(|name| active(&before.plan) != Some(name));
        lines.extend(moved_to.cloned().map(Line::NowActive));
        lines.extend(match (before.state, after.state) {
            (State::Initializing, State::Valid) => Some(Line::Loaded),
            (State::Interrupted, State::Valid) => {
                Some(Line::CurrentAgain(before.freshness.age(now)))
            }
            _ => None,
        });
        lines
    }

    fn failure(&mut self, incident: Incident) -> Line {
        let error = &incident.error;
        let identity = (
            Arc::clone(&incident.source),
            error.kind(),
            error.status_code(),
        );
        let is_repeat = self.failures.contains(&identity);
        if !is_repeat {
            self.failures.push(identity);
        }
        Line::Failure {
            incident,
            is_repeat,
        }
    }
}

fn active(plan: &Plan) -> Option<&Arc<str>> {
    let mut sources = plan.synchronizers.iter().chain(&plan.fdv1_fallback);
    let active = sources.find(|source| source.state == SourceState::Active);
    active.map(|source| &source.name)
}

impl Line {
    pub(super) fn write(self) {
        match self {
            Self::Failure {
                incident,
                is_repeat,
            } => write_failure(incident, is_repeat),
            Self::Directed(time) => {
                logging::warn!("the service directs clients to FDv1 for {}", rounded(time));
            }
            Self::NowActive(source) => logging::info!(%source, "the source is now active"),
            Self::Loaded => logging::info!("the flags are loaded"),
            Self::CurrentAgain(age) => {
                logging::info!("the flags are current again after {}", rounded(age));
            }
        }
    }
}

fn write_failure(
    Incident {
        source,
        error,
        parked_for,
    }: Incident,
    is_repeat: bool,
) {
    match parked_for {
        Some(park) => logging::warn!(%source, %error, "the source is parked for {}", rounded(park)),
        None if is_repeat => logging::debug!(%source, %error, "the source failed again"),
        None => {
            logging::warn!(%source, %error, "the source failed; any flags held are still served")
        }
    }
}
