//! A DynamoDB of the test's own, from npm's `dynalite`, with one table.

use std::io::{BufRead, BufReader, Write, read_to_string};
use std::net::TcpStream;
use std::process::{Command, Stdio};

use flagkeel::stores::DynamoDb;
use serde_json::{Value, json};

use crate::child::Process;
use crate::support::wait_until;

pub(super) const TABLE: &str = "flags";

pub(super) struct Dynalite {
    _process: Process,
    port: u16,
}

impl Dynalite {
    pub(super) fn start() -> Self {
        Self::start_with(&[])
    }

    pub(super) fn start_with(arguments: &[&str]) -> Self {
        let mut command = Command::new("node");
        command
            .arg("tests/client/stores/dynalite.js")
            .args(arguments);
        let mut process = Process(command.stdout(Stdio::piped()).spawn().expect("no node"));
        let mut lines = BufReader::new(process.0.stdout.take().unwrap()).lines();
        let port = lines.next().expect("dynalite is not on NODE_PATH").unwrap();
        let database = Self {
            _process: process,
            port: port.parse().unwrap(),
        };
        let key = |name, kind| json!({"AttributeName": name, "KeyType": kind});
        let text = |name| json!({"AttributeName": name, "AttributeType": "S"});
        let table = json!({
            "KeySchema": [key("namespace", "HASH"), key("key", "RANGE")],
            "AttributeDefinitions": [text("namespace"), text("key")],
            "BillingMode": "PAY_PER_REQUEST",
        });
        database.call("CreateTable", table);
        wait_until("the table", || {
            database.call("DescribeTable", json!({}))["Table"]["TableStatus"] == "ACTIVE"
        });
        database
    }

    pub(super) fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub(super) fn store(&self) -> DynamoDb {
        self.table(TABLE)
    }

    pub(super) fn table(&self, name: &str) -> DynamoDb {
        let store = DynamoDb::new(name).unwrap().endpoint(self.url());
        store.region("us-east-1").access_key("dummy", "hunter2")
    }

    /// Null if there is none.
    pub(super) fn row(&self, namespace: &str, key: &str) -> Value {
        let key = json!({"namespace": {"S": namespace}, "key": {"S": key}});
        self.call("GetItem", json!({"Key": key}))["Item"].take()
    }

    pub(super) fn put(&self, namespace: &str, key: &str, mut row: Value) {
        (row["namespace"], row["key"]) = (json!({"S": namespace}), json!({"S": key}));
        self.call("PutItem", json!({"Item": row}));
    }

    fn call(&self, operation: &str, mut body: Value) -> Value {
        body["TableName"] = json!(TABLE);
        let body = body.to_string();
        let mut socket = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        let request = format!(
            "POST / HTTP/1.0\r\nX-Amz-Target: DynamoDB_20120810.{operation}\r\n\
             Authorization: AWS4-HMAC-SHA256 Credential=a, Signature=b, SignedHeaders=c\r\n\
             X-Amz-Date: 20250101T000000Z\r\nContent-Type: application/x-amz-json-1.0\r\n\
             Content-Length: {}\r\n\r\n{body}",
            body.len()
        );
        socket.write_all(request.as_bytes()).unwrap();
        let response = read_to_string(socket).unwrap();
        assert!(response.starts_with("HTTP/1.1 200"), "{response}");
        serde_json::from_str(response.split_once("\r\n\r\n").unwrap().1).unwrap()
    }
}
