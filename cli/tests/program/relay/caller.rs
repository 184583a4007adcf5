//! Requests to the relay, as plain blocking calls.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::LazyLock;

use flagkeel::reqwest::header::HeaderMap;
use flagkeel::reqwest::{Client, Method, RequestBuilder, Response};
use flate2::Compression;
use flate2::write::GzEncoder;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use super::{PATIENCE, Relay};
use crate::support::KEY;

pub(super) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
/// Each request has a connection of its own, so that the relay's count of them is the test's.
static HTTP: LazyLock<Client> = LazyLock::new(|| {
    let builder = Client::builder().no_proxy().pool_max_idle_per_host(0);
    builder.read_timeout(PATIENCE).build().unwrap()
});

#[derive(Debug)]
pub(super) struct Answer {
    pub(super) status: u16,
    pub(super) headers: HeaderMap,
    pub(super) body: Vec<u8>,
}

impl Answer {
    #[track_caller]
    pub(super) fn to(request: RequestBuilder) -> Self {
        let answer = RUNTIME.block_on(async {
            let response = request.send().await?;
            Ok::<_, flagkeel::reqwest::Error>(Self {
                status: response.status().as_u16(),
                headers: response.headers().clone(),
                body: response.bytes().await?.into(),
            })
        });
        answer.unwrap()
    }

    #[track_caller]
    pub(super) fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }

    pub(super) fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    #[track_caller]
    pub(super) fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}

impl Relay {
    pub(super) fn without_key(&self, method: Method, path: &str) -> RequestBuilder {
        HTTP.request(method, format!("{}{path}", self.url))
    }

    pub(super) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.with_key(KEY, method, path)
    }

    pub(super) fn with_key(&self, key: &str, method: Method, path: &str) -> RequestBuilder {
        self.without_key(method, path).header("authorization", key)
    }

    #[track_caller]
    pub(super) fn get(&self, path: &str) -> Answer {
        Answer::to(self.request(Method::GET, path))
    }

    #[track_caller]
    pub(super) fn post(&self, path: &str, body: impl Into<Vec<u8>>) -> Answer {
        Answer::to(self.request(Method::POST, path).body(body.into()))
    }

    /// Asks OFREP for one flag.
    #[track_caller]
    pub(super) fn evaluate(&self, key: &str, context: Value) -> Answer {
        let path = format!("/ofrep/v1/evaluate/flags/{}", escaped(key));
        self.post(&path, json!({"context": context}).to_string())
    }

    #[track_caller]
    pub(super) fn stream(&self, path: &str) -> Stream {
        Stream::to(self.request(Method::GET, path))
    }

    /// Connects and writes this, with the key in place of `KEY`.
    #[track_caller]
    pub(super) fn raw(&self, text: &str) -> TcpStream {
        let mut socket = TcpStream::connect(self.address()).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket
            .write_all(text.replace("KEY", KEY).as_bytes())
            .unwrap();
        socket
    }
}

pub(super) struct Stream {
    pub(super) response: Response,
    unread: Vec<u8>,
}

impl Stream {
    #[track_caller]
    pub(super) fn to(request: RequestBuilder) -> Self {
        let response = RUNTIME.block_on(async { request.send().await });
        let response = response.unwrap().error_for_status().unwrap();
        let unread = Vec::new();
        Self { response, unread }
    }

    /// The next event or comment, or `None` at a clean end.
    #[track_caller]
    pub(super) fn block(&mut self) -> Option<String> {
        loop {
            if let Some(end) = self.unread.windows(2).position(|pair| pair == b"\n\n") {
                let block = String::from_utf8(self.unread.drain(..end + 2).collect());
                return Some(block.unwrap().trim_end().to_owned());
            }
            self.unread
                .extend(RUNTIME.block_on(self.response.chunk()).unwrap()?);
        }
    }

    /// Asserts that nothing but comments come before a clean end.
    #[track_caller]
    pub(super) fn assert_ends(mut self) {
        while let Some(block) = self.block() {
            assert!(block.starts_with(':'), "{block}");
        }
    }

    /// The next event, as a poll would list it.
    #[track_caller]
    pub(super) fn event(&mut self) -> Value {
        let block = std::iter::from_fn(|| self.block()).find(|block| !block.starts_with(':'));
        let (name, data) = block.as_deref().unwrap().split_once("\ndata: ").unwrap();
        json!({"event": name.strip_prefix("event: "), "data": data.parse::<Value>().unwrap()})
    }

    /// The [`outline`] of the next FDv2 transfer.
    #[track_caller]
    pub(super) fn transfer(&mut self) -> String {
        let mut events = vec![self.event()];
        while outline(&events) != "none" && events[events.len() - 1]["data"]["state"].is_null() {
            events.push(self.event());
        }
        outline(&events)
    }
}

/// FDv2 events as their intent and the keys that they put or delete: `xfer-changes +new -old`.
pub(super) fn outline(events: &[Value]) -> String {
    let change = |event: &Value| {
        let sign = if event["event"] == "put-object" {
            '+'
        } else {
            '-'
        };
        Some(format!(" {sign}{}", event["data"]["key"].as_str()?))
    };
    let mut changes = Vec::from_iter(events.iter().filter_map(change));
    changes.sort();
    let intent = &events[0]["data"]["payloads"][0]["intentCode"];
    intent.as_str().unwrap().to_owned() + &changes.concat()
}

/// All that comes until the relay closes the connection.
#[track_caller]
pub(super) fn read_to_end(mut socket: TcpStream) -> String {
    let mut text = String::new();
    socket.read_to_string(&mut text).unwrap();
    text
}

pub(super) fn escaped(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

pub(super) fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}
