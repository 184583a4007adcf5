//! How the big segment store is doing.

use futures_util::{Stream, StreamExt, stream};

use super::Client;
use crate::stores::BigSegmentStoreStatus;

impl Client {
    /// How the big segment store was doing when it was last polled, or `None` if there is none.
    ///
    /// It waits only if the first poll is still under way.
    pub async fn big_segment_store_status(&self) -> Option<BigSegmentStoreStatus> {
        Some(self.reader.lookups().big_segments.as_ref()?.status().await)
    }

    /// The first such status, and then each change. A slow listener gets the latest.
    pub fn big_segment_store_status_changes(
        &self,
    ) -> impl Stream<Item = BigSegmentStoreStatus> + Send + Unpin + use<> {
        let changes = self
            .reader
            .lookups()
            .big_segments
            .as_ref()
            .map(|store| store.status_changes());
        stream::iter(changes).flatten().boxed()
    }
}
