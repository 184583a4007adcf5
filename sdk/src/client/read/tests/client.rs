use std::fs;
use std::time::Duration;

use serde_json::json;

use crate::client::{AllFlagsOptions, Client, Flag};
use crate::migration::{Migrator, Stage};
use crate::test_support::user;

#[tokio::test]
async fn every_way_of_reading_through_a_client_agrees() {
    const STAGE: Flag<Stage> = Flag::new("move", || Stage::Off);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("flags.json");
    fs::write(&path, json!({"flagValues": {"move": "live"}}).to_string()).unwrap();
    let client = Client::from_file(path).unwrap();
    client.ready(Duration::from_secs(60)).await.unwrap();

    let who = user("a");
    let mut watch = client.watch(&STAGE, who.clone());
    let stages = [
        client.get(&STAGE, &who),
        client.variation("move", &who, Stage::Off),
        client.detail(&STAGE, &who).value,
        client.variation_detail("move", &who, Stage::Off).value,
        client.for_context(&who).get(&STAGE),
        client.migration_variation("move", &who, Stage::Off).0,
        *watch.current(),
    ];
    assert_eq!(stages, [Stage::Live; 7]);
    assert_eq!(
        json!(client.all_flags(&who, AllFlagsOptions::new()))["move"],
        "live"
    );

    let migrator = Migrator::new(&client, "move", Stage::Off);
    let on_another_task = tokio::spawn(async move {
        let (old, new) = (|| async { Ok::<_, ()>("old") }, || async { Ok("new") });
        (
            migrator.read(&who, old, new).await,
            migrator.write(&who, old, new).await.other,
        )
    });
    assert_eq!(on_another_task.await.unwrap(), (Ok("new"), Some(Ok("old"))));

    client.close().await.unwrap();
    assert_eq!(watch.changed().await, None);
}
