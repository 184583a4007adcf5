//! The `--config` file.

use std::collections::BTreeMap;
use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use encoding_rs::UTF_8;
use flagkeel::Settings;
use serde::Deserialize;

use super::tls::TlsFiles;
use super::{Config, DEFAULT_ADDRESS, Limits, Supply, Upstream, mistakes};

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

/// The file, kept to place the mistakes that show only when a client starts.
pub(super) struct ConfigText {
    path: PathBuf,
    text: String,
}

impl ConfigText {
    pub(super) fn place(&self, environment: &str, message: &str) -> String {
        let placed = in_environment(&self.text, environment, message);
        format!(
            "{}: {placed} (environment {environment})",
            self.path.display()
        )
    }
}

pub(super) fn read(path: &Path) -> Result<Config, String> {
    let bytes = fs::read(path).map_err(|why| why.to_string())?;
    let (text, _, is_damaged) = UTF_8.decode(&bytes);
    // UTF-16 without a byte order mark is valid UTF-8, but for its zeros.
    if is_damaged || text.contains('\0') {
        return Err("the file is not text; save it as UTF-8".into());
    }
    let file: ConfigFile = mistakes::parse(&text)?;
    if file.environments.is_empty() {
        return Err(
            "there is nothing to serve; add a table such as [environments.production]".into(),
        );
    }
    let source = Arc::new(ConfigText {
        path: path.to_owned(),
        text: text.to_string(),
    });
    let upstreams = file.environments.iter().map(|(name, settings)| {
        upstream(name, settings.clone(), &source).map_err(|why| in_environment(&text, name, why))
    });
    let upstreams: Vec<_> = upstreams.collect::<Result<_, _>>()?;
    each_its_own_store(&text, &file.environments)?;
    each_its_own(
        &text,
        "sdk_key",
        upstreams.iter().map(|it| (&it.name, &it.key)),
    )?;
    // Each would find the other's flags there after a restart, and have none to serve.
    let caches: CachePaths = mistakes::parse(&text)?;
    let caches = caches.environments.iter();
    each_its_own(
        &text,
        "cache_file",
        caches.map(|(name, it)| (name, &it.cache_file)),
    )?;
    let tls = file.tls.as_ref().map(TlsFiles::acceptor).transpose();
    Ok(Config {
        listen: file.listen.unwrap_or(DEFAULT_ADDRESS.into()),
        tls: tls.map_err(|why| mistakes::in_table(&text, &["tls"], &why))?,
        limits: file.limits,
        upstreams,
    })
}

fn in_environment(text: &str, name: &str, message: &str) -> String {
    mistakes::in_table(text, &["environments", name], message)
}

fn upstream(
    name: &str,
    settings: Settings,
    source: &Arc<ConfigText>,
) -> Result<Upstream, &'static str> {
    // It goes into metrics and log lines as it is.
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if name.is_empty() || !name.bytes().all(is_plain) {
        return Err("this cannot name an environment; use only A-Z a-z 0-9 . _ -");
    }
    if name.starts_with("sdk-") && name.len() >= 36 {
        return Err("this looks like an SDK key; give the environment a name, such as production");
    }
    let Some(key) = settings.sdk_key().filter(|key| !key.is_empty()) else {
        return Err(
            r#"this environment has no key; add sdk_key = { env = "NAME" } or sdk_key = { file = "PATH" }"#,
        );
    };
    Ok(Upstream {
        name: name.to_owned(),
        key: Some(key.to_owned()),
        supply: Supply::Service(Box::new(settings.into_builder())),
        source: Some(Arc::clone(source)),
    })
}

/// Each would serve the other's flags after a restart.
fn each_its_own_store(text: &str, environments: &BTreeMap<String, Settings>) -> Result<(), String> {
    for (place, (name, settings)) in environments.iter().enumerate() {
        let mut earlier = environments.iter().take(place);
        if let Some((other, _)) = earlier.find(|(_, it)| it.shares_store_with(settings)) {
            let why = format!(
                "the environments {other:?} and {name:?} have the same `store`; give each its own \
                 `prefix`"
            );
            return Err(in_environment(text, name, &why));
        }
    }
    Ok(())
}

fn each_its_own<'a, T: Ord + 'a>(
    text: &str,
    setting: &str,
    values: impl Iterator<Item = (&'a String, &'a Option<T>)>,
) -> Result<(), String> {
    let mut owners = BTreeMap::new();
    for (name, value) in values.filter(|(_, value)| value.is_some()) {
        if let Some(other) = owners.insert(value, name) {
            let why = format!(
                "the environments {other:?} and {name:?} have the same `{setting}`; give each its own"
            );
            return Err(in_environment(text, name, &why));
        }
    }
    Ok(())
}
