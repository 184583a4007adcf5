//! Contract tests for any SDK that has a test service.
//!
//! A test service wraps an SDK in the HTTP protocol of LaunchDarkly's `sdk-test-harness` v3. The
//! runner asks it for clients that point at [mocks](crate::mock), and checks what they do. The
//! service must be on this machine, since the mocks listen on loopback. Scenarios that shorten
//! timers or read the status need the capability `flagkeel-extensions`.
//!
//! ```no_run
//! use sdk_test_harness::runner::Runner;
//!
//! let report = Runner::new("http://127.0.0.1:8000").filter("delivery/").run()?;
//! assert!(report.is_success(), "{report}");
//! # Ok::<(), sdk_test_harness::runner::RunError>(())
//! ```
//!
//! A vector file has one JSON object a line:
//! `{name, data: {flags, segments}, cases: [{name, flagKey, context, valueType, default, expect}]}`,
//! where `expect` is `{value, variationIndex, reason}`.

mod check;
mod client;
mod config;
mod report;
mod scenarios;
mod service;
mod vectors;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::mpsc;
use std::{fmt, thread};

use parking_lot::Mutex;

pub use config::{PROXY_PASSWORD, SDK_KEY};
pub use report::{Outcome, Progress, Report, Verdict};
use scenarios::Scenario;
use service::Service;
use vectors::Vector;

/// One run of the contract tests.
#[derive(Clone, Debug)]
#[must_use]
pub struct Runner {
    url: String,
    vectors: Option<PathBuf>,
    filter: String,
    jobs: NonZeroUsize,
}

/// Why a run could not begin.
#[derive(Clone, Debug)]
pub struct RunError(String);

impl fmt::Display for RunError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for RunError {}

enum Job {
    Scenario(Scenario),
    Vector(Vector),
}

impl Runner {
    /// Scenarios mostly wait, so this many at a time suit even a small machine.
    pub const DEFAULT_JOBS: NonZeroUsize = NonZeroUsize::new(8).unwrap();

    /// Runs every scenario against the test service at `url`.
    pub fn new(url: impl Into<String>) -> Self {
        Self {
            url: url.into(),
            vectors: None,
            filter: String::new(),
            jobs: Self::DEFAULT_JOBS,
        }
    }

    /// Also runs each `.jsonl` file in `folder`. Every case counts as a test.
    pub fn vectors(mut self, folder: impl Into<PathBuf>) -> Self {
        self.vectors = Some(folder.into());
        self
    }

    /// Runs only the tests whose names contain `text`, in any letter case.
    pub fn filter(mut self, text: impl Into<String>) -> Self {
        self.filter = text.into().to_lowercase();
        self
    }

    /// How many scenarios run at a time.
    pub fn jobs(mut self, jobs: NonZeroUsize) -> Self {
        self.jobs = jobs;
        self
    }

    /// Runs the tests, blocking this thread until they are done.
    ///
    /// # Errors
    ///
    /// If the test service does not answer, or a vector file cannot be read.
    pub fn run(self) -> Result<Report, RunError> {
        self.run_with_progress(|_| {})
    }

    /// As [`run`](Self::run), calling `progress` as each test ends.
    ///
    /// # Errors
    ///
    /// If the test service does not answer, or a vector file cannot be read.
    pub fn run_with_progress(
        self,
        mut progress: impl FnMut(Progress<'_>),
    ) -> Result<Report, RunError> {
        let jobs = self.plan().map_err(RunError)?;
        let service = Service::connect(&self.url).map_err(RunError)?;
        let workers = if service.has("singleton") {
            1
        } else {
            self.jobs.get().min(jobs.len())
        };
        let total = jobs.iter().map(Job::test_count).sum();
        let queue = Mutex::new(jobs.into_iter());
        let next_job = || queue.lock().next();

        let mut outcomes = Vec::new();
        thread::scope(|scope| {
            let (sender, finished) = mpsc::channel();
            for sender in std::iter::repeat_n(sender, workers) {
                let results = std::iter::from_fn(next_job).flat_map(|job| job.run(&service));
                scope.spawn(move || {
                    results
                        .into_iter()
                        .try_for_each(|outcome| sender.send(outcome))
                });
            }
            for outcome in finished {
                progress(Progress {
                    outcome: &outcome,
                    done: outcomes.len() + 1,
                    total,
                });
                outcomes.push(outcome);
            }
        });
        Ok(Report::new(outcomes))
    }

    fn plan(&self) -> Result<Vec<Job>, String> {
        let wanted = |name: &str| name.to_lowercase().contains(&self.filter);
        let scenarios = scenarios::all().filter(|scenario| wanted(&scenario.name));
        let vectors = self
            .vectors
            .as_deref()
            .map(vectors::load)
            .transpose()?
            .unwrap_or_default();
        let vectors = vectors.into_iter().filter_map(|vector| vector.only(wanted));
        Ok(scenarios
            .map(Job::Scenario)
            .chain(vectors.map(Job::Vector))
            .collect())
    }
}

impl Job {
    fn test_count(&self) -> usize {
        match self {
            Self::Scenario(_) => 1,
            Self::Vector(vector) => vector.case_count(),
        }
    }

    fn run(self, service: &Service) -> Vec<Outcome> {
        match self {
            Self::Scenario(scenario) => vec![scenario.run(service)],
            Self::Vector(vector) => vector.run(service),
        }
    }
}
