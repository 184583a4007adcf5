//! Where analytics and diagnostic events end up.

use std::collections::{HashSet, VecDeque};

use http::StatusCode;
use serde_json::Value;

use super::record::{Endpoint, Request};

/// How many payload IDs are remembered. A retry follows its first attempt far sooner.
const REMEMBERED_IDS: usize = 100_000;

#[derive(Debug, Default)]
pub(crate) struct Sink {
    pub(crate) batches: VecDeque<Vec<Value>>,
    pub(crate) diagnostics: VecDeque<Value>,
    /// What browsers and phones have sent, by request.
    pub(crate) front_ends: VecDeque<(Endpoint, Vec<Value>)>,
    pub(crate) event_count: usize,
    pub(crate) events_per_request: Option<usize>,
    pub(crate) bytes_per_request: Option<(usize, StatusCode)>,
    pub(crate) events_kept_per_request: Option<usize>,
    pub(crate) refused_text: Option<(String, StatusCode)>,
    ids: HashSet<String>,
    ids_by_age: VecDeque<String>,
    kept: usize,
}

impl Sink {
    pub(crate) fn new(kept: usize) -> Self {
        Self {
            kept,
            ..Self::default()
        }
    }

    pub(crate) fn take_events(&mut self, request: &Request) -> StatusCode {
        if let Some((limit, status)) = self.bytes_per_request
            && request.body.len() > limit
        {
            return status;
        }
        if let Some((text, status)) = &self.refused_text
            && String::from_utf8_lossy(&request.body).contains(text)
        {
            return *status;
        }
        let Value::Array(mut events) = request.json() else {
            return StatusCode::BAD_REQUEST;
        };
        if self
            .events_per_request
            .is_some_and(|limit| events.len() > limit)
        {
            return StatusCode::PAYLOAD_TOO_LARGE;
        }
        if request.payload_id().is_none_or(|id| self.is_new(id)) {
            events.truncate(self.events_kept_per_request.unwrap_or(usize::MAX));
            if request.endpoint == Endpoint::Events {
                self.event_count += events.len();
                push_bounded(&mut self.batches, events, self.kept);
            } else {
                push_bounded(&mut self.front_ends, (request.endpoint, events), self.kept);
            }
        }
        StatusCode::ACCEPTED
    }

    pub(crate) fn take_diagnostic(&mut self, request: &Request) -> StatusCode {
        let event = request.json();
        if !event.is_object() {
            return StatusCode::BAD_REQUEST;
        }
        if request.endpoint == Endpoint::Diagnostic {
            push_bounded(&mut self.diagnostics, event, self.kept);
        } else {
            push_bounded(
                &mut self.front_ends,
                (request.endpoint, vec![event]),
                self.kept,
            );
        }
        StatusCode::ACCEPTED
    }

    fn is_new(&mut self, id: &str) -> bool {
        let is_new = self.ids.insert(id.to_owned());
        if is_new
            && let Some(old) = push_bounded(&mut self.ids_by_age, id.to_owned(), REMEMBERED_IDS)
        {
            self.ids.remove(&old);
        }
        is_new
    }
}

/// Returns the oldest item if it had to make room.
fn push_bounded<T>(queue: &mut VecDeque<T>, item: T, limit: usize) -> Option<T> {
    queue.push_back(item);
    if queue.len() > limit {
        queue.pop_front()
    } else {
        None
    }
}
