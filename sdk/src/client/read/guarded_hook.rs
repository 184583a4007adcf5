//! Runs a hook so that its panics harm neither the read nor the log.

use std::sync::Arc;
use std::time::Instant;

use super::Hook;
use crate::logging::LogThrottle;
use crate::{contain, logging};

#[derive(Clone, Copy)]
pub(super) enum HookStage {
    BeforeEvaluation,
    AfterEvaluation,
    AfterTrack,
}

impl HookStage {
    fn method(self) -> &'static str {
        match self {
            Self::BeforeEvaluation => "before_evaluation",
            Self::AfterEvaluation => "after_evaluation",
            Self::AfterTrack => "after_track",
        }
    }
}

pub(super) struct GuardedHook {
    hook: Arc<dyn Hook>,
    /// One for each stage.
    failures: [LogThrottle; 3],
}

impl GuardedHook {
    pub(super) fn new(hook: Arc<dyn Hook>) -> Self {
        let failures = [const { LogThrottle::new() }; _];
        Self { hook, failures }
    }

    /// `key` is the flag's or the event's.
    pub(super) fn run<T: Default>(
        &self,
        stage: HookStage,
        key: &str,
        call: impl FnOnce(&dyn Hook) -> T,
    ) -> T {
        contain::call(|| call(&*self.hook)).unwrap_or_else(|cause| {
            if let Some(times) = self.failures[stage as usize].count(Instant::now()) {
                let (hook, stage) = (self.name(), stage.method());
                logging::error!(?hook, stage, ?key, ?cause, times, "a hook failed");
            }
            T::default()
        })
    }

    pub(super) fn name(&self) -> &str {
        contain::call(|| self.hook.name()).unwrap_or("unnamed")
    }
}
