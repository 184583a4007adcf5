//! The text of the module. Keys and values stand only in string literals, and never in comments.

use super::doc_comment::doc_comment;
use super::typed_flag::{TypedFlag, ValueType};
use super::{DEFAULTS_TEST, Flags, MARK, names};

const ENUM_ATTRIBUTES: &str = "\
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[derive(flagkeel::serde::Serialize, flagkeel::serde::Deserialize)]
#[serde(crate = \"flagkeel::serde\")]
#[allow(clippy::enum_variant_names, clippy::upper_case_acronyms)]";

pub(super) fn module(flags: &Flags<'_>, with_enums: bool) -> String {
    let mut text = format!("{MARK} Each default is the flag's off value.\n");
    if !flags.is_empty() {
        text += "\nuse flagkeel::Flag;\n\n";
    }
    let mut chosen_types = flags.values().filter_map(|it| it.chosen_type.as_ref());
    if chosen_types.any(|it| it.needs_import()) {
        text += "#[allow(unused_imports)]\nuse super::*;\n\n";
    }
    let keys = || flags.keys().copied();
    let names = (names::constant_names(keys()).into_iter()).zip(names::enum_names(keys()));
    let mut enums = String::new();
    for ((key, flag), (name, enum_name)) in flags.iter().zip(names) {
        if let Some(remark) = flag.remark() {
            text += &format!("// {remark}\n");
        }
        text += &doc_comment(&flag.description);
        let (rust_type, declare, default) = match flag.choices().filter(|_| with_enums) {
            Some(choices) => {
                let names = names::variant_names(choices.iter().copied());
                let variants: Vec<_> = choices.into_iter().zip(names).collect();
                enums += &enum_text(&enum_name, &name, &variants);
                let default = variants.iter().find(|(text, _)| flag.default() == text);
                let default = default.map_or("", |(_, variant)| variant);
                (enum_name.clone(), "new", format!("{enum_name}::{default}"))
            }
            None => {
                let rust_type = flag.rust_type();
                // The type is a guess from today's values, and a multiplier of 1 may yet become 0.9.
                let declare = match rust_type.value_type() {
                    Some(ValueType::Integer) | None => "exact",
                    Some(_) => "new",
                };
                let default = rust_type.expression(flag.default());
                (rust_type.to_string(), declare, default)
            }
        };
        text += &format!(
            "pub const {name}: Flag<{rust_type}> = Flag::{declare}({key:?}, || {default});\n"
        );
    }
    text + &enums + &defaults_test(flags)
}

fn enum_text(name: &str, constant: &str, variants: &[(&str, String)]) -> String {
    let variants = variants
        .iter()
        .map(|(text, variant)| format!("    #[serde(rename = {text:?})]\n    {variant},\n"));
    format!(
        "\n/// A value of [`{constant}`].\n{ENUM_ATTRIBUTES}\n#[allow(missing_docs)]\n\
         pub enum {name} {{\n{}}}\n",
        String::from_iter(variants)
    )
}

/// Only the user's build knows what their own types can hold. A read must not panic, so there a
/// default that does not fit becomes the type's `Default`, and this test is what shows it.
fn defaults_test(flags: &Flags<'_>) -> String {
    let check = |flag: &TypedFlag| {
        let chosen = flag.chosen_type.as_ref().filter(|it| it.has_own_type())?;
        Some(format!(
            "    {}.unwrap();\n",
            chosen.reading(flag.default())
        ))
    };
    match String::from_iter(flags.values().filter_map(check)) {
        checks if checks.is_empty() => checks,
        checks => format!("\n#[test]\nfn {DEFAULTS_TEST}() {{\n{checks}}}\n"),
    }
}
