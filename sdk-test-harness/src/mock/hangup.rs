//! Ending a connection from outside it.

use tokio::sync::mpsc;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Hangup {
    Close,
    Reset,
}

/// Ends a connection from outside, wherever HTTP has got to.
#[derive(Clone, Debug)]
pub(crate) struct HangupSender(pub(crate) mpsc::Sender<Hangup>);

impl HangupSender {
    pub(crate) fn hang_up(&self, how: Hangup) {
        // Sending fails only if the connection has ended or is about to.
        let _ = self.0.try_send(how);
    }
}
