//! The selector that a caller says it holds.

use hyper::Uri;
use hyper::header::USER_AGENT;
use percent_encoding::percent_decode_str;

use super::Request;
use crate::relay::flags::{Extent, Protocol, Revision};

/// Each thing that the parameter could mean. Node does not escape it, and Python writes a space
/// as `+`.
pub(super) struct Basis(Vec<String>);

impl Basis {
    pub(super) fn of(uri: &Uri, protocol: Protocol) -> Self {
        let query = uri.query().filter(|_| protocol == Protocol::Fdv2);
        let given = query.and_then(|it| it.split('&').find_map(|pair| pair.strip_prefix("basis=")));
        let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let readings = given.filter(|text| !text.is_empty()).map(|text| {
            [
                text.to_owned(),
                decode(text),
                decode(&text.replace('+', " ")),
            ]
        });
        let mut readings = Vec::from_iter(readings.into_iter().flatten());
        readings.dedup();
        Self(readings)
    }

    /// Node reconnects with the basis of its first request, whatever it has been sent since.
    pub(super) fn of_stream(request: &Request, protocol: Protocol) -> Self {
        let agent = request.headers().get(USER_AGENT);
        match agent.is_some_and(|it| it.as_bytes().starts_with(b"NodeJSClient/")) {
            true => Self(Vec::new()),
            false => Self::of(request.uri(), protocol),
        }
    }

    pub(super) fn is_given(&self) -> bool {
        !self.0.is_empty()
    }

    pub(super) fn lacks_of(&self, revision: &Revision) -> Extent {
        match self.0.is_empty() {
            true => Extent::Everything,
            false => revision.extent_for(|selector| self.0.iter().any(|it| it == selector)),
        }
    }
}
