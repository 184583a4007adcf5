//! The application's code around a source, and the order of a custom source's changes.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use flagkeel::sources::{
    AnySource, Attempt, ChangeSet, Fdv1Streaming, ItemKind, Polling, Source, SourceError,
    Streaming, Wrapper,
};
use flagkeel::{Client, DataSystem, SourceState};
use sdk_test_harness::mock::{Endpoint, Fault, MockService};
use serde_json::json;

use super::quick;
use crate::support::{INSTANT, builder, number, ready, service, wait_until};

/// Counts attempts, and refuses any set with the flag `poison`.
#[derive(Clone, Default)]
struct Validator(Arc<AtomicUsize>);

impl Wrapper for Validator {
    async fn run(&self, inner: &impl Source, attempt: &Attempt) -> Result<(), SourceError> {
        self.0.fetch_add(1, SeqCst);
        inner.run(attempt).await
    }

    fn check(&self, changes: &ChangeSet) -> Result<(), SourceError> {
        let mut items = changes.items();
        match items.any(|(_, key, json)| key == "poison" && json.is_some()) {
            true => Err(SourceError::invalid_data("poisoned")),
            false => Ok(()),
        }
    }
}

fn with(mock: &MockService, sources: DataSystem) -> Client {
    ready(builder(mock).data_system(sources.timers(quick())))
}

#[test]
fn a_wrapped_source_keeps_its_name_and_shares_selectors_with_its_family() {
    let (mock, inner, outer) = (service(), Validator::default(), Validator::default());
    let stream = outer.clone().around(inner.clone().around(Streaming::new()));
    let sources = DataSystem::custom().initializer(Polling::new());
    let client = with(&mock, sources.synchronizer(stream));
    assert!(
        mock.wait_for_requests(Endpoint::Stream, 1)[0]
            .basis()
            .is_some()
    );
    mock.set_value("limit", 2);
    wait_until("the change", || number(&client, "limit") == 2);
    assert_eq!(&*client.status().synchronizers()[0].name, "streaming");
    assert_eq!([inner, outer].map(|taster| taster.0.load(SeqCst)), [1, 1]);
}

#[test]
fn a_refused_set_is_never_served_and_the_source_recovers() {
    let sources: [AnySource; 3] = [
        Streaming::new().into(),
        Fdv1Streaming::new().into(),
        Polling::new().interval(INSTANT).into(),
    ];
    for source in sources {
        let mock = service();
        let wrapped = Validator::default().around(source);
        let client = with(&mock, DataSystem::custom().synchronizer(wrapped));
        mock.set_value("poison", 1);
        wait_until("the refusal", || {
            let status = client.status();
            status
                .last_error()
                .is_some_and(|it| it.to_string().contains("poisoned"))
        });
        assert_eq!(
            (number(&client, "limit"), number(&client, "poison")),
            (1, -1)
        );
        mock.delete_flag("poison");
        mock.set_value("limit", 2);
        wait_until("the recovery", || number(&client, "limit") == 2);
    }
}

#[test]
fn a_wrapped_source_is_parked_and_directed_as_the_source_is() {
    let wrapped =
        || DataSystem::custom().synchronizer(Validator::default().around(Streaming::new()));
    let mock = service();
    mock.fault(Endpoint::Stream, Fault::status(401));
    let client = with(&mock, wrapped().synchronizer(Polling::new()));
    assert_eq!(
        client.status().synchronizers()[0].state,
        SourceState::Parked
    );

    mock.heal_all();
    mock.fault(
        Endpoint::Stream,
        Fault::status(401).header("X-LD-FD-Fallback", "true"),
    );
    let client = with(&mock, wrapped());
    assert!(client.status().directed_for().is_some());
    assert_eq!(number(&client, "limit"), 1);
}

#[test]
fn a_custom_source_s_last_change_wins_whatever_its_version() {
    struct Backwards;

    impl Source for Backwards {
        fn name(&self) -> &str {
            "backwards"
        }

        async fn run(&self, attempt: &Attempt) -> Result<(), SourceError> {
            let flag =
                |version| json!({"version": version, "offVariation": 0, "variations": [version]});
            let (mut first, mut second) = (ChangeSet::full(), ChangeSet::partial());
            first.put(ItemKind::Flag, "limit", &flag(9));
            second.put(ItemKind::Flag, "limit", &flag(3));
            second.delete(ItemKind::Flag, "burst", 9);
            second.put(ItemKind::Flag, "burst", &flag(2));
            attempt.deliver(first).await;
            attempt.deliver(second).await;
            std::future::pending().await
        }
    }

    let client = with(&service(), DataSystem::custom().synchronizer(Backwards));
    wait_until("the second set", || number(&client, "burst") == 2);
    assert_eq!(number(&client, "limit"), 3);
}
