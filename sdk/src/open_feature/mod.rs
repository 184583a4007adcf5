//! A provider for [OpenFeature](https://openfeature.dev), through the `open-feature` crate.
//!
//! ```
//! use flagkeel::open_feature::Provider;
//! use open_feature::{EvaluationContext, OpenFeature};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! # let client = flagkeel::testing::TestFlags::new().set("new-checkout", true).client();
//! let mut api = OpenFeature::singleton_mut().await;
//! api.set_provider(Provider::new(client)).await;
//!
//! let user = EvaluationContext::default().with_targeting_key("u-17").with_custom_field("plan", "pro");
//! let on = api.create_client().get_bool_value("new-checkout", Some(&user), None).await;
//! assert_eq!(on, Ok(true));
//! # }
//! ```
//!
//! The targeting key is the context's key, the field `kind` is its kind, and other fields are its
//! attributes. The manual's page on OpenFeature has the whole mapping.

mod evaluation_context;
mod value;

use std::convert::identity;
use std::time::Duration;

use ::open_feature::provider::{
    FeatureProvider, ProviderMetadata, ProviderStatus, ResolutionDetails,
};
use ::open_feature::{
    EvaluationContext, EvaluationError, EvaluationErrorCode, EvaluationReason, EvaluationResult,
    FlagMetadata, StructValue, async_trait,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::client::{Client, Detail, EvalError, ReasonKind};
use crate::logging;
use crate::status::State;

/// Serves a [`Client`]'s flags to OpenFeature. Close the client yourself when the program ends.
#[derive(Clone, Debug)]
#[must_use]
pub struct Provider {
    client: Client,
    ready_timeout: Duration,
    metadata: ProviderMetadata,
}

impl Provider {
    /// A provider that reads from `client`.
    pub fn new(client: Client) -> Self {
        Self {
            client,
            ready_timeout: Duration::from_secs(5),
            metadata: ProviderMetadata::new("flagkeel"),
        }
    }

    /// How long setting the provider waits for flags of any origin. The default is 5 seconds.
    pub fn ready_timeout(mut self, timeout: Duration) -> Self {
        self.ready_timeout = timeout;
        self
    }

    async fn resolve<T: DeserializeOwned + Serialize, U>(
        &self,
        key: &str,
        context: &EvaluationContext,
        convert: impl FnOnce(T) -> U,
    ) -> EvaluationResult<ResolutionDetails<U>> {
        let view = self
            .client
            .for_context_async(&evaluation_context::convert(context)?)
            .await;
        // OpenFeature keeps the caller's default to itself.
        let detail = view.variation_detail(key, None::<T>);
        let (reason, flag_metadata) = (reason(&detail)?, self.flag_metadata(&detail));
        let has_variation = detail.variation_index.is_some();
        let variant = detail.service_index();
        let variant = variant.map(|index| itoa::Buffer::new().format(index).to_owned());
        match detail.value {
            Some(value) => Ok(ResolutionDetails {
                value: convert(value),
                variant,
                reason: Some(reason),
                flag_metadata: Some(flag_metadata),
            }),
            None if has_variation => Err(failure(EvalError::WrongType, None)),
            None => Err(error(
                EvaluationErrorCode::General("NO_VALUE".into()),
                "the flag is off, and has no value for that",
            )),
        }
    }

    fn flag_metadata<T>(&self, detail: &Detail<T>) -> FlagMetadata {
        let mut metadata = FlagMetadata::default();
        if let Some(version) = detail
            .flag_version
            .and_then(|version| i64::try_from(version).ok())
        {
            metadata.add_value("version", version);
        }
        match &detail.reason.kind {
            ReasonKind::RuleMatch {
                rule_index,
                rule_id,
                ..
            } => {
                metadata.add_value("ruleIndex", *rule_index as i64);
                rule_id
                    .iter()
                    .for_each(|id| metadata.add_value("ruleId", &**id));
            }
            ReasonKind::PrerequisiteFailed { prerequisite_key } => {
                metadata.add_value("prerequisiteKey", &**prerequisite_key);
            }
            _ => {}
        }
        if self.client.state() != State::Valid {
            metadata.add_value("stale", true);
        }
        metadata
    }
}

#[async_trait]
impl FeatureProvider for Provider {
    async fn initialize(&mut self, _: &EvaluationContext) {
        if let Err(why) = self.client.wait_for_flags(self.ready_timeout).await {
            logging::warn!(%why, "the OpenFeature provider starts without flags");
        }
    }

    fn status(&self) -> ProviderStatus {
        let status = self.client.status();
        match status.state() {
            State::Valid if status.has_data() => ProviderStatus::Ready,
            _ if status.has_data() => ProviderStatus::STALE,
            State::Off => ProviderStatus::Error,
            _ if status.last_error().is_some() => ProviderStatus::Error,
            _ => ProviderStatus::NotReady,
        }
    }

    fn metadata(&self) -> &ProviderMetadata {
        &self.metadata
    }

    async fn resolve_bool_value(
        &self,
        key: &str,
        context: &EvaluationContext,
    ) -> EvaluationResult<ResolutionDetails<bool>> {
        self.resolve(key, context, identity).await
    }

    async fn resolve_int_value(
        &self,
        key: &str,
        context: &EvaluationContext,
    ) -> EvaluationResult<ResolutionDetails<i64>> {
        self.resolve(key, context, identity).await
    }

    async fn resolve_float_value(
        &self,
        key: &str,
        context: &EvaluationContext,
    ) -> EvaluationResult<ResolutionDetails<f64>> {
        self.resolve(key, context, identity).await
    }

    async fn resolve_string_value(
        &self,
        key: &str,
        context: &EvaluationContext,
    ) -> EvaluationResult<ResolutionDetails<String>> {
        self.resolve(key, context, identity).await
    }

    async fn resolve_struct_value(
        &self,
        key: &str,
        context: &EvaluationContext,
    ) -> EvaluationResult<ResolutionDetails<StructValue>> {
        self.resolve::<Map<String, Value>, _>(key, context, value::struct_from_json)
            .await
    }
}

fn reason<T>(detail: &Detail<T>) -> EvaluationResult<EvaluationReason> {
    Ok(match detail.reason.kind {
        ReasonKind::Error { error } => return Err(failure(error, detail.cause.as_deref())),
        _ if detail.is_override => EvaluationReason::Static,
        _ if detail.is_split => EvaluationReason::Split,
        ReasonKind::Off | ReasonKind::PrerequisiteFailed { .. } => EvaluationReason::Disabled,
        ReasonKind::TargetMatch | ReasonKind::RuleMatch { .. } => EvaluationReason::TargetingMatch,
        ReasonKind::Fallthrough { .. } => EvaluationReason::Default,
    })
}

fn failure(kind: EvalError, cause: Option<&str>) -> EvaluationError {
    let code = match kind {
        EvalError::ClientNotReady => EvaluationErrorCode::ProviderNotReady,
        EvalError::FlagNotFound => EvaluationErrorCode::FlagNotFound,
        EvalError::MalformedFlag => EvaluationErrorCode::ParseError,
        EvalError::WrongType => EvaluationErrorCode::TypeMismatch,
        EvalError::StoreError => EvaluationErrorCode::General("STORE_ERROR".into()),
    };
    match cause {
        Some(cause) => error(code, format_args!("{kind}: {cause}")),
        None => error(code, kind),
    }
}

fn error(code: EvaluationErrorCode, message: impl ToString) -> EvaluationError {
    EvaluationError {
        code,
        message: Some(message.to_string()),
    }
}
