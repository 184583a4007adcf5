//! The type of a constant: which values it holds, and how one is written.

use std::fmt;
use std::ops::RangeInclusive;

use quote::ToTokens;
use serde_json::Value;
use syn::{Expr, ExprLit, GenericArgument, Lit, PathArguments, PathSegment, Type, TypeArray};

use super::typed_flag::ValueType;

/// The parser recurses, so a type may not be of any length.
const MAX_LENGTH: usize = 200;
const DELIMITERS: [char; 8] = ['<', '>', ',', '(', ')', '[', ']', ';'];
const PRELUDE: [&str; 4] = ["String", "Vec", "Option", "Box"];

#[derive(Clone)]
pub(super) struct RustType(Type);

/// A type, as far as JSON can tell types apart.
enum Shape<'a> {
    Bool,
    Integer(RangeInclusive<i128>),
    F32,
    F64,
    Char,
    Text,
    Json,
    Optional(&'a Type),
    Boxed(&'a Type),
    /// With its length, for an array.
    List(&'a Type, Option<usize>),
    Tuple(Vec<&'a Type>),
    /// With the type of its values.
    Map(&'a Type),
    /// The user's own, or another crate's.
    Own,
    /// No constant can have it, as with a reference, a trait or `string`.
    Impossible,
}

impl RustType {
    /// The error is worded to follow "it is `text`, ".
    pub(super) fn parse(text: &str) -> Result<Self, &'static str> {
        let is_allowed = |c: char| c.is_alphanumeric() || " _:<>,()[];".contains(c);
        let parsed = Some(text)
            .filter(|text| text.len() <= MAX_LENGTH && text.chars().all(is_allowed))
            .and_then(|text| syn::parse_str(text).ok())
            .filter(|it| !any_part(it, &|part| matches!(shape(part), Shape::Impossible)));
        parsed.map(Self).ok_or(
            "which is no Rust type that a flag can have; write one such as `u32`, `String`, \
             `Vec<String>` or `crate::Theme`",
        )
    }

    pub(super) fn value_type(&self) -> Option<ValueType> {
        Some(match shape(&self.0) {
            Shape::Bool => ValueType::Bool,
            Shape::Integer(_) => ValueType::Integer,
            Shape::F32 | Shape::F64 => ValueType::Float,
            Shape::Text => ValueType::Text,
            Shape::Json => ValueType::Json,
            _ => return None,
        })
    }

    /// A type of the user's own is taken to hold anything.
    pub(super) fn holds(&self, value: &Value) -> bool {
        holds(&self.0, value)
    }

    pub(super) fn has_own_type(&self) -> bool {
        any_part(&self.0, &|part| matches!(shape(part), Shape::Own))
    }

    /// Whether it names a type with no path, and not one of the prelude.
    pub(super) fn needs_import(&self) -> bool {
        any_part(&self.0, &|part| match part {
            Type::Path(path) if path.path.segments.len() == 1 => (path.path.segments.iter())
                .map(|segment| segment.ident.to_string())
                .any(|name| name.starts_with(char::is_uppercase) && !PRELUDE.contains(&&*name)),
            _ => false,
        })
    }

    /// Rust for a value that the type holds.
    pub(super) fn expression(&self, value: &Value) -> String {
        let number = value.as_f64().unwrap_or_default();
        match shape(&self.0) {
            Shape::Bool => value.to_string(),
            Shape::Integer(_) => whole(value).unwrap_or_default().to_string(),
            Shape::F32 => format!("{:?}", number as f32),
            Shape::F64 => format!("{number:?}"),
            Shape::Text => format!("{:?}.into()", value.as_str().unwrap_or_default()),
            // `json!` would meet the compiler's limit on recursion in a large value.
            Shape::Json => format!("{:?}.parse().unwrap_or_default()", value.to_string()),
            _ => format!("{}.unwrap_or_default()", self.reading(value)),
        }
    }

    /// Rust that reads a value as this type, and gives a `Result`.
    pub(super) fn reading(&self, value: &Value) -> String {
        let json = with_plain_numbers(value).to_string();
        format!("flagkeel::serde_json::from_str::<{self}>({json:?})")
    }
}

impl From<Type> for RustType {
    fn from(parsed: Type) -> Self {
        Self(parsed)
    }
}

impl From<ValueType> for RustType {
    fn from(inferred: ValueType) -> Self {
        Self(syn::parse_str(inferred.in_rust()).expect("these are types"))
    }
}

impl PartialEq for RustType {
    fn eq(&self, other: &Self) -> bool {
        self.to_string() == other.to_string()
    }
}

/// As rustfmt would write it, and with the path of each type that is known and needs one.
impl fmt::Display for RustType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = self.0.to_token_stream().to_string().replace(' ', "");
        for piece in text.split_inclusive(DELIMITERS) {
            let path = piece.trim_end_matches(DELIMITERS);
            f.write_str(match path {
                "Value" => "flagkeel::serde_json::",
                "serde_json::Value" => "flagkeel::",
                "HashMap" | "BTreeMap" | "HashSet" | "BTreeSet" | "VecDeque" => {
                    "std::collections::"
                }
                _ => "",
            })?;
            f.write_str(&piece.replace(',', ", ").replace(';', "; "))?;
        }
        Ok(())
    }
}

fn shape(declared: &Type) -> Shape<'_> {
    let path = match declared {
        Type::Path(declared) if declared.qself.is_none() => &declared.path,
        Type::Tuple(tuple) if !tuple.elems.is_empty() => {
            return Shape::Tuple(tuple.elems.iter().collect());
        }
        Type::Array(array) if length(array).is_some() => {
            return Shape::List(&array.elem, length(array));
        }
        _ => return Shape::Impossible,
    };
    let (Some(first), Some(last)) = (path.segments.first(), path.segments.last()) else {
        return Shape::Impossible;
    };
    if !path.segments.iter().all(takes_only_types) {
        return Shape::Impossible;
    }
    let (name, arguments) = (last.ident.to_string(), Vec::from_iter(type_arguments(last)));
    let is_bare = path.segments.len() == 1;
    if name == "Value" && (is_bare || path.segments.iter().any(|it| it.ident == "serde_json")) {
        return Shape::Json;
    }
    if !is_bare && !["std", "core", "alloc"].iter().any(|it| first.ident == it) {
        return Shape::Own;
    }
    match (&*name, &*arguments) {
        ("bool", []) => Shape::Bool,
        ("f32", []) => Shape::F32,
        ("f64", []) => Shape::F64,
        ("char", []) => Shape::Char,
        ("String", []) => Shape::Text,
        (_, []) if let Some(range) = integer_range(&name) => Shape::Integer(range),
        ("Option", [inner]) => Shape::Optional(inner),
        ("Box", [inner]) => Shape::Boxed(inner),
        ("Vec" | "VecDeque" | "HashSet" | "BTreeSet", [inner]) => Shape::List(inner, None),
        ("HashMap" | "BTreeMap", [_, inner]) => Shape::Map(inner),
        _ if name == "Self" || PRELUDE.contains(&&*name) => Shape::Impossible,
        _ if name.starts_with(char::is_uppercase) => Shape::Own,
        _ => Shape::Impossible,
    }
}

fn holds(declared: &Type, value: &Value) -> bool {
    match (shape(declared), value) {
        (Shape::Json | Shape::Own | Shape::Impossible, _)
        | (Shape::Bool, Value::Bool(_))
        | (Shape::F64, Value::Number(_))
        | (Shape::Text, Value::String(_))
        | (Shape::Optional(_), Value::Null) => true,
        (Shape::Integer(range), _) => whole(value).is_some_and(|it| range.contains(&it)),
        (Shape::F32, _) => value.as_f64().is_some_and(|it| (it as f32).is_finite()),
        (Shape::Char, Value::String(text)) => text.chars().count() == 1,
        (Shape::Optional(inner) | Shape::Boxed(inner), _) => holds(inner, value),
        (Shape::List(inner, length), Value::Array(list)) => {
            length.is_none_or(|it| it == list.len()) && list.iter().all(|it| holds(inner, it))
        }
        (Shape::Tuple(types), Value::Array(list)) => {
            types.len() == list.len() && types.iter().zip(list).all(|(a, b)| holds(a, b))
        }
        (Shape::Map(inner), Value::Object(map)) => map.values().all(|it| holds(inner, it)),
        _ => false,
    }
}

/// Whether the type, or one inside it, passes the test.
fn any_part(declared: &Type, test: &dyn Fn(&Type) -> bool) -> bool {
    let parts: Vec<_> = match declared {
        Type::Path(path) => path.path.segments.iter().flat_map(type_arguments).collect(),
        Type::Tuple(tuple) => tuple.elems.iter().collect(),
        Type::Array(array) => vec![&*array.elem],
        _ => Vec::new(),
    };
    test(declared) || parts.into_iter().any(|part| any_part(part, test))
}

pub(super) fn type_arguments(segment: &PathSegment) -> impl Iterator<Item = &Type> {
    let arguments = match &segment.arguments {
        PathArguments::AngleBracketed(arguments) => Some(&arguments.args),
        _ => None,
    };
    arguments.into_iter().flatten().filter_map(|it| match it {
        GenericArgument::Type(argument) => Some(argument),
        _ => None,
    })
}

fn takes_only_types(segment: &PathSegment) -> bool {
    match &segment.arguments {
        PathArguments::AngleBracketed(all) => all.args.len() == type_arguments(segment).count(),
        other => other.is_none(),
    }
}

/// Serde reads arrays of up to 32.
fn length(array: &TypeArray) -> Option<usize> {
    match &array.len {
        Expr::Lit(ExprLit {
            lit: Lit::Int(length),
            ..
        }) => length.base10_parse().ok().filter(|it| *it <= 32),
        _ => None,
    }
}

/// No integer in JSON has more than 64 bits.
fn integer_range(name: &str) -> Option<RangeInclusive<i128>> {
    let (sign, bits) = name.split_at_checked(1)?;
    let bits: u32 = match bits {
        "8" | "16" | "32" | "64" => bits.parse().ok()?,
        "128" | "size" => 64,
        _ => return None,
    };
    match sign {
        "i" => Some(-(1 << (bits - 1))..=(1 << (bits - 1)) - 1),
        "u" => Some(0..=(1 << bits) - 1),
        _ => None,
    }
}

/// `1` and `1.0` are one number.
fn whole(value: &Value) -> Option<i128> {
    let number = value.as_number()?;
    let float = || number.as_f64().filter(|it| it.fract() == 0.0);
    number.as_i128().or_else(|| float().map(|it| it as i128))
}

/// With `1.0` as `1`, which serde takes for an integer as well as for a float.
fn with_plain_numbers(value: &Value) -> Value {
    match value {
        Value::Array(list) => list.iter().map(with_plain_numbers).collect(),
        Value::Object(map) => (map.iter())
            .map(|(name, value)| (name.clone(), with_plain_numbers(value)))
            .collect(),
        _ => (whole(value).and_then(serde_json::Number::from_i128))
            .map_or_else(|| value.clone(), Value::Number),
    }
}
