//! Why a context gets its value, step by step.

use std::fmt;

use serde::Serialize;
use serde_json::Value;

use super::answer::{Answer, shortened};
use super::{Detail, Reader, ReasonKind};
use crate::context::{Context, Privacy};
use crate::eval::{self, TraceStep};

/// The trace of one evaluation, from [`Client::explain`](crate::Client::explain).
///
/// It prints for people, in words that may change from one release to the next. For programs it
/// serializes as the flag's `key`, the members of its [`Detail`], and a tree of `steps`. Neither
/// form holds the value of a private attribute.
///
/// ```
/// use flagkeel::Context;
/// use serde_json::json;
///
/// let flags = flagkeel::testing::TestFlags::new();
/// let is_pro = json!({"attribute": "plan", "op": "in", "values": ["pro"]});
/// flags.set_flag("new-cart", &json!({
///     "on": true,
///     "variations": [true, false],
///     "rules": [{"clauses": [is_pro], "variation": 0}],
///     "fallthrough": {"variation": 1},
/// }));
///
/// let user = Context::builder("u-17").set("Plan", "pro").build()?;
/// let explanation = flags.client().explain("new-cart", &user);
/// assert_eq!(explanation.detail().value, false);
/// assert!(explanation.to_string().contains(r#"the context lacks it, but has user "Plan""#));
/// # Ok::<(), flagkeel::ContextError>(())
/// ```
#[derive(Clone, Debug, Serialize)]
pub struct Explanation {
    key: String,
    #[serde(flatten)]
    detail: Detail<Value>,
    steps: Vec<TraceStep>,
}

impl Explanation {
    /// Returns what a read of the flag gives, with null for a default.
    pub fn detail(&self) -> &Detail<Value> {
        &self.detail
    }
}

impl Reader {
    pub(crate) fn explain(&self, key: &str, context: &Context, privacy: &Privacy) -> Explanation {
        let snapshot = self.snapshot();
        let (answer, steps) = match snapshot.find_flag(key) {
            None => (Answer::error(self.why_missing(&snapshot, key)), Vec::new()),
            Some(entry) => {
                let scope = self.scope(&snapshot, context, None);
                let (outcome, steps) = eval::trace(scope, entry, privacy);
                let answer = Answer {
                    entry: Some(entry),
                    outcome,
                    is_override: snapshot.is_overridden(&entry.key),
                    cause: eval::why_malformed(&steps).map(shortened),
                };
                (answer, steps)
            }
        };
        Explanation {
            key: key.into(),
            detail: answer.detail(answer.json().cloned().unwrap_or_default()),
            steps,
        }
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { key, detail, steps } = self;
        if detail.reason.error().is_none() && detail.variation_index.is_some() {
            write!(f, "{key:?} gives {}, because ", detail.value)?;
        } else {
            write!(f, "{key:?} gives the default, because ")?;
        }
        match &detail.reason.kind {
            ReasonKind::Error { error } => write!(f, "{error}"),
            _ if detail.is_override => f.write_str("it is overridden"),
            ReasonKind::Off => f.write_str("it is off"),
            ReasonKind::PrerequisiteFailed { prerequisite_key } => {
                write!(f, "prerequisite {prerequisite_key:?} failed")
            }
            ReasonKind::TargetMatch => f.write_str("a target lists the context"),
            ReasonKind::RuleMatch { rule_index, .. } => write!(f, "rule {rule_index} matched"),
            ReasonKind::Fallthrough { .. } => f.write_str("no target or rule applies"),
        }?;
        if detail.reason.in_experiment() {
            f.write_str("; the context is in an experiment")?;
        }
        if let Some(status) = detail.reason.big_segments_status {
            write!(f, "; the status of big segments is {status:?}")?;
        }
        steps.iter().try_for_each(|step| step.write_lines(f, 1))
    }
}
