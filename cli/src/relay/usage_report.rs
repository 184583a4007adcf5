//! The `relayMetrics` events that tell upstream of an environment's streams and polls. LaunchDarkly
//! bills by the connections to a relay, which it cannot see itself.

use std::collections::BTreeMap;
use std::mem;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use flagkeel::EventForwarder;
use hyper::header::{HeaderMap, HeaderValue, USER_AGENT};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::timeout;
use uuid::Uuid;

use super::directory::Audience;

const INTERVAL: Duration = Duration::from_secs(60);
/// How long the last report may hold up a close.
const LAST_TRY: Duration = Duration::from_secs(1);
/// For each platform, so that browsers cannot crowd out servers. Any more count as `other`.
const MAX_AGENTS: usize = 100;
const MAX_AGENT_BYTES: usize = 128;
const OWN_AGENT: &str = concat!("FlagkeelRelay/", env!("CARGO_PKG_VERSION"));

static RELAY_ID: LazyLock<String> = LazyLock::new(|| Uuid::new_v4().to_string());

pub(super) struct UsageReport {
    table: Arc<Mutex<Table>>,
    closing: watch::Sender<()>,
}

/// A stream counts as open until this is dropped.
#[derive(Clone, Default)]
pub(super) struct OpenStream(Arc<()>);

/// The counts since the last report, by platform and user agent.
struct Table {
    since: SystemTime,
    rows: BTreeMap<&'static str, BTreeMap<String, Row>>,
}

#[derive(Default)]
struct Row {
    polls: u64,
    /// Each open stream holds a clone.
    streams: OpenStream,
    /// How many were open when the relay ended them.
    streams_at_end: Option<usize>,
}

impl UsageReport {
    pub(super) fn start(forwarder: EventForwarder) -> Self {
        let table = Arc::new(Mutex::new(Table {
            since: SystemTime::now(),
            rows: BTreeMap::new(),
        }));
        let (closing, closed) = watch::channel(());
        tokio::spawn(report(Arc::clone(&table), forwarder, closed));
        Self { table, closing }
    }

    /// A server-side caller has no `audience`.
    pub(super) fn count_poll(&self, audience: Option<Audience>, request: &HeaderMap) {
        (self.table.lock()).edit(audience, request, |row| row.polls += 1);
    }

    pub(super) fn count_stream(
        &self,
        audience: Option<Audience>,
        request: &HeaderMap,
    ) -> OpenStream {
        (self.table.lock()).edit(audience, request, |row| row.streams.clone())
    }

    /// Keeps the streams that the relay is about to end for the last report.
    pub(super) fn note_last_streams(&self) {
        let mut table = self.table.lock();
        for row in table.rows.values_mut().flat_map(BTreeMap::values_mut) {
            row.streams_at_end = Some(row.streams());
        }
    }

    pub(super) async fn send_last(&self) {
        self.closing.send_replace(());
        let _ = timeout(LAST_TRY, self.closing.closed()).await;
    }
}

/// A report that fails goes again under its ID, and the counts gather for the next meanwhile.
async fn report(
    table: Arc<Mutex<Table>>,
    forwarder: EventForwarder,
    mut closed: watch::Receiver<()>,
) {
    let mut unsent = None;
    loop {
        let is_last = timeout(INTERVAL, closed.changed()).await.is_ok();
        unsent = send(&forwarder, unsent).await;
        if unsent.is_none() {
            let event = table.lock().take(SystemTime::now());
            unsent = send(&forwarder, event.map(|event| (headers(), event))).await;
        }
        if is_last {
            return;
        }
    }
}

/// Gives the batch back if upstream has not taken it.
async fn send(
    forwarder: &EventForwarder,
    batch: Option<(HeaderMap, String)>,
) -> Option<(HeaderMap, String)> {
    let (headers, json) = batch?;
    let is_sent = forwarder.send_once(&headers, json.as_bytes()).await;
    (!is_sent).then_some((headers, json))
}

fn headers() -> HeaderMap {
    let id = HeaderValue::try_from(Uuid::new_v4().to_string());
    let mut headers = HeaderMap::new();
    headers.insert(USER_AGENT, HeaderValue::from_static(OWN_AGENT));
    headers.insert("x-launchdarkly-event-schema", HeaderValue::from(4));
    headers.insert(
        "x-launchdarkly-payload-id",
        id.expect("a UUID can stand in a header"),
    );
    headers
}

impl Table {
    fn edit<T>(
        &mut self,
        audience: Option<Audience>,
        request: &HeaderMap,
        edit: impl FnOnce(&mut Row) -> T,
    ) -> T {
        let platform = match audience {
            None => "server",
            Some(Audience::Browser) => "browser",
            Some(Audience::Phone) => "mobile",
        };
        let (rows, agent) = (self.rows.entry(platform).or_default(), agent_of(request));
        if let Some(row) = rows.get_mut(agent) {
            return edit(row);
        }
        let agent = if rows.len() < MAX_AGENTS {
            agent
        } else {
            "other"
        };
        edit(rows.entry(agent.to_owned()).or_default())
    }

    /// A batch of one event, unless nobody has called. The next period begins `now`.
    fn take(&mut self, now: SystemTime) -> Option<String> {
        let (mut connections, mut polls) = (Vec::new(), Vec::new());
        for (platform, rows) in &mut self.rows {
            rows.retain(|agent, row| {
                let entry = |name: &str, count: u64| {
                    (count > 0).then(
                        || json!({"userAgent": agent, "platformCategory": platform, name: count}),
                    )
                };
                connections.extend(entry("current", row.streams() as u64));
                polls.extend(entry("count", mem::take(&mut row.polls)));
                row.streams() > 0
            });
        }
        let since = mem::replace(&mut self.since, now);
        let is_empty = connections.is_empty() && polls.is_empty();
        let event = json!({
            "kind": "relayMetrics", "relayId": *RELAY_ID,
            "startDate": unix_millis(since), "endDate": unix_millis(now),
            "connections": connections, "pollingCounts": polls,
        });
        (!is_empty).then(|| format!("[{event}]"))
    }
}

impl Row {
    fn streams(&self) -> usize {
        let open = Arc::strong_count(&self.streams.0) - 1;
        self.streams_at_end.unwrap_or(open)
    }
}

/// A page cannot set `User-Agent`, so its SDK names itself in another header.
fn agent_of(request: &HeaderMap) -> &str {
    let text = |name| request.get(name)?.to_str().ok().filter(|it| !it.is_empty());
    let agent = text("x-launchdarkly-user-agent").or_else(|| text("user-agent"));
    agent.map_or("other", |it| it.get(..MAX_AGENT_BYTES).unwrap_or(it))
}

fn unix_millis(time: SystemTime) -> u64 {
    let since_epoch = time.duration_since(SystemTime::UNIX_EPOCH);
    since_epoch.unwrap_or_default().as_millis() as u64
}
