//! A blocking HTTP client that hides nothing: chunk boundaries, cuts and resets all show.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use sdk_test_harness::mock::MockService;
use serde_json::Value;

pub(crate) type Headers<'a> = &'a [(&'a str, &'a str)];

pub(crate) struct Response<S = TcpStream> {
    pub(crate) status: u16,
    headers: HashMap<String, String>,
    pub(crate) reader: BufReader<S>,
    unread: String,
}

pub(crate) fn connect(address: SocketAddr) -> TcpStream {
    let socket = TcpStream::connect(address).unwrap();
    socket
        .set_read_timeout(Some(Duration::from_secs(30)))
        .unwrap();
    socket
}

/// `line` is a method and a target.
pub(crate) fn write_request(
    socket: &mut impl Write,
    line: &str,
    headers: Headers,
    body: &[u8],
) -> io::Result<()> {
    let headers: String = headers
        .iter()
        .map(|(name, value)| format!("{name}: {value}\r\n"))
        .collect();
    let head = format!(
        "{line} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n{headers}\r\n",
        body.len()
    );
    socket.write_all(&[head.as_bytes(), body].concat())
}

pub(crate) fn send<S: Read + Write>(
    mut socket: S,
    line: &str,
    headers: Headers,
    body: &[u8],
) -> io::Result<Response<S>> {
    write_request(&mut socket, line, headers, body)?;
    let mut reader = BufReader::new(socket);
    let status = read_line(&mut reader)?
        .split(' ')
        .nth(1)
        .unwrap()
        .parse()
        .unwrap();
    let mut headers = HashMap::new();
    while let Some((name, value)) = read_line(&mut reader)?.split_once(": ") {
        headers.insert(name.to_lowercase(), value.to_owned());
    }
    Ok(Response {
        status,
        headers,
        reader,
        unread: String::new(),
    })
}

pub(crate) fn get(mock: &MockService, target: &str) -> Response {
    get_with(mock, target, &[])
}

pub(crate) fn get_with(mock: &MockService, target: &str, headers: Headers) -> Response {
    send(
        connect(mock.address()),
        &format!("GET {target}"),
        headers,
        b"",
    )
    .unwrap()
}

pub(crate) fn with_query(path: &str, name: &str, value: &str) -> String {
    let mut query = form_urlencoded::Serializer::new(String::new());
    let separator = if path.contains('?') { '&' } else { '?' };
    format!(
        "{path}{separator}{}",
        query.append_pair(name, value).finish()
    )
}

/// Whether the socket stays open and silent for a while.
pub(crate) fn is_quiet(socket: &TcpStream) -> bool {
    socket
        .set_read_timeout(Some(Duration::from_millis(150)))
        .unwrap();
    let peeked = socket.peek(&mut [0]);
    socket
        .set_read_timeout(Some(Duration::from_secs(30)))
        .unwrap();
    peeked.is_err_and(|error| matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut))
}

fn read_line(reader: &mut impl BufRead) -> io::Result<String> {
    let mut line = String::new();
    match reader.read_line(&mut line)? {
        0 => Err(ErrorKind::UnexpectedEof.into()),
        _ => Ok(line.trim_end().to_owned()),
    }
}

impl<S: Read> Response<S> {
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }

    /// The next chunk of a chunked body; empty at its clean end.
    pub(crate) fn chunk(&mut self) -> io::Result<Vec<u8>> {
        let size = usize::from_str_radix(&read_line(&mut self.reader)?, 16).unwrap();
        let mut chunk = vec![0; size];
        self.reader.read_exact(&mut chunk)?;
        read_line(&mut self.reader)?;
        Ok(chunk)
    }

    /// The first `length` bytes or more of a chunked body.
    pub(crate) fn at_least(&mut self, length: usize) -> Vec<u8> {
        let mut body = Vec::new();
        while body.len() < length {
            let chunk = self.chunk().unwrap();
            assert!(!chunk.is_empty(), "the body ended");
            body.extend(chunk);
        }
        body
    }

    /// A body with a `Content-Length`.
    pub(crate) fn body(&mut self) -> io::Result<Vec<u8>> {
        let mut body = vec![0; self.header("content-length").unwrap().parse().unwrap()];
        self.reader.read_exact(&mut body).map(|()| body)
    }

    pub(crate) fn json(&mut self) -> Value {
        serde_json::from_slice(&self.body().unwrap()).unwrap()
    }

    /// The name and data of the next server-sent event.
    pub(crate) fn event(&mut self) -> (String, Value) {
        while !self.unread.contains("\n\n") {
            let more = self.at_least(1);
            self.unread.push_str(str::from_utf8(&more).unwrap());
        }
        let text: String = self
            .unread
            .drain(..self.unread.find("\n\n").unwrap() + 2)
            .collect();
        let (name, data) = text
            .strip_prefix("event: ")
            .unwrap()
            .split_once("\ndata: ")
            .unwrap();
        assert_eq!(data.trim_end().lines().count(), 1);
        (name.to_owned(), serde_json::from_str(data).unwrap())
    }

    /// The next `count` events of a stream, in outline.
    pub(crate) fn streamed(&mut self, count: usize) -> Vec<String> {
        (0..count)
            .map(|_| self.event())
            .map(|(name, data)| outline(&name, &data))
            .collect()
    }

    /// The events of an FDv2 poll, in outline.
    pub(crate) fn polled(&mut self) -> Vec<String> {
        let body = self.json();
        let events = body["events"].as_array().unwrap();
        events
            .iter()
            .map(|event| outline(event["event"].as_str().unwrap(), &event["data"]))
            .collect()
    }
}

impl Response {
    pub(crate) fn is_quiet(&self) -> bool {
        self.unread.is_empty() && self.reader.buffer().is_empty() && is_quiet(self.reader.get_ref())
    }
}

fn outline(name: &str, data: &Value) -> String {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    match name {
        "server-intent" => text(&data["payloads"][0]["intentCode"]),
        "put-object" | "delete-object" => {
            format!(
                "{name} {} {} v{}",
                text(&data["kind"]),
                text(&data["key"]),
                data["version"]
            )
        }
        "patch" => format!("patch {} v{}", text(&data["path"]), data["data"]["version"]),
        "delete" => format!("delete {} v{}", text(&data["path"]), data["version"]),
        _ => name.to_owned(),
    }
}
