//! Local overrides, from a watched file.

use std::path::PathBuf;
use std::sync::Arc;

use crate::dataset::{Layer, Store};
use crate::error::ConfigError;
use crate::logging;
use crate::model::{ChangeSet, ItemKind};
use crate::sources::{FileSet, Files, SourceError};
use crate::status::{Board, LastError};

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
                logging::warn!(%error, "the overrides file is bad; the last good overrides stay");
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
