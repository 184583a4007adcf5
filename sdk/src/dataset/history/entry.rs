//! One entry of the history.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::duration::unix_millis;
use crate::model::{ItemKind, Key};

/// The end of the year 9999, which every system's clock can hold and every date format can show.
const LAST_MILLIS: u64 = 253_402_300_799_999;

/// One change of what a client serves, from [`Client::history`](crate::Client::history). It
/// serializes to JSON, with the time in Unix milliseconds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct HistoryEntry {
    /// When this client began to serve it.
    #[serde(rename = "timeMs", serialize_with = "as_unix_millis")]
    #[serde(deserialize_with = "from_unix_millis")]
    pub time: SystemTime,
    /// `None` for the first load, and for the changes of a burst that have no entries of their own.
    pub item: Option<ChangedItem>,
    /// The name of the source, or `cache`, `store`, `overrides file` or `set_override`.
    pub origin: Arc<str>,
    /// What changed, such as `switched off`. The words are for people, and may differ between
    /// releases. They hold no context's key, no compared value, and no variation's value other than
    /// a boolean or a number of up to six characters.
    pub summary: Arc<str>,
}

/// The flag or segment that a [`HistoryEntry`] is about.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ChangedItem {
    /// Flag or segment.
    pub kind: ItemKind,
    /// Its key.
    pub key: Arc<str>,
    /// Its version before. There is none for a new item, an override or a relay's flag file.
    pub old_version: Option<u64>,
    /// Its version after. There is none for a deleted item, an override or a relay's flag file.
    pub new_version: Option<u64>,
    /// Whether its override began, changed or ended, and the item itself stayed as it was.
    pub is_override: bool,
    /// The prerequisites and segments that it named before this change, and not after.
    #[serde(skip)]
    pub(super) former_references: Arc<[(ItemKind, Key)]>,
}

fn as_unix_millis<S: Serializer>(time: &SystemTime, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_u64(unix_millis(*time))
}

fn from_unix_millis<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SystemTime, D::Error> {
    let millis = u64::deserialize(deserializer)?.min(LAST_MILLIS);
    Ok(UNIX_EPOCH + Duration::from_millis(millis))
}

/// One line without the time, such as `flag "new-cart": switched off (version 4 to 5, streaming)`.
impl fmt::Display for HistoryEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(item) = &self.item else {
            return write!(f, "{} ({})", self.summary, self.origin);
        };
        write!(f, "{} {:?}: {} (", item.kind, item.key, self.summary)?;
        match (item.old_version, item.new_version) {
            (Some(old), Some(new)) if old != new => write!(f, "version {old} to {new}, ")?,
            (_, Some(version)) | (Some(version), _) => write!(f, "version {version}, ")?,
            (None, None) => {}
        }
        write!(f, "{})", self.origin)
    }
}
