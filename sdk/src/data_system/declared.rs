//! A data system as a settings file has it.

use std::fmt;

use serde::de::value::{MapAccessDeserializer, StrDeserializer};
use serde::de::{self, Error as _, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::DataSystem;
use super::settings::FallbackChoice;
use crate::declaring::{InnerTable, naming_keys};
use crate::retry::RetryPolicy;
use crate::retry::timers::Timers;
use crate::sources::AnySource;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table of settings")]
struct DeclaredSources {
    initializers: Option<Vec<AnySource>>,
    synchronizers: Option<Vec<AnySource>>,
    fdv1_fallback: Option<FallbackChoice>,
    on_demand: bool,
    timers: Timers,
    retry: RetryPolicy,
}

/// Each list that is left out gets its default.
impl<'de> Deserialize<'de> for DataSystem {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        naming_keys(deserializer)
    }
}

impl<'de> Deserialize<'de> for InnerTable<DataSystem> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let declared = DeclaredSources::deserialize(deserializer)?;
        let defaults = match declared.on_demand {
            true => DataSystem::on_demand(),
            false => DataSystem::default(),
        };
        let has_own_lists = declared.initializers.is_some() || declared.synchronizers.is_some();
        let system = DataSystem {
            initializers: match declared.synchronizers {
                Some(_) if !declared.on_demand => declared.initializers,
                _ => declared.initializers.or(defaults.initializers),
            },
            synchronizers: declared.synchronizers.unwrap_or(defaults.synchronizers),
            fdv1_fallback: declared.fdv1_fallback.unwrap_or(match has_own_lists {
                true => FallbackChoice::Unset,
                false => defaults.fdv1_fallback,
            }),
            timers: declared.timers,
            retry: declared.retry,
            is_on_demand: declared.on_demand,
        };
        let has_initializers = system.initializers.iter().flatten().next().is_some();
        if has_initializers && system.synchronizers.is_empty() && !system.is_on_demand {
            return Err(D::Error::custom(
                "`synchronizers` is empty, so the flags would be fetched once and never again; \
                 leave it out for the default ones, or set `on_demand = true`",
            ));
        }
        Ok(Self(system))
    }
}

/// Reads `"none"`, or a source.
impl<'de> Deserialize<'de> for FallbackChoice {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NoneOrSource)
    }
}

struct NoneOrSource;

impl<'de> Visitor<'de> for NoneOrSource {
    type Value = FallbackChoice;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#""none", or a source such as "fdv1_polling""#)
    }

    fn visit_str<E: de::Error>(self, name: &str) -> Result<FallbackChoice, E> {
        match name {
            "none" => Ok(FallbackChoice::Declined),
            _ => AnySource::deserialize(StrDeserializer::new(name)).map(FallbackChoice::Named),
        }
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<FallbackChoice, A::Error> {
        AnySource::deserialize(MapAccessDeserializer::new(map)).map(FallbackChoice::Named)
    }
}
