//! Reads a module that `generate` printed, and that may since have been formatted or edited.

use std::collections::HashMap;

use quote::ToTokens;
use syn::{Expr, ExprLit, Item, ItemEnum, Lit, LitStr, PathSegment, Type, Variant};

use super::DEFAULTS_TEST;
use super::rust_type::{RustType, type_arguments};

#[derive(Default)]
pub(crate) struct Module {
    pub(crate) constants: Vec<Constant>,
    /// What `generate` cannot have written, such as a function that reads a flag.
    pub(crate) other_code: String,
}

pub(crate) struct Constant {
    pub(crate) name: String,
    pub(crate) key: String,
    pub(super) rust_type: Option<RustType>,
    /// The texts that it can read, if its type is an enum as `generate` writes them.
    pub(super) enum_texts: Option<Vec<String>>,
}

impl Module {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let file = syn::parse_file(text).map_err(|error| format!("it is not Rust: {error}"))?;
        let mut module = Self::default();
        module.collect(&file.items)?;
        Ok(module)
    }

    fn collect(&mut self, items: &[Item]) -> Result<(), String> {
        let enums = items.iter().filter_map(|item| match item {
            Item::Enum(item) => Some((item.ident.to_string(), enum_texts(item)?)),
            _ => None,
        });
        let enums: HashMap<_, _> = enums.collect();
        for item in items {
            let (name, declared, value) = match item {
                Item::Const(item) if flag(&item.ty).is_some() => {
                    (&item.ident, &item.ty, &item.expr)
                }
                Item::Static(item) if flag(&item.ty).is_some() => {
                    (&item.ident, &item.ty, &item.expr)
                }
                Item::Mod(module) => {
                    self.collect(module.content.as_ref().map_or(&[], |(_, items)| items))?;
                    continue;
                }
                Item::Enum(item) if enums.contains_key(&item.ident.to_string()) => continue,
                Item::Fn(item) if item.sig.ident == DEFAULTS_TEST => continue,
                other => {
                    self.other_code += &format!("{}\n", other.to_token_stream());
                    continue;
                }
            };
            let unclear =
                || format!("the key of {name} is not a string literal, so it cannot be checked");
            let argument = flag(declared).and_then(|flag| type_arguments(flag).next());
            let rust_type = argument.cloned().map(RustType::from);
            self.constants.push(Constant {
                name: name.to_string(),
                key: key(value).ok_or_else(unclear)?,
                enum_texts: (rust_type.as_ref()).and_then(|it| enums.get(&it.to_string()).cloned()),
                rust_type,
            });
        }
        Ok(())
    }
}

/// The `Flag<T>` at the end of a type's path.
fn flag(declared: &Type) -> Option<&PathSegment> {
    match declared {
        Type::Path(declared) => declared.path.segments.last(),
        _ => None,
    }
    .filter(|segment| segment.ident == "Flag")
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

/// `None` unless all that serde is told of each variant is its text.
fn enum_texts(item: &ItemEnum) -> Option<Vec<String>> {
    item.variants.iter().map(variant_text).collect()
}

fn variant_text(variant: &Variant) -> Option<String> {
    let mut text = None;
    for attribute in (variant.attrs.iter()).filter(|it| it.path().is_ident("serde")) {
        let read = attribute.parse_nested_meta(|meta| {
            if !meta.path.is_ident("rename") {
                return Err(meta.error("it may read other texts"));
            }
            text = Some(meta.value()?.parse::<LitStr>()?.value());
            Ok(())
        });
        read.ok()?;
    }
    text
}
