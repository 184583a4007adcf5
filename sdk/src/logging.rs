//! The SDK's log lines.
//!
//! A `tracing` subscriber is the application's code. One that panics, as some do once their pipe is
//! closed, loses the line and stops nothing.

pub(crate) use tracing::{Instrument, Span};

/// The span that this thread is in, for work that moves to another.
pub(crate) fn current_span() -> Span {
    crate::contain::call(Span::current).unwrap_or_else(|_| Span::none())
}

macro_rules! at_level {
    ($level:ident, $($line:tt)+) => {{
        let _ = $crate::contain::call(|| tracing::$level!($($line)+));
    }};
}

macro_rules! debug {
    ($($line:tt)+) => { $crate::logging::at_level!(debug, $($line)+) };
}

macro_rules! info {
    ($($line:tt)+) => { $crate::logging::at_level!(info, $($line)+) };
}

macro_rules! warning {
    ($($line:tt)+) => { $crate::logging::at_level!(warn, $($line)+) };
}

macro_rules! error {
    ($($line:tt)+) => { $crate::logging::at_level!(error, $($line)+) };
}

// A macro cannot be declared as `warn`, which is also an attribute.
pub(crate) use {at_level, debug, error, info, warning as warn};
