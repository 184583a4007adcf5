//! An axum service: a settings file, a view of the flags for each request, a readiness probe,
//! metrics and a graceful shutdown. `docs/service.md` builds it step by step.
//!
//! `cargo run -p flagkeel-examples --bin service`

use std::error::Error;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;
use std::{fs, io};

use axum::extract::State;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::routing::{get, post};
use axum::{Json, Router};
use clap::Parser;
use flagkeel::telemetry::{record_metrics, record_read_metrics};
use flagkeel::tower::FlagsLayer;
use flagkeel::{Client, ClientBuilder, Context, ContextError, ContextView, Flag, Settings, Status};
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

/// Serves a small shop on 127.0.0.1.
#[derive(Parser)]
struct Arguments {
    /// The port to listen on; 0 picks a free one
    #[arg(long, default_value_t = 3000)]
    port: u16,
    /// The client's settings, in TOML. Without it, examples/service.toml is used with a mock flag
    /// service that runs in this process
    #[arg(long)]
    settings: Option<PathBuf>,
}

#[tokio::main]
async fn main() -> ExitCode {
    tracing_subscriber::fmt().with_writer(io::stderr).init();
    match serve().await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn serve() -> Result<(), Box<dyn Error>> {
    let Arguments { port, settings } = Arguments::parse();
    let mock;
    let builder = match settings {
        Some(path) => builder_from(&fs::read_to_string(path)?)?,
        None => {
            mock = mock_flag_service();
            builder_from(include_str!("../../service.toml"))?.base_url(mock.url())
        }
    };
    let client = builder.start()?;
    if let Err(why) = client.wait_for_flags(Duration::from_secs(5)).await {
        eprintln!("starting with the defaults: {why}");
    }

    let prometheus = PrometheusBuilder::new().install_recorder()?;
    let metrics = async move |State(client): State<Client>| {
        record_metrics(&client, &[]);
        record_read_metrics(&client, &[]);
        prometheus.render()
    };
    let app = Router::new()
        .route("/checkout", get(checkout))
        .route("/buy", post(buy))
        .layer(FlagsLayer::new(client.clone(), context_of))
        .route("/ready", get(ready))
        .route("/metrics", get(metrics))
        .with_state(client.clone());

    let stop = stop_signal()?;
    let listener = TcpListener::bind(("127.0.0.1", port)).await?;
    let address = listener.local_addr()?;
    println!("Listening on {address}. Stop with Ctrl-C. Try:");
    println!("  curl -H 'x-user: ada' -H 'x-plan: pro' http://{address}/checkout");
    println!("  curl -H 'x-user: bob' http://{address}/checkout");
    println!("  curl -X POST -H 'x-user: bob' http://{address}/buy");
    println!("  curl http://{address}/ready");
    println!("  curl http://{address}/metrics");
    axum::serve(listener, app)
        .with_graceful_shutdown(stop)
        .await?;

    // After the last request, so that its events are sent too.
    if let Err(why) = client.close().await {
        eprintln!("analytics: {why}");
    }
    println!(
        "Closed. The flag service has counted {} evaluations.",
        client.event_stats().evaluations_sent
    );
    Ok(())
}

fn builder_from(text: &str) -> Result<ClientBuilder, toml::de::Error> {
    toml::from_str(text).map(Settings::into_builder)
}

/// A real service takes the user from what its authentication has put in `request.extensions`.
fn context_of(request: &Parts) -> Result<Context, ContextError> {
    let header = |name| request.headers.get(name)?.to_str().ok();
    Context::builder(header("x-user").unwrap_or_default())
        .set("plan", header("x-plan"))
        .build()
}

async fn checkout(flags: ContextView) -> Json<Value> {
    let page = if flags.get(&NEW_CHECKOUT) {
        "new"
    } else {
        "classic"
    };
    Json(json!({"page": page, "maxItems": flags.get(&LIMITS).max_items}))
}

async fn buy(flags: ContextView) -> &'static str {
    flags.track("purchase");
    "thank you\n"
}

/// Ready means "has flags", not "has fresh ones": an outage of the flag service must not take
/// every instance out of the load balancer.
async fn ready(State(client): State<Client>) -> (StatusCode, Json<Status>) {
    let status = client.status();
    let code = if status.has_data() {
        StatusCode::OK
    } else {
        StatusCode::SERVICE_UNAVAILABLE
    };
    (code, Json(status))
}

#[cfg(unix)]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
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
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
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
