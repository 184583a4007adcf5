//! The tower layer and the extractor, in an axum router.

use std::convert::Infallible;
use std::future::ready as at_once;
use std::sync::Arc;
use std::task::Poll;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::http::Request;
use axum::routing::get;
use flagkeel::sources::ItemKind;
use flagkeel::stores::PersistentStore;
use flagkeel::testing::TestFlags;
use flagkeel::tower::FlagsLayer;
use flagkeel::{Client, Context, ContextView, DataSystem, Events};
use futures_util::FutureExt;
use pollster::block_on;
use sdk_test_harness::mock::MockService;
use tower::{Layer, Service, ServiceExt};

use crate::fixed_store::FixedStore;
use crate::support::{KEY, PATIENCE, builder, ready};

fn by_header(client: &Client, name: &'static str) -> FlagsLayer {
    FlagsLayer::new(client.clone(), move |request| {
        let key = request.headers.get(name).and_then(|key| key.to_str().ok());
        Context::user(key.unwrap_or_default())
    })
}

/// The status and the body.
async fn answer(app: &Router, path: &str, user: &str) -> String {
    let request = Request::get(path).header("x-user", user);
    let response = app.clone().oneshot(request.body(Body::empty()).unwrap());
    let (parts, body) = response.await.unwrap().into_parts();
    let body = to_bytes(body, usize::MAX).await.unwrap();
    format!("{} {}", parts.status.as_u16(), body.escape_ascii())
}

async fn limit(flags: ContextView) -> String {
    flags.variation("limit", -1).to_string()
}

#[test]
fn every_extraction_in_a_request_gives_the_view_that_was_taken_at_its_start() {
    let flags = Arc::new(TestFlags::new());
    let (client, changer) = (flags.set("limit", 1).client(), Arc::clone(&flags));
    let change = move |request: Request<Body>| {
        changer.set("limit", 2);
        request
    };
    let handler = async |a: ContextView, b: ContextView| {
        format!("{} {}", a.context().canonical_key(), limit(b).await)
    };
    let app = Router::new()
        .route("/", get(handler))
        .layer(tower::util::MapRequestLayer::new(change))
        .layer(by_header(&client, "x-user"));
    assert_eq!(block_on(answer(&app, "/", "ada")), "200 ada 1");
    assert_eq!(block_on(answer(&app, "/", "bob")), "200 bob 2");
}

#[test]
fn only_a_handler_that_needs_a_view_refuses_a_request_that_has_none() {
    let client = TestFlags::new().client();
    let optional = async |flags: Option<ContextView>| flags.is_some().to_string();
    let app = Router::new()
        .route("/inner", get(limit).layer(by_header(&client, "x-org")))
        .route("/needs", get(limit))
        .route("/optional", get(optional))
        .route("/plain", get("fine"))
        .layer(by_header(&client, "x-user"))
        .route("/outside", get(optional));
    let refusal = format!(
        "400 the request does not say whom it is for: {}",
        Context::user("").unwrap_err()
    );
    for (path, user, expected) in [
        ("/needs", "", &*refusal),
        ("/inner", "ada", &refusal),
        ("/optional", "", "200 false"),
        ("/optional", "ada", "200 true"),
        ("/plain", "", "200 fine"),
        ("/outside", "ada", "500 the handler reads flags, but"),
    ] {
        let found = block_on(answer(&app, path, user));
        assert!(found.starts_with(expected), "{path}: {found}");
    }
}

#[test]
fn a_view_tracks_an_event_for_its_context() {
    let mock = MockService::start();
    let client = ready(builder(&mock).events(Events::new()));
    let buy = async |flags: ContextView| flags.track("purchase");
    let app = Router::new().route("/", get(buy));
    block_on(answer(&app.layer(by_header(&client, "x-user")), "/", "ada"));
    client.flush_blocking().unwrap();
    let [event] = mock.events_of_kind("custom").try_into().unwrap();
    assert_eq!(event["key"], "purchase");
    assert!(event.to_string().contains(r#""ada""#), "{event}");
}

#[test]
fn a_request_yields_while_the_store_is_asked() {
    let flag = r#"{"version": 1, "variations": [9], "offVariation": 0}"#;
    let store = FixedStore::default().with(ItemKind::Flag, "limit", flag);
    let held = store.hold();
    let settings = PersistentStore::read_only(store).lookup_timeout(PATIENCE);
    let builder = Client::builder(KEY).data_system(DataSystem::custom());
    let client = builder
        .events(Events::off())
        .store(settings)
        .start()
        .unwrap();
    let app = Router::new().route("/", get(limit));
    let app = app.layer(by_header(&client, "x-user"));
    let mut response = Box::pin(answer(&app, "/", "ada"));
    assert_eq!((&mut response).now_or_never(), None);
    drop(held);
    assert_eq!(block_on(response), "200 9");
}

#[test]
fn the_call_goes_to_the_service_that_said_it_was_ready() {
    /// Its clones are not ready, as with a limit on concurrency.
    struct Permit(bool);

    impl Clone for Permit {
        fn clone(&self) -> Self {
            Self(false)
        }
    }

    impl Service<Request<()>> for Permit {
        type Response = bool;
        type Error = Infallible;
        type Future = std::future::Ready<Result<bool, Infallible>>;

        fn poll_ready(&mut self, _: &mut std::task::Context<'_>) -> Poll<Result<(), Infallible>> {
            self.0 = true;
            Poll::Ready(Ok(()))
        }

        fn call(&mut self, _: Request<()>) -> Self::Future {
            at_once(Ok(self.0))
        }
    }

    let service = by_header(&TestFlags::new().client(), "x-user").layer(Permit(false));
    assert_eq!(block_on(service.oneshot(Request::new(()))), Ok(true));
}
