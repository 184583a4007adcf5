//! Polls of browsers and phones.

use std::sync::Arc;

use flagkeel::Context;
use tokio::sync::Notify;

use super::Call;
use crate::relay::routes::reply::{Refusal, Reply};

pub(super) async fn answer(_: Call, _: Context, _hang_up: &Arc<Notify>) -> Result<Reply, Refusal> {
    Err(Refusal::no_flags())
}
