//! Flushing and closing.

use super::Client;
use crate::delivery::{DeliveryHandle, FlushError};
use crate::runtime::{block_on, within};

impl Client {
    /// Sends the events recorded so far, and waits for the service to take them.
    ///
    /// # Errors
    ///
    /// If they are not all delivered within the [close timeout](crate::ClientBuilder::close_timeout),
    /// in which case they are kept and retried, or if events were lost since the last flush.
    pub async fn flush(&self) -> Result<(), FlushError> {
        let control = &self.control;
        match &control.delivery {
            Some(delivery) => {
                delivery
                    .flush(control.board.now(), control.close_timeout)
                    .await
            }
            None => Ok(()),
        }
    }

    /// Like [`flush`](Self::flush), for code that is not async.
    pub fn flush_blocking(&self) -> Result<(), FlushError> {
        block_on(self.flush())
    }

    /// Stops the sources, delivers the last events and writes the cache file, all within the
    /// [close timeout](crate::ClientBuilder::close_timeout). It closes every clone of this handle.
    ///
    /// The flags held can still be read afterwards. Closing twice is fine.
    ///
    /// # Errors
    ///
    /// If events were lost since the last flush. The client is closed all the same.
    pub async fn close(&self) -> Result<(), FlushError> {
        let control = &self.control;
        control.shutdown.release();
        within(control.close_timeout, control.finished.released()).await;
        // The background work does this as it ends, unless the application's code has it stuck.
        control.board.turn_off(None);
        self.reader.close();
        control
            .delivery
            .as_ref()
            .map_or(Ok(()), DeliveryHandle::final_outcome)
    }

    /// Like [`close`](Self::close), for code that is not async.
    pub fn close_blocking(&self) -> Result<(), FlushError> {
        block_on(self.close())
    }
}
