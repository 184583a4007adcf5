//! Local overrides, from a watched file.

use std::cmp::Reverse;
use std::path::PathBuf;
use std::sync::Arc;

use crate::dataset::{Dataset, Layer};
use crate::error::ConfigError;
use crate::logging;
use crate::model::ChangeSet;
use crate::sources::{FileSet, Files, SourceError};
use crate::status::{Publisher, StatusEvent};

pub(super) struct OverridesFile {
    file: FileSet,
    layer: Layer,
    dataset: Arc<Dataset>,
}

impl OverridesFile {
    /// Applies what the file says now. It outranks the files with a later `place`.
    pub(super) fn open(
        place: usize,
        path: PathBuf,
        max_bytes: usize,
        dataset: Arc<Dataset>,
    ) -> Result<Self, ConfigError> {
        let file = Files::new(path).into_overrides(max_bytes)?;
        let layer = Layer::File(Reverse(place));
        let this = Self {
            file,
            layer,
            dataset,
        };
        this.apply(this.file.load())
            .map_err(ConfigError::from_cause)?;
        Ok(this)
    }

    /// Applies each save. Never ends.
    pub(super) async fn follow(self, status: &Publisher) {
        let mut watcher = self.file.watch();
        loop {
            if let Err(error) = self.apply(watcher.next().await) {
                logging::warn!(%error, "the overrides file is bad; the last good overrides stay");
                status.report(StatusEvent::BadOverrides(error));
            }
        }
    }

    fn apply(&self, loaded: Result<ChangeSet, SourceError>) -> Result<(), SourceError> {
        self.dataset.edit_overrides(self.layer, &loaded?);
        Ok(())
    }
}
