//! A policy at work: it counts failures and says what each one leads to.

use std::sync::Arc;
use std::time::Duration;

use super::{Action, Doubling, Jitter, RetryPolicy};
use crate::error::SourceError;
use crate::logging;

/// How far jitter may carry a server's wait past the ceiling. Without it, a `Retry-After` of
/// exactly the ceiling would bring a whole fleet back in one second.
const SERVER_WAIT_SPREAD: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
pub(crate) struct Retrier {
    policy: Arc<RetryPolicy>,
    retry: Doubling,
    park: Doubling,
    /// A poll's interval: its wait after a normal failure, and the least after any.
    interval: Option<Duration>,
    retries: u32,
    parks: u32,
    failures_in_a_row: u32,
}

/// What a failure leads to.
#[derive(Debug)]
pub(crate) struct Verdict {
    pub(crate) action: Action,
    pub(crate) wait: Duration,
    /// The part of the wait that the server asked for, and that nothing may cut short.
    pub(crate) server_wait: Option<Duration>,
    /// Whether a strategy of the application's chose the wait.
    pub(crate) is_chosen: bool,
    /// The error, with whatever the policy had to add.
    pub(crate) error: SourceError,
}

impl Verdict {
    /// Whether the server or the application chose the wait.
    pub(crate) fn is_imposed(&self) -> bool {
        self.server_wait.is_some() || self.is_chosen
    }
}

/// The client's own wait, before any `Retry-After` lengthens it.
#[derive(Clone, Copy, Debug)]
struct OwnWait {
    wait: Duration,
    /// Whether a strategy chose the wait.
    is_chosen: bool,
}

impl OwnWait {
    const NONE: Self = Self {
        wait: Duration::ZERO,
        is_chosen: false,
    };
}

impl Retrier {
    pub(crate) fn new(policy: RetryPolicy, retry: Doubling, park: Doubling) -> Self {
        let policy = Arc::new(policy);
        Self {
            policy,
            retry,
            park,
            interval: None,
            retries: 0,
            parks: 0,
            failures_in_a_row: 0,
        }
    }

    /// Makes it wait as a poll does: one interval after a normal failure, and never less.
    pub(crate) fn at_interval(self, interval: Duration) -> Self {
        let park = Doubling::new(self.park.first.max(interval), self.park.ceiling);
        Self {
            park,
            interval: Some(interval),
            ..self
        }
    }

    /// A copy for the pages of one load, which need not wait for the next load.
    pub(crate) fn within_load(&self) -> Self {
        Self {
            interval: None,
            retries: 0,
            ..self.clone()
        }
    }

    pub(crate) fn policy(&self) -> &RetryPolicy {
        &self.policy
    }

    pub(crate) fn park_count(&self) -> u32 {
        self.parks
    }

    /// What strategies would see as `attempt_count` if the attempt under way failed.
    fn attempt_count(&self) -> u32 {
        self.failures_in_a_row.saturating_add(1)
    }

    /// The action that `error` would lead to, without counting it.
    pub(crate) fn action(&self, error: &SourceError) -> Action {
        self.policy.action(error, self.attempt_count()).0
    }

    /// Goes on from the retry wait that `other` has reached, if that is the longer.
    pub(crate) fn keep_up_with(&mut self, other: &Self) {
        self.retries = self.retries.max(other.retries);
    }

    pub(crate) fn succeeded(&mut self) {
        self.failures_in_a_row = 0;
    }

    /// Starts the waits over, once the other side has proved healthy.
    pub(crate) fn reset(&mut self) {
        (self.retries, self.parks, self.failures_in_a_row) = (0, 0, 0);
    }

    /// Makes the next park as long as a first one.
    pub(crate) fn reset_parks(&mut self) {
        self.parks = 0;
    }

    pub(crate) fn failed(&mut self, error: SourceError, jitter: &mut Jitter) -> Verdict {
        let (action, mut error) = self.classify(error);
        let own_wait = match action {
            Action::ReducePageSize => OwnWait::NONE,
            Action::Retry | Action::Park => self.back_off(action, &mut error, jitter),
        };
        self.verdict(action, error, own_wait, jitter)
    }

    /// The verdict on a failure that is not counted, and has no wait but the server's.
    pub(crate) fn uncounted(&self, error: SourceError, jitter: &mut Jitter) -> Verdict {
        let (action, error) = self.classify(error);
        self.verdict(action, error, OwnWait::NONE, jitter)
    }

    fn classify(&self, error: SourceError) -> (Action, SourceError) {
        match self.policy.action(&error, self.attempt_count()) {
            (action, Some(message)) => (action, error.noting(message)),
            (action, None) => (action, error),
        }
    }

    fn verdict(
        &self,
        action: Action,
        error: SourceError,
        own: OwnWait,
        jitter: &mut Jitter,
    ) -> Verdict {
        let Some(asked) = self.policy.retry_after(&error) else {
            return Verdict {
                action,
                wait: own.wait,
                server_wait: None,
                is_chosen: own.is_chosen,
                error,
            };
        };
        let mut ceiling = self.ceiling();
        if asked <= ceiling {
            ceiling = ceiling.max(asked + SERVER_WAIT_SPREAD);
        }
        // A strategy's wait has the jitter that the application gave it, and gets no more.
        let least = if own.is_chosen {
            asked
        } else {
            asked.max(own.wait)
        };
        let wait = jitter.lengthen(least, least / 2, ceiling).max(own.wait);
        Verdict {
            action,
            wait,
            server_wait: Some(asked.min(wait)),
            is_chosen: own.is_chosen,
            error,
        }
    }

    fn back_off(
        &mut self,
        action: Action,
        error: &mut SourceError,
        jitter: &mut Jitter,
    ) -> OwnWait {
        self.failures_in_a_row = self.attempt_count();
        let (doubling, count) = match action {
            Action::Park => (self.park, &mut self.parks),
            _ => (self.normal_waits(), &mut self.retries),
        };
        let default = doubling.after(*count);
        *count = count.saturating_add(1);

        let chosen = self
            .policy
            .chosen_wait(error, self.failures_in_a_row)
            .unwrap_or_else(|cause| {
                logging::error!(
                    ?cause,
                    "a backoff strategy failed; the default wait is used"
                );
                *error = error
                    .clone()
                    .noting(format_args!("a backoff strategy failed: {cause}"));
                None
            });
        let wait = match chosen {
            Some((wait, range)) => jitter.lengthen(wait, range.saturating_mul(2), self.ceiling()),
            None => jitter.up_to_half_off(default),
        };
        OwnWait {
            wait: wait.max(self.interval.unwrap_or_default()),
            is_chosen: chosen.is_some(),
        }
    }

    fn normal_waits(&self) -> Doubling {
        let steady = |interval| Doubling::new(interval, interval);
        self.interval.map_or(self.retry, steady)
    }

    fn ceiling(&self) -> Duration {
        self.park.ceiling.max(self.normal_waits().ceiling)
    }
}
