// Written by `flagkeel generate`. Each default is the flag's off value.

use flagkeel::Flag;

#[allow(unused_imports)]
use super::*;

pub const A_1B: Flag<A1bValueXFD47766C> = Flag::new("a-1b", || A1bValueXFD47766C::ModeA);
pub const A1B: Flag<A1bValue> = Flag::new("a1b", || A1bValue::X);
// This default is the flag's `x-default`.
pub const ANY: Flag<flagkeel::serde_json::Value> = Flag::new("any", || "null".parse().unwrap_or_default());
pub const BANNER: Flag<String> = Flag::new("banner", || "Hello".into());
/// `````text
/// ```
/// panic!()
/// ```
///
///     panic!()
/// ````rust
/// ~~~
/// panic!()
/// `````
pub const FENCED: Flag<bool> = Flag::new("fenced", || false);
pub const LIMIT: Flag<u8> = Flag::exact("limit", || 20);
/// ```text
/// - [a] <b> http://localhost/x
/// lazy    */
/// } fn x() {\u{202e}\u{0}
/// # Safety
/// [^1] \
/// ```
pub const MARKUP: Flag<bool> = Flag::new("markup", || false);
// This default is the flag's `x-default`.
/// Turn this off if the bank is down.
pub const PAYMENTS_ENABLED: Flag<bool> = Flag::new("payments-enabled", || true);
pub const PLAIN: Flag<String> = Flag::new("plain", || "a".into());
pub const QUOTAS: Flag<std::collections::BTreeMap<String, (u16, Option<char>)>> = Flag::exact("quotas", || flagkeel::serde_json::from_str::<std::collections::BTreeMap<String, (u16, Option<char>)>>("{\"a\":[1,null]}").unwrap_or_default());
// This default is the flag's `x-default`.
pub const RATIO: Flag<f32> = Flag::new("ratio", || 0.1);
pub const REGIONS: Flag<Vec<String>> = Flag::exact("regions", || flagkeel::serde_json::from_str::<Vec<String>>("[\"eu\"]").unwrap_or_default());
pub const RESULT: Flag<ResultValue> = Flag::new("result", || ResultValue::ValueSelfXE4898197);
pub const RETRY: Flag<Retry> = Flag::exact("retry", || flagkeel::serde_json::from_str::<Retry>("{\"tries\":3}").unwrap_or_default());
pub const SELF: Flag<SelfValue> = Flag::new("self", || SelfValue::X);
/// ```text
/// / a
/// ```
pub const SLASHES: Flag<bool> = Flag::new("slashes", || false);
// This default is the flag's `x-default`.
pub const THEME: Flag<ThemeValue> = Flag::new("theme", || ThemeValue::System);

/// A value of [`A_1B`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[derive(flagkeel::serde::Serialize, flagkeel::serde::Deserialize)]
#[serde(crate = "flagkeel::serde")]
#[allow(clippy::enum_variant_names, clippy::upper_case_acronyms)]
#[allow(missing_docs)]
pub enum A1bValueXFD47766C {
    #[serde(rename = "mode-a")]
    ModeA,
    #[serde(rename = "mode-b")]
    ModeB,
    #[serde(rename = "mode-c")]
    ModeC,
}

/// A value of [`A1B`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[derive(flagkeel::serde::Serialize, flagkeel::serde::Deserialize)]
#[serde(crate = "flagkeel::serde")]
#[allow(clippy::enum_variant_names, clippy::upper_case_acronyms)]
#[allow(missing_docs)]
pub enum A1bValue {
    #[serde(rename = "x")]
    X,
    #[serde(rename = "y")]
    Y,
}

/// A value of [`RESULT`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[derive(flagkeel::serde::Serialize, flagkeel::serde::Deserialize)]
#[serde(crate = "flagkeel::serde")]
#[allow(clippy::enum_variant_names, clippy::upper_case_acronyms)]
#[allow(missing_docs)]
pub enum ResultValue {
    #[serde(rename = "ok")]
    Ok,
    #[serde(rename = "error")]
    Error,
    #[serde(rename = "self")]
    ValueSelfX645BA277,
    #[serde(rename = "Self")]
    ValueSelfXE4898197,
    #[serde(rename = "type")]
    Type,
    #[serde(rename = "")]
    Empty,
    #[serde(rename = "-")]
    ValueX280C9438,
    #[serde(rename = " ")]
    ValueX250C8F7F,
    #[serde(rename = "2x")]
    Value2x,
    #[serde(rename = "a-b-c")]
    ABC,
    #[serde(rename = "dark-blue")]
    DarkBlue,
    #[serde(rename = "dark_blue")]
    DarkBlueXED0BE576,
    #[serde(rename = "DarkBlue")]
    DarkBlueXD71A004D,
    #[serde(rename = "日本")]
    ValueX9F26EE51,
    #[serde(rename = "größe")]
    GrEXCD38F49A,
    #[serde(rename = "\"\\\n\u{202e}{x}")]
    XX10864561,
}

/// A value of [`SELF`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[derive(flagkeel::serde::Serialize, flagkeel::serde::Deserialize)]
#[serde(crate = "flagkeel::serde")]
#[allow(clippy::enum_variant_names, clippy::upper_case_acronyms)]
#[allow(missing_docs)]
pub enum SelfValue {
    #[serde(rename = "x")]
    X,
    #[serde(rename = "y")]
    Y,
}

/// A value of [`THEME`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[derive(flagkeel::serde::Serialize, flagkeel::serde::Deserialize)]
#[serde(crate = "flagkeel::serde")]
#[allow(clippy::enum_variant_names, clippy::upper_case_acronyms)]
#[allow(missing_docs)]
pub enum ThemeValue {
    #[serde(rename = "light")]
    Light,
    #[serde(rename = "dark")]
    Dark,
    #[serde(rename = "system")]
    System,
}

#[test]
fn each_default_fits_its_type() {
    flagkeel::serde_json::from_str::<Retry>("{\"tries\":3}").unwrap();
}
