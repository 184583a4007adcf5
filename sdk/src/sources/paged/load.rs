//! Fetching the pages.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use http::{HeaderMap, Method};
use reqwest::{Request, Url};
use tokio::time::sleep;

use super::Paged;
use super::walk::{Layout, Walk, Walked};
use crate::error::Severity;
use crate::http::{Http, check_size};
use crate::retry::{Action, Jitter, RetryPolicy};
use crate::sources::json::parse_body;
use crate::sources::service::with_query;
use crate::sources::{Attempt, ChangeSet, ItemKind, Report, Source, SourceError};

pub(super) struct Loader {
    pub(super) http: Http,
    pub(super) flags_url: Url,
    pub(super) segments_url: Option<Url>,
    pub(super) headers: HeaderMap,
    pub(super) interval: Duration,
    pub(super) max_transfer: usize,
    pub(super) policy: RetryPolicy,
    pub(super) layout: Layout,
}

impl Source for Loader {
    fn name(&self) -> &str {
        Paged::NAME
    }

    fn poll_interval(&self) -> Option<Duration> {
        Some(self.interval)
    }

    fn retry_policy(&self) -> RetryPolicy {
        self.policy.clone()
    }

    async fn run(&self, attempt: &Attempt) -> Result<(), SourceError> {
        let load = Transfer {
            loader: self,
            attempt,
            bytes: AtomicUsize::new(0),
        };
        let (mut all, segments) = tokio::try_join!(
            load.collection(ItemKind::Flag, Some(&self.flags_url)),
            load.collection(ItemKind::Segment, self.segments_url.as_ref()),
        )?;
        all.changes.extend(segments.changes);
        attempt.deliver(all).await;
        Ok(())
    }
}

struct Transfer<'a> {
    loader: &'a Loader,
    attempt: &'a Attempt,
    /// Of all collections, since they make one transfer.
    bytes: AtomicUsize,
}

impl Transfer<'_> {
    async fn collection(
        &self,
        kind: ItemKind,
        url: Option<&Url>,
    ) -> Result<ChangeSet, SourceError> {
        let Some(url) = url else {
            return Ok(ChangeSet::full());
        };
        self.walk(kind, url)
            .await
            .map_err(|error| error.context(format_args!("loading {kind}s")))
    }

    async fn walk(&self, kind: ItemKind, url: &Url) -> Result<ChangeSet, SourceError> {
        let mut walk = Walk::new(&self.loader.layout, kind);
        loop {
            match self.page(url, &walk.query()).await {
                Ok((body, headers)) => {
                    match walk.accept(&parse_body(&body, serde_json::from_str)?, &headers)? {
                        Walked::Partway(rest) => walk = rest,
                        Walked::Done(items) => return Ok(items),
                    }
                }
                Err(error) if self.attempt.retrier.action(&error) == Action::ReducePageSize => {
                    let verdict = self.attempt.retrier.uncounted(error, &mut Jitter::random());
                    walk.reduce(verdict.error)?;
                    self.attempt.report(Report::Pause(verdict.wait)).await;
                    if !verdict.wait.is_zero() {
                        sleep(verdict.wait).await;
                    }
                }
                Err(error) => return Err(error),
            }
        }
    }

    async fn page(
        &self,
        url: &Url,
        query: &[(String, String)],
    ) -> Result<(Vec<u8>, HeaderMap), SourceError> {
        let Self {
            loader,
            attempt,
            bytes,
        } = self;
        let mut request = Request::new(Method::GET, with_query(url, query));
        *request.headers_mut() = loader.headers.clone();
        let reply = loader
            .http
            .send(request, &attempt.key, attempt.response_timeout)
            .await?;
        let reply = reply.success().await?;
        let headers = reply.headers().clone();
        let body = reply.body(|bytes| attempt.received(bytes)).await?;
        let total = bytes.fetch_add(body.len(), Ordering::Relaxed) + body.len();
        check_size("the transfer", total, loader.max_transfer)
            .map_err(|error| error.judged(Severity::Normal))?;
        Ok((body, headers))
    }
}
