//! The one loop. It carries what sources report to the dataset and the schedule, and the
//! schedule's decisions to the sources.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, Fuse, FutureExt};
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use super::schedule::{AttemptId, Input, Schedule, Success};
use super::{Activity, Incident, SourceList};
use crate::callback::Callback;
use crate::dataset::{Dataset, Freshness, Receipt, Supplier};
use crate::error::{SourceError, SourceErrorKind};
use crate::model::ChangeSet;
use crate::retry::Jitter;
use crate::runtime::{Latch, compute, until};
use crate::sdk_key::SdkKey;
use crate::sources::{Attempt, DynSource, Pace, Report};
use crate::{contain, logging};

/// What the application can ask of a running data system.
#[derive(Debug)]
pub(crate) enum Command {
    RetryNow,
    KeyChanged,
    /// Answered, when no round is under way, with whether a source succeeded in the last one.
    Refresh(oneshot::Sender<bool>),
}

/// Hears what the data system does, once the dataset has the result of it.
pub(crate) trait ActivitySink: Send + Sync {
    fn activity(&self, activity: Activity, incidents: Vec<Incident>);
    fn environment_id(&self, id: &str);
}

pub(crate) struct Driver {
    schedule: Schedule,
    sources: Vec<Callback<dyn DynSource>>,
    running: Option<Running>,
    dataset: Arc<Dataset>,
    /// The freshness that the dataset was last given.
    last_freshness: Option<Freshness<Instant>>,
    /// How fresh the running source says that its flags are. Only a relay says other than `Live`.
    relay_freshness: Freshness,
    /// When the running source last heard from the flag service, if it is a relay that says.
    relay_last_heard: Option<Freshness>,
    /// `relay_freshness` when the flags held were last confirmed. It outlives that attempt.
    relay_freshness_of_held: Freshness,
    /// Tells the dataset which updates came from one attempt. It changes at each start and stop.
    connection_id: u64,
    sink: Box<dyn ActivitySink>,
    refreshes: Vec<oneshot::Sender<bool>>,
    round_has_succeeded: bool,
}

impl Driver {
    pub(crate) fn new(
        source_list: SourceList,
        dataset: Arc<Dataset>,
        jitter: Jitter,
        sink: impl ActivitySink + 'static,
    ) -> Self {
        let schedule = Schedule::new(&source_list, jitter);
        sink.activity(schedule.activity(), Vec::new());
        let sources = source_list.sources.into_iter().map(|each| each.source);
        Self {
            schedule,
            sources: sources.collect(),
            running: None,
            dataset,
            last_freshness: None,
            relay_freshness: Freshness::Live,
            relay_last_heard: None,
            relay_freshness_of_held: Freshness::Live,
            connection_id: 0,
            sink: Box::new(sink),
            refreshes: Vec::new(),
            round_has_succeeded: false,
        }
    }

    /// Runs until `shutdown` is released, whatever the sources do.
    ///
    /// Each pass gives the [`Schedule`] one input, runs the one attempt that it then wants, and
    /// waits for a command, a report or the earliest deadline. A failed attempt is retried, or after
    /// a failure such as a 401 its source is parked. These deadlines move the client between sources.
    /// The times are the defaults, before jitter.
    ///
    /// - `PauseAfterPark`, 1 s after a park: the next available source starts.
    /// - `Unpark`, 5 min after a first park: the parked source is available again.
    /// - `FirstResult`, after 10 s with no flags, and `Fallback`, after 2 min of failures: the client
    ///   fails over to the next available source. `Fallback` has nothing to do with FDv1.
    /// - `Recovery`, after 5 min on a later source: the client goes back to an earlier, available one.
    /// - `Fdv1Ttl`, after 1 h or the service's time: the fallback to FDv1 that it directed ends.
    pub(crate) async fn run(
        mut self,
        shutdown: &Latch,
        mut commands: mpsc::UnboundedReceiver<Command>,
    ) {
        let mut input = match self.dataset.admits_last_resort() {
            true => Input::Tick,
            false => Input::LastResortsOutranked,
        };
        loop {
            self.schedule.handle(Instant::now(), input);
            self.carry_out();
            input = tokio::select! {
                biased;
                () = shutdown.released() => break,
                Some(command) = commands.recv() => self.handle_command(command),
                (attempt, key, report) = next_report(&mut self.running) => {
                    let taken = shutdown.unless_released(self.take(attempt, key, report));
                    taken.await.unwrap_or(Input::Tick)
                }
                () = until(self.schedule.next_deadline()) => Input::Tick,
            };
        }
        // The last freshness is published, so that the cache file has the flags' true age.
        self.schedule.handle(Instant::now(), Input::Closed);
        self.publish_freshness();
    }

    /// Makes the running attempt, the dataset and the status agree with the schedule.
    fn carry_out(&mut self) {
        self.publish_freshness();
        let incidents = self.schedule.take_incidents();
        self.sink.activity(self.schedule.activity(), incidents);
        let wanted = self.schedule.running();
        if self.running.as_ref().map(|running| running.id) != wanted {
            self.running = None;
            (self.relay_freshness, self.relay_last_heard) = (Freshness::Live, None);
            self.connection_id += 1;
            self.running = wanted.map(|attempt| self.start(attempt));
        }
        if !self.schedule.is_in_round() {
            let has_succeeded = std::mem::take(&mut self.round_has_succeeded);
            for answer in self.refreshes.drain(..) {
                let _ = answer.send(has_succeeded);
            }
        }
    }

    fn publish_freshness(&mut self) {
        let latest = self.schedule.freshness();
        if let Some(freshness) = latest.filter(|_| latest != self.last_freshness) {
            self.last_freshness = latest;
            let overall = self.overall(freshness, self.relay_freshness_of_held);
            self.dataset.set_freshness(overall);
        }
    }

    /// The schedule's freshness with a date on it, or the relay's if that is the older.
    fn overall(&self, freshness: Freshness<Instant>, relay: Freshness) -> Freshness {
        let now = self.dataset.clock().moment();
        match freshness {
            Freshness::Live => relay,
            Freshness::Aging { at, age } => {
                let at = now.back_to(at);
                Freshness::Aging { at, age }.or_older(relay, now)
            }
        }
    }

    fn receipt(&self, freshness: Freshness<Instant>) -> Receipt {
        let running = self.running.as_ref();
        Receipt {
            connection: self.connection_id,
            poll_interval: match running.map(|running| self.schedule.spec(running.id).pace) {
                Some(Pace::Poll { interval }) => interval,
                _ => Duration::ZERO,
            },
            freshness: self.overall(freshness, self.relay_freshness),
            heard: self.relay_last_heard,
        }
    }

    fn start(&self, id: AttemptId) -> Running {
        let (spec, key) = (self.schedule.spec(id), self.dataset.key());
        Running::start(id, self.sources[id.slot].clone(), |reports| Attempt {
            reports,
            basis: self.dataset.basis_for(&spec.supplier, &key),
            key,
            response_timeout: self.schedule.response_timeout(id),
            retrier: spec.retrier.clone(),
        })
    }

    fn handle_command(&mut self, command: Command) -> Input {
        match command {
            Command::RetryNow => Input::RetryNow,
            Command::KeyChanged => {
                self.round_has_succeeded = false;
                Input::KeyChanged
            }
            Command::Refresh(answer) => {
                self.refreshes.push(answer);
                Input::Refresh
            }
        }
    }

    async fn take(&mut self, attempt: AttemptId, key: SdkKey, report: Report) -> Input {
        let from = self.schedule.spec(attempt).supplier.clone();
        let result = self.apply(report, &from, &key).await;
        result.unwrap_or_else(|error| {
            if error.kind() == SourceErrorKind::InvalidData {
                self.dataset.note_invalid_transfer(&from, &key);
            }
            Input::Ended(Err(error))
        })
    }

    /// An error ends the attempt.
    async fn apply(
        &mut self,
        report: Report,
        from: &Supplier,
        key: &SdkKey,
    ) -> Result<Input, SourceError> {
        Ok(match report {
            Report::Progress(bytes) => Input::Received(bytes),
            Report::NoTransfer => Input::NoTransfer,
            Report::Pause(pause) => Input::Paused(pause),
            Report::Directive(ttl) => Input::Directed(ttl),
            Report::Ended(result) => result.map(|()| Input::Ended(Ok(())))?,
            Report::Patch { changes, version }
                if !self.dataset.is_patch_newer(&changes, version) =>
            {
                Input::NoTransfer
            }
            Report::Data(changes) | Report::Patch { changes, .. } => {
                self.commit(changes, from, key).await?
            }
            Report::Current => {
                let freshness = self.schedule.freshness_of_success(Instant::now());
                self.dataset.confirm(from, key, self.receipt(freshness))?;
                self.succeeded(from, freshness, Success::Conclusive)
            }
            Report::Heartbeat(declared) => {
                if let Some(ages) = declared {
                    let now = self.dataset.clock().moment();
                    self.relay_freshness = Freshness::relayed(ages.stale, now);
                    let age = ages.heard.unwrap_or(ages.stale);
                    self.relay_last_heard = Some(Freshness::Aging { at: now, age });
                }
                // A heartbeat confirms the flags held only if its own stream delivered them.
                if self.last_freshness == Some(Freshness::Live) {
                    let receipt = self.receipt(Freshness::Live);
                    self.dataset.confirm(from, key, receipt)?;
                    self.relay_freshness_of_held = self.relay_freshness;
                }
                Input::Tick
            }
            Report::Validator(validator) => {
                self.dataset.set_validator(validator);
                Input::Tick
            }
            Report::Environment(id) => {
                key.set_environment_id(&id);
                key.check_environment()?;
                self.sink.environment_id(&id);
                Input::Tick
            }
        })
    }

    async fn commit(
        &mut self,
        changes: ChangeSet,
        from: &Supplier,
        key: &SdkKey,
    ) -> Result<Input, SourceError> {
        let success = match changes.selector {
            Some(_) => Success::Conclusive,
            None => Success::Provisional,
        };
        let freshness = self.schedule.freshness_of_success(Instant::now());
        let (dataset, supplier, key) = (Arc::clone(&self.dataset), from.clone(), key.clone());
        let bytes = dataset.work_for(&changes);
        let draft = compute(bytes, move || dataset.draft(changes, &supplier, &key)).await?;
        if !self.dataset.commit(draft, from, self.receipt(freshness)) {
            return Ok(Input::LastResortsOutranked);
        }
        Ok(self.succeeded(from, freshness, success))
    }

    fn succeeded(
        &mut self,
        from: &Supplier,
        freshness: Freshness<Instant>,
        success: Success,
    ) -> Input {
        if from.is_last_resort() {
            return Input::Succeeded(success);
        }
        self.relay_freshness_of_held = self.relay_freshness;
        if !self.relay_freshness.is_unknown() {
            (self.last_freshness, self.round_has_succeeded) = (Some(freshness), true);
            return Input::Succeeded(success);
        }
        // The relay has only a last-resort file. The client becomes ready with those flags, and then
        // fails the attempt, so that it goes on to try other sources.
        if !self.schedule.activity().is_ready {
            self.schedule
                .handle(Instant::now(), Input::Succeeded(success));
        }
        let cause = "the relay has only the flags of a last-resort file";
        Input::Ended(Err(SourceError::new(SourceErrorKind::Unknown, cause)))
    }
}

async fn next_report(running: &mut Option<Running>) -> (AttemptId, SdkKey, Report) {
    let Some(running) = running else {
        return pending().await;
    };
    let report = running.next_report().await;
    (running.id, running.key.clone(), report)
}

/// An attempt under way. Its future is polled here and not spawned, so dropping this stops the
/// source at once, and two sources can never overlap.
pub(super) struct Running {
    id: AttemptId,
    /// The SDK key that the attempt uses. The application may have changed it since.
    pub(super) key: SdkKey,
    future: Fuse<BoxFuture<'static, ()>>,
    reports: mpsc::Receiver<Report>,
}

impl Running {
    pub(super) fn start(
        id: AttemptId,
        source: Callback<dyn DynSource>,
        attempt: impl FnOnce(mpsc::Sender<Report>) -> Attempt,
    ) -> Self {
        // With room for one report, a source cannot run ahead of the dataset.
        let (sender, reports) = mpsc::channel(1);
        let attempt = attempt(sender);
        let key = attempt.key.clone();
        let future = async move {
            let result = contain::future(async { source.run_boxed(&attempt).await }).await;
            let result = result.unwrap_or_else(|panic| Err(SourceError::terminal(panic)));
            attempt.report(Report::Ended(result)).await;
        };
        Self {
            id,
            key,
            future: future.boxed().fuse(),
            reports,
        }
    }

    /// Cancelling this loses nothing: the attempt goes on from where it was at the next call.
    async fn next_report(&mut self) -> Report {
        loop {
            tokio::select! {
                biased;
                report = self.reports.recv() => match report {
                    Some(report) => return report,
                    None => pending().await,
                },
                () = &mut self.future => {}
            }
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // Dropping a custom source's future runs the application's code.
        if let Err(cause) = contain::call(|| self.future = Fuse::terminated()) {
            logging::error!(?cause, "a source failed while it was being stopped");
        }
    }
}
