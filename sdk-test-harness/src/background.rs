//! A thread and runtime of our own, which go on whatever the caller's runtime and clock are doing.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::runtime::{self, Handle};
use tokio::sync::oneshot;

/// Room for many clients that connect at the same moment.
const BACKLOG: u32 = 1024;

/// Runs tasks until it is dropped.
#[derive(Debug)]
pub(crate) struct Background {
    pub(crate) runtime: Handle,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Background {
    pub(crate) fn start() -> io::Result<Self> {
        let runtime = runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let handle = runtime.handle().clone();
        let (stop, stopped) = oneshot::channel();
        let thread = thread::Builder::new()
            .name("sdk-test-harness".into())
            .spawn(move || runtime.block_on(stopped).unwrap_or_default())?;
        Ok(Self {
            runtime: handle,
            running: Some((stop, thread)),
        })
    }

    /// Runs `serve` for each connection to `port` on loopback, where 0 picks a free one.
    pub(crate) fn listen<F>(
        &self,
        port: u16,
        serve: impl Fn(TcpStream) -> F + Send + 'static,
    ) -> io::Result<SocketAddr>
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let _context = self.runtime.enter();
        let socket = TcpSocket::new_v4()?;
        // Lets a restarted service have its port back at once. On Windows it would share the port.
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind((Ipv4Addr::LOCALHOST, port).into())?;
        let address = socket.local_addr()?;
        self.runtime.spawn(accept(socket.listen(BACKLOG)?, serve));
        Ok(address)
    }
}

async fn accept<F>(listener: TcpListener, serve: impl Fn(TcpStream) -> F)
where
    F: Future<Output = ()> + Send + 'static,
{
    loop {
        match listener.accept().await {
            Ok((socket, _)) => {
                // Small writes must leave at once, or a split stream would be joined up again.
                let _ = socket.set_nodelay(true);
                tokio::spawn(serve(socket));
            }
            // Out of descriptors, most likely: let some close.
            Err(_) => tokio::time::sleep(Duration::from_millis(10)).await,
        }
    }
}

impl Drop for Background {
    /// Returns once every socket is closed, so a port can be used again straight away.
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}
