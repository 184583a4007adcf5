//! Sources of the application's own, written as the manual says, that read the same service.

use std::panic::resume_unwind;
use std::time::Duration;

use super::history::{flags_of, version_of};
use super::secs;
use super::service::{Behaviour, Due, Route, Service};
use crate::sources::{Attempt, ChangeSet, ItemKind, Source, SourceError};

pub(super) struct Database {
    pub(super) service: Service,
    pub(super) is_a_stream: bool,
}

impl Source for Database {
    fn name(&self) -> &str {
        "database"
    }

    fn poll_interval(&self) -> Option<Duration> {
        (!self.is_a_stream).then_some(secs(20))
    }

    async fn run(&self, attempt: &Attempt) -> Result<(), SourceError> {
        let (mut connection, behaviour) = self.service.receive(Route::Custom).await;
        match behaviour {
            Behaviour::Healthy => {}
            // Unlike `panic!`, this prints nothing.
            Behaviour::Status(401) => resume_unwind(Box::new("the database is gone")),
            Behaviour::Garbled => return Err(SourceError::invalid_data("garbled")),
            _ => return Err(SourceError::network("no connection")),
        }
        let (state, environment) = (connection.take_state(), connection.environment);
        match attempt.selector() {
            Some(selector) if selector == self.selector(state) => attempt.confirm().await,
            Some(selector) if selector.starts_with(self.prefix()) => {
                attempt
                    .deliver(self.changes(ChangeSet::partial(), state, environment))
                    .await;
            }
            Some(other) => self
                .service
                .records()
                .violations
                .push(format!("a custom source was given {other}")),
            None => {
                attempt
                    .deliver(self.changes(ChangeSet::full(), state, environment))
                    .await
            }
        }
        if !self.is_a_stream {
            return Ok(());
        }
        loop {
            match connection.next().await {
                Due::Change { to, .. } => {
                    attempt
                        .deliver(self.changes(ChangeSet::partial(), to, environment))
                        .await
                }
                Due::Heartbeat => attempt.confirm().await,
                Due::Break => return Err(SourceError::network("the connection broke")),
            }
        }
    }
}

impl Database {
    fn prefix(&self) -> &'static str {
        if self.is_a_stream {
            "position-"
        } else {
            "revision-"
        }
    }

    fn selector(&self, state: i64) -> String {
        format!("{}{state}", self.prefix())
    }

    fn changes(&self, mut changes: ChangeSet, state: i64, environment: u64) -> ChangeSet {
        for (key, flag) in flags_of(state, environment) {
            match flag {
                Some(flag) => changes.put(ItemKind::Flag, key, &flag),
                None => changes.delete(ItemKind::Flag, key, version_of(state, environment) as u64),
            }
        }
        changes.set_selector(self.selector(state));
        changes
    }
}
