//! The JSON forms of a context.

use serde::de::Error as _;
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value, json};

use super::number::same_number;
use super::private_lists::{NAMES, REFERENCES, readings, take_entries};
use super::{
    AttributeRef, Context, ContextBuilder, ContextError, Field, Fields, Member, Problem,
    StoredValue,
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
    for (name, value) in &member.attributes {
        map.serialize_entry(name, value)?;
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
    let Some(kind) = fields.remove("kind") else {
        return read_legacy_user(fields).map(Context::single);
    };
    match kind.as_text() {
        Some("multi") => {
            let members = fields
                .into_iter()
                .map(|(kind, member)| match member.into_object() {
                    Ok(member) => read_member(&kind, member),
                    Err(_) => Err(ContextError::wrong_type(&kind, "an object")),
                });
            Context::from_members(members.collect::<Result<_, _>>()?)
        }
        Some(kind) => read_member(kind, fields).map(Context::single),
        None => Err(ContextError::wrong_type("kind", "a string")),
    }
}

fn read_member(kind: &str, mut fields: Fields) -> Result<Member, ContextError> {
    if kind.is_empty() {
        return Err(Problem::BadKind(String::new()).into());
    }
    let mut builder = ContextBuilder::new("").kind(kind);
    // This list is the one that is written, so it is read exactly.
    let mut meta = take_object(&mut fields, "_meta")?;
    let own = strings(&meta, REFERENCES)?.into_iter();
    builder.member.private = own.map(AttributeRef::new).collect();
    meta.remove(REFERENCES);
    let mut entries = take_entries(&mut meta);
    entries.append(&mut take_entries(&mut fields));
    (builder.member.private).extend(references(&entries, &[&fields]));
    for (name, field) in fields {
        // A member's kind is the name it is filed under, and no rule can refer to an empty name.
        if name != "kind" && !name.is_empty() {
            builder.try_set(name, field.into_stored())?;
        }
    }
    builder.into_member()
}

fn read_legacy_user(mut fields: Fields) -> Result<Member, ContextError> {
    let mut builder = ContextBuilder::new("");
    let mut set = |name: &str, field: Field| builder.try_set(name.into(), field.into_stored());
    set("key", fields.remove("key").ok_or(Problem::NoKey)?)?;
    if let Some(anonymous) = fields.take("anonymous") {
        set("anonymous", anonymous)?;
    }
    strings(&fields, NAMES)?;
    let mut custom = take_object(&mut fields, "custom")?;
    let entries = [take_entries(&mut custom), take_entries(&mut fields)].concat();
    let mut private = references(&entries, &[&custom, &fields]);
    if private.iter().any(|it| it.path() == ["custom"]) {
        private.extend(all_names(&custom));
    }
    for (name, field) in custom {
        if !NOT_CUSTOM.contains(&name.as_str()) {
            set(&name, field)?;
        }
    }
    for name in LEGACY_STRINGS {
        if let Some(text) = take_string(&mut fields, name)? {
            set(name, text)?;
        }
    }
    take_string(&mut fields, "secondary")?;
    builder.member.private = private;
    // This form alone allows an empty key.
    Ok(builder.into_unchecked_member())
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

fn take_string(fields: &mut Fields, name: &str) -> Result<Option<Field>, ContextError> {
    match fields.take(name) {
        Some(field) if field.as_text().is_none() => Err(ContextError::wrong_type(name, "a string")),
        text => Ok(text),
    }
}

fn take_object(fields: &mut Fields, name: &str) -> Result<Fields, ContextError> {
    let object = fields.take(name).map(Field::into_object).transpose();
    let object = object.map_err(|_| ContextError::wrong_type(name, "an object"))?;
    Ok(object.unwrap_or_default())
}

fn strings<'a>(fields: &'a Fields, name: &str) -> Result<Vec<&'a str>, ContextError> {
    let strings = match fields.get(name) {
        None => Some(Vec::new()),
        Some(Field::Value(StoredValue::Json(Value::Array(list)))) => {
            list.iter().map(Value::as_str).collect()
        }
        Some(_) => None,
    };
    strings.ok_or_else(|| ContextError::wrong_type(name, "a list of strings"))
}
