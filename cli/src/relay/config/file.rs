//! The `--config` file.

use std::collections::BTreeMap;
use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use encoding_rs::UTF_8;
use flagkeel::Settings;
use serde::Deserialize;

use super::tls::TlsFiles;
use super::{Config, DEFAULT_ADDRESS, Limits, Supply, Upstream};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ConfigFile {
    listen: Option<SocketAddr>,
    tls: Option<TlsFiles>,
    #[serde(default)]
    limits: Limits,
    #[serde(default)]
    environments: BTreeMap<String, Settings>,
}

/// What [`Settings`] keeps to itself.
#[derive(Deserialize)]
struct CachePaths {
    environments: BTreeMap<String, CachePath>,
}

#[derive(Deserialize)]
struct CachePath {
    cache_file: Option<PathBuf>,
}

pub(super) fn read(path: &Path) -> Result<Config, String> {
    let bytes = fs::read(path).map_err(|why| why.to_string())?;
    let (text, _, is_damaged) = UTF_8.decode(&bytes);
    if is_damaged {
        return Err("the file is not text; save it as UTF-8".into());
    }
    let file: ConfigFile = toml::from_str(&text).map_err(|error| locate(&error, &text))?;
    if file.environments.is_empty() {
        return Err(
            "there is nothing to serve; add a table such as [environments.production]".into(),
        );
    }
    each_its_own_store(&file.environments)?;
    let upstreams = file.environments.into_iter().map(upstream);
    let upstreams: Vec<_> = upstreams.collect::<Result<_, _>>()?;
    each_its_own("sdk_key", upstreams.iter().map(|it| (&it.name, &it.key)))?;
    // Each would find the other's flags there after a restart, and have none to serve.
    let caches: CachePaths = toml::from_str(&text).map_err(|error| locate(&error, &text))?;
    let caches = caches.environments.iter();
    each_its_own(
        "cache_file",
        caches.map(|(name, it)| (name, &it.cache_file)),
    )?;
    Ok(Config {
        listen: file.listen.unwrap_or(DEFAULT_ADDRESS.into()),
        tls: file.tls.as_ref().map(TlsFiles::acceptor).transpose()?,
        limits: file.limits,
        upstreams,
    })
}

/// The error's own form quotes the line, which may have a key in it.
fn locate(error: &toml::de::Error, text: &str) -> String {
    match error.span().and_then(|span| text.get(..span.start)) {
        Some(before) => format!("line {}: {}", before.split('\n').count(), error.message()),
        None => error.message().to_owned(),
    }
}

fn upstream((name, settings): (String, Settings)) -> Result<Upstream, String> {
    // It goes into metrics and log lines as it is.
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if name.is_empty() || !name.bytes().all(is_plain) {
        return Err(format!(
            "{name:?} cannot name an environment; use only A-Z a-z 0-9 . _ -"
        ));
    }
    let Some(key) = settings.sdk_key().filter(|key| !key.is_empty()) else {
        return Err(format!(
            "the environment {name:?} has no key; add sdk_key = {{ env = \"NAME\" }} or \
             sdk_key = {{ file = \"PATH\" }}"
        ));
    };
    Ok(Upstream {
        name,
        key: Some(key.to_owned()),
        supply: Supply::Service(Box::new(settings.into_builder())),
    })
}

/// Each would serve the other's flags after a restart.
fn each_its_own_store(environments: &BTreeMap<String, Settings>) -> Result<(), String> {
    for (place, (name, settings)) in environments.iter().enumerate() {
        let mut earlier = environments.iter().take(place);
        if let Some((other, _)) = earlier.find(|(_, it)| it.shares_store_with(settings)) {
            return Err(format!(
                "the environments {other:?} and {name:?} have the same `store`; give each its own \
                 `prefix`"
            ));
        }
    }
    Ok(())
}

fn each_its_own<'a, T: Ord + 'a>(
    setting: &str,
    values: impl Iterator<Item = (&'a String, &'a Option<T>)>,
) -> Result<(), String> {
    let mut owners = BTreeMap::new();
    for (name, value) in values.filter(|(_, value)| value.is_some()) {
        if let Some(other) = owners.insert(value, name) {
            return Err(format!(
                "the environments {other:?} and {name:?} have the same `{setting}`; give each its own"
            ));
        }
    }
    Ok(())
}
