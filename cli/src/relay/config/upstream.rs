//! One environment, before its client has started.

use std::path::PathBuf;
use std::sync::Arc;

use flagkeel::sources::Files;
use flagkeel::{Client, ClientBuilder, ConfigError, DataSystem, Events, Settings, State};
use serde::Deserialize;
use toml::Table;
use tracing::Span;

use super::file::ConfigText;
use super::front_ends::{self, FrontEnds};
use super::secret_files::SecretFiles;
use crate::check::merged;
use crate::relay::RelayOptions;
use crate::source::{KEY_VARIABLE, sdk_key};

/// The settings that say where requests go.
const SERVICE_SETTINGS: [&str; 6] = [
    "base_url",
    "stream_url",
    "poll_url",
    "events_url",
    "data_system",
    "http",
];

pub(in crate::relay) struct Upstream {
    pub(in crate::relay) name: String,
    /// The keys that callers may give. The first is the relay's own key for upstream.
    pub(super) keys: Vec<String>,
    pub(in crate::relay) front: FrontEnds,
    kind: Kind,
}

enum Kind {
    Service {
        url: Option<String>,
        cache: Option<PathBuf>,
    },
    FlagFiles {
        files: Files,
        cache: Option<PathBuf>,
    },
    Declared(Box<Declared>),
}

/// An environment of the configuration file.
pub(super) struct Declared {
    pub(super) settings: Settings,
    pub(super) paths: Paths,
    /// The environment's table without its keys, and the files that it names. They show a change.
    definition: (Table, SecretFiles),
    source: Arc<ConfigText>,
}

/// The paths among the settings, which [`Settings`] does not give out.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Paths {
    pub(super) cache_file: Option<PathBuf>,
    overrides_file: Option<PathBuf>,
    overrides_files: Vec<PathBuf>,
}

impl Upstream {
    pub(super) fn of_options(options: &RelayOptions) -> Result<Self, String> {
        let (keys, cache) = (Vec::from_iter(sdk_key()), options.cache.clone());
        let kind = match merged(&options.flags) {
            Some(files) => Kind::FlagFiles { files, cache },
            None if keys.is_empty() => {
                return Err(format!(
                    "the relay needs the SDK key; set {KEY_VARIABLE} to it, or give --flags or --config"
                ));
            }
            None => Kind::Service {
                url: options.url.clone(),
                cache,
            },
        };
        let client_id = options.client_id.as_deref().map(front_ends::credential);
        let client_id = (client_id.transpose()).map_err(|why| format!("--client-id: {why}"))?;
        if client_id.as_ref().is_some_and(|id| keys.contains(id)) {
            return Err("--client-id is the SDK key, which must never be made public".into());
        }
        Ok(Self {
            name: "default".to_owned(),
            keys,
            front: FrontEnds {
                client_id,
                ..FrontEnds::default()
            },
            kind,
        })
    }

    /// `table` is what the `settings` were read from.
    pub(super) fn of_table(
        name: &str,
        settings: Settings,
        front: FrontEnds,
        mut table: Table,
        source: &Arc<ConfigText>,
    ) -> Result<Self, &'static str> {
        // The name goes into metrics, routes and log lines without escaping.
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        if name.is_empty() || !name.bytes().all(is_plain) {
            return Err("this cannot name an environment; use only A-Z a-z 0-9 . _ -");
        }
        if name.starts_with("sdk-") && name.len() >= 36 {
            return Err(
                "this looks like an SDK key; give the environment a name, such as production",
            );
        }
        let Some(key) = settings.sdk_key().filter(|key| !key.is_empty()) else {
            return Err(
                r#"this environment has no key; add sdk_key = { env = "NAME" } or sdk_key = { file = "PATH" }"#,
            );
        };
        let mut keys = vec![key.to_owned()];
        for key in settings.accept_keys() {
            if !keys.iter().any(|it| it == key) {
                keys.push(key.to_owned());
            }
        }
        table.retain(|setting, _| !matches!(setting, "sdk_key" | "accept_keys"));
        table.retain(|setting, _| !front_ends::NAMES.contains(&setting));
        let secrets = SecretFiles::named_in(&table);
        let declared = Declared {
            settings,
            paths: Paths::deserialize(table.clone()).unwrap_or_default(),
            definition: (table, secrets),
            source: Arc::clone(source),
        };
        Ok(Self {
            name: name.to_owned(),
            keys,
            front,
            kind: Kind::Declared(Box::new(declared)),
        })
    }

    pub(super) fn declared(&self) -> Option<&Declared> {
        match &self.kind {
            Kind::Declared(declared) => Some(declared),
            _ => None,
        }
    }

    pub(in crate::relay) fn sdk_key(&self) -> Option<&str> {
        self.keys.first().map(String::as_str)
    }

    pub(in crate::relay) fn accept_keys(&self) -> impl Iterator<Item = &str> {
        self.declared()
            .into_iter()
            .flat_map(|it| it.settings.accept_keys())
    }

    /// `None` stands for any key.
    pub(in crate::relay) fn caller_keys(&self) -> impl Iterator<Item = Option<&str>> {
        let anyone = self.keys.is_empty().then_some(None);
        self.keys.iter().map(|key| Some(&**key)).chain(anyone)
    }

    /// A key that opens both says that they are one environment.
    pub(in crate::relay) fn shares_key_with(&self, other: &Self) -> bool {
        self.keys.iter().any(|key| other.keys.contains(key))
    }

    pub(in crate::relay) fn differs_only_in_keys(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|it| Some(&it.declared()?.definition));
        self.name == other.name && ours == theirs
    }

    /// Whether a client of one may be given the other's key, since it calls the same URLs.
    pub(in crate::relay) fn has_same_service(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|it| {
            let (table, secrets) = &it.declared()?.definition;
            let events = table.get("events").and_then(|it| it.get("base_url"));
            Some((
                SERVICE_SETTINGS.map(|name| table.get(name)),
                events,
                secrets,
            ))
        });
        ours == theirs
    }

    /// No public credential may be an SDK key of `all` environments, or one of an `earlier` one's.
    pub(super) fn check_public_credentials(
        &self,
        earlier: &[Arc<Self>],
        all: &[Arc<Self>],
    ) -> Result<(), String> {
        for (setting, text) in self.front.credentials() {
            let has_it = |other: &&Arc<Self>| other.front.credentials().any(|it| it.1 == text);
            if let Some(Self { name, .. }) =
                all.iter().map(|it| &**it).find(|it| it.keys.contains(text))
            {
                return Err(format!(
                    "`{setting}` is an SDK key of {name:?}, which must never be made public"
                ));
            }
            if let Some(Self { name, .. }) = earlier.iter().find(has_it).map(|it| &**it) {
                return Err(format!(
                    "`{setting}` is a credential of {name:?} too; give each environment its own"
                ));
            }
        }
        if self.front.client_id.is_some() && self.front.client_id == self.front.mobile_key {
            return Err("`mobile_key` is the same as `client_id`; give each its own".into());
        }
        Ok(())
    }

    /// Finds the mistakes in its settings.
    pub(in crate::relay) fn check(&self) -> Result<(), String> {
        self.builder().check().map_err(|why| self.place(&why))
    }

    pub(in crate::relay) fn check_overrides(&self) -> Result<(), String> {
        let Some(Declared { paths, .. }) = self.declared() else {
            return Ok(());
        };
        let paths = paths.overrides_file.iter().chain(&paths.overrides_files);
        for path in paths.filter(|path| path.exists()) {
            let findings = Files::new(path).check_as_overrides();
            let findings = findings.map_err(|why| why.to_string())?;
            if let Some(finding) = findings.iter().find(|it| it.is_error()) {
                return Err(finding.to_string());
            }
        }
        Ok(())
    }

    /// A client that `replaces` another starts with its flags. One of flag files has them on return.
    pub(in crate::relay) fn start(
        &self,
        span: Span,
        replaces: Option<&Client>,
    ) -> Result<Client, String> {
        let builder = replaces
            .into_iter()
            .fold(self.builder().span(span), ClientBuilder::starting_from);
        let client = builder.start().map_err(|why| self.place(&why))?;
        if let Kind::FlagFiles { .. } = self.kind {
            pollster::block_on(first_reading(&client))?;
        }
        Ok(client)
    }

    fn builder(&self) -> ClientBuilder {
        let key = self.sdk_key().unwrap_or_default();
        let (builder, cache) = match &self.kind {
            // The relay follows the key's file itself, together with the other keys.
            Kind::Declared(it) => return it.settings.clone().into_builder().sdk_key(key),
            Kind::Service { url, cache } => {
                let builder = url
                    .iter()
                    .fold(Client::builder(key), ClientBuilder::base_url);
                (builder, cache)
            }
            Kind::FlagFiles { files, cache } => {
                let sources = DataSystem::custom().synchronizer(files.clone());
                let builder = Settings::default().into_builder().data_system(sources);
                (builder.events(Events::off()), cache)
            }
        };
        cache.iter().fold(builder, ClientBuilder::cache_file)
    }

    fn place(&self, why: &ConfigError) -> String {
        match self.declared() {
            Some(declared) => declared.source.place(&self.name, &why.to_string()),
            None => why.to_string(),
        }
    }
}

/// Waits until the files have been read. Bad ones are an error unless the cache file has flags.
async fn first_reading(client: &Client) -> Result<(), String> {
    let mut statuses = client.status_changes();
    while let Some(status) = statuses.changed().await {
        match status.last_error().filter(|last| &*last.source != "cache") {
            Some(last) if !status.has_data() => return Err(last.error.to_string()),
            None if status.state() != State::Valid => {}
            _ => break,
        }
    }
    Ok(())
}
