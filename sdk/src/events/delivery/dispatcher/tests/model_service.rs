//! An events service in memory, which checks what it is sent.

use std::collections::{HashMap, HashSet};
use std::io;
use std::time::Duration;

use http::{HeaderMap, StatusCode};
use rand::RngExt;
use rand::rngs::Xoshiro256PlusPlus;
use serde_json::Value;

use crate::error::SourceError;
use crate::events::delivery::dispatcher::Post;

pub(super) const TIMEOUT: Duration = Duration::from_secs(15);
/// The service fails on any request that has this word.
pub(super) const POISON: &str = "poison";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ServiceState {
    Well,
    Status(u16),
    RetryAfter(u64),
    /// 503 for this share of the requests.
    Flaky(f64),
    /// The events are taken, and no answer comes.
    LosesAnswers,
    Hangs,
    /// No connection can be made, for this reason.
    Unconnected(io::ErrorKind),
    /// 503 for any request straight after a success.
    RateLimited,
    /// It takes this many more requests, and answers 429 to the rest.
    Allows(u64),
}

pub(super) struct ModelService {
    pub(super) state: ServiceState,
    pub(super) latency: Duration,
    /// A size in bytes, and the status for any request above it.
    pub(super) limit: Option<(usize, u16)>,
    pub(super) poison_status: u16,
    pub(super) revoked_keys: HashSet<String>,
    /// The numbers of the events taken, and the sum of the summaries.
    pub(super) events: HashSet<u64>,
    pub(super) evaluations: u64,
    /// What the service took without the client's hearing of it, by batch.
    pub(super) unacknowledged: HashMap<u64, u64>,
    batches: HashSet<u64>,
    was_last_taken: bool,
    random: Xoshiro256PlusPlus,
}

/// Keys are written `environment/name`.
pub(super) fn environment_of(key: &str) -> &str {
    key.split('/').next().unwrap()
}

impl ModelService {
    pub(super) fn new(random: Xoshiro256PlusPlus) -> Self {
        Self {
            state: ServiceState::Well,
            latency: Duration::from_millis(50),
            limit: None,
            poison_status: 500,
            revoked_keys: HashSet::new(),
            events: HashSet::new(),
            evaluations: 0,
            unacknowledged: HashMap::new(),
            batches: HashSet::new(),
            was_last_taken: false,
            random,
        }
    }

    /// Gives the outcome, and how long it takes to come.
    pub(super) fn answer(&mut self, post: &Post) -> (Result<(), SourceError>, Duration) {
        let body = str::from_utf8(&post.json).unwrap();
        let follows_success = std::mem::take(&mut self.was_last_taken);
        let timeout = (Err(SourceError::slow_response(TIMEOUT)), TIMEOUT);
        let mut headers = HeaderMap::new();
        let status = match (self.state, self.limit) {
            (ServiceState::Hangs, _) => return timeout,
            (ServiceState::Unconnected(kind), _) => {
                let error = SourceError::network(kind).caused_by(io::Error::from(kind));
                return (Err(error), Duration::from_millis(1));
            }
            (ServiceState::Status(status), _) => status,
            (ServiceState::RetryAfter(seconds), _) => {
                headers.insert("retry-after", seconds.into());
                429
            }
            (ServiceState::Flaky(share), _) if self.random.random_bool(share) => 503,
            (ServiceState::RateLimited, _) if follows_success => 503,
            (ServiceState::Allows(0), _) => 429,
            _ if self.revoked_keys.contains(post.key.expose()) => 401,
            (_, Some((bytes, status))) if body.len() > bytes => status,
            _ if body.contains(POISON) => self.poison_status,
            _ => {
                self.take(post);
                if let ServiceState::Allows(requests) = &mut self.state {
                    *requests -= 1;
                }
                if self.state == ServiceState::LosesAnswers {
                    return timeout;
                }
                self.was_last_taken = true;
                return (Ok(()), self.latency);
            }
        };
        let status = StatusCode::from_u16(status).unwrap();
        (
            Err(SourceError::response(status, headers, "")),
            self.latency,
        )
    }

    fn take(&mut self, post: &Post) {
        post.key.set_accepted();
        if !self.batches.insert(post.batch) {
            return;
        }
        let entries: Vec<Value> = serde_json::from_slice(&post.json).unwrap();
        assert!(!entries.is_empty());
        let environment = environment_of(post.key.expose());
        let mut amount = 0;
        for entry in &entries {
            let Some(flags) = entry["features"].as_object() else {
                assert_eq!(entry["key"].as_str().map(environment_of), Some(environment));
                assert!(
                    self.events.insert(entry["data"].as_u64().unwrap()),
                    "twice: {entry}"
                );
                amount += 1;
                continue;
            };
            for (key, flag) in flags {
                assert_eq!(environment_of(key), environment);
                let count = flag["counters"][0]["count"].as_u64().unwrap();
                self.evaluations += count;
                amount += count;
            }
        }
        self.unacknowledged.insert(post.batch, amount);
    }
}
