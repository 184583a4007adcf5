//! The data system's timers.

use std::time::Duration;

use serde::Deserialize;

use crate::duration;
use crate::error::{ConfigError, positive};

/// Declares each timer once: its field, default, setter, key in a settings file and check.
macro_rules! timers {
    ($($(#[$doc:meta])* $timer:ident = $seconds:literal,)*) => {
        /// How long the data system waits. The defaults suit production.
        ///
        /// Jitter spreads each wait, so that a fleet of clients does not move in step.
        ///
        /// ```
        /// use std::time::Duration;
        /// use flagkeel::{DataSystem, Timers};
        ///
        /// let timers = Timers::new().fallback_after(Duration::from_secs(30));
        /// let data_system = DataSystem::default().timers(timers);
        /// ```
        #[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        #[must_use]
        pub struct Timers {
            $(#[serde(with = "duration")] pub(crate) $timer: Duration,)*
        }

        impl Default for Timers {
            fn default() -> Self {
                Self { $($timer: Duration::from_secs($seconds),)* }
            }
        }

        impl Timers {
            /// The default timers.
            pub fn new() -> Self {
                Self::default()
            }

            $($(#[$doc])*
            pub fn $timer(mut self, time: Duration) -> Self {
                self.$timer = time;
                self
            })*

            pub(crate) fn checked(self) -> Result<Self, ConfigError> {
                Ok(Self { $($timer: positive(stringify!($timer), self.$timer)?,)* })
            }
        }
    };
}

timers! {
    /// A stream's first wait after a normal failure, before jitter takes up to half off. It doubles
    /// with each failure. The default is 1 second.
    retry_delay = 1,
    /// Where that doubling stops. The default is 30 seconds.
    max_retry_delay = 30,
    /// A source's first park after an unexpected failure, before jitter takes up to half off. It
    /// doubles with each park. The default is 5 minutes.
    park_delay = 300,
    /// Where that doubling stops, and the cap on every other wait. The default is 1 hour.
    max_park_delay = 3600,
    /// The pause between a park and the start of another source, before jitter takes up to half
    /// off. The default is 1 second.
    failover_delay = 1,
    /// How long a newly active source may bring nothing before the next one is tried. It doubles,
    /// up to 2 minutes, after each round in which no source succeeds. The default is 10 seconds.
    first_result = 10,
    /// The wait for response headers, and for each read of a poll. It doubles, up to 2 minutes,
    /// after each timeout. The default is 15 seconds.
    response_timeout = 15,
    /// How long a transfer that has begun may take to bring 4 KiB more. The default is 1 minute.
    stalled_transfer = 60,
    /// How long the active source may go on failing before the next one is tried, before jitter
    /// takes up to a quarter off. The default is 2 minutes.
    fallback_after = 120,
    /// How long a source other than the first stays active before one ahead of it is tried again,
    /// before jitter takes up to a quarter off. The default is 5 minutes.
    recover_after = 300,
    /// How long a directed FDv1 fallback lasts if the service does not say, before jitter takes up
    /// to half off. The default is 1 hour.
    fdv1_ttl = 3600,
    /// How long a stream must stay healthy for its waits to start over. The default is 1 minute.
    reset_threshold = 60,
    /// How long a stream may send no byte, or a custom one report nothing, before it counts as
    /// dead. The default is 5 minutes.
    read_timeout = 300,
    /// The shortest interval of a built-in polling source. The default is 30 seconds; lower it only
    /// for a service of your own.
    min_poll_interval = 30,
}
