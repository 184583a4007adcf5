//! LaunchDarkly's Rust SDK.

use anyhow::{Result, ensure};
use launchdarkly_sdk_transport::HyperTransport;
use launchdarkly_server_sdk::{
    Client, ConfigBuilder, Context, ContextBuilder, DataSystemBuilder, EventProcessorBuilder,
    FDv2PollingBuilder, FDv2StreamingBuilder, FlagDetail, FlagDetailConfig,
    NullEventProcessorBuilder, PollingDataSourceBuilder, ServiceEndpointsBuilder,
    StreamingDataSourceBuilder,
};
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

use super::{Analytics, Feed, PATIENCE, SDK_KEY, Sdk};
use crate::workload::Profile;

pub struct Peer {
    client: Client,
    runtime: Runtime,
}

impl Sdk for Peer {
    type Context = Context;
    type AllFlags = FlagDetail;

    fn connect(url: &str, feed: Feed, analytics: Analytics) -> Result<Self> {
        // The mock links a second provider, and the peer does not choose. Only a first call counts.
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let config = ConfigBuilder::new(SDK_KEY).service_endpoints(
            ServiceEndpointsBuilder::new()
                .streaming_base_url(url)
                .polling_base_url(url)
                .events_base_url(url),
        );
        let config = match feed {
            Feed::Fdv1Stream => {
                config.data_source(&StreamingDataSourceBuilder::<HyperTransport>::new())
            }
            Feed::Fdv1Poll => {
                config.data_source(&PollingDataSourceBuilder::<HyperTransport>::new())
            }
            Feed::Fdv2Stream => config.data_system(
                DataSystemBuilder::custom()
                    .synchronizer(FDv2StreamingBuilder::<HyperTransport>::new()),
            ),
            Feed::Fdv2Poll => config.data_system(
                DataSystemBuilder::custom()
                    .synchronizer(FDv2PollingBuilder::<HyperTransport>::new()),
            ),
        };
        let mut events = EventProcessorBuilder::<HyperTransport>::new();
        let config = match analytics {
            Analytics::Off => config.event_processor(&NullEventProcessorBuilder::new()),
            Analytics::On => config.event_processor(&events),
            Analytics::WithCapacity(capacity) => config.event_processor(events.capacity(capacity)),
        };

        let runtime = Builder::new_multi_thread().enable_all().build()?;
        let client = Client::build(config.build()?)?;
        let is_ready = runtime.block_on(async {
            client.start_with_default_executor();
            client.wait_for_initialization(PATIENCE).await
        });
        ensure!(is_ready == Some(true), "the peer did not load the flags");
        Ok(Self { client, runtime })
    }

    fn context(key: &str, profile: &Profile) -> Context {
        let mut builder = ContextBuilder::new(key);
        builder.set_float("age", profile.age.into());
        for (name, text) in &profile.texts {
            builder.set_string(name, text);
        }
        if !profile.groups.is_empty() {
            builder.set_value(
                "groups",
                profile.groups.iter().map(String::as_str).collect(),
            );
        }
        builder.build().expect("the profile is valid")
    }

    fn bool(&self, key: &str, context: &Context) -> bool {
        self.client.bool_variation(context, key, false)
    }

    fn number(&self, key: &str, context: &Context) -> f64 {
        self.client.float_variation(context, key, 0.0)
    }

    fn string(&self, key: &str, context: &Context) -> String {
        self.client.str_variation(context, key, String::new())
    }

    fn json(&self, key: &str, context: &Context) -> Value {
        self.client.json_variation(context, key, Value::Null)
    }

    fn all_flags(&self, context: &Context) -> FlagDetail {
        self.client
            .all_flags_detail(context, FlagDetailConfig::new())
    }

    fn flush(&self) -> Result<()> {
        let is_flushed = self.runtime.block_on(self.client.flush_blocking(PATIENCE));
        ensure!(is_flushed, "the peer did not flush its events");
        Ok(())
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        self.client.close();
    }
}
