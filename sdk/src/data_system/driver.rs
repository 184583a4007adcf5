//! The one loop that carries reports to the schedule, and its decisions to the sources.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use super::health::{Health, News};
use super::running::Running;
use super::schedule::{AttemptId, Roster, Schedule, Success};
use super::{Ledger, Sources};
use crate::callback::Callback;
use crate::retry::Jitter;
use crate::runtime::{Latch, until};
use crate::sdk_key::SdkKey;
use crate::sources::{Attempt, ChangeSet, DynSource, PreparedSource, Report, SourceError};
use crate::status::{Board, Origin};

/// What the application can ask of a running data system.
#[derive(Debug)]
pub(crate) enum Command {
    RetryNow,
    /// The key is read when this is obeyed, so that of two changes at once the last one holds.
    ChangeKey(Arc<ArcSwap<SdkKey>>),
    /// Answered, when no round is under way, with whether a source succeeded in the last one.
    Refresh(oneshot::Sender<bool>),
}

pub(crate) struct Driver {
    schedule: Schedule,
    sources: Vec<Callback<dyn DynSource>>,
    running: Option<Running>,
    ledger: Ledger,
    health: Health,
    refreshes: Vec<oneshot::Sender<bool>>,
    round_has_succeeded: bool,
    on_environment: Box<dyn Fn(&str) + Send>,
}

impl Driver {
    pub(crate) fn new(
        sources: Sources,
        ledger: Ledger,
        board: Arc<Board>,
        jitter: Jitter,
        on_environment: impl Fn(&str) + Send + 'static,
    ) -> Self {
        let mut runners = Vec::new();
        let mut enlist = |PreparedSource { source, spec }| {
            runners.push(source);
            spec
        };
        let roster = Roster {
            initializers: sources.initializers.into_iter().map(&mut enlist).collect(),
            synchronizers: sources.synchronizers.into_iter().map(&mut enlist).collect(),
            fdv1_fallback: sources.fdv1_fallback.map(&mut enlist),
        };
        let has_cached_data = board.facts().origin == Some(Origin::Cache);
        let mut schedule = Schedule::new(roster, sources.timers, has_cached_data, jitter);
        let now = board.now();
        let mut health = Health::new(board);
        health.publish(&mut schedule, now);
        Self {
            schedule,
            sources: runners,
            running: None,
            ledger,
            health,
            refreshes: Vec::new(),
            round_has_succeeded: false,
            on_environment: Box::new(on_environment),
        }
    }

    /// Runs until `shutdown` is released, whatever the sources do.
    pub(crate) async fn run(
        mut self,
        shutdown: &Latch,
        mut commands: mpsc::UnboundedReceiver<Command>,
    ) {
        loop {
            // Every wake-up checks every deadline, so a chatty source cannot starve one.
            let deadline = self.settle(Instant::now());
            tokio::select! {
                biased;
                () = shutdown.released() => break,
                Some(command) = commands.recv() => self.obey(command),
                (attempt, report) = next_report(&mut self.running) => {
                    shutdown.unless_released(self.take(attempt, report)).await;
                }
                () = until(deadline) => {}
            }
        }
        if self.schedule.is_live() {
            // So that the cache file says how fresh its flags really were.
            let _ = self.ledger.confirm();
        }
    }

    /// Brings the schedule, the running attempt and the status up to `now`.
    fn settle(&mut self, now: Instant) -> Option<Instant> {
        self.schedule.advance(now);
        self.health.publish(&mut self.schedule, now);
        let wanted = self.schedule.running();
        if self.running.as_ref().map(|running| running.id) != wanted {
            self.running = None;
            self.health.transfer_dropped();
            self.running = wanted.map(|attempt| self.start(attempt));
        }
        if !self.schedule.is_in_round() {
            let has_succeeded = std::mem::take(&mut self.round_has_succeeded);
            for answer in self.refreshes.drain(..) {
                let _ = answer.send(has_succeeded);
            }
        }
        self.schedule.next_deadline(now)
    }

    fn start(&self, id: AttemptId) -> Running {
        Running::start(id, self.sources[id.slot].clone(), |reports| Attempt {
            reports,
            basis: self.ledger.basis(),
            key: self.ledger.key(),
            response_timeout: self.schedule.response_timeout(id),
            retrier: self.schedule.spec(id).retrier.clone(),
        })
    }

    fn obey(&mut self, command: Command) {
        let now = Instant::now();
        match command {
            Command::RetryNow => self.schedule.retry_now(now),
            Command::ChangeKey(key) => {
                self.ledger.change_key(SdkKey::clone(&key.load()));
                self.schedule.key_changed(now);
                self.round_has_succeeded = false;
                self.health.note(News::KeyChanged);
            }
            Command::Refresh(answer) => {
                self.schedule.refresh(now);
                self.refreshes.push(answer);
            }
        }
    }

    async fn take(&mut self, attempt: AttemptId, report: Report) {
        if let Err(error) = self.apply(attempt, report).await {
            self.ledger
                .note_failure(&error, self.schedule.spec(attempt).kind);
            self.schedule.ended(Instant::now(), Err(error));
        }
    }

    /// An error ends the attempt.
    async fn apply(&mut self, attempt: AttemptId, report: Report) -> Result<(), SourceError> {
        let now = Instant::now();
        match report {
            Report::Progress => {
                self.schedule.progressed(now, Duration::ZERO);
                self.health.transfer_progressed(now);
            }
            Report::NoTransfer => self.drop_transfer(),
            Report::Pause(pause) => self.schedule.paused(now, pause),
            Report::Patch { changes, version } if !self.ledger.is_newer(&changes, version) => {
                self.drop_transfer()
            }
            Report::Data(changes) | Report::Patch { changes, .. } => {
                self.commit(attempt, changes).await?
            }
            Report::Current => {
                self.ledger.confirm()?;
                self.succeeded(Success::Conclusive, News::Confirmed);
            }
            Report::Validator(validator) => self.ledger.set_validator(validator),
            Report::Environment(id) => {
                let key = self.ledger.key();
                if key.environment_id().as_deref() != Some(&id) {
                    key.set_environment_id(&id);
                    (self.on_environment)(&id);
                }
            }
            Report::Directive(ttl) => self.schedule.directed(now, ttl),
            Report::Ended(result) => {
                result?;
                self.schedule.ended(now, Ok(()));
            }
        }
        Ok(())
    }

    fn drop_transfer(&mut self) {
        self.schedule.transfer_dropped();
        self.health.transfer_dropped();
    }

    async fn commit(&mut self, attempt: AttemptId, changes: ChangeSet) -> Result<(), SourceError> {
        let success = match changes.selector {
            Some(_) => Success::Conclusive,
            None => Success::Provisional,
        };
        let spec = self.schedule.spec(attempt);
        let source = Arc::clone(&spec.name);
        self.ledger.commit(changes, spec.kind).await?;
        self.succeeded(
            success,
            News::Committed {
                source,
                undecodable: self.ledger.undecodable(),
            },
        );
        Ok(())
    }

    fn succeeded(&mut self, success: Success, news: News) {
        self.schedule.succeeded(Instant::now(), success);
        self.health.note(news);
        self.round_has_succeeded = true;
    }
}

async fn next_report(running: &mut Option<Running>) -> (AttemptId, Report) {
    match running {
        Some(running) => (running.id, running.next_report().await),
        None => pending().await,
    }
}
