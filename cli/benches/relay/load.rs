//! Callers on bare sockets, which do as little as they can.

use std::cell::RefCell;
use std::io::ErrorKind;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio::time::{Instant, sleep_until};
use tokio_rustls::TlsConnector;

pub(crate) const KEY: &str = "sdk-3f9c1e7a-52d4-4b0e-9a63-7c18e5f2d901";
/// Enough of a transfer's end to hold its last event.
const TAIL: usize = 200;

thread_local! {
    static BUFFER: RefCell<Vec<u8>> = RefCell::new(vec![0; 256 << 10]);
}

pub(crate) fn request(method: &str, path: &str, body: &str) -> Vec<u8> {
    request_with(KEY, &format!("{method} {path}"), "", body.as_bytes())
}

/// Each of the `headers` ends its line.
pub(crate) fn request_with(key: &str, target: &str, headers: &str, body: &[u8]) -> Vec<u8> {
    let head = format!("{target} HTTP/1.1\r\nHost: relay\r\nAuthorization: {key}\r\n{headers}");
    let head = format!("{head}Content-Length: {}\r\n\r\n", body.len());
    [head.as_bytes(), body].concat()
}

pub(crate) struct Caller(TcpStream);

impl Caller {
    pub(crate) async fn connect(address: SocketAddr) -> Self {
        let socket = TcpStream::connect(address).await.unwrap();
        socket.set_nodelay(true).unwrap();
        // Or tens of thousands of closed ones would keep their ports.
        socket.set_zero_linger().unwrap();
        Self(socket)
    }

    pub(crate) async fn open_stream(address: SocketAddr) -> Self {
        let mut caller = Self::connect(address).await;
        caller.send(&request("GET", "/sdk/stream", "")).await;
        caller
    }

    /// The system takes about `buffer` bytes for it that it has not read.
    pub(crate) async fn connect_narrowly(address: SocketAddr, buffer: u32) -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        // With loopback's own segments, the system would take megabytes before anything stalled.
        #[cfg(target_os = "linux")]
        socket2::SockRef::from(&socket).set_tcp_mss(1400).unwrap();
        socket.set_recv_buffer_size(buffer).unwrap();
        socket.set_nodelay(true).unwrap();
        Self(socket.connect(address).await.unwrap())
    }

    /// Waits for the start of the flags, and leaves them unread.
    pub(crate) async fn open_stalled_stream(
        address: SocketAddr,
        tls: Option<&TlsConnector>,
    ) -> Self {
        let mut caller = Self::connect_narrowly(address, 4096).await;
        let request = request("GET", "/sdk/stream", "");
        let Some(tls) = tls else {
            caller.send(&request).await;
            caller.peek().await;
            return caller;
        };
        let mut socket = tls.connect(address.ip().into(), caller.0).await.unwrap();
        socket.write_all(&request).await.unwrap();
        socket.read_u8().await.unwrap();
        Self(socket.into_inner().0)
    }

    /// The start of what has arrived, which stays unread.
    pub(crate) async fn peek(&self) -> [u8; 12] {
        let mut start = [0; 12];
        self.0.peek(&mut start).await.unwrap();
        start
    }

    pub(crate) async fn is_ready(&mut self) -> bool {
        self.send(&request("GET", "/ready", "")).await;
        self.peek().await.ends_with(b"200")
    }

    /// Whether `end` arrives before the connection is closed, at 1 MB a second.
    pub(crate) async fn read_slowly(mut self, request: Vec<u8>, end: &[u8]) -> bool {
        self.send(&request).await;
        let (mut due, mut tail, mut piece) = (None, Vec::new(), vec![0; 32 << 10]);
        while let Ok(size @ 1..) = self.0.read(&mut piece).await {
            tail.drain(..tail.len().saturating_sub(end.len()));
            tail.extend(&piece[..size]);
            if find(&tail, end).is_some() {
                return true;
            }
            let due = due.get_or_insert_with(Instant::now);
            *due += Duration::from_micros(size as u64);
            sleep_until(*due).await;
        }
        false
    }

    pub(crate) async fn send(&mut self, request: &[u8]) {
        self.0.write_all(request).await.unwrap();
    }

    /// Reads to the end of the chunk that ends an FDv2 transfer.
    pub(crate) async fn read_transfer(&self, keep: impl FnMut(&[u8])) {
        self.read_events(b"payload-transferred", keep).await;
    }

    /// Reads to the end of a chunk whose last event has `mark` near its end.
    pub(crate) async fn read_events(&self, mark: &[u8], mut keep: impl FnMut(&[u8])) {
        let mut tail = Vec::new();
        self.read_until(|piece| {
            keep(piece);
            tail.extend(&piece[piece.len().saturating_sub(TAIL)..]);
            tail.drain(..tail.len().saturating_sub(TAIL));
            tail.ends_with(b"\n\n\r\n") && find(&tail, mark).is_some()
        })
        .await;
    }

    /// Takes what has arrived, and says whether that was more than heartbeats.
    pub(crate) fn has_events(&self) -> bool {
        BUFFER.with_borrow_mut(|buffer| {
            let size = self.0.try_read(buffer).unwrap_or(0);
            find(&buffer[..size], b"event").is_some()
        })
    }

    /// Reads an answer that has a length, and checks that it is a success.
    pub(crate) async fn read_answer(&self, mut keep: impl FnMut(&[u8])) {
        let mut unread = None;
        self.read_until(|mut piece| {
            let unread = unread.get_or_insert_with(|| {
                let head;
                (head, piece) = piece.split_at(find(piece, b"\r\n\r\n").unwrap() + 4);
                let head = str::from_utf8(head).unwrap();
                assert!(head.starts_with("HTTP/1.1 20"), "{head}");
                let length = head
                    .lines()
                    .find_map(|it| it.strip_prefix("content-length: "));
                length.unwrap().parse::<usize>().unwrap()
            });
            keep(piece);
            *unread -= piece.len();
            *unread == 0
        })
        .await;
    }

    async fn read_until(&self, mut is_last: impl FnMut(&[u8]) -> bool) {
        loop {
            self.0.readable().await.unwrap();
            let is_done = BUFFER.with_borrow_mut(|buffer| match self.0.try_read(buffer) {
                Ok(0) => panic!("the server closed the connection"),
                Ok(size) => is_last(&buffer[..size]),
                Err(why) if why.kind() == ErrorKind::WouldBlock => false,
                Err(why) => panic!("{why}"),
            });
            if is_done {
                return;
            }
        }
    }
}

pub(crate) fn find(bytes: &[u8], part: &[u8]) -> Option<usize> {
    bytes.windows(part.len()).position(|window| window == part)
}
