//! One address that stays, in front of relays that come and go.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;

use super::Relay;

pub(super) struct Balancer {
    pub(super) url: String,
    shared: Arc<Mutex<Shared>>,
}

#[derive(Default)]
struct Shared {
    target: Option<SocketAddr>,
    sockets: Vec<TcpStream>,
    /// All that the relays have sent.
    answers: Vec<u8>,
    /// All that the callers have sent.
    requests: Vec<u8>,
    is_dropped: bool,
}

impl Balancer {
    pub(super) fn before(relay: &Relay) -> Self {
        Self::before_address(relay.address())
    }

    pub(super) fn before_address(target: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let balancer = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            shared: Arc::default(),
        };
        balancer.send_to_address(Some(target));
        let shared = Arc::clone(&balancer.shared);
        thread::spawn(move || {
            listener
                .incoming()
                .flatten()
                .take_while(|_| !shared.lock().is_dropped)
                .for_each(|it| join(it, &shared))
        });
        balancer
    }

    /// Cuts every connection. With no relay, new ones are closed at once.
    pub(super) fn send_to(&self, relay: Option<&Relay>) {
        self.send_to_address(relay.map(Relay::address));
    }

    pub(super) fn send_to_address(&self, target: Option<SocketAddr>) {
        let mut shared = self.shared.lock();
        shared.target = target;
        for socket in shared.sockets.drain(..) {
            let _ = socket.shutdown(Shutdown::Both);
        }
    }

    /// How often the relays have sent this text.
    pub(super) fn count(&self, text: &str) -> usize {
        String::from_utf8_lossy(&self.shared.lock().answers)
            .matches(text)
            .count()
    }

    /// Whether a caller has sent this text.
    pub(super) fn was_asked(&self, text: &str) -> bool {
        String::from_utf8_lossy(&self.shared.lock().requests).contains(text)
    }
}

impl Drop for Balancer {
    fn drop(&mut self) {
        self.send_to(None);
        self.shared.lock().is_dropped = true;
        // This wakes the listener's thread, which then ends.
        let _ = TcpStream::connect(self.url.trim_start_matches("http://"));
    }
}

fn join(caller: TcpStream, shared: &Arc<Mutex<Shared>>) {
    let mut locked = shared.lock();
    let Some(Ok(relay)) = locked.target.map(TcpStream::connect) else {
        return;
    };
    for (from, to, is_answer) in [(&caller, &relay, false), (&relay, &caller, true)] {
        let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
        let shared = Arc::clone(shared);
        thread::spawn(move || {
            let mut piece = [0; 16 << 10];
            while let Ok(size @ 1..) = from.read(&mut piece) {
                if is_answer {
                    shared.lock().answers.extend(&piece[..size]);
                } else {
                    shared.lock().requests.extend(&piece[..size]);
                }
                if to.write_all(&piece[..size]).is_err() {
                    break;
                }
            }
            let _ = to.shutdown(Shutdown::Both);
        });
    }
    locked.sockets.extend([caller, relay]);
}
