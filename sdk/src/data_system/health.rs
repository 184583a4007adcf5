//! Turns what the schedule decides into the status and the log.

use std::sync::Arc;

use tokio::time::Instant;

use super::schedule::{Incident, Schedule};
use crate::duration::rounded;
use crate::error::Circumstance;
use crate::logging;
use crate::sources::SourceErrorKind;
use crate::status::{
    Board, Facts, Freshness, LastError, Origin, Outlook, Plan, SourceState, State, Undecodable,
};

/// What happened since the status was last published.
#[derive(Debug)]
pub(super) enum News {
    Confirmed,
    Committed {
        source: Arc<str>,
        undecodable: Arc<[Undecodable]>,
    },
    KeyChanged,
}

#[derive(Debug)]
pub(super) struct Health {
    board: Arc<Board>,
    news: Option<News>,
    /// Something has gone wrong since the last success.
    is_failing: bool,
    /// If the transfer under way fails, the flags have been out of date since then.
    transfer_began: Option<Instant>,
    /// The failures logged since the last success, so that retries are not logged again.
    logged: Vec<(Arc<str>, SourceErrorKind, Option<u16>)>,
}

impl Health {
    pub(super) fn new(board: Arc<Board>) -> Self {
        Self {
            board,
            news: None,
            is_failing: false,
            transfer_began: None,
            logged: Vec::new(),
        }
    }

    pub(super) fn note(&mut self, news: News) {
        if !matches!(news, News::KeyChanged) {
            self.transfer_began = None;
        }
        self.news = Some(news);
    }

    pub(super) fn transfer_progressed(&mut self, now: Instant) {
        self.transfer_began.get_or_insert(now);
    }

    pub(super) fn transfer_dropped(&mut self) {
        self.transfer_began = None;
    }

    pub(super) fn publish(&mut self, schedule: &mut Schedule, now: Instant) {
        let (news, incidents) = (self.news.take(), schedule.take_incidents());
        let has_succeeded = matches!(news, Some(News::Confirmed | News::Committed { .. }));
        let is_key_new = matches!(news, Some(News::KeyChanged));
        let plan = schedule.plan(now);
        if has_succeeded {
            self.is_failing = false;
            self.logged.clear();
        }
        self.is_failing |=
            is_key_new || !incidents.is_empty() || matches!(plan.outlook, Outlook::HeldUntil(_));
        let state = match (schedule.is_initialised(), self.is_failing) {
            (false, _) => State::Initializing,
            (true, false) => State::Valid,
            (true, true) => State::Interrupted,
        };

        incidents
            .iter()
            .for_each(|incident| self.log_incident(incident));
        log_changes(&self.board.facts(), state, &plan, now);
        self.board.update(|facts| {
            facts.enter(state);
            facts.is_initialised = schedule.is_initialised();
            facts.is_for_old_key = is_key_new || (facts.is_for_old_key && !has_succeeded);
            facts.plan = plan;
            facts.freshness = match facts.freshness {
                _ if schedule.is_live() => Freshness::Live,
                _ if has_succeeded => Freshness::as_of(now),
                Freshness::Live => Freshness::as_of(self.last_known_current(&incidents, now)),
                unchanged => unchanged,
            };
            if let Some(News::Committed {
                source,
                undecodable,
            }) = news
            {
                (facts.origin, facts.undecodable) =
                    (Some(Origin::Source { name: source }), undecodable);
            }
            if let Some(Incident { source, error, .. }) = incidents.into_iter().last() {
                facts.last_error = Some(LastError::now(source, error));
            }
        });
    }

    /// When a stream that has just ended last showed that the flags were current.
    fn last_known_current(&self, incidents: &[Incident], now: Instant) -> Instant {
        let last_byte = incidents
            .iter()
            .filter_map(|incident| match incident.error.circumstance {
                Circumstance::SilentFor(silence) => now.checked_sub(silence),
                _ => None,
            });
        last_byte.chain(self.transfer_began).min().unwrap_or(now)
    }

    fn log_incident(
        &mut self,
        Incident {
            source,
            error,
            parked_for,
        }: &Incident,
    ) {
        let identity = (Arc::clone(source), error.kind(), error.status_code());
        if let Some(park) = parked_for {
            logging::warn!(%source, %error, "the source is parked for {}", rounded(*park));
        } else if self.logged.contains(&identity) {
            logging::debug!(%source, %error, "the source failed again");
        } else {
            logging::warn!(%source, %error, "the source failed; any flags held are still served");
            self.logged.push(identity);
        }
    }
}

fn log_changes(before: &Facts, state: State, plan: &Plan, now: Instant) {
    if let (None, Some(end)) = (before.plan.directed_until, plan.directed_until) {
        logging::warn!(
            "the service directs clients to FDv1 for {}",
            rounded(end - now)
        );
    }
    let active = |plan: &Plan| {
        let mut sources = plan.synchronizers.iter().chain(&plan.fdv1_fallback);
        sources
            .find(|source| source.state == SourceState::Active)
            .map(|source| Arc::clone(&source.name))
    };
    if let Some(source) = active(plan).filter(|name| active(&before.plan).as_ref() != Some(name)) {
        logging::info!(%source, "the source is now active");
    }
    match (before.state, state) {
        (State::Initializing, State::Valid) => logging::info!("the flags are loaded"),
        (State::Interrupted, State::Valid) => {
            logging::info!(
                "the flags are current again after {}",
                rounded(before.freshness.age(now))
            );
        }
        _ => {}
    }
}
