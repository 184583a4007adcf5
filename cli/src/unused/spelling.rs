//! The ways in which a file may name a flag.

use std::collections::{BTreeSet, HashMap, HashSet};

use encoding_rs::Encoding;
use heck::ToLowerCamelCase;
use icu_normalizer::{ComposingNormalizerBorrowed, DecomposingNormalizerBorrowed};

use crate::generate::module::Constant;
use crate::generate::names::{constant_names, plain_constant_name, suffixed_constant_name};

/// Nothing in a file says that it has one of these, so a key is looked for in each.
const LEGACY_ENCODINGS: [&Encoding; 13] = {
    use encoding_rs::*;
    [
        WINDOWS_1250,
        WINDOWS_1251,
        WINDOWS_1252,
        WINDOWS_1253,
        WINDOWS_1254,
        ISO_8859_2,
        ISO_8859_15,
        KOI8_R,
        SHIFT_JIS,
        EUC_JP,
        EUC_KR,
        GBK,
        BIG5,
    ]
};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Form {
    Key,
    /// The name of the flag's generated constant.
    Constant,
    /// The name that its constant had before another key came to share it.
    FormerConstant,
    /// The key in camel case, as LaunchDarkly's React SDK offers it.
    CamelCase,
    /// The same, as a member of something that is called flags.
    CamelCaseMember,
    /// The key up to a separator, to which a program may add the rest.
    Beginning,
    /// The key from a separator on.
    Ending,
    /// A string that is only a beginning or an ending, and is joined to the rest elsewhere.
    Part,
}

/// A beginning or an ending that so many keys have is a convention, and says nothing of one key.
const MANY_KEYS: usize = 10;

/// What each text may stand for: a form, and the position of a flag among the keys.
pub(super) type Spellings = HashMap<Vec<u8>, Vec<(Form, usize)>>;

/// `keys` are sorted. `declared` are the constants of the modules that were found, which may be older
/// than the flags, or have been renamed.
pub(super) fn spellings(keys: &[&str], declared: &[&Constant]) -> Spellings {
    let mut all = Spellings::new();
    let mut add = |text: &[u8], form, flag| {
        let meanings = all.entry(text.to_vec()).or_default();
        if meanings.last() != Some(&(form, flag)) {
            meanings.push((form, flag));
        }
    };
    for constant in declared {
        if let Ok(flag) = keys.binary_search(&&*constant.key) {
            add(constant.name.as_bytes(), Form::Constant, flag);
        }
    }
    let declared: HashSet<_> = declared.iter().map(|it| &it.name).collect();
    let mut sharers = HashMap::<_, usize>::new();
    for (part, _) in keys.iter().flat_map(|key| cuts(key)).flatten() {
        *sharers.entry(part).or_default() += 1;
    }
    let names = constant_names(keys.iter().copied());
    for (flag, (key, name)) in keys.iter().zip(names).enumerate() {
        for text in key_spellings(key) {
            add(&text, Form::Key, flag);
        }
        // The module may be made by the build, or lie outside the paths.
        let plain = plain_constant_name(key);
        let former = (plain != name && key.is_ascii()).then_some((plain, Form::FormerConstant));
        let names = [name, suffixed_constant_name(key)].map(|it| (it, Form::Constant));
        for (name, form) in names.into_iter().chain(former) {
            if !declared.contains(&name) {
                add(name.as_bytes(), form, flag);
            }
        }
        add(key.to_lower_camel_case().as_bytes(), Form::CamelCase, flag);
        add(
            key.to_lower_camel_case().as_bytes(),
            Form::CamelCaseMember,
            flag,
        );
        for [(beginning, after), (ending, before)] in cuts(key) {
            add(beginning.as_bytes(), Form::Beginning, flag);
            add(ending.as_bytes(), Form::Ending, flag);
            for (part, rest) in [(beginning, after), (ending, before)] {
                let telling = if sharers[part] < MANY_KEYS {
                    part
                } else {
                    rest
                };
                add(telling.as_bytes(), Form::Part, flag);
            }
        }
    }
    all.remove(&[][..]);
    all
}

/// At each separator: the beginning up to it and the ending from it, each with the rest of the key.
fn cuts(key: &str) -> impl Iterator<Item = [(&str, &str); 2]> {
    let separators = key.match_indices(['-', '_', '.', ':', '/']);
    let cuts = separators.map(|(at, _)| [(&key[..=at], &key[at + 1..]), (&key[at..], &key[..at])]);
    cuts.filter(|cut| {
        cut.iter()
            .all(|(_, rest)| rest.contains(char::is_alphanumeric))
    })
}

/// The key as it is, in other encodings, and with the escapes of string literals.
fn key_spellings(key: &str) -> BTreeSet<Vec<u8>> {
    let mut texts = vec![key.to_owned()];
    if !key
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    {
        let doubled = key.replace('\\', r"\\");
        texts.extend([
            key.escape_default().to_string(),
            key.escape_debug().to_string(),
            key.replace('\'', "''"),
            doubled.replace('"', "\\\""),
            doubled.replace('\'', r"\'"),
            doubled.replace('/', r"\/"),
            doubled.replace('$', r"\$"),
            ComposingNormalizerBorrowed::new_nfc().normalize(key).into(),
            DecomposingNormalizerBorrowed::new_nfd()
                .normalize(key)
                .into(),
            escaped(key, |unit| format!("\\u{unit:04x}")),
            escaped(key, |unit| format!("\\u{unit:04X}")),
            escaped(key, |unit| format!("\\x{unit:02x}")),
            escaped(key, |unit| format!("\\x{unit:02X}")),
        ]);
    }
    let encodings = LEGACY_ENCODINGS.iter().filter(|_| !key.is_ascii());
    let encoded = encodings.filter_map(|encoding| {
        let (bytes, _, is_lossy) = encoding.encode(key);
        (!is_lossy).then(|| bytes.into_owned())
    });
    (texts.into_iter().map(String::into_bytes))
        .chain(encoded)
        .collect()
}

/// With an escape for each UTF-16 unit that is not ASCII.
fn escaped(key: &str, escape: fn(u16) -> String) -> String {
    let spell = |unit| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
        _ => escape(unit),
    };
    key.encode_utf16().map(spell).collect()
}
