//! Migrations, whose old and new systems are endpoints of the suite.

use flagkeel::migration::{Migrator, Operation, ReadOrder, Stage};
use flagkeel::{Client, Context};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::callback::Caller;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Variation {
    key: String,
    context: Context,
    default_stage: Stage,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct MigratedCall {
    #[serde(flatten)]
    flag: Variation,
    operation: Operation,
    read_execution_order: Order,
    old_endpoint: String,
    new_endpoint: String,
    payload: Option<String>,
    track_latency: bool,
    track_errors: bool,
    track_consistency: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Order {
    Serial,
    Concurrent,
    Random,
}

pub(super) fn variation(client: &Client, flag: Variation) -> Value {
    let (stage, _) = client.migration_variation(&flag.key, &flag.context, flag.default_stage);
    json!({"result": stage})
}

pub(super) async fn operation(client: &Client, caller: &Caller, call: MigratedCall) -> Value {
    let migrator = Migrator::new(client, call.flag.key, call.flag.default_stage)
        .read_order(call.read_execution_order.into())
        .track_latency(call.track_latency)
        .track_errors(call.track_errors);
    let (context, payload) = (&call.flag.context, call.payload.unwrap_or_default());
    let old = || caller.post(&call.old_endpoint, payload.clone());
    let new = || caller.post(&call.new_endpoint, payload.clone());
    let result = match call.operation {
        Operation::Write => migrator.write(context, old, new).await.authoritative,
        Operation::Read if call.track_consistency => {
            migrator.read_compared(context, old, new, String::eq).await
        }
        Operation::Read => migrator.read(context, old, new).await,
    };
    json!({"result": result.unwrap_or_else(|error| error.to_string())})
}

impl From<Order> for ReadOrder {
    fn from(order: Order) -> Self {
        match order {
            Order::Serial => Self::Serial,
            Order::Concurrent => Self::Concurrent,
            Order::Random => Self::Random,
        }
    }
}
