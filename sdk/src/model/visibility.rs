//! Which front ends may see a flag.

use serde::Deserialize;
use serde_json::Value;

use super::read_roughly;
use super::wire::Availability;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Visibility {
    pub(crate) browsers: bool,
    pub(crate) phones: bool,
}

impl Visibility {
    /// From a flag's `clientSideAvailability`, or else its older `clientSide`.
    pub(super) fn new(availability: Option<&Availability>, client_side: Option<bool>) -> Self {
        let (browsers, phones) = match availability {
            Some(given) => (given.using_environment_id, given.using_mobile_key),
            None => (client_side, Some(true)),
        };
        Self {
            browsers: browsers.unwrap_or_default(),
            phones: phones.unwrap_or_default(),
        }
    }

    /// For a flag that cannot be decoded as a whole. `None` if this much cannot be either.
    pub(super) fn said_in(json: &str) -> Option<Self> {
        let flag = read_roughly(json).ok().filter(Value::is_object)?;
        // Serde would also fill a struct from a list.
        let given = Some(&flag["clientSideAvailability"]).filter(|it| !it.is_array())?;
        let given = Option::<Availability>::deserialize(given).ok()?;
        Some(Self::new(given.as_ref(), flag["clientSide"].as_bool()))
    }
}
