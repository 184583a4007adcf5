//! A service on a bare socket that has its answers ready, so that a load times only the client.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use sdk_test_harness::mock::MockService;

/// The mock has said all that it will once it has been silent for this long.
const SILENCE: Duration = Duration::from_millis(300);

/// It records the mock's first answer to each request, and sends those bytes from then on.
pub struct Replay {
    pub url: String,
    requests: Receiver<Instant>,
}

impl Replay {
    pub fn of(mock: MockService) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let url = format!("http://{}", listener.local_addr()?);
        let (times, requests) = mpsc::channel();
        thread::spawn(move || {
            let mut answers = HashMap::new();
            for socket in listener.incoming().flatten() {
                // A client that got no answer reports that itself.
                let _ = serve(&socket, &mock, &mut answers, &times);
            }
        });
        Ok(Self { url, requests })
    }

    /// When the first request came, of those since the last call.
    pub fn first_request(&self) -> Result<Instant> {
        self.requests.try_iter().min().context("no request")
    }
}

/// Answers one request, and waits until the client has gone.
fn serve(
    mut socket: &TcpStream,
    mock: &MockService,
    answers: &mut HashMap<String, Vec<u8>>,
    times: &Sender<Instant>,
) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let (mut reader, mut head) = (BufReader::new(socket), String::new());
    while reader.read_line(&mut head)? > "\r\n".len() {}
    let _ = times.send(Instant::now());
    let is_decisive = |line: &&str| line.starts_with("GET") || line.starts_with("accept-encoding");
    let request = String::from_iter(head.lines().filter(is_decisive));
    if !answers.contains_key(&request) {
        answers.insert(request.clone(), record(mock, &head)?);
    }
    socket.write_all(&answers[&request])?;
    io::copy(&mut reader, &mut io::sink()).map(drop)
}

fn record(mock: &MockService, head: &str) -> io::Result<Vec<u8>> {
    let mut socket = TcpStream::connect(mock.url().trim_start_matches("http://"))?;
    socket.write_all(head.as_bytes())?;
    socket.peek(&mut [0])?;
    socket.set_read_timeout(Some(SILENCE))?;
    let mut answer = Vec::new();
    match socket.read_to_end(&mut answer) {
        Err(error) if error.kind() != io::ErrorKind::WouldBlock => Err(error),
        _ => Ok(answer),
    }
}
