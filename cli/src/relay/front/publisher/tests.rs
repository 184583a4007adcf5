//! What happens as time passes. Each call of `tick` stands for a second.

use std::task::{self, Poll};
use std::time::SystemTime;

use flagkeel::sources::Files;
use flagkeel::stores::{BigSegmentStore, BigSegments, Membership, StoreError};
use flagkeel::{Client, Context, DataSystem, Events, SdkKind};
use parking_lot::Mutex;
use serde_json::json;
use tracing::Span;

use super::*;
use crate::relay::config::Limits;
use crate::relay::directory::{CallerKey, Credential};
use crate::relay::flags::Protocol;
use crate::relay::front::{Delivery, PING, ResultOptions};

/// Whether everyone is a member. With `None` it fails.
#[derive(Clone)]
struct Store(Arc<Mutex<Option<bool>>>);

impl BigSegmentStore for Store {
    async fn membership(&self, _: &str) -> Result<Membership, StoreError> {
        let is_member = self.0.lock().ok_or("the store is down")?;
        Ok(Membership {
            included: Vec::from_iter(is_member.then(|| "big.g1".to_owned())),
            excluded: Vec::new(),
        })
    }

    async fn last_synchronized(&self) -> Result<Option<SystemTime>, StoreError> {
        Ok(Some(SystemTime::now()))
    }
}

fn read(subscriber: &Subscriber) -> String {
    let (cx, mut bytes) = (task::Context::from_waker(Waker::noop()), Vec::new());
    while let Poll::Ready(delivery) = subscriber.poll_next(&cx) {
        if let Delivery::Frame(frame) = delivery {
            bytes.extend(frame);
        }
    }
    String::from_utf8(bytes).unwrap()
}

async fn pass(publisher: &mut Publisher, ticks: u64) {
    for _ in 0..ticks {
        publisher.tick().await.unwrap();
    }
}

#[tokio::test]
async fn streams_get_heartbeats_and_follow_big_segments() {
    let flag = |more: &str, member| {
        json!({"on": true, "variations": [true, false], "fallthrough": {"variation": 1},
            "offVariation": 1, "clientSide": more == "prerequisites", more: [member]})
    };
    let rule = json!({"variation": 0, "clauses": [{"op": "segmentMatch", "values": ["big"]}]});
    let mut beta = flag("prerequisites", json!({"key": "gate", "variation": 0}));
    beta["fallthrough"]["variation"] = 0.into();
    let flags = json!({
        "flags": {"gate": flag("rules", rule), "beta": beta},
        "segments": {"big": {"unbounded": true, "generation": 1}},
    });
    let folder = tempfile::tempdir().unwrap();
    let (path, store) = (
        folder.path().join("flags.json"),
        Store(Arc::new(Some(false).into())),
    );
    std::fs::write(&path, flags.to_string()).unwrap();
    let patience = Duration::from_secs(90);
    let client = Client::builder("key")
        .base_url("http://127.0.0.1:9")
        .events(Events::off())
        .data_system(DataSystem::custom().synchronizer(Files::new(path)))
        .big_segments(
            BigSegments::new(store.clone())
                .cache_size(0)
                .lookup_timeout(patience),
        );
    let client = client.start().unwrap();
    client.ready(patience).await.unwrap();

    let limits = Limits::default();
    let mut publisher = Publisher::new(
        client.visible_flags(SdkKind::Browser),
        PublicThreads::new(&limits),
        Arc::new(ReaderBudget::of_public_answers(&Span::none(), &limits)),
        Arc::default(),
    );
    let options = ResultOptions {
        protocol: Protocol::Fdv1,
        with_reasons: false,
    };
    let results = |n| Wants::Results(Context::user(format!("u-{n}")).unwrap(), options);
    let subscribe = |wants| {
        let credential = Credential::new(&CallerKey::new(None));
        let subscriber = Subscriber::new(wants, None, credential, &Arc::default());
        publisher.admit(&subscriber);
        subscriber
    };
    let all = (0..LOOKUPS + 5).map(results).chain([Wants::Notice(PING)]);
    let mut streams = Vec::from_iter(all.map(subscribe));
    let pings = streams.pop().unwrap();
    let expect = |text: &str| streams.iter().for_each(|it| assert_eq!(read(it), text));
    let ping_count = || read(&pings).matches("ping").count();

    publisher.catch_up().await.unwrap();
    let put = r#"{"beta":{"value":false,"variation":1,"flagVersion":1,"version":1}}"#;
    expect(&format!("event: put\ndata: {put}\n\n"));
    assert_eq!(ping_count(), 1);
    pass(&mut publisher, HEARTBEAT_TICKS).await;
    expect(":\n\n");

    *store.0.lock() = Some(true);
    pass(&mut publisher, HEARTBEAT_TICKS).await;
    let patch = ":\n\nevent: patch\ndata: {\"value\":true,";
    assert!(streams.iter().all(|it| read(it).starts_with(patch)));

    *store.0.lock() = None;
    pass(&mut publisher, HEARTBEAT_TICKS).await;
    expect(":\n\n");

    drop(streams);
    pass(&mut publisher, LOOKUP_PING_TICKS - 3 * HEARTBEAT_TICKS).await;
    assert_eq!((ping_count(), publisher.members.len()), (1, 1));
}
