//! The FDv1 protocol: from events and poll bodies to reports, with no I/O.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Error, from_str};

use super::json::{IfObject, from_object, parse_body};
use super::{ChangeSet, ItemKind, Report, SourceError};
use crate::model::tombstone;

/// The events that carry data.
pub(super) const DATA_EVENTS: &[&str] = &["put", "patch", "delete"];

/// An item that is null has been deleted.
type ItemMap = BTreeMap<String, Option<Box<RawValue>>>;

/// `flags` must be there, if only as null: any other JSON object, such as a gateway's error sent
/// with a 200, would otherwise wipe out every flag.
#[derive(Deserialize)]
struct AllItems {
    #[serde(deserialize_with = "present")]
    flags: Option<ItemMap>,
    segments: Option<ItemMap>,
}

fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<ItemMap>, D::Error> {
    Option::deserialize(deserializer)
}

impl AllItems {
    fn into_report(self) -> Report {
        let mut changes = ChangeSet::full();
        for (kind, items) in [
            (ItemKind::Flag, self.flags),
            (ItemKind::Segment, self.segments),
        ] {
            for (key, item) in items.into_iter().flatten() {
                if let Some(item) = item {
                    changes.put_raw(kind, key, item);
                }
            }
        }
        Report::Data(changes)
    }
}

pub(super) fn read_poll(body: &[u8], reports: &mut Vec<Report>) -> Result<(), SourceError> {
    reports.push(parse_body(body, from_object::<AllItems>)?.into_report());
    Ok(())
}

pub(super) fn read_event(name: &str, data: &str) -> Result<Option<Report>, SourceError> {
    #[derive(Deserialize)]
    struct Put {
        data: IfObject<AllItems>,
    }
    match name {
        "put" => from_object(data)
            .and_then(|put: Put| put.data.get())
            .map(|all| Some(all.into_report())),
        "patch" | "delete" => {
            from_object(data).and_then(|edit: Edit| edit.into_report(name == "patch"))
        }
        _ => Ok(None),
    }
    .map_err(|cause| SourceError::unusable(format_args!("a `{name}` event is malformed"), cause))
}

/// The members stay raw until the path is known, since other paths may shape them differently.
#[derive(Deserialize)]
struct Edit {
    path: String,
    data: Option<Box<RawValue>>,
    version: Option<Box<RawValue>>,
}

impl Edit {
    fn into_report(self, is_patch: bool) -> Result<Option<Report>, Error> {
        #[derive(Deserialize)]
        struct PatchVersion {
            version: u64,
        }
        let under = |kind, prefix| Some((kind, self.path.strip_prefix(prefix)?));
        let Some((kind, key)) =
            under(ItemKind::Flag, "/flags/").or_else(|| under(ItemKind::Segment, "/segments/"))
        else {
            return Ok(None);
        };
        let mut changes = ChangeSet::partial();
        let version;
        if is_patch {
            let item = self.data.ok_or_else(|| Error::missing_field("data"))?;
            version = from_object::<PatchVersion>(item.get())?.version;
            changes.put_raw(kind, key, item);
        } else {
            let stated = self
                .version
                .ok_or_else(|| Error::missing_field("version"))?;
            version = from_str(stated.get())?;
            // A tombstone, or else a late patch would bring the item back.
            changes.put(kind, key, &tombstone(key, version));
        }
        Ok(Some(Report::Patch { changes, version }))
    }
}
