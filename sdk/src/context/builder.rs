//! Building a context of one kind.

use compact_str::CompactString;
use serde_json::Value;

use super::fields::{USUAL_FIELDS, sort_by_name};
use super::name_tags::NameTags;
use super::{
    AttributeRef, Context, ContextError, Kind, Member, Problem, StoredValue, hash_salted,
    hash_text, if_shallow,
};

/// Builds a [`Context`] of one kind. [`build`](Self::build) reports the first mistake.
///
/// ```
/// use flagkeel::Context;
/// use serde_json::json;
///
/// let user = Context::builder("u-17")
///     .name("Ada")
///     .set("groups", ["beta", "staff"])
///     .private("email", "ada@example.com")
///     .set("address", json!({"city": "Oslo", "street": "Storgata 1"}))
///     .mark_private("/address/street")
///     .build()?;
/// assert_eq!(user.attribute("user", "name"), Some(&json!("Ada")));
/// # Ok::<(), flagkeel::ContextError>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct ContextBuilder {
    pub(super) member: Member,
    mistake: Option<ContextError>,
}

impl ContextBuilder {
    #[inline]
    pub(super) fn new(key: &str) -> Self {
        let member = Member {
            key: key.into(),
            ..Member::default()
        };
        Self {
            member,
            mistake: None,
        }
    }

    /// Sets the kind: ASCII letters, digits, `.`, `_` and `-`. An empty one means `user`.
    pub fn kind(mut self, kind: impl AsRef<str>) -> Self {
        self.member.kind = Kind::new(kind.as_ref());
        self
    }

    /// Sets the name that dashboards show.
    pub fn name(self, name: impl Into<String>) -> Self {
        self.set("name", name.into())
    }

    /// Says that the key does not stand for anyone known.
    pub fn anonymous(mut self, anonymous: bool) -> Self {
        self.member.anonymous = anonymous;
        self
    }

    /// Sets an attribute. A null, such as `None`, removes it.
    ///
    /// The names `kind`, `key`, `name` and `anonymous` set those, and need a value of their type.
    #[inline]
    pub fn set(mut self, name: impl AsRef<str>, value: impl Into<Value>) -> Self {
        if let Err(mistake) = self.try_set(name.as_ref().into(), value.into().into()) {
            self.mistake.get_or_insert(mistake);
        }
        self
    }

    /// Sets an attribute that rules can use and that analytics events leave out.
    pub fn private(self, name: impl AsRef<str>, value: impl Into<Value>) -> Self {
        let name = name.as_ref();
        self.set(name, value)
            .mark_private(AttributeRef::literal(name))
    }

    /// Keeps an attribute, or a value inside one, out of analytics events.
    ///
    /// The kind, the key and `anonymous` are always sent.
    pub fn mark_private(mut self, reference: impl Into<AttributeRef>) -> Self {
        let reference = reference.into();
        if !reference.is_valid() {
            let mistake = Problem::BadReference(reference.as_str().to_owned());
            self.mistake.get_or_insert(mistake.into());
        }
        self.member.private.push(reference);
        self
    }

    /// Finishes the context.
    ///
    /// # Errors
    ///
    /// If the key is empty, the kind or a private reference is invalid, an attribute is named
    /// `_meta` or nothing or is nested more than 127 levels deep, or a built-in attribute was given
    /// a value of the wrong type.
    pub fn build(self) -> Result<Context, ContextError> {
        self.into_member().map(Context::single)
    }

    #[inline(always)]
    pub(super) fn try_set(
        &mut self,
        name: CompactString,
        value: StoredValue,
    ) -> Result<(), ContextError> {
        use StoredValue::{Json, Text};
        let value = match value {
            Json(json) => Json(if_shallow(json).ok_or_else(|| Problem::TooDeep(name.to_string()))?),
            text => text,
        };
        let member = &mut self.member;
        match (name.as_str(), value) {
            ("kind", Text(kind)) => member.kind = Kind::new(&kind),
            ("key", Text(key)) => member.key = key,
            ("anonymous", Json(Value::Bool(anonymous))) => member.anonymous = anonymous,
            ("kind" | "key", _) => return Err(ContextError::wrong_type(&name, "a string")),
            ("anonymous", _) => return Err(ContextError::wrong_type(&name, "true or false")),
            ("name", Json(json)) if !json.is_null() => {
                return Err(ContextError::wrong_type(&name, "a string"));
            }
            ("" | "_meta", _) => return Err(Problem::ReservedName(name.into()).into()),
            (_, value) => {
                if member.attributes.is_empty() {
                    member.attributes = Vec::with_capacity(USUAL_FIELDS);
                }
                member.attributes.push((name, value));
            }
        }
        Ok(())
    }

    #[inline]
    pub(super) fn into_member(self) -> Result<Member, ContextError> {
        if let Some(mistake) = self.mistake {
            return Err(mistake);
        }
        if self.member.key.is_empty() {
            return Err(Problem::NoKey.into());
        }
        if !self.member.kind.is_valid() {
            return Err(Problem::BadKind(self.member.kind.as_str().to_owned()).into());
        }
        Ok(self.into_unchecked_member())
    }

    pub(super) fn into_unchecked_member(self) -> Member {
        let mut member = self.member;
        let attributes = &mut member.attributes;
        sort_by_name(attributes);
        attributes.retain(|(_, value)| !value.is_null());
        member.name_tags = NameTags::of(attributes.iter().map(|(name, _)| name.as_str()));
        member.private.sort_unstable();
        member.key_hash = hash_text(&member.key);
        member.identity = hash_salted(member.kind.as_str(), member.key_hash);
        member
    }
}
