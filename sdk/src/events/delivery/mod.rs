//! Getting recorded events to the service, and losing none that could be kept.

mod declared_events;
mod diagnostics;
mod dispatcher;
mod event_settings;
mod foreign_batch;
mod forwarder;
mod front_ends;
mod handle;
mod intake;
mod run;
mod sender;

pub(crate) use self::diagnostics::{Diagnostics, Setup};
pub use self::event_settings::Events;
pub(crate) use self::event_settings::Pipeline;
pub use self::forwarder::{EventForwarder, ForwardError};
pub(crate) use self::front_ends::Platform;
pub(crate) use self::handle::DeliveryHandle;
pub use self::handle::{EventStats, FlushError};
pub(crate) use self::run::DeliveryLoop;
