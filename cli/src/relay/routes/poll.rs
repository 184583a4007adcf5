//! `GET /sdk/poll` and `GET /sdk/latest-all`.

use std::sync::Arc;

use hyper::StatusCode;
use hyper::header::{ACCEPT_ENCODING, CACHE_CONTROL, CONTENT_ENCODING, ETAG, HeaderMap, VARY};
use tokio::sync::Notify;

use super::Request;
use super::basis::Basis;
use super::reply::{self, JSON, Refusal, Reply, ReplyExt};
use crate::relay::environment::Environment;
use crate::relay::flags::{Extent, Format, Protocol};

pub(super) async fn answer(
    environment: &Environment,
    request: Request,
    protocol: Protocol,
    hang_up: &Arc<Notify>,
) -> Result<Reply, Refusal> {
    environment.usage.polls.up();
    // Both of one moment, or older flags might go out as fresh.
    let (revision, unchanged) = {
        let bulletin = environment.bulletin.borrow();
        let revision = bulletin.revision.clone().ok_or_else(Refusal::no_flags)?;
        (
            revision,
            reply::empty(StatusCode::NOT_MODIFIED).about(&bulletin),
        )
    };
    let unchanged = unchanged
        .with_value(ETAG, revision.etag.clone())
        .with(CACHE_CONTROL, "private, no-cache")
        .with(VARY, "Accept-Encoding");
    let basis = Basis::of(request.uri(), protocol);
    let extent = basis.lacks_of(&revision);
    // A caller may keep the ETag of an answer that it could not apply.
    let holds_other_flags = basis.is_given() && extent != Extent::Nothing;
    if !holds_other_flags && reply::is_held(request.headers(), &revision.etag) {
        return Ok(unchanged);
    }

    let (format, headers) = match extent != Extent::Nothing && accepts_gzip(request.headers()) {
        true => (
            Format::GzippedPoll(protocol),
            unchanged.with(CONTENT_ENCODING, "gzip"),
        ),
        false => (Format::Poll(protocol), unchanged),
    };
    let number = revision.number;
    let (extent, body) = revision.encoded(format, extent);
    if extent == Extent::Everything {
        environment.usage.full_transfers.up();
    }
    let body = body.await.ok_or_else(Refusal::stopping)?;
    let mut reply = reply::whole(
        StatusCode::OK,
        JSON,
        environment.loans.lend(body, number, hang_up),
    );
    reply.headers_mut().extend(headers.into_parts().0.headers);
    Ok(reply)
}

fn accepts_gzip(request: &HeaderMap) -> bool {
    let lists = request.get_all(ACCEPT_ENCODING).into_iter();
    let mut codings = lists.flat_map(|list| list.to_str().unwrap_or_default().split(','));
    codings.any(|coding| {
        let (name, weight) = coding.split_once(';').unwrap_or((coding, ""));
        let weight = weight.trim().strip_prefix("q=").map(str::parse::<f32>);
        name.trim().eq_ignore_ascii_case("gzip") && weight != Some(Ok(0.0))
    })
}
