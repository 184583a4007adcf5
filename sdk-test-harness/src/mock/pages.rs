//! Flags and segments as paginated lists.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::data::{Data, Kind};
use super::record::Request;

const DEFAULT_SIZE: usize = 100;

#[derive(Debug)]
pub(crate) struct Paging {
    pub(crate) cap: Option<usize>,
    pub(crate) with_total: bool,
}

/// `None` if the request's `limit` is not a number above zero.
pub(crate) fn size_asked(request: &Request) -> Option<usize> {
    let size = request
        .param("limit")
        .map_or(Some(DEFAULT_SIZE), |limit| limit.parse().ok());
    size.filter(|size| *size > 0)
}

impl Paging {
    /// The page asked for, or what is wrong with the request.
    pub(crate) fn page(
        &self,
        data: &Data,
        kind: Kind,
        request: &Request,
    ) -> Result<String, &'static str> {
        let size = size_asked(request).ok_or("limit must be a number above zero")?;
        let size = size.min(self.cap.unwrap_or(usize::MAX));
        let offset = request
            .param("offset")
            .map_or(Ok(0), |offset| offset.parse());
        let offset = offset.or(Err("offset must be a number"))?;
        // A cursor is the first key of its page, so it holds its place when records come and go.
        let first = BASE64_STANDARD.decode(request.param("cursor").unwrap_or_default());
        let first = first.or(Err("cursor is not one that this service gave"))?;

        let mut records = data
            .of_kind(kind)
            .skip_while(|(key, _)| key.as_bytes() < &first[..])
            .skip(offset);
        let items: Vec<&str> = records
            .by_ref()
            .take(size)
            .map(|(_, item)| &*item.json)
            .collect();
        let next = Value::from(records.next().map(|(key, _)| BASE64_STANDARD.encode(key)));
        let total = self
            .with_total
            .then(|| format!(r#","totalCount":{}"#, data.of_kind(kind).count()));
        let (items, total) = (items.join(","), total.unwrap_or_default());
        Ok(format!(
            r#"{{"items":[{items}],"nextCursor":{next}{total}}}"#
        ))
    }
}
