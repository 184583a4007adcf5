//! Reading `--context`.

use std::borrow::Cow;
use std::io::{self, Read};
use std::{fmt, fs};

use flagkeel::Context;
use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use crate::lone_surrogates;
use crate::output::Failure;

const ADVICE: &str =
    r#"give a JSON object, such as '{"key": "u-17", "plan": "pro"}', or @ and a file's name"#;
/// Only the older form of a user, which has no `kind`, has these.
const OLDER_FIELDS: [&str; 2] = ["custom", "privateAttributeNames"];

/// `argument` is JSON, `@` and the path of a file of JSON, or `-` for standard input.
pub(crate) fn read(argument: &str) -> Result<Context, Failure> {
    let bytes = match argument.strip_prefix('@') {
        Some(path) => fs::read(path).map_err(|error| format!("{path}: {error}")),
        None if argument == "-" => {
            let mut bytes = Vec::new();
            let read = io::stdin().read_to_end(&mut bytes);
            read.map(|_| bytes).map_err(|error| error.to_string())
        }
        None => Ok(argument.into()),
    };
    let context = bytes.and_then(|bytes| parse(&bytes, ADVICE));
    context.map_err(|cause| Failure::misuse(format_args!("--context: {cause}")))
}

/// `advice` follows the message for text that is no JSON object.
pub(crate) fn parse(bytes: &[u8], advice: &str) -> Result<Context, String> {
    let bytes = lone_surrogates::replaced(bytes);
    let (text, _, is_garbled) = encoding_rs::UTF_8.decode(&bytes);
    if is_garbled || text.contains('\0') {
        return Err("it is not UTF-8 text; save it as UTF-8".into());
    }
    let unreadable =
        |error: serde_json::Error| match error.is_data() && text.trim_start().starts_with('{') {
            true => error.to_string(),
            false => format!("{error}; {advice}"),
        };
    let mut reader = serde_json::Deserializer::from_str(&text);
    let names = reader
        .deserialize_map(Names::default())
        .map_err(unreadable)?
        .0;
    reader.end().map_err(unreadable)?;
    let has = |name: &str| names.iter().any(|it| it.0 == name);
    if has("kind") {
        return serde_json::from_str(&text).map_err(|error| error.to_string());
    }
    if let Some(Name(name)) = names
        .iter()
        .find(|it| it.0.trim().eq_ignore_ascii_case("kind"))
    {
        return Err(format!(
            "{name:?} would be a user's attribute; write \"kind\""
        ));
    }
    let mut fields: Map<String, Value> = serde_json::from_str(&text).map_err(unreadable)?;
    if !OLDER_FIELDS.into_iter().any(has) {
        // Read in the older form, it would lose its attributes.
        fields.insert("kind".into(), "user".into());
        return Context::deserialize(fields).map_err(|error| error.to_string());
    }
    let context = Context::deserialize(&fields).map_err(|error| error.to_string())?;
    refuse_dropped_fields(&fields, &context)?;
    Ok(context)
}

fn refuse_dropped_fields(fields: &Map<String, Value>, context: &Context) -> Result<(), String> {
    let kept = serde_json::to_value(context).map_err(|error| error.to_string())?;
    let is_dropped = |(name, value): &(&String, &Value)| {
        !OLDER_FIELDS.contains(&name.as_str())
            && !["_meta", "anonymous", "privateAttributes", "secondary"].contains(&name.as_str())
            && kept[name] != **value
    };
    fields.iter().find(is_dropped).map_or(Ok(()), |(name, _)| {
        Err(format!(
            "{name:?} would be ignored in the older form of a user; move it into \"custom\", or \
             add \"kind\": \"user\""
        ))
    })
}

/// An object's keys, from any JSON in which no object repeats one. The parser alone would silently
/// keep the last.
#[derive(Default)]
struct Names<'de>(Vec<Name<'de>>);

#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> Deserialize<'de> for Names<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

macro_rules! accept {
    ($($method:ident($($scalar:ty)?)),*) => {$(
        fn $method<E>(self $(, _: $scalar)?) -> Result<Self, E> {
            Ok(self)
        }
    )*};
}

impl<'de> Visitor<'de> for Names<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    accept!(
        visit_unit(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self, A::Error> {
        while list.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        self.0.reserve(16);
        while let Some((name, Self(_))) = map.next_entry()? {
            self.0.push(name);
        }
        self.0.sort_unstable();
        match self.0.array_windows().find(|[a, b]| a == b) {
            Some([Name(key), _]) => Err(de::Error::custom(format_args!("{key:?} is repeated"))),
            None => Ok(self),
        }
    }
}
