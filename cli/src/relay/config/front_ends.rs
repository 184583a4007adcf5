//! An environment's settings for browsers and phones. They are the relay's, and no client sees them.

use flagkeel::Settings;
use hyper::Uri;
use serde::Deserialize;
use toml::{Table, Value};

pub(super) const NAMES: [&str; 4] = ["client_id", "mobile_key", "allowed_origins", "secure_mode"];

#[derive(Clone, Default)]
pub(in crate::relay) struct FrontEnds {
    pub(in crate::relay) client_id: Option<String>,
    pub(in crate::relay) mobile_key: Option<String>,
    pub(in crate::relay) origins: Origins,
    pub(in crate::relay) is_secure: bool,
}

/// The origins whose pages may use the client ID. With none listed, any may.
#[derive(Clone, Default)]
pub(in crate::relay) struct Origins(Vec<String>);

impl FrontEnds {
    /// An error begins with the setting's name, and quotes no value.
    pub(super) fn of_table(table: &Table) -> Result<Self, String> {
        fn read<T>(
            table: &Table,
            name: &str,
            parse: impl Fn(&Value) -> Result<T, String>,
        ) -> Result<Option<T>, String> {
            let value = table.get(name).map(parse).transpose();
            value.map_err(|why| format!("`{name}`: {why}"))
        }
        let switch = |value: &Value| value.as_bool().ok_or("expected true or false".into());
        Ok(Self {
            client_id: read(table, "client_id", |it| credential(&text_of(it)?))?,
            mobile_key: read(table, "mobile_key", |it| credential(&text_of(it)?))?,
            origins: read(table, "allowed_origins", Origins::of)?.unwrap_or_default(),
            is_secure: read(table, "secure_mode", switch)?.unwrap_or_default(),
        })
    }

    /// Each that is set, after its setting's name.
    pub(super) fn credentials(&self) -> impl Iterator<Item = (&'static str, &String)> {
        let both = [
            ("client_id", &self.client_id),
            ("mobile_key", &self.mobile_key),
        ];
        both.into_iter()
            .filter_map(|(name, text)| Some((name, text.as_ref()?)))
    }
}

/// A credential must be fit for a path and a header without escaping.
pub(super) fn credential(text: &str) -> Result<String, String> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if text.starts_with("sdk-") {
        Err("this looks like an SDK key, which must never be made public".into())
    } else if !text.bytes().all(is_plain) || text.trim_matches('.').is_empty() {
        Err("expected one or more of A-Z a-z 0-9 . _ -".into())
    } else {
        Ok(text.to_owned())
    }
}

/// Reads text, `{ env }` or `{ file }` as the library reads an SDK key, with the same errors.
fn text_of(value: &Value) -> Result<String, String> {
    match Settings::deserialize(Table::from_iter([("sdk_key".into(), value.clone())])) {
        Ok(settings) => Ok(settings.sdk_key().unwrap_or_default().to_owned()),
        Err(error) => {
            let message = error.message();
            Err(message.split_once(": ").map_or(message, |it| it.1).into())
        }
    }
}

impl Origins {
    fn of(value: &Value) -> Result<Self, String> {
        let list = value.as_array().filter(|list| !list.is_empty());
        let list =
            list.ok_or("expected a list of one or more origins; leave it out to allow any")?;
        let origins = list.iter().zip(1..).map(|(value, number)| {
            origin(&text_of(value)?).ok_or_else(|| {
                format!(
                    "entry {number} is no origin; write it as \"https://app.example.com\", with no \
                     path and no wildcard"
                )
            })
        });
        origins.collect::<Result<_, _>>().map(Self)
    }

    pub(in crate::relay) fn allow(&self, origin: &[u8]) -> bool {
        self.0.is_empty() || self.0.iter().any(|it| it.as_bytes() == origin)
    }

    pub(in crate::relay) fn allow_all_of(&self, other: &Self) -> bool {
        let mut others = other.0.iter();
        self.0.is_empty() || !other.0.is_empty() && others.all(|it| self.0.contains(it))
    }
}

/// The origin as a browser writes it: in lower case, with no default port and no slash.
fn origin(text: &str) -> Option<String> {
    let uri: Uri = text.to_ascii_lowercase().parse().ok()?;
    let (scheme, authority) = (uri.scheme_str()?, uri.authority()?.as_str());
    let host = match (scheme, uri.port_u16()) {
        ("http", Some(80)) | ("https", Some(443)) => uri.host()?,
        _ => authority,
    };
    let is_bare = uri.path() == "/" && !text.contains(['*', '@', '?', '#']);
    is_bare.then(|| format!("{scheme}://{host}"))
}
