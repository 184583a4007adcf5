//! The FDv1 protocol: from events and poll bodies to reports, with no I/O.

use std::collections::BTreeMap;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Error, from_str, json};

use super::service::parse_body;
use super::{ChangeSet, ItemKind, Report, SourceError};

/// The events that carry data.
pub(super) const DATA_EVENTS: &[&str] = &["put", "patch", "delete"];

type Items = BTreeMap<String, Box<RawValue>>;

/// `flags` must be there, if only as null: any other JSON object, such as a gateway's error sent
/// with a 200, would otherwise wipe out every flag.
#[derive(Deserialize)]
struct DataSet {
    #[serde(deserialize_with = "present")]
    flags: Option<Items>,
    segments: Option<Items>,
}

fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Items>, D::Error> {
    Option::deserialize(deserializer)
}

impl DataSet {
    fn into_report(self) -> Report {
        let mut changes = ChangeSet::full();
        for (kind, items) in [
            (ItemKind::Flag, self.flags),
            (ItemKind::Segment, self.segments),
        ] {
            for (key, item) in items.into_iter().flatten() {
                changes.put_raw(kind, key, item);
            }
        }
        Report::Data(changes)
    }
}

pub(super) fn read_poll(body: &[u8], reports: &mut Vec<Report>) -> Result<(), SourceError> {
    reports.push(parse_body::<DataSet>(body)?.into_report());
    Ok(())
}

pub(super) fn read_event(name: &str, data: &str) -> Result<Option<Report>, SourceError> {
    #[derive(Deserialize)]
    struct Put {
        data: DataSet,
    }
    match name {
        "put" => from_str(data).map(|put: Put| Some(put.data.into_report())),
        "patch" | "delete" => {
            from_str(data).and_then(|edit: Edit| edit.into_report(name == "patch"))
        }
        _ => Ok(None),
    }
    .map_err(|cause| {
        SourceError::invalid_data(format_args!("a `{name}` event is malformed: {cause}"))
    })
}

#[derive(Deserialize)]
struct Edit {
    path: String,
    data: Option<Box<RawValue>>,
    version: Option<u64>,
}

impl Edit {
    fn into_report(self, is_patch: bool) -> Result<Option<Report>, Error> {
        #[derive(Deserialize)]
        struct Versioned {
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
            version = from_str::<Versioned>(item.get())?.version;
            changes.put_raw(kind, key, item);
        } else {
            version = self
                .version
                .ok_or_else(|| Error::missing_field("version"))?;
            // A tombstone, or else a late patch would bring the item back.
            changes.put(
                kind,
                key,
                &json!({"key": key, "version": version, "deleted": true}),
            );
        }
        Ok(Some(Report::Patch { changes, version }))
    }
}
