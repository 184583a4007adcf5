//! Everything that a client does in the background, as one task.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::sleep;

use super::Control;
use crate::data_system::{Command, Driver};
use crate::delivery::Pipeline;
use crate::persistence::CacheFile;
use crate::read::Reader;
use crate::runtime::{Latch, blocking};
use crate::status::Board;
use crate::store::Retired;

pub(super) struct Background {
    pub(super) driver: Driver,
    pub(super) commands: UnboundedReceiver<Command>,
    pub(super) events: Option<Pipeline>,
    pub(super) cache: Option<CacheFile>,
    pub(super) retired: UnboundedReceiver<Retired>,
    pub(super) board: Arc<Board>,
}

impl Background {
    pub(super) async fn run(self, shutdown: Latch, close_timeout: Duration) {
        let Self {
            driver,
            commands,
            events,
            cache,
            retired,
            board,
        } = self;
        // A little less than `close` waits, so that it finds the work ended and the losses counted.
        let grace = close_timeout * 19 / 20;
        let sources_stopped = Latch::default();
        let sources = async {
            driver.run(&shutdown, commands).await;
            sources_stopped.release();
        };
        let cache = cache.map(|cache| cache.run(&board, &sources_stopped));
        let events = events.map(
            |Pipeline {
                 courier,
                 diagnostics,
                 ..
             }| async {
                let diagnostics =
                    OptionFuture::from(diagnostics.map(|diagnostics| diagnostics.run()));
                tokio::join!(
                    courier.run(&shutdown, grace),
                    shutdown.unless_released(diagnostics)
                );
            },
        );
        let out_of_time = async {
            shutdown.released().await;
            sleep(grace).await;
        };
        tokio::select! {
            _ = async { tokio::join!(sources, OptionFuture::from(cache), OptionFuture::from(events)) } => {}
            () = out_of_time => tracing::warn!("closing took too long, and was cut short"),
            () = free(retired) => {}
        }
    }
}

/// Frees replaced flags, which the last request to read them would otherwise have to. Never ends.
async fn free(mut retired: UnboundedReceiver<Retired>) {
    let mut batch = Vec::new();
    while retired.recv_many(&mut batch, usize::MAX).await > 0 {
        let old = std::mem::take(&mut batch);
        blocking(move || drop(old)).await;
    }
    pending().await
}

/// Tells everyone that the background work is over, when it is dropped, however that came about.
pub(super) struct Epilogue {
    board: Arc<Board>,
    reader: Reader,
    shutdown: Latch,
    finished: Latch,
}

impl Epilogue {
    pub(super) fn new(control: &Control, reader: Reader) -> Self {
        Self {
            board: Arc::clone(&control.board),
            reader,
            shutdown: control.shutdown.clone(),
            finished: control.finished.clone(),
        }
    }
}

impl Drop for Epilogue {
    fn drop(&mut self) {
        let cause = match (self.shutdown.is_released(), std::thread::panicking()) {
            (true, _) => None,
            (false, true) => Some("updates have stopped: the background task panicked"),
            (false, false) => Some("updates have stopped: the runtime that ran them has shut down"),
        };
        cause.inspect(|cause| tracing::error!("{cause}"));
        self.board.turn_off(cause);
        self.reader.close();
        self.finished.release();
    }
}
