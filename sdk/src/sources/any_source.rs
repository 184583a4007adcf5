//! Built-in and custom sources under one type, for lists and settings files.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::de::value::{MapAccessDeserializer, MapDeserializer};
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::prepare::OwnTimers;
use super::wrapper::Wrap;
use super::{
    Attempt, DynSource, Fdv1Polling, Fdv1Streaming, Files, Paged, Polling, PreparedSource,
    SharedParts, Source, SourceError, Streaming,
};
use crate::callback::Callback;
#[cfg(test)]
use crate::dataset::Family;
use crate::declaring::shown_name;
use crate::error::ConfigError;
use crate::http::{Endpoints, Service};
use crate::retry::RetryPolicy;

/// Any source. Each built-in one, and each type that implements [`Source`], converts into it.
#[derive(Clone, Debug)]
pub struct AnySource(SourceChoice);

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
enum SourceChoice {
    #[serde(deserialize_with = "or_default")]
    Streaming(Streaming),
    #[serde(deserialize_with = "or_default")]
    Polling(Polling),
    #[serde(deserialize_with = "or_default")]
    Fdv1Streaming(Fdv1Streaming),
    #[serde(deserialize_with = "or_default")]
    Fdv1Polling(Fdv1Polling),
    Paged(Box<Paged>),
    Files(Files),
    #[serde(skip)]
    Custom(CustomSource),
    #[serde(skip)]
    Wrapped(Box<AnySource>, Callback<Wrap>),
    #[cfg(test)]
    #[serde(skip)]
    Scripted(Box<AnySource>, Family, Option<reqwest::Url>),
}

/// In YAML, a name with nothing under it has null for its settings.
fn or_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

impl AnySource {
    pub(crate) fn build(self, parts: &mut SharedParts) -> Result<PreparedSource, ConfigError> {
        match self.0 {
            SourceChoice::Streaming(source) => source.build(parts),
            SourceChoice::Polling(source) => source.build(parts),
            SourceChoice::Fdv1Streaming(source) => source.build(parts),
            SourceChoice::Fdv1Polling(source) => source.build(parts),
            SourceChoice::Paged(source) => source.build(parts),
            SourceChoice::Files(source) => source.build(parts),
            SourceChoice::Custom(source) => parts.prepare(source, OwnTimers::default()),
            SourceChoice::Wrapped(source, wrap) => source.build(parts).map(&*wrap),
            #[cfg(test)]
            SourceChoice::Scripted(source, family, endpoint) => {
                Ok(source.build(parts)?.of(family, endpoint))
            }
        }
    }

    pub(super) fn wrapped(self, wrap: Callback<Wrap>) -> Self {
        Self(SourceChoice::Wrapped(Box::new(self), wrap))
    }

    pub(crate) fn name(&self) -> &str {
        match &self.0 {
            SourceChoice::Streaming(_) => Streaming::NAME,
            SourceChoice::Polling(_) => Polling::NAME,
            SourceChoice::Fdv1Streaming(_) => Fdv1Streaming::NAME,
            SourceChoice::Fdv1Polling(_) => Fdv1Polling::NAME,
            SourceChoice::Paged(_) => Paged::NAME,
            SourceChoice::Files(_) => Files::NAME,
            SourceChoice::Custom(source) => &source.name,
            SourceChoice::Wrapped(source, _) => source.name(),
            #[cfg(test)]
            SourceChoice::Scripted(source, ..) => source.name(),
        }
    }

    /// The FDv1 poll that goes with this source, if it is one of the service's FDv2 sources.
    pub(crate) fn fdv1_counterpart(&self, endpoints: &Endpoints) -> Option<Fdv1Polling> {
        let url = match &self.0 {
            SourceChoice::Polling(source) => source.own_url(),
            // LaunchDarkly's stream host takes no polls, but a relay's does.
            SourceChoice::Streaming(source) => source.own_url().or_else(|| {
                let stream_url = endpoints.given(Service::Stream);
                stream_url.filter(|_| endpoints.given(Service::Poll).is_none())
            }),
            SourceChoice::Wrapped(source, _) => return source.fdv1_counterpart(endpoints),
            _ => return None,
        };
        Some(Fdv1Polling::at(url.cloned()))
    }

    /// Whether it speaks FDv2 to the service that the client's URLs name.
    pub(crate) fn is_fdv2_at_the_clients_url(&self) -> bool {
        match &self.0 {
            SourceChoice::Polling(source) => source.own_url().is_none(),
            SourceChoice::Streaming(source) => source.own_url().is_none(),
            SourceChoice::Wrapped(source, _) => source.is_fdv2_at_the_clients_url(),
            _ => false,
        }
    }

    /// A scripted source in the place of a built-in one.
    #[cfg(test)]
    pub(crate) fn scripted_as(self, family: Family, endpoint: Option<reqwest::Url>) -> Self {
        Self(SourceChoice::Scripted(Box::new(self), family, endpoint))
    }
}

macro_rules! convert {
    ($($source:ident),*) => {$(
        impl From<$source> for AnySource {
            fn from(source: $source) -> Self {
                Self(SourceChoice::$source(source.into()))
            }
        }
    )*};
}

convert!(Streaming, Polling, Fdv1Streaming, Fdv1Polling, Paged, Files);

impl<S: Source> From<S> for AnySource {
    fn from(source: S) -> Self {
        Self(SourceChoice::Custom(CustomSource {
            name: source.name().to_owned(),
            poll_interval: source.poll_interval(),
            may_be_silent: source.may_be_silent(),
            retry_policy: source.retry_policy(),
            source: Callback(Arc::new(source)),
        }))
    }
}

/// The application's own source, with its type erased.
#[derive(Clone, Debug)]
struct CustomSource {
    name: String,
    poll_interval: Option<Duration>,
    may_be_silent: bool,
    retry_policy: RetryPolicy,
    source: Callback<dyn DynSource>,
}

impl Source for CustomSource {
    fn name(&self) -> &str {
        &self.name
    }

    fn poll_interval(&self) -> Option<Duration> {
        self.poll_interval
    }

    fn may_be_silent(&self) -> bool {
        self.may_be_silent
    }

    fn retry_policy(&self) -> RetryPolicy {
        self.retry_policy.clone()
    }

    async fn run(&self, attempt: &Attempt) -> Result<(), SourceError> {
        self.source.run_boxed(attempt).await
    }
}

/// Reads `"streaming"`, or `{ "streaming": { settings } }`, the same way in every format.
impl<'de> Deserialize<'de> for AnySource {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NameOrSettings).map(Self)
    }
}

struct NameOrSettings;

impl<'de> Visitor<'de> for NameOrSettings {
    type Value = SourceChoice;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#"a source's name, such as "streaming", or a map from it to its settings"#)
    }

    fn visit_str<E: de::Error>(self, name: &str) -> Result<SourceChoice, E> {
        let no_settings = serde_json::json!({});
        self.visit_map(MapDeserializer::new([(name, no_settings)].into_iter()))
            .map_err(E::custom)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<SourceChoice, A::Error> {
        let kind = SourceChoice::deserialize(MapAccessDeserializer::new(&mut map))?;
        match map.next_key::<String>()? {
            None => Ok(kind),
            Some(extra) => Err(de::Error::custom(format_args!(
                "`{extra}` stands beside the source's name; put settings under the name, and \
                 each source in an entry of its own",
                extra = shown_name(&extra)
            ))),
        }
    }
}
