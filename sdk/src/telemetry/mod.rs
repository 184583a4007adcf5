//! Evaluations as OpenTelemetry events, and the client's health as metrics.

#[cfg(feature = "metrics")]
mod metrics;
mod tracing_hook;

#[cfg(feature = "metrics")]
pub use self::metrics::{record_metrics, record_read_metrics};
pub use self::tracing_hook::TracingHook;
