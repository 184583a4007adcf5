//! References to attributes, and to values inside them.

use std::fmt;

use compact_str::{CompactString, format_compact};
use smallvec::{SmallVec, smallvec};

/// Names an attribute, or a value inside one.
///
/// Text with no leading `/` is one attribute's name. Text with one is a path through JSON objects,
/// such as `/address/street`, in which `~1` stands for `/` and `~0` for `~`.
///
/// ```
/// use flagkeel::AttributeRef;
///
/// assert!(AttributeRef::new("/address/street").is_valid());
/// assert!(!AttributeRef::new("/address//street").is_valid());
/// assert_eq!(AttributeRef::literal("/ssn").as_str(), "/~1ssn");
/// ```
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AttributeRef {
    text: CompactString,
    /// Empty if the text is not a valid reference.
    path: SmallVec<[CompactString; 1]>,
}

impl AttributeRef {
    /// Reads a name or a path. An invalid one refers to nothing.
    pub fn new(text: &str) -> Self {
        let path = match text.strip_prefix('/') {
            Some(path) => path.split('/').map(unescape).collect(),
            None => (!text.is_empty()).then(|| smallvec![text.into()]),
        };
        Self {
            text: text.into(),
            path: path.unwrap_or_default(),
        }
    }

    /// Refers to the attribute with exactly this name, even if it begins with `/`.
    pub fn literal(name: &str) -> Self {
        if name.starts_with('/') {
            let escaped = name.replace('~', "~0").replace('/', "~1");
            Self::new(&format_compact!("/{escaped}"))
        } else {
            Self::new(name)
        }
    }

    /// Tells whether this can refer to anything.
    pub fn is_valid(&self) -> bool {
        !self.path.is_empty()
    }

    /// Returns the text that [`new`](Self::new) reads as this reference.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub(crate) fn path(&self) -> &[CompactString] {
        &self.path
    }
}

fn unescape(part: &str) -> Option<CompactString> {
    let mut name = CompactString::default();
    let mut chars = part.chars();
    while let Some(c) = chars.next() {
        name.push(match c {
            '~' => match chars.next()? {
                '0' => '~',
                '1' => '/',
                _ => return None,
            },
            c => c,
        });
    }
    (!name.is_empty()).then_some(name)
}

impl From<&str> for AttributeRef {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

impl From<String> for AttributeRef {
    fn from(text: String) -> Self {
        Self::new(&text)
    }
}

impl fmt::Debug for AttributeRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}
