//! The JSON forms of a context.

use serde::de::Error as _;
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value, json};

use super::number::same_number;
use super::private_lists::{NAMES, REFERENCES, readings, take_entries};
use super::{AttributeRef, Context, ContextBuilder, ContextError, Member, Problem};

type Object = Map<String, Value>;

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
        read_context(Object::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}

fn read_context(mut object: Object) -> Result<Context, ContextError> {
    match object.remove("kind") {
        None => read_legacy_user(object).map(Context::single),
        Some(Value::String(kind)) if kind == "multi" => {
            let members = object.into_iter().map(|(kind, member)| match member {
                Value::Object(member) => read_member(&kind, member),
                _ => Err(ContextError::wrong_type(&kind, "an object")),
            });
            Context::from_members(members.collect::<Result<_, _>>()?)
        }
        Some(Value::String(kind)) => read_member(&kind, object).map(Context::single),
        Some(_) => Err(ContextError::wrong_type("kind", "a string")),
    }
}

fn read_member(kind: &str, mut object: Object) -> Result<Member, ContextError> {
    if kind.is_empty() {
        return Err(Problem::BadKind(String::new()).into());
    }
    let mut builder = ContextBuilder::new("").kind(kind);
    // This list is the one that is written, so it is read exactly.
    let mut meta = take_object(&mut object, "_meta")?;
    let own = strings(&meta, REFERENCES)?
        .into_iter()
        .map(AttributeRef::new);
    builder.member.private = own.collect();
    meta.remove(REFERENCES);
    let entries = [take_entries(&mut meta), take_entries(&mut object)].concat();
    (builder.member.private).extend(references(&entries, &[&object]));
    for (name, value) in object {
        // A member's kind is the name it is filed under, and no rule can refer to an empty name.
        if name != "kind" && !name.is_empty() {
            builder.try_set(&name, value)?;
        }
    }
    builder.into_member()
}

fn read_legacy_user(mut object: Object) -> Result<Member, ContextError> {
    let mut builder = ContextBuilder::new("");
    builder.try_set("key", object.remove("key").ok_or(Problem::NoKey)?)?;
    if let Some(anonymous) = take(&mut object, "anonymous") {
        builder.try_set("anonymous", anonymous)?;
    }
    strings(&object, NAMES)?;
    let mut custom = take_object(&mut object, "custom")?;
    let entries = [take_entries(&mut custom), take_entries(&mut object)].concat();
    builder.member.private = references(&entries, &[&custom, &object]);
    if (builder.member.private.iter()).any(|it| it.path() == ["custom"]) {
        builder.member.private.extend(all_names(&custom));
    }
    for (name, value) in custom {
        if !NOT_CUSTOM.contains(&name.as_str()) {
            builder.try_set(&name, value)?;
        }
    }
    for name in LEGACY_STRINGS {
        if let Some(text) = take_string(&mut object, name)? {
            builder.try_set(name, text)?;
        }
    }
    take_string(&mut object, "secondary")?;
    // This form alone allows an empty key.
    Ok(builder.into_unchecked_member())
}

/// A list that is not the form's own cannot make a context invalid. An entry that is no text may
/// mean any of the attributes in `objects`.
fn references(entries: &[Value], objects: &[&Object]) -> Vec<AttributeRef> {
    let has = |name: &str| objects.iter().any(|object| object.contains_key(name));
    match Option::<Vec<_>>::from_iter(entries.iter().map(Value::as_str)) {
        Some(texts) => texts.iter().flat_map(|text| readings(text, has)).collect(),
        None => objects.iter().copied().flat_map(all_names).collect(),
    }
}

fn all_names(object: &Object) -> impl Iterator<Item = AttributeRef> {
    object.keys().map(|name| AttributeRef::literal(name))
}

fn take(object: &mut Object, name: &str) -> Option<Value> {
    object.remove(name).filter(|value| !value.is_null())
}

fn take_string(object: &mut Object, name: &str) -> Result<Option<Value>, ContextError> {
    match take(object, name) {
        Some(value) if !value.is_string() => Err(ContextError::wrong_type(name, "a string")),
        text => Ok(text),
    }
}

fn take_object(object: &mut Object, name: &str) -> Result<Object, ContextError> {
    match take(object, name) {
        None => Ok(Object::new()),
        Some(Value::Object(inner)) => Ok(inner),
        Some(_) => Err(ContextError::wrong_type(name, "an object")),
    }
}

fn strings<'a>(object: &'a Object, name: &str) -> Result<Vec<&'a str>, ContextError> {
    let Some(list) = object.get(name).filter(|list| !list.is_null()) else {
        return Ok(Vec::new());
    };
    list.as_array()
        .and_then(|list| list.iter().map(Value::as_str).collect())
        .ok_or_else(|| ContextError::wrong_type(name, "a list of strings"))
}
