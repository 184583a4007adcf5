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
}

impl Balancer {
    pub(super) fn before(relay: &Relay) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let balancer = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            shared: Arc::default(),
        };
        balancer.send_to(Some(relay));
        let shared = Arc::clone(&balancer.shared);
        thread::spawn(move || {
            listener
                .incoming()
                .flatten()
                .for_each(|it| join(it, &shared))
        });
        balancer
    }

    /// Cuts every connection. With no relay, new ones are closed at once.
    pub(super) fn send_to(&self, relay: Option<&Relay>) {
        let mut shared = self.shared.lock();
        shared.target = relay.map(Relay::address);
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
