//! The application's code that runs around each read and after each tracked event.

use std::any::{self, Any};
use std::cell::OnceCell;
use std::fmt;
use std::sync::Arc;

use arc_swap::{ArcSwapOption, Guard};
use serde_json::Value;
use smallvec::SmallVec;

use super::answer::Answer;
use super::guarded_hook::{GuardedHook, HookStage};
use super::{CustomEvent, Detail, Request};
use crate::context::Context;

/// Code that runs around each read of one flag, and after each tracked event.
///
/// Stages run on the caller's thread, so keep them quick. A stage that panics is logged, at most
/// once a minute, and changes neither the result nor what other stages see. Prerequisites and
/// [`all_flags`](crate::Client::all_flags) run no hooks.
///
/// ```
/// use std::time::Instant;
///
/// use flagkeel::{Detail, EvaluationInfo, Hook, HookData};
/// use serde_json::Value;
///
/// struct Timing;
///
/// impl Hook for Timing {
///     fn before_evaluation(&self, _: &EvaluationInfo<'_>) -> HookData {
///         HookData::new(Instant::now())
///     }
///
///     fn after_evaluation(&self, info: &EvaluationInfo<'_>, data: HookData, _: &Detail<&Value>) {
///         if let Some(start) = data.take::<Instant>() {
///             println!("{} took {:?}", info.flag_key(), start.elapsed());
///         }
///     }
/// }
///
/// assert!(Timing.name().ends_with("Timing"));
/// ```
pub trait Hook: Send + Sync + 'static {
    /// Names the hook in logs. The default is the name of its type.
    fn name(&self) -> &str {
        any::type_name::<Self>()
    }

    /// Runs before a read, in the order that hooks were added. What it returns goes to this hook's
    /// [`after_evaluation`](Self::after_evaluation).
    fn before_evaluation(&self, info: &EvaluationInfo<'_>) -> HookData {
        let _ = info;
        HookData::default()
    }

    /// Runs after a read, in the reverse order, with the result that the caller gets.
    fn after_evaluation(&self, info: &EvaluationInfo<'_>, data: HookData, detail: &Detail<&Value>) {
        let _ = (info, data, detail);
    }

    /// Runs after [`track`](crate::Client::track), in the order that hooks were added, even if
    /// events are off.
    fn after_track(&self, info: &TrackInfo<'_>) {
        let _ = info;
    }
}

/// What a hook carries from before one read to after it. The default holds nothing.
#[derive(Debug, Default)]
pub struct HookData(Option<Box<dyn Any>>);

impl HookData {
    /// Holds any value, such as a start time or a span.
    pub fn new(value: impl Any) -> Self {
        Self(Some(Box::new(value)))
    }

    /// Returns the value, if there is one and it is a `T`.
    pub fn take<T: Any>(self) -> Option<T> {
        self.0?.downcast().ok().map(|value| *value)
    }
}

/// The read that a hook is running for.
pub struct EvaluationInfo<'a> {
    request: Request<'a>,
    make_default: &'a dyn Fn() -> Value,
    default: OnceCell<Value>,
    environment_id: Guard<Option<Arc<String>>>,
}

impl EvaluationInfo<'_> {
    /// Returns the key of the flag.
    pub fn flag_key(&self) -> &str {
        self.request.key
    }

    /// Returns the context that the flag is evaluated for.
    pub fn context(&self) -> &Context {
        self.request.context
    }

    /// Returns the caller's default, as JSON.
    pub fn default_value(&self) -> &Value {
        self.default.get_or_init(self.make_default)
    }

    /// Returns the name of the method that was called, such as `variation_detail`.
    pub fn method(&self) -> &'static str {
        self.request.method
    }

    /// Returns the ID of the environment that the flags come from, once the service has given it.
    pub fn environment_id(&self) -> Option<&str> {
        self.environment_id.as_deref().map(String::as_str)
    }
}

impl fmt::Debug for EvaluationInfo<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EvaluationInfo")
            .field("flag_key", &self.flag_key())
            .field("context", self.context())
            .field("method", &self.method())
            .finish_non_exhaustive()
    }
}

/// The tracked event that a hook is running for.
#[derive(Debug)]
pub struct TrackInfo<'a> {
    event: &'a CustomEvent,
    context: &'a Context,
    environment_id: Option<&'a str>,
}

impl TrackInfo<'_> {
    /// Returns the key of the event.
    pub fn key(&self) -> &str {
        &self.event.key
    }

    /// Returns the context that the event is about.
    pub fn context(&self) -> &Context {
        self.context
    }

    /// Returns the event's data, which is null if it has none.
    pub fn data(&self) -> &Value {
        &self.event.data
    }

    /// Returns the event's metric value.
    pub fn metric(&self) -> Option<f64> {
        self.event.metric
    }

    /// Returns the ID of the environment that the flags come from, once the service has given it.
    pub fn environment_id(&self) -> Option<&str> {
        self.environment_id
    }
}

/// A client's hooks.
pub(super) struct HookChain {
    hooks: Box<[GuardedHook]>,
    environment_id: ArcSwapOption<String>,
}

/// A read whose hooks have had their first stage.
pub(super) struct Series<'a> {
    hooks: &'a [GuardedHook],
    info: EvaluationInfo<'a>,
    data: SmallVec<[HookData; 4]>,
}

impl HookChain {
    pub(super) fn new(hooks: Vec<Arc<dyn Hook>>) -> Self {
        Self {
            hooks: hooks.into_iter().map(GuardedHook::new).collect(),
            environment_id: ArcSwapOption::empty(),
        }
    }

    pub(super) fn set_environment_id(&self, id: &str) {
        self.environment_id.store(Some(Arc::new(id.to_owned())));
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.hooks.is_empty()
    }

    pub(super) fn before_evaluation<'a>(
        &'a self,
        request: Request<'a>,
        default: &'a dyn Fn() -> Value,
    ) -> Series<'a> {
        let info = EvaluationInfo {
            request,
            make_default: default,
            default: OnceCell::new(),
            environment_id: self.environment_id.load(),
        };
        let before = |hook: &GuardedHook| {
            hook.run(HookStage::BeforeEvaluation, request.key, |hook| {
                hook.before_evaluation(&info)
            })
        };
        Series {
            hooks: &self.hooks,
            data: self.hooks.iter().map(before).collect(),
            info,
        }
    }

    pub(super) fn after_track(&self, event: &CustomEvent, context: &Context) {
        let environment_id = self.environment_id.load();
        let info = TrackInfo {
            event,
            context,
            environment_id: environment_id.as_deref().map(String::as_str),
        };
        for hook in &self.hooks {
            hook.run(HookStage::AfterTrack, &event.key, |hook| {
                hook.after_track(&info);
            });
        }
    }
}

impl Series<'_> {
    pub(super) fn after_evaluation(self, answer: &Answer<'_>) {
        let info = &self.info;
        let detail = answer.detail(answer.json().unwrap_or_else(|| info.default_value()));
        for (hook, data) in self.hooks.iter().zip(self.data).rev() {
            hook.run(HookStage::AfterEvaluation, info.flag_key(), |hook| {
                hook.after_evaluation(info, data, &detail);
            });
        }
    }
}

impl fmt::Debug for HookChain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list()
            .entries(self.hooks.iter().map(GuardedHook::name))
            .finish()
    }
}
