//! Getting recorded events to the service, and losing none that could be kept.

mod collector;
mod diagnostics;
mod dispatcher;
mod forwarder;
mod front_ends;
mod handle;
mod run;
mod sender;
mod settings;

pub(crate) use self::diagnostics::{Diagnostics, Setup};
pub use self::forwarder::{EventForwarder, ForwardError};
pub(crate) use self::front_ends::Platform;
pub(crate) use self::handle::DeliveryHandle;
pub use self::handle::{EventStats, FlushError};
pub(crate) use self::run::DeliveryLoop;
pub use self::settings::Events;
pub(crate) use self::settings::Pipeline;

const PAYLOAD_ID: &str = "x-launchdarkly-payload-id";
const SCHEMA: &str = "x-launchdarkly-event-schema";
