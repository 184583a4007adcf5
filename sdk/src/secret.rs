//! Text that a settings file may leave to a variable or to another file.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::{env, fmt};

use serde::de::value::MapAccessDeserializer;
use serde::de::{self, Error as _, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::declaring::{is_name, shown_name, without_values};

/// Several times the size of a system's bundle of root certificates.
const MAX_FILE_BYTES: u64 = 4 * 1024 * 1024;

/// Reads `{ env = "NAME" }`, `{ file = "path" }` or the text itself. It is never shown.
#[derive(Clone)]
pub(crate) struct Secret {
    pub(crate) text: String,
    /// Where it was read from, if that was a file.
    pub(crate) file: Option<PathBuf>,
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self { text, file: None }
    }
}

impl Secret {
    /// It blocks.
    pub(crate) fn from_file(path: PathBuf) -> Result<Self, String> {
        let (env, file) = (None, Some(path));
        SecretPlace { env, file }.read(false)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let secret = deserializer.deserialize_any(TextOrPlace {
            may_be_empty: false,
        });
        secret.map_err(without_values)
    }
}

/// A secret whose variable or file may be empty.
#[derive(Clone, Debug)]
pub(crate) struct OptionalSecret(pub(crate) Secret);

impl<'de> Deserialize<'de> for OptionalSecret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let secret = deserializer.deserialize_any(TextOrPlace { may_be_empty: true });
        secret.map(Self).map_err(without_values)
    }
}

struct TextOrPlace {
    may_be_empty: bool,
}

impl<'de> Visitor<'de> for TextOrPlace {
    type Value = Secret;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#"text in quotes, { env = "NAME" } or { file = "path" }"#)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Secret, E> {
        if text.starts_with("${") && text.ends_with('}') {
            return Err(E::custom(
                r#"`${..}` is not expanded; write { env = "NAME" } to read a variable"#,
            ));
        }
        Ok(text.to_owned().into())
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Secret, A::Error> {
        let place = SecretPlace::deserialize(MapAccessDeserializer::new(map))?;
        place.read(self.may_be_empty).map_err(A::Error::custom)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SecretPlace {
    env: Option<String>,
    file: Option<PathBuf>,
}

impl SecretPlace {
    fn read(self, may_be_empty: bool) -> Result<Secret, String> {
        let (place, text) = match (self.env, &self.file) {
            // The name may be the secret itself, so it is not quoted.
            (Some(name), None) if !is_variable_name(&name) => {
                return Err("`env` takes the bare name of a variable, as in FLAGS_SDK_KEY".into());
            }
            (Some(name), None) => (
                format!("the variable {}", shown_name(&name)),
                read_variable(&name),
            ),
            (None, Some(path)) if is_path(path) => (format!("the file {path:?}"), read_file(path)),
            (None, Some(path)) => ("the file (not shown)".into(), read_file(path)),
            _ => return Err("give either `env` or `file`".into()),
        };
        match text.as_deref().map(str::trim) {
            Ok("") if !may_be_empty => Err(format!("{place} is empty")),
            Ok(text) => Ok(Secret {
                text: text.to_owned(),
                file: self.file,
            }),
            Err(problem) => Err(format!("{place} {problem}")),
        }
    }
}

fn is_variable_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Whether the text reads as a path, and so cannot be the secret itself.
pub(crate) fn is_path(path: &Path) -> bool {
    const EXTENSIONS: [&str; 7] = ["crt", "json", "key", "pem", "txt", "yaml", "yml"];
    let mut parts = path.iter().map(|part| part.to_string_lossy());
    let has_extension = (path.extension()).is_some_and(|it| EXTENSIONS.iter().any(|e| it == *e));
    (path.has_root() || path.exists() || has_extension || parts.all(|it| it == "~" || is_name(&it)))
        && !is_url(path)
}

pub(crate) fn is_url(path: &Path) -> bool {
    path.to_string_lossy().contains("://")
}

fn read_variable(name: &str) -> Result<String, String> {
    env::var(name).map_err(|error| match error {
        env::VarError::NotPresent => "is not set".into(),
        env::VarError::NotUnicode(_) => "is not UTF-8 text".into(),
    })
}

fn read_file(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    let size = File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot be read: {error}"))?;
    if size as u64 > MAX_FILE_BYTES {
        return Err(format!("is larger than {} MiB", MAX_FILE_BYTES >> 20));
    }
    let (text, _, is_garbled) = encoding_rs::UTF_8.decode(&bytes);
    // UTF-16 without a byte order mark is valid UTF-8, but for its zeros.
    if is_garbled || text.contains('\0') {
        return Err("is not UTF-8 text; save it as UTF-8".into());
    }
    Ok(text.into_owned())
}
