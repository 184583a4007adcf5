//! Contexts: who or what a flag is evaluated for.

mod attributes;
mod builder;
mod fields;
mod hash;
mod member;
mod name_tags;
mod nesting;
mod number;
mod open_feature_form;
mod privacy;
mod private_lists;
mod problem;
mod reference;
mod serde_form;
#[cfg(test)]
mod tests;
mod to_builder;
mod value;

use std::borrow::Cow;
use std::sync::Arc;
use std::{fmt, mem};

use serde_json::Value;

pub(crate) use attributes::Attributes;
pub use builder::ContextBuilder;
pub(crate) use fields::Fields;
pub(crate) use hash::{hash_salted, hash_text};
pub(crate) use member::{Attribute, Kind, Member};
pub(crate) use nesting::{MAX_NESTING, cut_short, if_shallow, nests_within, shallow_json};
pub(crate) use number::{number_from_member, plain_number};
pub use open_feature_form::OpenFeatureContext;
pub(crate) use privacy::Privacy;
pub use problem::ContextError;
use problem::Problem;
pub use reference::AttributeRef;
pub(crate) use serde_form::same_json;
pub(crate) use value::{AttributeValue, StoredValue};

/// Room for one kind and its key in a canonical key.
const USUAL_PART_BYTES: usize = 48;

/// Who or what a flag is evaluated for: a user, an organization, a device, or several at once.
///
/// A context is always valid, never changes, and is cheap to clone. It reads and writes the JSON
/// form that other SDKs use, and also reads their older user form. Its `Debug` output names the
/// attributes and leaves out their values.
///
/// ```
/// use flagkeel::Context;
///
/// let user = Context::builder("u-17").set("plan", "pro").build()?;
/// let org = Context::builder("acme").kind("org").build()?;
/// let both = Context::multi([user, org])?;
/// assert_eq!(both.key("org"), Some("acme"));
/// assert_eq!(both.canonical_key(), "org:acme:user:u-17");
/// # Ok::<(), flagkeel::ContextError>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Context {
    /// At least one, sorted by kind, with no kind twice.
    members: Arc<[Member]>,
}

impl Context {
    /// Starts a context with this key. Its kind is `user` until [`ContextBuilder::kind`] is called.
    pub fn builder(key: impl AsRef<str>) -> ContextBuilder {
        ContextBuilder::new(key.as_ref())
    }

    /// Makes a user that has a key and nothing else.
    ///
    /// # Errors
    ///
    /// If the key is empty.
    pub fn user(key: impl AsRef<str>) -> Result<Self, ContextError> {
        Self::builder(key).build()
    }

    /// Joins contexts of different kinds into one. A multi-context among them adds its members.
    ///
    /// # Errors
    ///
    /// If there are none, or two have the same kind.
    pub fn multi(contexts: impl IntoIterator<Item = Self>) -> Result<Self, ContextError> {
        let mut members = Vec::new();
        for mut context in contexts {
            members.extend(
                Arc::make_mut(&mut context.members)
                    .iter_mut()
                    .map(mem::take),
            );
        }
        Self::from_members(members)
    }

    /// Lists the kinds in this context, in order. There is one unless it is a multi-context.
    pub fn kinds(&self) -> impl Iterator<Item = &str> {
        self.members.iter().map(|member| member.kind.as_str())
    }

    /// Returns the key that this context has for `kind`.
    pub fn key(&self, kind: &str) -> Option<&str> {
        self.member(&Kind::new(kind)).map(Member::key)
    }

    /// Returns the name or a custom attribute of the part of this context that has `kind`.
    pub fn attribute(&self, kind: &str, name: &str) -> Option<&Value> {
        self.member(&Kind::new(kind))?.attribute_json(name)
    }

    /// Returns one string that identifies the whole context: a lone user's key, or else
    /// `kind:key` for each kind, with `%` and `:` in the keys escaped.
    pub fn canonical_key(&self) -> Cow<'_, str> {
        match self.members() {
            [user] if user.kind == Kind::User => Cow::Borrowed(user.key()),
            members => {
                let mut text = String::with_capacity(members.len() * USUAL_PART_BYTES);
                for member in members {
                    text.extend([member.kind.as_str(), ":"]);
                    push_escaped(&mut text, member.key());
                    text.push(':');
                }
                text.pop();
                Cow::Owned(text)
            }
        }
    }

    #[inline]
    pub(crate) fn members(&self) -> &[Member] {
        &self.members
    }

    #[inline(always)]
    pub(crate) fn member(&self, kind: &Kind) -> Option<&Member> {
        self.members.iter().find(|member| member.kind == *kind)
    }

    fn single(member: Box<Member>) -> Self {
        Self {
            members: Arc::new([*member]),
        }
    }

    fn from_members(mut members: Vec<Member>) -> Result<Self, ContextError> {
        if members.is_empty() {
            return Err(Problem::NoMembers.into());
        }
        members.sort_unstable_by(|a, b| a.kind.as_str().cmp(b.kind.as_str()));
        if let Some([repeated, _]) = members.array_windows().find(|[a, b]| a.kind == b.kind) {
            return Err(Problem::RepeatedKind(repeated.kind.as_str().into()).into());
        }
        Ok(Self {
            members: members.into(),
        })
    }
}

fn push_escaped(text: &mut String, key: &str) {
    match memchr::memchr2(b'%', b':', key.as_bytes()) {
        None => text.push_str(key),
        Some(_) => text.push_str(&key.replace('%', "%25").replace(':', "%3A")),
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Context")?;
        f.debug_list().entries(self.members()).finish()
    }
}
