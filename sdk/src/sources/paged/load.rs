//! Fetching the pages.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use http::{HeaderMap, Method};
use parking_lot::Mutex;
use reqwest::{Request, Url};
use tokio::time::{Instant, sleep, timeout};

use super::Paged;
use super::cursor_check::{CursorCheck, Probe};
use super::page_body::PageBody;
use super::walk::{Layout, Walk, Walked};
use crate::duration::rounded;
use crate::error::{Severity, SourceErrorKind};
use crate::http::{Http, check_size};
use crate::logging;
use crate::retry::{Action, Jitter, Retrier, RetryPolicy, Verdict};
use crate::sources::json::parse_body;
use crate::sources::service::with_query;
use crate::sources::{Attempt, ChangeSet, ItemKind, Report, Source, SourceError};

/// How often one page is asked for again after a normal failure.
const MAX_PAGE_RETRIES: u32 = 5;
/// A longer wait ends the load, so that the status shows why and another source can take over.
const MAX_WAIT_WITHIN_LOAD: Duration = Duration::from_secs(120);
/// All the probes of a page get this, and as long again as the load has taken.
const TIME_FOR_PROBES: Duration = Duration::from_secs(2);

pub(super) struct Loader {
    pub(super) http: Http,
    pub(super) flags_url: Url,
    pub(super) segments_url: Option<Url>,
    pub(super) headers: HeaderMap,
    pub(super) sends_key: bool,
    pub(super) interval: Duration,
    pub(super) max_transfer: usize,
    pub(super) policy: RetryPolicy,
    pub(super) layout: Layout,
    pub(super) last_checks: Mutex<BTreeMap<ItemKind, CursorCheck>>,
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
            began: Instant::now(),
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
    began: Instant,
    /// The bytes of all collections, since they make one transfer.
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
        let mut retrier = self.attempt.retrier.within_load();
        loop {
            let (body, headers) = self
                .fetch_with_retries(url, &mut walk, &mut retrier)
                .await?;
            match walk.accept(&body, &headers)? {
                Walked::Partway(rest) => walk = rest,
                Walked::Done(items) => return Ok(items),
                Walked::InDoubt(walk, probes) => {
                    return match self.check_cursor(kind, url, &walk, &probes).await {
                        Some(mistake) => Err(SourceError::invalid_data(mistake)),
                        None => Ok(walk.into_items()),
                    };
                }
            }
            retrier.reset();
        }
    }

    /// Why the pointer to the cursor is wrong, if these probes show it.
    async fn check_cursor(
        &self,
        kind: ItemKind,
        url: &Url,
        walk: &Walk<'_>,
        probes: &[Probe],
    ) -> Option<String> {
        let (page, made_at) = (walk.outline(probes), Instant::now());
        let unanswered = match self.loader.last_checks.lock().get(&kind) {
            Some(last) if last.holds_for(&page, made_at) => return None,
            last => last.map_or(0, |last| last.unanswered),
        };
        let limit = (TIME_FOR_PROBES + self.began.elapsed()).min(self.attempt.response_timeout / 2);
        let unanswered = match timeout(limit, self.probe(url, walk, probes)).await {
            Ok(Ok(Some(mistake))) => return Some(mistake),
            Ok(Ok(None)) => 0,
            _ => unanswered.saturating_add(1),
        };
        if unanswered == 1 {
            logging::warn!(
                %kind,
                "the first page has no cursor, and a request to see if there are more has failed; \
                 if records are missing, check the pagination's `next` setting"
            );
        }
        let check = CursorCheck {
            page,
            made_at,
            unanswered,
        };
        self.loader.last_checks.lock().insert(kind, check);
        None
    }

    /// A service may refuse a probe, which shows nothing. It is an error if one could not be answered.
    async fn probe(
        &self,
        url: &Url,
        walk: &Walk<'_>,
        probes: &[Probe],
    ) -> Result<Option<String>, SourceError> {
        let (records, mut outcome) = (&self.loader.layout.records, Ok(None));
        for probe in probes {
            let answer = self.fetch(url, &walk.probe_query(probe)).await;
            let page = answer
                .and_then(|(body, _)| parse_body(&body, |text| PageBody::parse(text, records)));
            match page.map(|page| walk.judge(probe, &page.json)) {
                Ok(ControlFlow::Break(mistake)) => return Ok(mistake),
                Ok(ControlFlow::Continue(())) => {}
                Err(error) => match error.status_code() {
                    Some(429) => return Err(error),
                    Some(400..500) => {}
                    _ => outcome = Err(error),
                },
            }
        }
        outcome
    }

    /// Asks for the page that `walk` has come to until it arrives, or the load must end.
    async fn fetch_with_retries(
        &self,
        url: &Url,
        walk: &mut Walk<'_>,
        retrier: &mut Retrier,
    ) -> Result<(PageBody, HeaderMap), SourceError> {
        let (mut retries, mut jitter) = (0, Jitter::random());
        let records = &self.loader.layout.records;
        loop {
            let error = match self.fetch(url, &walk.query()).await {
                Ok((body, headers)) => {
                    match parse_body(&body, |text| PageBody::parse(text, records)) {
                        Ok(json) => return self.count(body.len()).map(|()| (json, headers)),
                        Err(error) => error,
                    }
                }
                // The load is past the limit on size, and a retry would be too.
                Err(error)
                    if error.kind() == SourceErrorKind::InvalidData
                        && retrier.action(&error) != Action::ReducePageSize =>
                {
                    return Err(error);
                }
                Err(error) => error,
            };
            let action = retrier.action(&error);
            if action == Action::ReducePageSize {
                let verdict = retrier.uncounted(error, &mut jitter);
                walk.reduce(verdict.error)?;
                self.pause(verdict.wait).await;
            } else if action == Action::Retry && retries < MAX_PAGE_RETRIES {
                retries += 1;
                let verdict = retrier.failed(error.clone(), &mut jitter);
                if !self.wait_to_retry(verdict).await {
                    return Err(error);
                }
            } else {
                return Err(error);
            }
        }
    }

    /// Waits as `verdict` says, unless that is too long to keep the load open for.
    async fn wait_to_retry(&self, verdict: Verdict) -> bool {
        let Verdict { wait, error, .. } = &verdict;
        let has_pages = self.bytes.load(Ordering::Relaxed) > 0;
        // Before the first page the service may be down, so the wait must leave time for a
        // failover.
        let longest = if has_pages {
            MAX_WAIT_WITHIN_LOAD
        } else {
            (self.attempt.response_timeout / 2).saturating_sub(self.began.elapsed())
        };
        if *wait > longest {
            return false;
        }
        logging::debug!(%error, "a page is asked for again in {}", rounded(*wait));
        if has_pages || verdict.server_wait.is_some() {
            self.pause(*wait).await;
        } else {
            sleep(*wait).await;
        }
        true
    }

    async fn pause(&self, wait: Duration) {
        self.attempt.report(Report::Pause(wait)).await;
        if !wait.is_zero() {
            sleep(wait).await;
        }
    }

    async fn fetch(
        &self,
        url: &Url,
        query: &[(String, String)],
    ) -> Result<(Vec<u8>, HeaderMap), SourceError> {
        let Self {
            loader, attempt, ..
        } = self;
        let mut request = Request::new(Method::GET, with_query(url, query));
        *request.headers_mut() = loader.headers.clone();
        let (http, time_limit) = (&loader.http, attempt.response_timeout);
        let reply = match loader.sends_key {
            true => http.send(request, &attempt.key, time_limit).await?,
            false => http.send_without_key(request, time_limit).await?,
        };
        let reply = reply.success().await?;
        let headers = reply.headers().clone();
        let body = reply.body(|bytes| attempt.received(bytes)).await?;
        // A whole page is progress, however small it is.
        attempt.progress().await;
        Ok((body, headers))
    }

    fn count(&self, bytes: usize) -> Result<(), SourceError> {
        let total = self.bytes.fetch_add(bytes, Ordering::Relaxed) + bytes;
        check_size("the transfer", total, self.loader.max_transfer)
            .map_err(|error| error.with_severity(Severity::Normal))
    }
}
