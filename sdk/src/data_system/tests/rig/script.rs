//! Real sources that do only what a test tells them.

use std::panic::resume_unwind;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::{Notify, mpsc};

use super::{Call, Fault, Role, Step, TestSource};
use crate::sdk_key::SdkKey;
use crate::sources::{Attempt, ChangeSet, ItemKind, Report, Source, SourceError};

#[derive(Clone, Default)]
pub(crate) struct Script {
    state: Arc<Mutex<State>>,
    /// Told whenever an attempt begins or ends.
    pub(super) changed: Arc<Notify>,
}

#[derive(Default)]
struct State {
    open: Vec<Open>,
    has_overlapped: bool,
    attempts: u64,
    version: u64,
}

struct Open {
    call: Call,
    selector: Option<String>,
    key: SdkKey,
    /// `None` has the source panic.
    reports: mpsc::UnboundedSender<Option<Report>>,
}

impl Script {
    pub(super) fn scripted_source(&self, slot: usize, part: TestSource) -> impl Source {
        ScriptedSource {
            slot,
            part,
            script: self.clone(),
        }
    }

    pub(crate) fn call(&self) -> Option<Call> {
        let state = self.state.lock();
        assert!(!state.has_overlapped, "two sources ran at once");
        state.open.first().map(|open| open.call)
    }

    /// What the running attempt was given to resume from.
    pub(crate) fn selector(&self) -> Option<String> {
        self.state.lock().open[0].selector.clone()
    }

    pub(crate) fn key(&self) -> SdkKey {
        self.state.lock().open[0].key.clone()
    }

    /// That of the last data made. Flags `a` and `b` always have it, and it is the selector too.
    pub(crate) fn version(&self) -> u64 {
        self.state.lock().version
    }

    pub(crate) fn step(&self, step: Step) {
        match step {
            Step::Data => {
                let is_delta = self.selector().is_some();
                let mut data = self.next_data(if is_delta {
                    ChangeSet::partial()
                } else {
                    ChangeSet::full()
                });
                data.set_selector(self.version().to_string());
                self.report(Report::Data(data));
            }
            Step::UnnamedData => self.report(Report::Data(self.next_data(ChangeSet::full()))),
            Step::Confirm => self.report(Report::Current),
            Step::Progress => self.report(Report::Progress(4096)),
            Step::Drip => self.report(Report::Progress(1)),
            Step::NoTransfer => self.report(Report::NoTransfer),
            Step::Pause(pause) => self.report(Report::Pause(pause)),
            Step::Directive(ttl) => self.report(Report::Directive(ttl)),
            Step::Done => self.report(Report::Ended(Ok(()))),
            Step::Fail(Fault::Panic) => self.send(None),
            Step::Fail(fault) => self.report(Report::Ended(Err(fault.error()))),
        }
    }

    pub(crate) fn report(&self, report: Report) {
        self.send(Some(report));
    }

    pub(crate) fn next_data(&self, mut data: ChangeSet) -> ChangeSet {
        self.state.lock().version += 1;
        let flag =
            json!({"version": self.version(), "variations": [self.version()], "offVariation": 0});
        data.put(ItemKind::Flag, "a", &flag);
        data.put(ItemKind::Flag, "b", &flag);
        data
    }

    fn send(&self, report: Option<Report>) {
        let state = self.state.lock();
        let open = state.open.first().expect("no source is running");
        open.reports.send(report).unwrap();
    }
}

struct ScriptedSource {
    slot: usize,
    part: TestSource,
    script: Script,
}

impl ScriptedSource {
    fn enter(&self, attempt: &Attempt) -> (Exit<'_>, mpsc::UnboundedReceiver<Option<Report>>) {
        let (reports, receiver) = mpsc::unbounded_channel();
        let mut state = self.script.state.lock();
        state.attempts += 1;
        state.has_overlapped |= !state.open.is_empty();
        let call = Call {
            slot: self.slot,
            name: self.part.name,
            serial: state.attempts,
            response_timeout: attempt.response_timeout,
        };
        let (selector, key) = (attempt.selector().map(str::to_owned), attempt.key.clone());
        state.open.push(Open {
            call,
            selector,
            key,
            reports,
        });
        self.script.changed.notify_waiters();
        (Exit(&self.script, call), receiver)
    }
}

impl Source for ScriptedSource {
    fn name(&self) -> &str {
        self.part.name
    }

    fn poll_interval(&self) -> Option<Duration> {
        self.part.interval
    }

    fn may_be_silent(&self) -> bool {
        self.part.role != Role::Custom
    }

    async fn run(&self, attempt: &Attempt) -> Result<(), SourceError> {
        let (_exit, mut reports) = self.enter(attempt);
        loop {
            match reports.recv().await.flatten() {
                Some(Report::Ended(result)) => return result,
                Some(report) => attempt.report(report).await,
                // Unlike `panic!`, this prints nothing.
                None => resume_unwind(Box::new("on step")),
            }
        }
    }
}

/// Stands for the socket that an attempt holds until its future is dropped.
struct Exit<'a>(&'a Script, Call);

impl Drop for Exit<'_> {
    fn drop(&mut self) {
        self.0.state.lock().open.retain(|open| open.call != self.1);
        self.0.changed.notify_waiters();
    }
}
