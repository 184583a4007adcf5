//! OpenFeature's JSON form of a context.

use std::fmt;

use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::private_lists::{REFERENCES, has_lists, readings, take_entries};
use super::{Context, ContextBuilder, ContextError, Fields, Member, Problem, StoredValue};

/// Each member gets a copy of a multi-context's own list, so a small input could fill the memory.
pub(super) const MAX_COPIED_REFERENCES: usize = 10_000;
pub(super) const MAX_COPIED_BYTES: usize = 1 << 20;

impl Context {
    /// Reads the fields of an OpenFeature evaluation context, as OFREP sends them.
    ///
    /// `targetingKey` is the key, `kind` is the kind or else `user`, `privateAttributes` lists the
    /// private attributes, and other fields are attributes. With the kind `multi`, each field that
    /// is an object is a context of that kind.
    ///
    /// ```
    /// use flagkeel::{Context, serde_json};
    ///
    /// let fields = serde_json::from_str(r#"{"targetingKey": "u-17", "plan": "pro"}"#)?;
    /// let user = Context::builder("u-17").set("plan", "pro").build()?;
    /// assert_eq!(Context::from_open_feature(fields)?, user);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If a context has [no key](ContextError::is_missing_key), or a field cannot be what it names.
    /// Also if the `privateAttributes` beside `multi`, counted once for each member, come to more
    /// than 10,000 names or 1 MiB.
    pub fn from_open_feature(fields: Map<String, Value>) -> Result<Self, ContextError> {
        Self::from_open_feature_fields(Fields::from_map(fields, true))
    }

    pub(crate) fn from_open_feature_fields(mut fields: Fields) -> Result<Self, ContextError> {
        let kind = fields.values.get("kind");
        match kind.map_or(Some("user"), StoredValue::as_text) {
            Some("multi") => {
                let private_to_all = take_entries(&mut fields);
                // An application's global context may have put plain fields beside the members.
                let members = fields.into_members().into_iter();
                let members = Vec::from_iter(members.filter_map(|(kind, it)| Some((kind, it?))));
                check_copies(&private_to_all, members.len())?;
                let members = members.into_iter().map(|(kind, fields)| {
                    let builder = ContextBuilder::of_kind(&kind)?;
                    Ok(*read_member(builder, fields, private_to_all.clone())?)
                });
                Self::from_members(members.collect::<Result<_, ContextError>>()?)
            }
            Some(kind) => {
                read_member(ContextBuilder::of_kind(kind)?, fields, Vec::new()).map(Self::single)
            }
            None => Err(ContextError::wrong_type("kind", "a string")),
        }
    }
}

/// An OpenFeature evaluation context as it was sent, for a server that reads OFREP requests. It is
/// the fast way to [`Context::from_open_feature`].
///
/// Any JSON deserializes to it, so a bad request can be told from a bad context. A null has no fields.
///
/// ```
/// use flagkeel::{Context, OpenFeatureContext, serde_json};
///
/// let sent: OpenFeatureContext = serde_json::from_str(r#"{"targetingKey": "u-17"}"#)?;
/// assert_eq!(Context::try_from(sent)?, Context::user("u-17")?);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct OpenFeatureContext(Option<Fields>);

impl Default for OpenFeatureContext {
    fn default() -> Self {
        Self(Some(Fields::default()))
    }
}

impl<'de> Deserialize<'de> for OpenFeatureContext {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Fields::from_any(deserializer).map(Self)
    }
}

impl TryFrom<OpenFeatureContext> for Context {
    type Error = ContextError;

    fn try_from(OpenFeatureContext(sent): OpenFeatureContext) -> Result<Self, ContextError> {
        Self::from_open_feature_fields(sent.ok_or(Problem::NoObject)?)
    }
}

impl fmt::Debug for OpenFeatureContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OpenFeatureContext").finish_non_exhaustive()
    }
}

fn check_copies(references: &[Value], copies: usize) -> Result<(), Problem> {
    let texts = references.iter().filter_map(Value::as_str);
    let bytes: usize = texts.map(str::len).sum();
    let fits = references.len().saturating_mul(copies) <= MAX_COPIED_REFERENCES
        && bytes.saturating_mul(copies) <= MAX_COPIED_BYTES;
    fits.then_some(()).ok_or(Problem::TooManyPrivate)
}

#[inline]
fn read_member(
    mut builder: ContextBuilder,
    mut fields: Fields,
    mut private: Vec<Value>,
) -> Result<Box<Member>, ContextError> {
    if has_lists(&fields) {
        fields.remove("kind");
        private.extend(take_entries(&mut fields));
    }
    for entry in &private {
        let entry = entry
            .as_str()
            .ok_or_else(|| ContextError::wrong_type(REFERENCES, "a list of strings"))?;
        builder
            .member
            .private
            .extend(readings(entry, |name| fields.contains(name)));
    }
    let key = fields.get("targetingKey").or(fields.values.get("key"));
    let key_mistake = key.and_then(|key| builder.accept("key", key).err());
    builder.try_set_all(fields, |name| {
        !matches!(name, "targetingKey" | "key" | "kind" | "")
    })?;
    key_mistake.map_or(Ok(()), Err)?;
    builder.into_member()
}
