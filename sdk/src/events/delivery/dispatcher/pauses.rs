//! The waits that failures have led to.

use tokio::time::Instant;

#[derive(Debug, Default)]
pub(super) struct Pauses {
    /// Nothing is sent before this, whatever happens.
    server: Option<Instant>,
    /// Nothing is sent before this.
    all: Option<Instant>,
    /// Nothing is sent again before this. New batches go.
    retries: Option<Instant>,
    /// Whether `all` is a park.
    is_park: bool,
}

impl Pauses {
    pub(super) fn obey_server(&mut self, end: Instant) {
        self.server = self.server.max(Some(end));
    }

    pub(super) fn hold_all(&mut self, end: Instant, is_park: bool) {
        (self.all, self.is_park) = (Some(end), is_park);
    }

    /// A wait that is under way stays as it is. New batches that fail would otherwise put the
    /// retries off for ever.
    pub(super) fn hold_retries(&mut self, now: Instant, end: Instant) {
        self.retries = self.retries.filter(|held| *held > now).or(Some(end));
    }

    pub(super) fn release_retries(&mut self) {
        self.retries = None;
    }

    /// Ends every wait but the server's.
    pub(super) fn end_own(&mut self) {
        *self = Self {
            server: self.server,
            ..Self::default()
        };
    }

    /// When new batches may go, unless they may now.
    pub(super) fn for_new(&self, now: Instant) -> Option<Instant> {
        self.server.max(self.all).filter(|end| *end > now)
    }

    /// When kept batches may go, unless they may now.
    pub(super) fn for_retries(&self, now: Instant) -> Option<Instant> {
        self.ends().max().filter(|end| *end > now)
    }

    pub(super) fn is_parked(&self, now: Instant) -> bool {
        self.is_park && self.all > Some(now)
    }

    pub(super) fn ends(&self) -> impl Iterator<Item = Instant> {
        [self.server, self.all, self.retries].into_iter().flatten()
    }
}
