//! What to do after a failure, and how long to wait.
//!
//! One mechanism serves streams, polls, pages and event delivery. A [`RetryPolicy`] holds
//! [`Filter`]s, which choose the [`Action`], and a chain of [`Backoff`] strategies, which chooses
//! the wait. [`PageReduction`] says how a request that is too big shrinks.
//!
//! ```
//! use std::time::Duration;
//! use flagkeel::retry::{Action, Backoff, Filter, RetryPolicy};
//! use flagkeel::sources::Polling;
//!
//! let policy = RetryPolicy::new()
//!     // This gateway answers 403 when it means "slow down".
//!     .filter(Filter::new(Action::Retry).status([403]).body_contains("rate limit"))
//!     .backoff(Backoff::from_fn(|failure| {
//!         failure.body_text().contains("daily quota").then_some(Duration::from_secs(900))
//!     }));
//! let source = Polling::new().retry(policy);
//! ```

mod backoff;
#[cfg(feature = "expressions")]
mod expression;
mod failure;
mod filter;
mod jitter;
mod policy;
mod reduction;
mod retrier;
#[cfg(test)]
mod tests;
pub(crate) mod timers;

pub use self::backoff::Backoff;
pub use self::failure::Failure;
pub use self::filter::{Action, Filter};
pub(crate) use self::jitter::{Doubling, Jitter};
pub use self::policy::RetryPolicy;
pub(crate) use self::reduction::PageSizer;
pub use self::reduction::{PageReduction, PageReset};
pub(crate) use self::retrier::{Retrier, Verdict};
