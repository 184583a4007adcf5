//! The signals that the relay obeys. Each is heard from the call on, and not only once it is awaited.

use std::io;

use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
#[cfg(unix)]
use tokio::signal::unix::{SignalKind, signal};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stop {
    Terminate,
    /// Ctrl-C.
    Interrupt,
}

pub(super) struct Stops(BoxStream<'static, Stop>);

impl Stops {
    #[cfg(unix)]
    pub(super) fn listen() -> io::Result<Self> {
        let terminate = each(SignalKind::terminate())?.map(|()| Stop::Terminate);
        let interrupt = each(SignalKind::interrupt())?.map(|()| Stop::Interrupt);
        Ok(Self(stream::select(terminate, interrupt).boxed()))
    }

    #[cfg(windows)]
    pub(super) fn listen() -> io::Result<Self> {
        let mut signal = tokio::signal::windows::ctrl_c()?;
        let interrupt = stream::poll_fn(move |cx| signal.poll_recv(cx));
        Ok(Self(interrupt.map(|()| Stop::Interrupt).boxed()))
    }

    pub(super) async fn next(&mut self) -> Stop {
        self.0.next().await.unwrap_or(Stop::Interrupt)
    }
}

#[cfg(unix)]
pub(super) fn hangups() -> io::Result<BoxStream<'static, ()>> {
    each(SignalKind::hangup())
}

#[cfg(windows)]
pub(super) fn hangups() -> io::Result<BoxStream<'static, ()>> {
    Ok(stream::pending().boxed())
}

#[cfg(unix)]
fn each(kind: SignalKind) -> io::Result<BoxStream<'static, ()>> {
    let mut signal = signal(kind)?;
    Ok(stream::poll_fn(move |cx| signal.poll_recv(cx)).boxed())
}
