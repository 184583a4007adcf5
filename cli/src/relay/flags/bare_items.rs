//! Flags and segments for PHP, which asks for one at each read. Each is completed only once.

use std::collections::HashMap;

use flagkeel::RawItem;
use flagkeel::sources::ItemKind;
use hyper::header::HeaderValue;
use serde_json::Value;

use super::catalog::Item;
use super::{Payload, Revision};

#[derive(Clone)]
pub(in crate::relay) struct BareJson {
    pub(in crate::relay) json: Payload,
    /// The digest of the original text. Versions would miss a change of a file or an override.
    digest: u128,
}

/// The answers made so far for one revision. They hold at most two copies of the flags.
#[derive(Default)]
pub(in crate::relay) struct BareItems {
    revision: u64,
    items: HashMap<ItemKind, HashMap<String, BareJson>>,
    all_flags: Option<BareJson>,
}

/// One item, or with `None` the map of all flags.
pub(in crate::relay) type Wanted = Option<(ItemKind, String)>;

impl BareJson {
    pub(in crate::relay) fn etag(&self) -> HeaderValue {
        let etag = HeaderValue::try_from(format!("\"{:032x}\"", self.digest));
        etag.expect("hexadecimal digits can stand in a header")
    }

    fn of(item: Item<'_>) -> Option<Self> {
        let text = item.text()?;
        let json = RawItem::parse(item.kind, item.key, &text)?.full_json()?;
        Some(Self {
            json: json.into_owned().into_bytes().into(),
            digest: item.digest(),
        })
    }
}

impl BareItems {
    /// The answer, if giving it takes no work. Inside, `None` says that there is no such item.
    pub(in crate::relay) fn ready(
        &self,
        revision: &Revision,
        wanted: &Wanted,
    ) -> Option<Option<BareJson>> {
        let kept = match wanted {
            Some((kind, key)) if revision.catalog.get(*kind, key).is_none() => return Some(None),
            Some((kind, key)) => self.items.get(kind)?.get(key)?,
            None => self.all_flags.as_ref()?,
        };
        (self.revision == revision.number).then(|| Some(kept.clone()))
    }

    pub(in crate::relay) fn make(
        &mut self,
        revision: &Revision,
        wanted: &Wanted,
    ) -> Option<BareJson> {
        if self.revision != revision.number {
            self.forget_changed(revision);
        }
        match wanted {
            Some((kind, key)) => self.item(revision.catalog.get(*kind, key)?),
            None => Some(self.all_flags(revision)),
        }
    }

    fn forget_changed(&mut self, revision: &Revision) {
        (self.revision, self.all_flags) = (revision.number, None);
        for (kind, items) in &mut self.items {
            let digest = |key: &str| Some(revision.catalog.get(*kind, key)?.digest());
            items.retain(|key, kept| digest(key) == Some(kept.digest));
        }
    }

    fn item(&mut self, item: Item<'_>) -> Option<BareJson> {
        let items = self.items.entry(item.kind).or_default();
        if !items.contains_key(item.key) {
            items.insert(item.key.to_owned(), BareJson::of(item)?);
        }
        items.get(item.key).cloned()
    }

    fn all_flags(&mut self, revision: &Revision) -> BareJson {
        let items = revision.catalog.items();
        let mut flags = Vec::from_iter(items.filter(|it| it.kind == ItemKind::Flag));
        flags.sort_unstable_by_key(|it| it.key);
        let (mut json, mut digest) = (vec![b'{'], 0_u128);
        for flag in flags {
            let Some(bare) = self.item(flag) else {
                continue;
            };
            json.extend(format!("{}:", Value::from(flag.key)).bytes());
            (bare.json.pieces().iter()).for_each(|piece| json.extend_from_slice(piece));
            json.push(b',');
            digest = digest.wrapping_add(bare.digest);
        }
        json.pop_if(|last| *last == b',');
        json.push(b'}');
        let json = json.into();
        self.all_flags.insert(BareJson { json, digest }).clone()
    }
}
