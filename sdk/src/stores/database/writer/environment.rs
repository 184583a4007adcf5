//! Telling another environment's store from a writer's own. No I/O.

use sha2::{Digest, Sha256};

use super::differences::Differences;
use super::target::Target;
use crate::sdk_key::SdkKey;
use crate::stores::database::view::StoreView;

const TAKE_OVER: &str = "give each environment a prefix of its own or, to take this one over, \
                         stop its writers and empty it";

/// The store's environment and the writer's, if both are named and they differ.
pub(super) fn other_environment<'a>(
    view: &'a StoreView,
    target: &'a Target,
) -> Option<(&'a str, &'a str)> {
    let theirs = view.record.as_ref()?.environment.as_deref()?;
    let ours = target.provenance.environment.as_deref()?;
    (theirs != ours).then_some((theirs, ours))
}

/// Whether a store that no name tells from ours is another environment's, by its key and its salts.
/// One that has none of our flags may only be out of date, unless it has a name or a writer.
pub(super) fn looks_foreign(
    found: &Differences,
    view: &StoreView,
    target: &Target,
    has_other_writer: bool,
) -> bool {
    let record = view.record.as_ref();
    let is_named = record.is_some_and(|record| record.environment.is_some());
    let is_ours = (is_named && target.provenance.environment.is_some())
        || record.is_some_and(|record| record.key == Some(key_name(&target.provenance.key)));
    let have_flags = found.digest.counts.flags > 0 && target.digest.counts.flags > 0;
    let is_claimed = have_flags && (is_named || has_other_writer);
    let is_other = match found.shared_flags {
        0 => is_claimed,
        shared => !found.has_same_salt && 2 * found.other_salts >= shared,
    };
    !is_ours && is_other
}

/// Why the writer leaves the store alone, if it does.
pub(super) fn refusal(view: &StoreView, target: &Target, looks_foreign: bool) -> Option<String> {
    let cause = match other_environment(view, target) {
        Some((theirs, ours)) => {
            format!("it has the flags of the environment {theirs:?}, and not {ours:?}")
        }
        None if looks_foreign => {
            "its flags have other salts, so they are taken to be another environment's".into()
        }
        None => return None,
    };
    Some(format!("{cause}; {TAKE_OVER}"))
}

/// Tells SDK keys apart, and gives none away.
pub(super) fn key_name(key: &SdkKey) -> String {
    let hash = Sha256::digest(format!("flagkeel-record:{}", key.expose()));
    hash.iter()
        .take(8)
        .map(|byte| format!("{byte:02x}"))
        .collect()
}
