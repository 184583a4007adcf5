//! The `--config` file.

use std::collections::BTreeMap;
use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use encoding_rs::UTF_8;
use flagkeel::Settings;
use serde::Deserialize;
use toml::{Table, Value};

use super::secret_files::SecretFiles;
use super::tls::TlsFiles;
use super::{Config, DEFAULT_ADDRESS, FrontEnds, Limits, Upstream, front_ends, limits, mistakes};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ConfigFile {
    listen: Option<SocketAddr>,
    tls: Option<TlsFiles>,
    #[serde(default, deserialize_with = "limits::delay")]
    drain_delay: Duration,
    #[serde(default)]
    limits: Limits,
    #[serde(default)]
    environments: BTreeMap<String, Settings>,
}

/// The file as it was read. It is kept to place the mistakes that show only in a client's check.
pub(super) struct ConfigText {
    path: PathBuf,
    text: String,
    /// Empty if the text is not TOML.
    table: Table,
}

impl ConfigText {
    pub(super) fn read(path: &Path) -> Result<Arc<Self>, String> {
        // A URL is refused, since an error would quote it and it may have a password.
        if path.to_string_lossy().contains("://") {
            return Err("--config is a URL; give the path of a file".into());
        }
        let bytes = fs::read(path).map_err(|why| format!("{}: {why}", path.display()))?;
        let (text, _, is_damaged) = UTF_8.decode(&bytes);
        // UTF-16 without a byte order mark is valid UTF-8, but for its zeros.
        if is_damaged || text.contains('\0') {
            let path = path.display();
            return Err(format!("{path}: the file is not text; save it as UTF-8"));
        }
        Ok(Arc::new(Self {
            path: path.to_owned(),
            table: text.parse().unwrap_or_default(),
            text: text.into_owned(),
        }))
    }

    pub(super) fn text(&self) -> &str {
        &self.text
    }

    /// Adds every file that it names for a secret or for TLS.
    pub(super) fn add_files_to(&self, files: &mut SecretFiles) {
        files.add_from(&self.table);
        let tls = self.table.get("tls").and_then(Value::as_table);
        let paths = tls.into_iter().flat_map(Table::values);
        paths
            .filter_map(Value::as_str)
            .for_each(|path| files.add(path.as_ref()));
    }

    pub(super) fn place(&self, environment: &str, message: &str) -> String {
        let (path, placed) = (
            self.path.display(),
            self.in_environment(environment, message),
        );
        format!("{path}: {placed} (environment {environment})")
    }

    /// It reads the secrets and the certificate too.
    pub(super) fn parse(self: &Arc<Self>) -> Result<Config, String> {
        let config =
            mistakes::parse(&self.text, &front_ends::NAMES).and_then(|file| self.config_of(file));
        config.map_err(|why| format!("{}: {why}", self.path.display()))
    }

    fn config_of(self: &Arc<Self>, file: ConfigFile) -> Result<Config, String> {
        if file.environments.is_empty() {
            return Err(
                "there is nothing to serve; add a table such as [environments.production]".into(),
            );
        }
        let upstreams = file.environments.into_iter().map(|(name, settings)| {
            let table = self.table_of(&name);
            let front = FrontEnds::of_table(&table).map_err(|why| self.in_environment(&name, &why));
            let upstream = Upstream::of_table(&name, settings, front?, table, self);
            upstream
                .map(Arc::new)
                .map_err(|why| self.in_environment(&name, why))
        });
        let upstreams: Vec<_> = upstreams.collect::<Result<_, _>>()?;
        self.each_its_own(&upstreams)?;
        let tls = file.tls.map(TlsFiles::load).transpose();
        Ok(Config {
            listen: file.listen.unwrap_or(DEFAULT_ADDRESS.into()),
            tls: tls.map_err(|why| mistakes::in_table(&self.text, &["tls"], &why))?,
            limits: file.limits,
            drain_delay: file.drain_delay,
            upstreams,
            source: Some(Arc::clone(self)),
        })
    }

    /// An environment with its secrets as they are now, if they can be used. A file of `accept_keys`
    /// or of a public credential that has gone holds up no other secret.
    pub(super) fn renewed(self: &Arc<Self>, old: &Upstream) -> Option<Upstream> {
        let mut table = self.table_of(&old.name);
        if SecretFiles::named_in(&table).has_pipe() {
            return None;
        }
        let front = FrontEnds::of_table(&table).unwrap_or_else(|_| old.front.clone());
        table.retain(|setting, _| !front_ends::NAMES.contains(&setting));
        let settings = Settings::deserialize(table.clone()).or_else(|_| {
            table.insert(
                "accept_keys".into(),
                old.accept_keys().collect::<Vec<_>>().into(),
            );
            Settings::deserialize(table.clone())
        });
        Upstream::of_table(&old.name, settings.ok()?, front, table, self).ok()
    }

    fn table_of(&self, environment: &str) -> Table {
        let table = || self.table.get("environments")?.get(environment)?.as_table();
        table().cloned().unwrap_or_default()
    }

    /// Environments that shared a key, a cache file or a store would get each other's flags.
    pub(super) fn each_its_own(&self, upstreams: &[Arc<Upstream>]) -> Result<(), String> {
        for (place, upstream) in upstreams.iter().enumerate() {
            for earlier in &upstreams[..place] {
                if let Some(shared) = shared_by(earlier, upstream) {
                    let (other, name) = (&earlier.name, &upstream.name);
                    let why = format!("the environments {other:?} and {name:?} {shared}");
                    return Err(self.in_environment(name, &why));
                }
            }
            let mistake = upstream.check_public_credentials(&upstreams[..place], upstreams);
            mistake.map_err(|why| self.in_environment(&upstream.name, &why))?;
        }
        Ok(())
    }

    fn in_environment(&self, name: &str, message: &str) -> String {
        mistakes::in_table(&self.text, &["environments", name], message)
    }
}

fn shared_by(one: &Upstream, other: &Upstream) -> Option<&'static str> {
    let (ours, theirs) = (one.declared()?, other.declared()?);
    let cache = &ours.paths.cache_file;
    if ours.settings.shares_store_with(&theirs.settings) {
        Some("have the same `store`; give each its own `prefix`")
    } else if one.sdk_key() == other.sdk_key() {
        Some("have the same `sdk_key`; give each its own")
    } else if one.shares_key_with(other) {
        Some("have a key in common, through `accept_keys`; give each its own")
    } else if cache.is_some() && *cache == theirs.paths.cache_file {
        Some("have the same `cache_file`; give each its own")
    } else {
        None
    }
}
