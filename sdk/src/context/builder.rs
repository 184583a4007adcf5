//! Building a context of one kind.

use serde_json::Value;

use super::{
    AttributeRef, Context, ContextError, Fields, Kind, MAX_NESTING, Member, Problem, StoredValue,
    cut_short, hash_salted, hash_text, nests_within,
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
    /// Boxed, since each call moves the builder.
    pub(super) member: Box<Member>,
    mistake: Option<ContextError>,
}

impl ContextBuilder {
    #[inline]
    pub(super) fn new(key: &str) -> Self {
        let mut member = Box::<Member>::default();
        member.key = key.into();
        Self {
            member,
            mistake: None,
        }
    }

    /// For a kind that was read from JSON, where it may not be empty.
    pub(super) fn of_kind(kind: &str) -> Result<Self, ContextError> {
        match kind {
            "" => Err(Problem::BadKind(String::new()).into()),
            kind => Ok(Self::new("").kind(kind)),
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
        let name = name.as_ref();
        match value.into() {
            Value::String(text) if !is_reserved(name) => {
                self.member.attributes.push_text(name, &text);
            }
            json => {
                if let Err(mistake) = self.try_set(name, json) {
                    self.mistake.get_or_insert(mistake);
                }
            }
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
    /// `_meta` or nothing or is nested more than 127 levels deep, a built-in attribute was given
    /// a value of the wrong type, or the names and texts come to more than 4 GiB.
    pub fn build(self) -> Result<Context, ContextError> {
        self.into_member().map(Context::single)
    }

    pub(super) fn try_set(&mut self, name: &str, json: Value) -> Result<(), ContextError> {
        let json = cut_short(json);
        if self.accept(name, (&json).into())? {
            self.member.attributes.push_json(name, json);
        }
        Ok(())
    }

    /// Sets all fields that are `wanted`, in place of the attributes so far.
    #[inline]
    pub(super) fn try_set_all(
        &mut self,
        fields: Fields,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<(), ContextError> {
        let (mut attributes, mut mistake) = (fields.into_attributes(), None);
        attributes.retain(|name, value| {
            let accepted = wanted(name).then(|| self.accept(name, value));
            accepted.is_some_and(|it| it.map_err(|why| mistake.get_or_insert(why)) == Ok(true))
        });
        self.member.attributes = attributes;
        mistake.map_or(Ok(()), Err)
    }

    /// Takes the value if the name is a built-in one's. Returns true if it is an attribute's.
    #[inline(always)]
    pub(super) fn accept(
        &mut self,
        name: &str,
        value: StoredValue<'_>,
    ) -> Result<bool, ContextError> {
        use StoredValue::{Json, Text};
        let member = &mut self.member;
        match (name, value) {
            (_, Json(json)) if !nests_within(json, MAX_NESTING) => {
                return Err(Problem::TooDeep(name.to_owned()).into());
            }
            ("name", Json(json)) if !json.is_null() => {
                return Err(ContextError::wrong_type(name, "a string"));
            }
            _ if !is_reserved(name) => return Ok(true),
            ("kind", Text(kind)) => member.kind = Kind::new(kind),
            ("key", Text(key)) => member.key = key.into(),
            ("anonymous", Json(Value::Bool(anonymous))) => member.anonymous = *anonymous,
            ("kind" | "key", _) => return Err(ContextError::wrong_type(name, "a string")),
            ("anonymous", _) => return Err(ContextError::wrong_type(name, "true or false")),
            _ => return Err(Problem::ReservedName(name.to_owned()).into()),
        }
        Ok(false)
    }

    pub(super) fn into_member(self) -> Result<Box<Member>, ContextError> {
        if self.mistake.is_none() && self.member.key.is_empty() {
            return Err(Problem::NoKey.into());
        }
        self.into_member_with_any_key()
    }

    pub(super) fn into_member_with_any_key(self) -> Result<Box<Member>, ContextError> {
        let mut member = self.mistake.map_or(Ok(self.member), Err)?;
        if !member.kind.is_valid() {
            return Err(Problem::BadKind(member.kind.as_str().to_owned()).into());
        }
        if member.attributes.is_too_large() {
            return Err(Problem::TooLarge.into());
        }
        member.attributes.sort();
        if member.attributes.others.contains(&Value::Null) {
            member.attributes.retain(|_, value| !value.is_null());
            member.attributes.sort();
        }
        member.attributes.compact();
        member.private.sort_unstable();
        member.key_hash = hash_text(&member.key);
        member.identity = hash_salted(member.kind.as_str(), member.key_hash);
        Ok(member)
    }
}

#[inline(always)]
fn is_reserved(name: &str) -> bool {
    matches!(name, "kind" | "key" | "anonymous" | "_meta" | "")
}
