//! Streams of browsers and phones.

use std::sync::Arc;

use flagkeel::Context;
use tokio::sync::Notify;

use super::Call;
use crate::relay::routes::reply::{Refusal, Reply};

/// With no context, it only pings.
pub(super) async fn open(
    _: Call,
    _: Option<Context>,
    _hang_up: &Arc<Notify>,
) -> Result<Reply, Refusal> {
    Err(Refusal::no_flags())
}
