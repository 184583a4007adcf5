//! Local overrides, from code and from a watched file.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::Value;

use super::Client;
use crate::change_set::{ChangeSet, ItemKind};
use crate::config_error::ConfigError;
use crate::sources::{FileSet, Files, SourceError, constant_flag};
use crate::status::{Board, LastError};
use crate::store::{Layer, Store};

impl Client {
    /// Makes a flag give `value` to everyone, in this process, whatever the service says.
    ///
    /// It holds from the next read, even if the client has no flags yet. Flags that have this one
    /// as a prerequisite follow it. [`Detail::is_override`](crate::Detail::is_override) tells of
    /// it, and overridden reads record no events.
    pub fn set_override(&self, key: &str, value: impl Into<Value>) {
        let mut changes = ChangeSet::partial();
        changes.put(ItemKind::Flag, key, &constant_flag(&value.into()));
        self.reader.store().edit_overrides(Layer::Code, &changes);
    }

    /// Takes back a [`set_override`](Self::set_override).
    pub fn clear_override(&self, key: &str) {
        let mut changes = ChangeSet::partial();
        changes.delete(ItemKind::Flag, key, 0);
        self.reader.store().edit_overrides(Layer::Code, &changes);
    }
}

pub(super) struct OverridesFile {
    file: FileSet,
    store: Arc<Store>,
}

impl OverridesFile {
    /// Applies what the file says now.
    pub(super) fn open(
        path: PathBuf,
        max_bytes: usize,
        store: Arc<Store>,
    ) -> Result<Self, ConfigError> {
        let file = Files::new(path).into_set(max_bytes)?.optional();
        let this = Self { file, store };
        this.apply(this.file.load())
            .map_err(|error| ConfigError::new(error.to_string()))?;
        Ok(this)
    }

    /// Applies each save. Never ends.
    pub(super) async fn follow(self, board: &Board) {
        let mut watcher = self.file.watch();
        loop {
            if let Err(error) = self.apply(watcher.next().await) {
                tracing::warn!(%error, "the overrides file is bad; the last good overrides stay");
                board.update(|facts| {
                    facts.last_error = Some(LastError::now("overrides".into(), error))
                });
            }
        }
    }

    fn apply(&self, loaded: Result<ChangeSet, SourceError>) -> Result<(), SourceError> {
        let overrides = loaded?;
        if overrides
            .changes
            .iter()
            .any(|change| change.kind == ItemKind::Segment)
        {
            return Err(SourceError::invalid_data(
                "only flags can be overridden; remove `segments`",
            ));
        }
        self.store.edit_overrides(Layer::File, &overrides);
        Ok(())
    }
}
