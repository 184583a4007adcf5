//! Flag files in YAML.

use serde::de::DeserializeOwned;
use serde_saphyr::{budget, options};

pub(super) fn parse<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    // The defaults would refuse a few thousand flags. These still stop aliases that multiply.
    let room = text.len().saturating_mul(8).max(1 << 20);
    let budget = budget! {
        max_events: room,
        max_nodes: room,
        max_total_scalar_bytes: room.saturating_mul(8),
        max_aliases: room,
        max_merge_keys: room,
        enforce_alias_anchor_ratio: false,
    };
    let options = options! { strict_booleans: true, with_snippet: false, budget: budget };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| error.to_string())
}
