//! From keys and values to the names of constants, enums and variants.

use std::collections::{HashMap, HashSet};

use heck::{ToKebabCase, ToShoutySnakeCase, ToUpperCamelCase};

/// How one sort of name is written.
struct Style {
    plain: fn(&str) -> String,
    /// Gives the one text that keeps a name without a suffix, if several would share it.
    owner: fn(&str) -> String,
    /// What stands before a suffix.
    separator: char,
}

const CONSTANT: Style = Style {
    plain: plain_constant_name,
    owner: |name| name.to_lowercase().replace('_', "-"),
    separator: '_',
};

const VARIANT: Style = Style {
    plain: |text| match camel_case(text, "Value") {
        _ if text.is_empty() => "Empty".into(),
        name if name == "Self" => "ValueSelf".into(),
        name => name,
    },
    owner: str::to_kebab_case,
    separator: 'X',
};

/// The ending keeps `use flags::*` from hiding a type such as `Result` or `Context`.
const ENUM: Style = Style {
    plain: |key| camel_case(key, "Flag") + "Value",
    owner: |name| name.strip_suffix("Value").unwrap_or(name).to_kebab_case(),
    separator: 'X',
};

pub(crate) fn constant_names<'a>(keys: impl Iterator<Item = &'a str>) -> Vec<String> {
    CONSTANT.names(keys)
}

pub(super) fn enum_names<'a>(keys: impl Iterator<Item = &'a str>) -> Vec<String> {
    ENUM.names(keys)
}

pub(super) fn variant_names<'a>(texts: impl Iterator<Item = &'a str>) -> Vec<String> {
    VARIANT.names(texts)
}

/// A constant's name while no other key would share it.
pub(crate) fn plain_constant_name(key: &str) -> String {
    begin_with_letter(ascii(key).to_shouty_snake_case(), "FLAG", "_")
}

/// A constant's name while another key would share its plain one.
pub(crate) fn suffixed_constant_name(key: &str) -> String {
    CONSTANT.suffixed(key)
}

impl Style {
    /// One name for each text, and no two the same.
    ///
    /// Texts that would share a name get a suffix that depends on the text alone. With a counter, a
    /// new flag could take over the name of an old one, and code would read the wrong flag.
    fn names<'a>(&self, texts: impl Iterator<Item = &'a str>) -> Vec<String> {
        let plain: Vec<_> = texts.map(|text| (text, (self.plain)(text))).collect();
        let mut uses = HashMap::<&str, usize>::new();
        for (_, name) in &plain {
            *uses.entry(name).or_default() += 1;
        }
        let keeps_name = |text: &str, name: &str| {
            (uses[name] == 1 && text.is_ascii()) || text == (self.owner)(name)
        };
        let kept = plain.iter().filter(|(text, name)| keeps_name(text, name));
        let mut taken: HashSet<_> = kept.map(|(_, name)| name.clone()).collect();
        let names = plain.iter().map(|(text, name)| {
            if keeps_name(text, name) {
                return name.clone();
            }
            let mut name = self.suffixed(text);
            while !taken.insert(name.clone()) {
                name.push(self.separator);
            }
            name
        });
        names.collect()
    }

    fn suffixed(&self, text: &str) -> String {
        let name = (self.plain)(text);
        format!("{name}{}{:08X}", self.separator, checksum(text))
    }
}

fn camel_case(text: &str, word: &str) -> String {
    begin_with_letter(ascii(text).to_upper_camel_case(), word, "")
}

fn ascii(text: &str) -> String {
    text.replace(|c: char| !c.is_ascii(), " ")
}

fn begin_with_letter(name: String, word: &str, separator: &str) -> String {
    match name.chars().next() {
        None => word.into(),
        Some('0'..='9') => format!("{word}{separator}{name}"),
        Some(_) => name,
    }
}

/// FNV-1a. The standard library's hashes may change from one release to the next.
fn checksum(key: &str) -> u32 {
    key.bytes().fold(0x811c_9dc5, |hash, byte| {
        (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193)
    })
}
