//! An axum service: a context for each request, a readiness probe, metrics and a graceful shutdown.
//!
//! `cargo run -p flagkeel-examples --bin service`

use std::error::Error;
use std::time::Duration;

use axum::extract::{FromRequestParts, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::routing::get;
use axum::{Json, Router};
use clap::Parser;
use flagkeel::{Client, Context, ContextView, Flag, Status};
use metrics_exporter_prometheus::PrometheusBuilder;
use sdk_test_harness::mock::{Data, MockService};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::net::TcpListener;

const NEW_CHECKOUT: Flag<bool> = Flag::new("new-checkout", || false);
const LIMITS: Flag<Limits> = Flag::new("cart-limits", || Limits { max_items: 10 });

#[derive(Serialize, Deserialize)]
struct Limits {
    max_items: u32,
}

/// Serves a small shop on 127.0.0.1, with flags from a mock flag service.
#[derive(Parser)]
struct Arguments {
    /// The port to listen on; 0 picks a free one
    #[arg(long, default_value_t = 3000)]
    port: u16,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let Arguments { port } = Arguments::parse();
    let service = mock_flag_service();
    let flags = Client::builder("example-key")
        .base_url(service.url())
        .start()?;
    if let Err(why) = flags.ready(Duration::from_secs(5)).await {
        eprintln!("starting without fresh flags: {why}");
    }

    let prometheus = PrometheusBuilder::new().install_recorder()?;
    let metrics = async move |State(flags): State<Client>| {
        flagkeel::telemetry::record_metrics(&flags, &[]);
        prometheus.render()
    };
    let app = Router::new()
        .route("/checkout", get(checkout))
        .route("/ready", get(ready))
        .route("/metrics", get(metrics))
        .with_state(flags.clone());

    let stop = stop_signal()?;
    let listener = TcpListener::bind(("127.0.0.1", port)).await?;
    let address = listener.local_addr()?;
    println!("Listening on {address}. Stop with Ctrl-C. Try:");
    println!("  curl -H 'x-user: ada' -H 'x-plan: pro' http://{address}/checkout");
    println!("  curl -H 'x-user: bob' http://{address}/checkout");
    println!("  curl http://{address}/ready");
    println!("  curl http://{address}/metrics");
    axum::serve(listener, app)
        .with_graceful_shutdown(stop)
        .await?;

    // After the last request, so that its events are sent too.
    flags.close().await?;
    println!(
        "Closed. The flag service has counted {} evaluations.",
        flags.event_stats().evaluations_sent
    );
    Ok(())
}

/// The flags of one request: all for its user, and all as of one moment.
struct Flags(ContextView);

impl FromRequestParts<Client> for Flags {
    type Rejection = (StatusCode, &'static str);

    async fn from_request_parts(
        parts: &mut Parts,
        flags: &Client,
    ) -> Result<Self, Self::Rejection> {
        let header = |name| {
            parts
                .headers
                .get(name)
                .and_then(|value| value.to_str().ok())
        };
        let user = Context::builder(header("x-user").unwrap_or_default())
            .set("plan", header("x-plan"))
            .build();
        let user = user.map_err(|_| (StatusCode::BAD_REQUEST, "send an x-user header\n"))?;
        Ok(Self(flags.for_context(&user)))
    }
}

async fn checkout(Flags(flags): Flags) -> Json<Value> {
    let page = if flags.get(&NEW_CHECKOUT) {
        "new"
    } else {
        "classic"
    };
    Json(json!({"page": page, "maxItems": flags.get(&LIMITS).max_items}))
}

/// Ready means "has flags", not "has fresh ones": an outage of the flag service must not take
/// every instance out of the load balancer.
async fn ready(State(flags): State<Client>) -> (StatusCode, Json<Status>) {
    let status = flags.status();
    let code = if status.has_data() {
        StatusCode::OK
    } else {
        StatusCode::SERVICE_UNAVAILABLE
    };
    (code, Json(status))
}

#[cfg(unix)]
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) = (
        signal(SignalKind::interrupt())?,
        signal(SignalKind::terminate())?,
    );
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}

/// Stands in for the real flag service. It gives the new checkout to the `pro` plan.
fn mock_flag_service() -> MockService {
    let for_pro =
        json!({"variation": 1, "clauses": [{"attribute": "plan", "op": "in", "values": ["pro"]}]});
    let checkout = json!({"on": true, "variations": [false, true], "rules": [for_pro], "fallthrough": {"variation": 0}});
    MockService::with_data(
        Data::new()
            .flag(NEW_CHECKOUT.key(), checkout)
            .value(LIMITS.key(), json!({"max_items": 25})),
    )
}
