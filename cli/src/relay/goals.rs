//! An environment's goals: the clicks and page views that browsers report for experiments.

use std::time::Duration;

use bytes::Bytes;
use flagkeel::Client;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

/// However many browsers ask, upstream is asked no more often.
const KEPT_FOR: Duration = Duration::from_secs(60);
const LONGEST_WAIT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Goals(Mutex<Option<Cached>>);

struct Cached {
    client_id: String,
    json: Bytes,
    asked: Option<Instant>,
}

impl Goals {
    /// While upstream gives none, they are the last that it gave, or else an empty list.
    pub(super) async fn json(&self, client: &Client, client_id: &str) -> Bytes {
        let mut cached = self.0.lock().await;
        cached.take_if(|it| it.client_id != client_id);
        let cached = cached.get_or_insert_with(|| Cached {
            client_id: client_id.to_owned(),
            json: Bytes::from_static(b"[]"),
            asked: None,
        });
        if cached.asked.is_none_or(|asked| asked.elapsed() >= KEPT_FOR) {
            cached.asked = Some(Instant::now());
            match timeout(LONGEST_WAIT, client.browser_goals(client_id)).await {
                Ok(Ok(json)) => cached.json = json.into(),
                Ok(Err(why)) if why.status_code() == Some(404) => {}
                Ok(Err(error)) => tracing::warn!(%error, "upstream gave no goals for browsers"),
                Err(_) => tracing::warn!("upstream gave no goals for browsers in time"),
            }
        }
        cached.json.clone()
    }
}
