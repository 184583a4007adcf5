//! `flagkeel generate --check`. The module is parsed, so it may have been formatted or edited.

use std::fs;
use std::io::Write;
use std::path::Path;

use syn::{Expr, ExprLit, GenericArgument, Item, Lit, PathArguments, PathSegment, Type};

use super::typed_flag::ValueType;
use super::{Flags, HEADER};
use crate::output::{BOLD, ERROR, Failure, Outcome, counted, exit_code, printable, refuse_url};

struct Constant {
    name: String,
    key: String,
    /// `None` for a type of the user's own, of which nothing is known.
    value_type: Option<ValueType>,
}

pub(super) fn verify(path: &Path, flags: &Flags<'_>, out: &mut dyn Write) -> Outcome {
    refuse_url("--check", path)?;
    let file = printable(path.display());
    let constants = read(path).map_err(|cause| Failure::misuse(format_args!("{file}: {cause}")))?;
    let mut errors = 0;
    for Constant {
        name,
        key,
        value_type,
    } in &constants
    {
        let problem = match (flags.get(&**key), value_type) {
            (None, _) => "has gone".into(),
            (Some(flag), Some(declared)) if !flag.suits(*declared) => {
                format!("has changed type, to {}", flag.value_type().in_rust())
            }
            (Some(_), _) => continue,
        };
        errors += 1;
        writeln!(
            out,
            "{BOLD}{file}:{BOLD:#} {ERROR}error:{ERROR:#} {name}: the flag {key:?} {problem}"
        )?;
    }
    writeln!(
        out,
        "Checked {}: {}",
        counted(constants.len(), "constant"),
        counted(errors, "error")
    )?;
    Ok(exit_code(errors == 0))
}

fn read(path: &Path) -> Result<Vec<Constant>, String> {
    let bytes = fs::read(path).map_err(|error| error.to_string())?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let module = syn::parse_file(&text).map_err(|error| format!("it is not Rust: {error}"))?;
    let mut constants = Vec::new();
    collect(&module.items, &mut constants)?;
    if constants.is_empty() && !text.contains(HEADER) {
        return Err("it has no `Flag` constants; name the module that `generate` printed".into());
    }
    Ok(constants)
}

fn collect(items: &[Item], constants: &mut Vec<Constant>) -> Result<(), String> {
    for item in items {
        let (name, declared, value) = match item {
            Item::Const(item) => (&item.ident, &item.ty, &item.expr),
            Item::Static(item) => (&item.ident, &item.ty, &item.expr),
            Item::Mod(module) => {
                collect(
                    module.content.as_ref().map_or(&[], |(_, items)| items),
                    constants,
                )?;
                continue;
            }
            _ => continue,
        };
        if let Some(flag) = last_segment(declared).filter(|segment| segment.ident == "Flag") {
            let unclear =
                || format!("the key of {name} is not a string literal, so it cannot be checked");
            constants.push(Constant {
                name: name.to_string(),
                key: key(value).ok_or_else(unclear)?,
                value_type: value_type(flag),
            });
        }
    }
    Ok(())
}

fn last_segment(declared: &Type) -> Option<&PathSegment> {
    match declared {
        Type::Path(declared) => declared.path.segments.last(),
        _ => None,
    }
}

/// The first argument of `Flag::new` or `Flag::exact`.
fn key(value: &Expr) -> Option<String> {
    let Expr::Call(call) = value else {
        return None;
    };
    match call.args.first()? {
        Expr::Lit(ExprLit {
            lit: Lit::Str(key), ..
        }) => Some(key.value()),
        _ => None,
    }
}

fn value_type(flag: &PathSegment) -> Option<ValueType> {
    let PathArguments::AngleBracketed(arguments) = &flag.arguments else {
        return None;
    };
    let GenericArgument::Type(argument) = arguments.args.first()? else {
        return None;
    };
    Some(match &*last_segment(argument)?.ident.to_string() {
        "bool" => ValueType::Bool,
        "i8" | "i16" | "i32" | "i64" | "isize" | "u8" | "u16" | "u32" | "u64" | "usize" => {
            ValueType::Integer
        }
        "f32" | "f64" => ValueType::Float,
        "String" => ValueType::Text,
        "Value" => ValueType::Json,
        _ => return None,
    })
}
