//! Events of browsers and phones.

use super::{Caller, EventRoute};
use crate::relay::Relay;
use crate::relay::routes::Request;
use crate::relay::routes::reply::{Refusal, Reply};

pub(super) async fn accept(
    _: &Relay,
    _: Caller,
    _: Request,
    _: EventRoute,
) -> Result<Reply, Refusal> {
    Err(Refusal::stopping())
}
