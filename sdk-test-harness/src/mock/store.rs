//! The data, its history, and what to tell a client that holds a given selector.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::io::Write;

use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;

use super::data::{Changes, Data, Id, Item};
use super::wire::{self, Event};

/// The four shapes in which data is served.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Format {
    Stream,
    Poll,
    Fdv1Stream,
    Fdv1Poll,
}

/// One change of the data, as open streams hear of it.
#[derive(Debug)]
pub(crate) struct Update {
    changed: Vec<Id>,
    /// FDv1 clients ignore a patch that does not raise its item's version.
    versions_rose: bool,
}

#[derive(Debug)]
pub(crate) struct Store {
    data: Data,
    /// The versions at which items were deleted.
    tombstones: BTreeMap<Id, u64>,
    /// Tells this run's selectors and ETags from those of any other.
    run: u64,
    version: u64,
    /// What each of the latest versions changed, oldest first.
    history: VecDeque<Vec<Id>>,
    history_limit: usize,
    /// Full transfers of this version, by format and whether they are gzipped.
    rendered: HashMap<(Format, bool), Bytes>,
}

impl Store {
    pub(crate) fn new(data: Data, history_limit: usize) -> Self {
        Self {
            data,
            tombstones: BTreeMap::new(),
            run: rand::random(),
            version: 1,
            history: VecDeque::new(),
            history_limit,
            rendered: HashMap::new(),
        }
    }

    pub(crate) fn data(&self) -> &Data {
        &self.data
    }

    /// The selector has characters that a client must escape, as the real service's has.
    pub(crate) fn selector(&self) -> String {
        format!("(p:{:016x}:{})", self.run, self.version)
    }

    pub(crate) fn etag(&self) -> String {
        format!("\"{:016x}-{}\"", self.run, self.version)
    }

    pub(crate) fn forget_history(&mut self) {
        self.history.clear();
    }

    pub(crate) fn apply(&mut self, changes: Changes) -> Update {
        let edits = changes.edits.into_iter().map(|(id, mut value)| {
            let next = self.next_version(&id);
            if changes.raise_versions
                && let Some(version) = value.as_mut().and_then(|value| value.get_mut("version"))
            {
                *version = version.as_u64().unwrap_or(0).max(next).into();
            }
            let item = value.map(|value| Item::complete(&id.1, value, next));
            (id, item)
        });
        self.commit(edits.collect())
    }

    /// Commits what differs, if anything does.
    pub(crate) fn replace(&mut self, new: &Data) -> Option<Update> {
        let edits: Vec<_> = self.data.edits_to(new).collect();
        (!edits.is_empty()).then(|| self.commit(edits))
    }

    fn commit(&mut self, edits: Vec<(Id, Option<Item>)>) -> Update {
        let mut update = Update {
            changed: Vec::new(),
            versions_rose: true,
        };
        for (id, edit) in edits {
            let last = self.last_version(&id);
            let version = edit
                .as_ref()
                .map_or(self.next_version(&id), |item| item.version);
            update.versions_rose &= Some(version) > last;
            update.changed.push(id.clone());
            if let Some(item) = edit {
                self.tombstones.remove(&id);
                self.data.items.insert(id, item);
            } else {
                self.data.items.remove(&id);
                self.tombstones.insert(id, version);
            }
        }
        self.version += 1;
        self.rendered.clear();
        self.history.push_back(update.changed.clone());
        if self.history.len() > self.history_limit {
            self.history.pop_front();
        }
        update
    }

    fn last_version(&self, id: &Id) -> Option<u64> {
        self.data
            .items
            .get(id)
            .map(|item| item.version)
            .or(self.tombstones.get(id).copied())
    }

    fn next_version(&self, id: &Id) -> u64 {
        self.last_version(id).unwrap_or(0).saturating_add(1)
    }

    /// What brings a client that holds `basis` up to date.
    pub(crate) fn transfer(&mut self, format: Format, basis: Option<&str>, gzip: bool) -> Bytes {
        let partial = match (format, basis.and_then(|basis| self.catch_up(basis))) {
            (Format::Stream, Some(events)) => wire::stream_text(events),
            (Format::Poll, Some(events)) => wire::poll_body(events),
            _ => return self.full(format, gzip),
        };
        if gzip { compress(&partial) } else { partial }
    }

    /// What to send on an open stream after `update`.
    pub(crate) fn announce(&mut self, update: &Update, format: Format) -> Bytes {
        if format == Format::Stream {
            return wire::stream_text(self.objects_then_commit(update.changed.iter()));
        }
        if !update.versions_rose {
            return self.full(format, false);
        }
        wire::stream_text(
            update
                .changed
                .iter()
                .map(|id| match self.data.items.get(id) {
                    Some(item) => Event::fdv1_patch(id, item),
                    None => Event::fdv1_delete(id, self.last_version(id).unwrap_or(0)),
                }),
        )
    }

    /// `None` when the selector is not this run's, or is older than the history.
    fn catch_up(&self, basis: &str) -> Option<Vec<Event>> {
        let version = basis
            .strip_prefix(&format!("(p:{:016x}:", self.run))?
            .strip_suffix(')')?;
        let behind = usize::try_from(self.version.checked_sub(version.parse().ok()?)?).ok()?;
        if behind == 0 {
            return Some(vec![Event::intent("none", "up-to-date", self.version)]);
        }
        let missed = self
            .history
            .range(self.history.len().checked_sub(behind)?..);
        let changed: BTreeSet<_> = missed.flatten().collect();
        let mut events = vec![Event::intent("xfer-changes", "stale", self.version)];
        events.extend(self.objects_then_commit(changed.into_iter()));
        Some(events)
    }

    fn full(&mut self, format: Format, gzip: bool) -> Bytes {
        if let Some(body) = self.rendered.get(&(format, gzip)) {
            return body.clone();
        }
        let body = if gzip {
            compress(&self.full(format, false))
        } else {
            self.render(format)
        };
        self.rendered.insert((format, gzip), body.clone());
        body
    }

    fn render(&self, format: Format) -> Bytes {
        let intent = Event::intent("xfer-full", "payload-missing", self.version);
        let events = [intent]
            .into_iter()
            .chain(self.objects_then_commit(self.data.items.keys()));
        match format {
            Format::Stream => wire::stream_text(events),
            Format::Poll => wire::poll_body(events),
            Format::Fdv1Stream => wire::stream_text([Event::fdv1_put(&self.data)]),
            Format::Fdv1Poll => wire::fdv1_body(&self.data).into(),
        }
    }

    fn objects_then_commit<'a>(
        &'a self,
        ids: impl Iterator<Item = &'a Id>,
    ) -> impl Iterator<Item = Event> {
        let objects = ids.map(|id| match self.data.items.get(id) {
            Some(item) => Event::put_object(id, item),
            None => Event::delete_object(id, self.last_version(id).unwrap_or(0)),
        });
        objects.chain([Event::transferred(&self.selector(), self.version)])
    }
}

fn compress(body: &[u8]) -> Bytes {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    let compressed = encoder.write_all(body).and_then(|()| encoder.finish());
    compressed.expect("writing to memory cannot fail").into()
}
