//! The JSON forms of a context.

use serde::de::Error as _;
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value, json};

use super::number::same_number;
use super::private_lists::{NAMES, REFERENCES, has_lists, readings, take_entries};
use super::{
    AttributeRef, Context, ContextBuilder, ContextError, Fields, Member, Problem, StoredValue,
};

/// The attributes that the older user form has at its top level.
const LEGACY_STRINGS: [&str; 7] = [
    "name",
    "firstName",
    "lastName",
    "email",
    "country",
    "avatar",
    "ip",
];
/// Names that the older user form's `custom` object cannot set.
const NOT_CUSTOM: [&str; 6] = ["kind", "key", "name", "anonymous", "_meta", ""];

/// Compares JSON values the way flags do, where `1` and `1.0` are one number.
pub(crate) fn same_json(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) => same_number(a, b),
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same_json(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            let in_b = |(name, a)| b.get::<String>(name).is_some_and(|b| same_json(a, b));
            a.len() == b.len() && a.iter().all(in_b)
        }
        _ => a == b,
    }
}

/// Writes the whole context, private values included, so that it can be read back.
impl Serialize for Context {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        if let [member] = self.members() {
            map.serialize_entry("kind", member.kind.as_str())?;
            write_member(member, &mut map)?;
        } else {
            map.serialize_entry("kind", "multi")?;
            for member in self.members() {
                map.serialize_entry(member.kind.as_str(), &MemberJson(member))?;
            }
        }
        map.end()
    }
}

struct MemberJson<'a>(&'a Member);

impl Serialize for MemberJson<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        write_member(self.0, &mut map)?;
        map.end()
    }
}

fn write_member<M: SerializeMap>(member: &Member, map: &mut M) -> Result<(), M::Error> {
    map.serialize_entry("key", member.key())?;
    if member.anonymous {
        map.serialize_entry("anonymous", &true)?;
    }
    for (name, value) in member.attributes.iter() {
        map.serialize_entry(name, &value)?;
    }
    if !member.private.is_empty() {
        let private: Vec<_> = member.private.iter().map(AttributeRef::as_str).collect();
        map.serialize_entry("_meta", &json!({ "privateAttributes": private }))?;
    }
    Ok(())
}

impl<'de> Deserialize<'de> for Context {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        read_context(Fields::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}

fn read_context(mut fields: Fields) -> Result<Context, ContextError> {
    match fields.values.get("kind").map(StoredValue::as_text) {
        None => read_legacy_user(fields).map(Context::single),
        Some(Some("multi")) => {
            fields.remove("kind");
            let members = fields.into_members().into_iter().map(|(kind, member)| {
                let member = member.ok_or_else(|| ContextError::wrong_type(&kind, "an object"))?;
                Ok(*read_member(ContextBuilder::of_kind(&kind)?, member)?)
            });
            Context::from_members(members.collect::<Result<_, ContextError>>()?)
        }
        Some(Some(kind)) => {
            read_member(ContextBuilder::of_kind(kind)?, fields).map(Context::single)
        }
        Some(None) => Err(ContextError::wrong_type("kind", "a string")),
    }
}

#[inline]
fn read_member(
    mut builder: ContextBuilder,
    mut fields: Fields,
) -> Result<Box<Member>, ContextError> {
    if has_lists(&fields) {
        fields.remove("kind");
        // This list is the one that is written, so it is read exactly.
        let mut meta = take_object(&mut fields, "_meta")?;
        let own = strings(&meta, REFERENCES)?.into_iter();
        builder.member.private = own.map(AttributeRef::new).collect();
        meta.remove(REFERENCES);
        let entries = [take_entries(&mut meta), take_entries(&mut fields)].concat();
        (builder.member.private).extend(references(&entries, &[&fields]));
    }
    // A member's kind is the name it is filed under, and no rule can refer to an empty name.
    builder.try_set_all(fields, |name| !matches!(name, "kind" | ""))?;
    builder.into_member()
}

fn read_legacy_user(mut fields: Fields) -> Result<Box<Member>, ContextError> {
    let mut builder = ContextBuilder::new("");
    builder.accept("key", fields.values.get("key").ok_or(Problem::NoKey)?)?;
    if let Some(anonymous) = fields.get("anonymous") {
        builder.accept("anonymous", anonymous)?;
    }
    // These two are no attributes, and so no list can mean them.
    fields.remove("key");
    fields.remove("anonymous");
    strings(&fields, NAMES)?;
    let mut custom = take_object(&mut fields, "custom")?;
    let entries = [take_entries(&mut custom), take_entries(&mut fields)].concat();
    builder.member.private = references(&entries, &[&custom, &fields]);
    if (builder.member.private.iter()).any(|it| it.path() == ["custom"]) {
        builder.member.private.extend(all_names(&custom));
    }
    builder.try_set_all(custom, |name| !NOT_CUSTOM.contains(&name))?;
    for name in LEGACY_STRINGS {
        if let Some(text) = string(&fields, name)? {
            builder.member.attributes.push_text(name, text);
        }
    }
    string(&fields, "secondary")?;
    // This form alone allows an empty key.
    builder.into_member_with_any_key()
}

/// A list that is not the form's own cannot make a context invalid. An entry that is no text may
/// mean any of the attributes in `objects`.
fn references(entries: &[Value], objects: &[&Fields]) -> Vec<AttributeRef> {
    let has = |name: &str| objects.iter().any(|object| object.contains(name));
    match Option::<Vec<_>>::from_iter(entries.iter().map(Value::as_str)) {
        Some(texts) => texts.iter().flat_map(|text| readings(text, has)).collect(),
        None => objects.iter().copied().flat_map(all_names).collect(),
    }
}

fn all_names(fields: &Fields) -> impl Iterator<Item = AttributeRef> {
    fields.names().map(AttributeRef::literal)
}

fn string<'a>(fields: &'a Fields, name: &str) -> Result<Option<&'a str>, ContextError> {
    let not_text = || ContextError::wrong_type(name, "a string");
    let text = fields.get(name).map(|it| it.as_text().ok_or_else(not_text));
    text.transpose()
}

fn take_object(fields: &mut Fields, name: &str) -> Result<Fields, ContextError> {
    match fields.remove_object(name) {
        None | Some(Err(Value::Null)) => Ok(Fields::default()),
        Some(Ok(object)) => Ok(object),
        Some(Err(_)) => Err(ContextError::wrong_type(name, "an object")),
    }
}

fn strings<'a>(fields: &'a Fields, name: &str) -> Result<Vec<&'a str>, ContextError> {
    let Some(list) = fields.get(name) else {
        return Ok(Vec::new());
    };
    (list.as_json().and_then(Value::as_array))
        .and_then(|list| list.iter().map(Value::as_str).collect())
        .ok_or_else(|| ContextError::wrong_type(name, "a list of strings"))
}
