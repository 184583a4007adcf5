//! What a trace says is wrong with a malformed flag.

use std::fmt::Write;
use std::iter::successors;

use super::step::{StepKind, TraceStep};

/// The fault that ended an evaluation, after the way to it: `rule 0: segment "s": it depends on itself`.
pub(crate) fn why_malformed(steps: &[TraceStep]) -> Option<String> {
    let mut way = String::new();
    for step in successors(steps.last(), |step| step.steps.last()) {
        let _ = match &step.kind {
            StepKind::Prerequisite { key, .. } => write!(way, "prerequisite {key:?}: "),
            StepKind::Segment { key } => write!(way, "segment {key:?}: "),
            StepKind::Rule { index, .. } => write!(way, "rule {index}: "),
            StepKind::Malformed { cause } => return Some(way + cause),
            _ => Ok(()),
        };
    }
    None
}
