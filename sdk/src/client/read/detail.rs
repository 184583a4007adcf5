//! A value, with how it was reached.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Reason;

/// A flag's value, with how it was reached.
///
/// ```
/// use flagkeel::{Context, EvalError};
///
/// # let client = flagkeel::testing::TestFlags::new().client();
/// let detail = client.variation_detail("no-such-flag", &Context::user("u-17")?, 7);
/// assert_eq!(detail.value, 7);
/// assert_eq!(detail.reason.error(), Some(EvalError::FlagNotFound));
/// # Ok::<(), flagkeel::ContextError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Detail<T> {
    /// The flag's value, or the caller's default.
    pub value: T,
    /// The value's position among the flag's variations. `None` if the value is the default.
    pub variation_index: Option<usize>,
    /// Why this is the value.
    pub reason: Reason,
    /// The version of the flag. `None` if no flag was found.
    pub flag_version: Option<u64>,
    /// Whether an [override](crate::Client::set_override) gave the value, here or at a relay. There
    /// is then no version, and the index is one of the override's own variations.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_override: bool,
    /// Whether a percentage rollout picked the value. An experiment is one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_split: bool,
    /// What is wrong, if the flag is malformed or its value does not fit the type: for example,
    /// ``missing field `burst` ``. It is for people, and may quote a part of the value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<Arc<str>>,
}

impl<T> Detail<T> {
    /// The index, for reports in which an override's would pass for one of the service's.
    pub(crate) fn service_index(&self) -> Option<usize> {
        self.variation_index.filter(|_| !self.is_override)
    }
}
