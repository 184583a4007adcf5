//! Answers that may be large, and so count within the budget for slow readers.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use http_body_util::{Either, StreamBody};
use hyper::Response;
use hyper::body::Frame;
use hyper::header::{CONTENT_LENGTH, CONTENT_TYPE};
use tokio::sync::{Notify, SemaphorePermit};
use tokio::task::yield_now;
use tokio::time::{Instant, timeout_at};

use super::reply::{JSON, Refusal, Reply, ReplyExt};
use crate::relay::environment::Environment;
use crate::relay::flags::{Payload, ReaderBudget};

/// How long an answer for a single caller may wait for room.
const MAX_WAIT: Duration = Duration::from_secs(1);

/// Waits until a large answer may be made that no other caller shares. The permit is to be held
/// until the answer counts in the budget.
pub(super) async fn permit(environment: &Environment) -> Result<SemaphorePermit<'_>, Refusal> {
    let deadline = Instant::now() + MAX_WAIT;
    let permit = environment.answer_permits.acquire().await;
    // Each answer may take milliseconds, so other environments' requests go between them.
    yield_now().await;
    let room = timeout_at(deadline, environment.answer_budget.room()).await;
    room.or(Err(Refusal::try_later("too many answers are still unread")))?;
    permit.or(Err(Refusal::stopping()))
}

/// Waits until a large answer may be made for a browser or a phone.
pub(super) async fn public_room(environment: &Environment) -> Result<(), Refusal> {
    let room = timeout_at(Instant::now() + MAX_WAIT, environment.public_budget.room()).await;
    room.or(Err(Refusal::try_later("too many answers are still unread")))
}

pub(super) fn json(budget: &Arc<ReaderBudget>, payload: Payload, hang_up: &Arc<Notify>) -> Reply {
    let size = payload.size();
    let frames = budget.frames(payload, hang_up);
    let frames = stream::iter(frames.map(|bytes| Ok(Frame::data(bytes))));
    Response::new(Either::Right(StreamBody::new(frames.boxed())))
        .with(CONTENT_TYPE, JSON)
        .with_value(CONTENT_LENGTH, size.into())
}
