//! Requests as browsers and phones make them.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use flagkeel::reqwest::{Method, RequestBuilder};
use sdk_test_harness::mock::{Data, MockService};
use serde_json::{Value, json};

use super::Relay;
use super::caller::Answer;

pub(super) const PAGE: &str = "https://app.example.com";
pub(super) const OFREP: &str = "/ofrep/v1/evaluate/flags";

/// A flag with one value, and who may see it.
pub(super) fn flag(value: impl Into<Value>, browsers: bool, phones: bool) -> Value {
    json!({
        "on": true, "variations": [value.into()], "fallthrough": {"variation": 0},
        "clientSideAvailability": {"usingEnvironmentId": browsers, "usingMobileKey": phones},
    })
}

/// Its flags are `web`, `app` and `secret`.
pub(super) fn service() -> MockService {
    let data = Data::new().flag("web", flag(1, true, false));
    let data = data.flag("app", flag(2, false, true));
    MockService::with_data(data.flag("secret", flag(3, false, false)))
}

pub(super) fn user() -> Value {
    json!({"kind": "user", "key": "u-17"})
}

pub(super) fn in_path(context: &Value) -> String {
    URL_SAFE_NO_PAD.encode(context.to_string())
}

impl Relay {
    /// `line` is as in `GET /path`.
    pub(super) fn by_page(&self, line: &str) -> RequestBuilder {
        let (method, path) = line.split_once(' ').unwrap();
        let method = Method::from_bytes(method.as_bytes()).unwrap();
        self.without_key(method, path).header("origin", PAGE)
    }

    /// Every request that evaluates for a user, with the client ID or the mobile key. `query` is
    /// added to each. The streams are those marked `true`.
    pub(super) fn evaluations(
        &self,
        credential: &str,
        user: &Value,
        query: &str,
    ) -> Vec<(RequestBuilder, bool)> {
        let (sdk, eval) = match credential.starts_with("mob-") {
            true => ("/msdk/evalx".to_owned(), "/meval".to_owned()),
            false => (
                format!("/sdk/evalx/{credential}"),
                format!("/eval/{credential}"),
            ),
        };
        let (context, mut open_feature) = (in_path(user), user.clone());
        open_feature["targetingKey"] = user["key"].clone();
        let lines = [
            (format!("GET {sdk}/contexts/{context}"), false),
            (format!("GET {sdk}/users/{context}"), false),
            (format!("REPORT {sdk}/context"), false),
            (format!("REPORT {sdk}/user"), false),
            (format!("GET /sdk/poll/eval/{context}"), false),
            ("POST /sdk/poll/eval".into(), false),
            ("REPORT /sdk/poll/eval".into(), false),
            (format!("POST {OFREP}"), false),
            (format!("GET {eval}/{context}"), true),
            (format!("REPORT {eval}"), true),
            (format!("GET /sdk/stream/eval/{context}"), true),
            ("POST /sdk/stream/eval".into(), true),
        ];
        let requests = lines.map(|(line, is_stream)| {
            let request = self.by_page(&format!("{line}?{query}"));
            let request = request.header("authorization", credential);
            let request = match line {
                _ if line.starts_with("GET") => request,
                _ if line.contains(OFREP) => {
                    request.body(json!({"context": open_feature}).to_string())
                }
                _ => request.body(user.to_string()),
            };
            (request, is_stream)
        });
        requests.into()
    }

    /// Asks OFREP for what follows `flags` in the path.
    #[track_caller]
    pub(super) fn ofrep_as(&self, credential: &str, rest: &str) -> Answer {
        let request = self.by_page(&format!("POST {OFREP}{rest}"));
        let request = request.header("authorization", credential);
        Answer::to(request.body(r#"{"context": {"targetingKey": "u-17"}}"#))
    }
}

/// The answer without its body, which may never end.
#[track_caller]
pub(super) fn head_of(request: RequestBuilder) -> Answer {
    let response = super::caller::RUNTIME.block_on(async { request.send().await });
    let response = response.unwrap();
    Answer {
        status: response.status().as_u16(),
        headers: response.headers().clone(),
        body: Vec::new(),
    }
}
