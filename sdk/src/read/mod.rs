//! Reading flags.

/// Everything that a flag read needs.
#[derive(Debug)]
pub(crate) struct Reader {}
