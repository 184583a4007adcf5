//! The results of a run.

use std::fmt;

use super::check::Check;
use super::vectors;

/// How one test ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The SDK did as it should.
    Passed,
    /// It did not, in this way.
    Failed(String),
    /// The test service lacks this capability.
    Skipped(String),
}

/// A scenario or a vector case, and how it ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// `topic/scenario`, or `vectors/file/vector/case`.
    pub name: String,
    /// How it ended.
    pub verdict: Verdict,
}

impl Outcome {
    pub(super) fn of(name: String, result: Check) -> Self {
        Self {
            name,
            verdict: result.map_or_else(Verdict::Failed, |()| Verdict::Passed),
        }
    }

    /// Whether it is a case from a vector file.
    pub fn is_vector(&self) -> bool {
        self.name.starts_with(vectors::PREFIX)
    }
}

/// How far a run has got.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// The test that has just ended.
    pub outcome: &'a Outcome,
    /// How many have ended, with this one.
    pub done: usize,
    /// How many there are.
    pub total: usize,
}

/// The results of a run. It displays as the skips and failures, then
/// `N passed, N failed, N skipped`.
#[derive(Clone, Debug)]
#[must_use]
pub struct Report {
    outcomes: Vec<Outcome>,
}

impl Report {
    pub(super) fn new(mut outcomes: Vec<Outcome>) -> Self {
        outcomes.sort_by(|a, b| a.name.cmp(&b.name));
        Self { outcomes }
    }

    /// Every test, in order of name.
    pub fn outcomes(&self) -> &[Outcome] {
        &self.outcomes
    }

    /// How many tests passed.
    pub fn passed(&self) -> usize {
        self.count(|verdict| matches!(verdict, Verdict::Passed))
    }

    /// How many tests failed.
    pub fn failed(&self) -> usize {
        self.count(|verdict| matches!(verdict, Verdict::Failed(_)))
    }

    /// How many tests needed a capability that the service lacks.
    pub fn skipped(&self) -> usize {
        self.count(|verdict| matches!(verdict, Verdict::Skipped(_)))
    }

    /// Whether something ran, and nothing failed.
    pub fn is_success(&self) -> bool {
        self.passed() > 0 && self.failed() == 0
    }

    fn count(&self, matches: impl Fn(&Verdict) -> bool) -> usize {
        self.outcomes
            .iter()
            .filter(|outcome| matches(&outcome.verdict))
            .count()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lacking = std::collections::BTreeMap::<_, usize>::new();
        for Outcome { name, verdict } in &self.outcomes {
            match verdict {
                Verdict::Passed => {}
                Verdict::Failed(why) => writeln!(f, "FAILED {name}\n    {why}")?,
                Verdict::Skipped(capability) => *lacking.entry(capability).or_default() += 1,
            }
        }
        for (capability, count) in lacking {
            writeln!(f, "Skipped {count} for want of the capability {capability}")?;
        }
        if self.passed() + self.failed() == 0 {
            writeln!(
                f,
                "No test ran: none matches both the filter and the service's capabilities"
            )?;
        }
        write!(
            f,
            "{} passed, {} failed, {} skipped",
            self.passed(),
            self.failed(),
            self.skipped()
        )
    }
}
