//! One process: a client, and what the application has seen of it and asked of it.

use std::collections::BTreeMap;

use futures_util::FutureExt;
use serde_json::Value;
use tokio::time::Instant;

use super::history::FLAGS;
use super::oracle::Observation;
use crate::dataset::Rank;
use crate::{Client, Context, CustomEvent, FlagChanges, Updates};

/// What a read gives when there is no such flag.
const DEFAULT: i64 = 0;

pub(super) struct Application {
    pub(super) client: Client,
    pub(super) started: Instant,
    /// Events, and evaluations, that the client has been given to deliver.
    pub(super) recorded: u64,
    pub(super) code_override: Option<i64>,
    context: Context,
    listeners: Option<Listening>,
}

struct Listening {
    changes: FlagChanges,
    updates: Updates,
    /// What each flag gives, going by the updates.
    mirror: BTreeMap<String, i64>,
    /// What the first flag gave when it was last announced.
    announced: Option<i64>,
}

impl Application {
    pub(super) fn new(client: Client, has_listeners: bool) -> Self {
        let listening = || Listening {
            changes: client.flag_changes(),
            updates: client.updates(),
            mirror: BTreeMap::new(),
            announced: None,
        };
        Self {
            listeners: has_listeners.then(listening),
            client,
            started: Instant::now(),
            recorded: 0,
            code_override: None,
            // Anonymous, so that no event describes it and every event is one that was asked for.
            context: Context::builder("visitor").anonymous(true).build().unwrap(),
        }
    }

    pub(super) fn track(&mut self, number: u64) {
        self.client
            .track(CustomEvent::new("purchase").data(number), &self.context);
        self.recorded += 1;
    }

    pub(super) fn set_override(&mut self, value: Option<i64>) {
        match value {
            Some(value) => self.client.set_override("overridden", value),
            None => self.client.clear_override("overridden"),
        }
        self.code_override = value;
    }

    /// Reads every flag through one view.
    pub(super) async fn read_all(&mut self) -> ([Option<i64>; 4], Observation) {
        let view = self.client.for_context_async(&self.context).await;
        let values = FLAGS.map(|key| {
            let detail = view.variation_detail(key, DEFAULT);
            self.recorded += 1;
            Some(detail.value).filter(|value| *value != DEFAULT)
        });
        (values, self.observation(values[0]))
    }

    /// Finds one flag as `Client::get` does, but without blocking the only thread.
    pub(super) async fn read_one(&self) -> Observation {
        let flags = self.client.reader().snapshot_async().await;
        self.observation(flags.find_flag(FLAGS[0]).map(|flag| value_of(&flag.json)))
    }

    fn observation(&self, value: Option<i64>) -> Observation {
        let served = self.client.reader().dataset().load();
        let salt = served
            .find_flag(FLAGS[0])
            .and_then(|flag| flag.text().salt());
        Observation {
            value,
            environment: salt.and_then(|salt| salt.parse().ok()),
            key: served.provenance.key.clone(),
            is_last_resort: served.provenance.rank == Rank::LastResort,
            status: self.client.status(),
        }
    }

    /// Asserts that listeners have heard of all that a view has just shown.
    pub(super) fn check_listeners(&mut self, values: [Option<i64>; 4]) {
        let Some(listening) = &mut self.listeners else {
            return;
        };
        while let Some(update) = listening.updates.changed().now_or_never().flatten() {
            listening.mirror.retain(|_, _| !update.is_full());
            for item in update.changes() {
                match item.json() {
                    Some(json) => listening.mirror.insert(item.key().into(), value_of(json)),
                    None => listening.mirror.remove(item.key()),
                };
            }
        }
        for place in [0, 1, 3] {
            let mirrored = listening.mirror.get(FLAGS[place]).copied();
            assert_eq!(
                mirrored, values[place],
                "the updates differ from what is served"
            );
        }
        let notices = std::iter::from_fn(|| listening.changes.changed().now_or_never().flatten());
        let was_announced = notices.filter(|key| key == FLAGS[0]).count() > 0;
        let is_news = listening
            .announced
            .is_some_and(|before| Some(before) != values[0]);
        assert!(was_announced || !is_news, "a change was not announced");
        listening.announced = values[0];
    }
}

fn value_of(json: &str) -> i64 {
    serde_json::from_str::<Value>(json).unwrap()["variations"][0]
        .as_i64()
        .unwrap()
}
