//! Getting recorded events to the service, and losing none that could be kept.

mod courier;
mod diagnostics;
mod handle;
mod outbox;
mod sender;
mod settings;

pub(crate) use self::courier::Courier;
pub(crate) use self::diagnostics::{Diagnostics, Setup};
pub(crate) use self::handle::DeliveryHandle;
pub use self::handle::{EventStats, FlushError};
pub use self::settings::Events;
pub(crate) use self::settings::Pipeline;
