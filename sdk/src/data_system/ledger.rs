//! The data held and what names it. They change together or not at all.

use std::sync::Arc;

use crate::dataset::Store;
use crate::model::ChangeSet;
use crate::runtime::compute;
use crate::sdk_key::SdkKey;
use crate::sources::{Basis, SourceError, SourceErrorKind, SourceKind, Validator};
use crate::status::Undecodable;
use crate::stores::Archive;

/// After this many invalid transfers in a row, the selector itself is the suspect.
const MAX_INVALID_TRANSFERS: u32 = 3;

#[derive(Debug)]
pub(crate) struct Ledger {
    store: Arc<Store>,
    archive: Option<Arc<Archive>>,
    key: SdkKey,
    basis: Basis,
    /// The data held is a full set for this key, which a delta or a confirmation can build on.
    has_base: bool,
    invalid_transfers: u32,
}

impl Ledger {
    pub(crate) fn new(store: Arc<Store>, archive: Option<Arc<Archive>>, key: SdkKey) -> Self {
        Self {
            store,
            archive,
            key,
            basis: Basis::default(),
            has_base: false,
            invalid_transfers: 0,
        }
    }

    /// Serves `data` from the start, ahead of any source.
    pub(crate) fn preload(&mut self, data: &ChangeSet) {
        self.store.commit(self.store.prepare(data));
        self.basis.selector.clone_from(&data.selector);
        self.has_base = true;
    }

    pub(super) fn basis(&self) -> Basis {
        self.basis.clone()
    }

    pub(super) fn key(&self) -> SdkKey {
        self.key.clone()
    }

    pub(super) async fn commit(
        &mut self,
        changes: ChangeSet,
        from: SourceKind,
    ) -> Result<(), SourceError> {
        if !changes.replaces_all {
            self.require_base("the client was sent only changes")?;
        }
        let (store, bytes) = (Arc::clone(&self.store), changes.byte_size());
        let (selector, is_archived) = (changes.selector.clone(), self.archive.is_some());
        // Freeing the text of many items takes a while too, so that is part of the work.
        let work = move || (store.prepare(&changes), is_archived.then_some(changes));
        let (prepared, changes) = compute(bytes, work).await;

        self.store.commit(prepared);
        self.basis = Basis {
            selector,
            validator: None,
        };
        self.has_base = true;
        self.invalid_transfers = 0;

        match self.archive.clone().zip(changes) {
            Some((archive, _)) if from == SourceKind::File => archive.stop_following(),
            Some((archive, changes)) => {
                let key = self.key();
                compute(bytes, move || archive.record(changes, key)).await;
            }
            None => {}
        }
        Ok(())
    }

    /// Whether an FDv1 change of this version is newer than what it would replace.
    pub(super) fn is_newer(&self, changes: &ChangeSet, version: u64) -> bool {
        let snapshot = self.store.load();
        let mut held = changes
            .changes
            .iter()
            .filter_map(|change| snapshot.version_of(change.kind, &change.key));
        held.all(|held| version > held)
    }

    pub(super) fn confirm(&mut self) -> Result<(), SourceError> {
        self.require_base("the client was said to be current")?;
        self.invalid_transfers = 0;
        self.archive.iter().for_each(|archive| archive.confirm());
        Ok(())
    }

    pub(super) fn set_validator(&mut self, validator: Validator) {
        self.basis.validator = Some(validator);
    }

    pub(super) fn note_failure(&mut self, error: &SourceError, from: SourceKind) {
        if error.kind() != SourceErrorKind::InvalidData || from == SourceKind::File {
            return;
        }
        self.invalid_transfers += 1;
        if self.invalid_transfers == MAX_INVALID_TRANSFERS {
            (self.basis, self.invalid_transfers) = (Basis::default(), 0);
        }
    }

    /// The new key may be another environment's, so nothing held can be built on.
    pub(super) fn change_key(&mut self, key: SdkKey) {
        (self.key, self.basis, self.has_base) = (key, Basis::default(), false);
        self.invalid_transfers = 0;
        self.archive
            .iter()
            .for_each(|archive| archive.stop_following());
    }

    pub(crate) fn undecodable(&self) -> Arc<[Undecodable]> {
        let snapshot = self.store.load();
        let mut items: Vec<_> = snapshot
            .undecodable()
            .map(|(kind, key, cause)| Undecodable {
                kind,
                key: key.to_owned(),
                cause: cause.to_owned(),
            })
            .collect();
        items.sort_by(|a, b| (a.kind, &a.key).cmp(&(b.kind, &b.key)));
        items.into()
    }

    fn require_base(&self, what: &str) -> Result<(), SourceError> {
        if self.has_base {
            return Ok(());
        }
        Err(SourceError::invalid_data(format_args!(
            "{what}, but it holds no full set of flags"
        )))
    }
}
