//! What a read came to, before it is given to the caller.

use std::sync::Arc;

use serde_json::Value;

use super::Detail;
use crate::eval::{Cause, EvalError, FlagEntry, Outcome};
use crate::model::{Choice, CompiledFlag};

/// A cause can quote a value of any length.
const MAX_CAUSE_CHARS: usize = 400;

/// An outcome, with the flag that gives it meaning.
pub(crate) struct Answer<'s> {
    /// `None` if no flag was found.
    pub(crate) entry: Option<&'s FlagEntry>,
    pub(super) outcome: Outcome,
    pub(super) is_override: bool,
    /// More about an error, if somebody is going to see the detail.
    pub(super) cause: Option<Arc<str>>,
}

impl<'s> Answer<'s> {
    #[inline]
    pub(crate) fn flag(&self) -> Option<&'s CompiledFlag> {
        self.entry?.live()
    }

    #[inline(always)]
    pub(super) fn json(&self) -> Option<&'s Value> {
        self.entry?.value(self.outcome.variation()?)
    }

    #[inline(always)]
    pub(crate) fn detail<T>(&self, value: T) -> Detail<T> {
        Detail {
            value,
            variation_index: self.outcome.variation().map(|index| index as usize),
            reason: self.outcome.reason(self.flag()),
            flag_version: self
                .entry
                .filter(|_| !self.is_override)
                .map(|entry| entry.version),
            is_override: self.is_override,
            is_split: matches!(self.choice(), Some(Choice::Rollout(_))),
            cause: self.cause.clone(),
        }
    }

    /// What picked the variation, if a rule or the fallthrough did.
    #[inline(always)]
    fn choice(&self) -> Option<&'s Choice> {
        match self.outcome.cause {
            Cause::Rule => Some(&self.flag()?.rules.get(self.outcome.index as usize)?.choice),
            Cause::Fallthrough => Some(&self.flag()?.fallthrough),
            _ => None,
        }
    }

    #[inline]
    pub(super) fn error(error: EvalError) -> Self {
        Self {
            entry: None,
            outcome: Outcome::error(error),
            is_override: false,
            cause: None,
        }
    }
}

pub(super) fn shortened(cause: String) -> Arc<str> {
    String::from_iter(cause.chars().take(MAX_CAUSE_CHARS)).into()
}
