//! Why a context could not be made.

use std::error::Error;
use std::fmt;

use super::MAX_NESTING;
use super::open_feature_form::{MAX_COPIED_BYTES, MAX_COPIED_REFERENCES};

/// Why a context could not be built or read. The message never holds an attribute's value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ContextError(Box<Problem>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Problem {
    NoObject,
    NoKey,
    BadKind(String),
    NoMembers,
    RepeatedKind(String),
    ReservedName(String),
    BadReference(String),
    TooDeep(String),
    TooLarge,
    TooManyPrivate,
    WrongType { name: String, wanted: &'static str },
}

impl ContextError {
    /// Whether the key is what is wrong: there is none, or it is empty.
    pub fn is_missing_key(&self) -> bool {
        *self.0 == Problem::NoKey
    }

    pub(super) fn wrong_type(name: &str, wanted: &'static str) -> Self {
        let name = name.to_owned();
        Problem::WrongType { name, wanted }.into()
    }
}

impl From<Problem> for ContextError {
    fn from(problem: Problem) -> Self {
        Self(Box::new(problem))
    }
}

impl fmt::Display for ContextError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.0 {
            Problem::NoObject => f.write_str("a context must be an object"),
            Problem::NoKey => f.write_str("a context needs a key that is not empty"),
            Problem::BadKind(kind) => write!(
                f,
                "{kind:?} is not a context kind: use ASCII letters, digits, '.', '_' and '-', \
                 and neither \"kind\" nor \"multi\""
            ),
            Problem::NoMembers => f.write_str("a multi-context needs at least one context"),
            Problem::RepeatedKind(kind) => {
                write!(
                    f,
                    "a multi-context cannot hold two contexts of kind {kind:?}"
                )
            }
            Problem::ReservedName(name) => write!(f, "an attribute cannot be named {name:?}"),
            Problem::BadReference(text) => write!(
                f,
                "{text:?} is not an attribute reference: write a name, or a path such as \
                 \"/address/street\" with '~' as \"~0\" and '/' as \"~1\""
            ),
            Problem::TooDeep(name) => write!(
                f,
                "the attribute {name:?} is nested more than {MAX_NESTING} levels deep"
            ),
            Problem::TooLarge => f.write_str("a context's names and texts are over 4 GiB"),
            Problem::TooManyPrivate => write!(
                f,
                "a multi-context's \"privateAttributes\", counted once for each member, come to \
                 more than {MAX_COPIED_REFERENCES} names or {MAX_COPIED_BYTES} bytes; give each \
                 member its own list"
            ),
            Problem::WrongType { name, wanted } => {
                write!(f, "a context's {name:?} must be {wanted}")
            }
        }
    }
}

impl Error for ContextError {}
