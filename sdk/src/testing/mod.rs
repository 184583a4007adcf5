//! Stand-ins for the application's own tests. None needs a key, a network or a thread.
//!
//! [`TestFlags`] is for code that reads flags, and [`TestAttempt`] for a custom source. To test a
//! retry strategy, make a [`Failure`](crate::retry::Failure), and to test a paginator, a
//! [`Page`](crate::sources::Page).

mod test_attempt;
mod test_flags;

pub use self::test_attempt::{Delivery, TestAttempt};
pub use self::test_flags::{FlagKey, FlagRead, TestFlags, Tracked};
