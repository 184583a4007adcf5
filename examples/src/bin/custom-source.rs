//! A synchronizer of your own, here fed by a message bus, with the flag service behind it.
//!
//! `cargo run -p flagkeel-examples --bin custom-source`

use std::error::Error;
use std::time::Duration;

use flagkeel::sources::{Attempt, ChangeSet, ItemKind, Source, SourceError, Streaming};
use flagkeel::{Client, Context, DataSystem, Flag};
use sdk_test_harness::mock::{Data, MockService};
use serde_json::json;
use tokio::sync::watch;

const MAX_ITEMS: Flag<u32> = Flag::new("max-items", || 10);

/// Stands in for a subscription to a topic that always has a latest message.
struct Bus(watch::Receiver<u32>);

impl Source for Bus {
    fn name(&self) -> &str {
        "bus"
    }

    // One connection. Retrying, parking and failing over are the client's job.
    async fn run(&self, attempt: &Attempt) -> Result<(), SourceError> {
        let mut topic = self.0.clone();
        loop {
            let value = *topic.borrow_and_update();
            let flag = json!({"on": true, "variations": [value], "fallthrough": {"variation": 0}});
            let mut flags = ChangeSet::full();
            flags.put(ItemKind::Flag, MAX_ITEMS.key(), &flag);
            attempt.deliver(flags).await;
            topic
                .changed()
                .await
                .map_err(|_| SourceError::terminal("the topic was deleted"))?;
        }
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let service = MockService::with_data(Data::new().value(MAX_ITEMS.key(), 40));
    let (publisher, topic) = watch::channel(20);
    let sources = DataSystem::custom()
        .synchronizer(Bus(topic))
        .synchronizer(Streaming::new());
    let flags = Client::builder("example-key")
        .base_url(service.url())
        .data_system(sources)
        .start()?;
    flags.ready(Duration::from_secs(30)).await?;

    let mut max_items = flags.watch(&MAX_ITEMS, Context::user("u-17")?);
    println!("The bus delivers: max-items is {}.", max_items.current());

    publisher.send(30)?;
    max_items.changed().await;
    println!("A message arrives: max-items is {}.", max_items.current());

    drop(publisher);
    max_items.changed().await;
    let status = flags.status();
    println!(
        "The bus fails, and is parked ({}).",
        status.last_error().ok_or("no error was reported")?
    );
    println!(
        "The flag service takes over: max-items is {}.",
        max_items.current()
    );
    Ok(flags.close().await?)
}
