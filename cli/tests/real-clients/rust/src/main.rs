//! A Rust client of the relay, which answers a line of JSON to each command.
//!
//! A command is a name, a space and an argument in JSON. The first is `connect`.

use std::error::Error;
use std::time::Duration;
use std::{env, io};

use launchdarkly_sdk_transport::HyperTransport;
use launchdarkly_server_sdk::{
    Client, ConfigBuilder, Context, NullEventProcessorBuilder, PollingDataSourceBuilder,
    ServiceEndpointsBuilder, StreamingDataSourceBuilder,
};
use serde_json::{Value, from_value};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const START: Duration = Duration::from_secs(60);
const RECONNECT: Duration = Duration::from_millis(5);

fn connect(connection: &Value) -> Result<Client> {
    let url = connection["url"].as_str().ok_or("no URL")?;
    let config = ConfigBuilder::new(&env::var("SDK_KEY")?)
        .service_endpoints(ServiceEndpointsBuilder::new().relay_proxy(url))
        .event_processor(&NullEventProcessorBuilder::new());
    let transport = HyperTransport::builder().disable_proxy().build_http()?;
    let config = match connection["mode"].as_str() {
        Some("fdv1-stream") => config.data_source(
            StreamingDataSourceBuilder::new()
                .initial_reconnect_delay(RECONNECT)
                .transport(transport),
        ),
        Some("fdv1-poll") => {
            config.data_source(PollingDataSourceBuilder::new().transport(transport))
        }
        _ => return Err("this SDK speaks only FDv1".into()),
    };
    let client = Client::build(config.build()?)?;
    client.start_with_default_executor();
    Ok(client)
}

fn values(client: &Client, reads: &Value) -> Result<Value> {
    let keys: Vec<String> = from_value(reads["keys"].clone())?;
    let contexts: Vec<Context> = from_value(reads["contexts"].clone())?;
    let read = |key: &str, context| client.json_variation(context, key, reads["default"].clone());
    let row = |key: &String| Value::from_iter(contexts.iter().map(|it| read(key, it)));
    Ok(keys.iter().map(row).collect())
}

fn main() -> Result<()> {
    env_logger::init();
    let runtime = tokio::runtime::Runtime::new()?;
    let _entered = runtime.enter();
    let mut client = None;
    for line in io::stdin().lines() {
        let line = line?;
        let (name, argument) = line.split_once(' ').ok_or("no argument")?;
        let argument = argument.parse()?;
        let answer = match (name, &client) {
            ("connect", _) => {
                let started = client.insert(connect(&argument)?);
                let is_ready = runtime.block_on(started.wait_for_initialization(START));
                Value::from(is_ready == Some(true))
            }
            ("values", Some(client)) => values(client, &argument)?,
            ("close", Some(client)) => {
                client.close();
                Value::Null
            }
            _ => return Err(format!("unknown command: {line}").into()),
        };
        println!("{answer}");
    }
    Ok(())
}
