//! A whole client as a settings file has it.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Deserializer};

use super::ClientBuilder;
use crate::data_system::DataSystem;
use crate::declaring::{Given, InnerTable, naming_keys};
use crate::duration;
use crate::events::Events;
use crate::http::{HttpSettings, UrlSetting};
use crate::sdk_key::SdkKey;
use crate::secret::{OptionalSecret, Secret};
use crate::stores::{BigSegments, PersistentStore};

/// The settings of a whole client, read with serde from TOML, YAML, JSON or the like.
///
/// Each key is named after a setter of [`ClientBuilder`], and each table has the setters of that
/// setter's argument. An unknown key or a bad value is an error that names it.
///
/// ```
/// let settings: flagkeel::Settings = toml::from_str(r#"
///     sdk_key = "any-key"   # or { env = "FLAGS_SDK_KEY" }, or { file = "/run/secrets/sdk-key" }
///     base_url = "http://127.0.0.1:8030"
///     application = { id = "checkout", version = "2.4.0" }
///
///     [data_system]
///     synchronizers = ["streaming", { polling = { interval = "1m" } }]
///
///     [events]
///     private_attributes = ["email"]
/// "#)?;
/// let builder = settings.into_builder(); // add hooks here, and then call `start`
/// # Ok::<(), toml::de::Error>(())
/// ```
///
/// The SDK key, any URL, a header's value and PEM text can each be given as `{ env = "NAME" }` or
/// `{ file = "path" }`. They are read while the settings are deserialized, and `Debug` never shows
/// them. A relative path starts from the process's working directory. A client goes on following
/// the file of its `sdk_key`, and takes a new key from it within a second or so.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Settings(DeclaredClient);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table of settings")]
struct DeclaredClient {
    sdk_key: Option<Secret>,
    accept_keys: Vec<OptionalSecret>,
    base_url: Option<UrlSetting>,
    stream_url: Option<UrlSetting>,
    poll_url: Option<UrlSetting>,
    events_url: Option<UrlSetting>,
    data_system: Option<InnerTable<DataSystem>>,
    events: Option<InnerTable<Events>>,
    http: Option<InnerTable<HttpSettings>>,
    cache_file: Option<PathBuf>,
    store: Option<InnerTable<PersistentStore>>,
    big_segments: Option<InnerTable<BigSegments>>,
    overrides_file: Option<PathBuf>,
    overrides_files: Vec<PathBuf>,
    application: Option<DeclaredApplication>,
    wrapper: Option<DeclaredWrapper>,
    #[serde(with = "duration")]
    close_timeout: Option<Duration>,
    offline: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[serde(expecting = "a table with `id` and `version`")]
struct DeclaredApplication {
    id: String,
    version: String,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `name` and `version`")]
struct DeclaredWrapper {
    name: String,
    #[serde(default)]
    version: String,
}

impl<'de> Deserialize<'de> for Settings {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        naming_keys(deserializer)
    }
}

impl<'de> Deserialize<'de> for InnerTable<Settings> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        DeclaredClient::deserialize(deserializer).map(|it| Self(Settings(it)))
    }
}

impl Settings {
    /// The SDK key that the settings give, without any white space around it.
    pub fn sdk_key(&self) -> Option<&str> {
        self.0.sdk_key.as_ref().map(|key| SdkKey::trim(&key.text))
    }

    /// The same for the [further keys](ClientBuilder::accept_keys) of the environment. One that
    /// is empty, as a file may be between rotations, is left out.
    pub fn accept_keys(&self) -> impl Iterator<Item = &str> {
        let keys = self.0.accept_keys.iter();
        keys.map(|key| SdkKey::trim(&key.0.text))
            .filter(|key| !key.is_empty())
    }

    /// Whether both keep their flags under the same prefix in the same database, whatever the
    /// account or the mode. Hosts are compared by name, and are not looked up.
    pub fn shares_store_with(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|it| it.0.store.as_ref()?.0.location.as_ref());
        ours.is_some() && ours == theirs
    }

    /// A builder with these settings. Its setters replace them.
    ///
    /// With no `sdk_key`, [`start`](ClientBuilder::start) refuses a client that would send one.
    pub fn into_builder(self) -> ClientBuilder {
        let builder = ClientBuilder::new(Ok(SdkKey::none())).accept_keys(self.accept_keys());
        let it = self.0;
        builder
            .given(it.sdk_key, ClientBuilder::secret_key)
            .given(it.base_url, ClientBuilder::base_url)
            .given(it.stream_url, ClientBuilder::stream_url)
            .given(it.poll_url, ClientBuilder::poll_url)
            .given(it.events_url, ClientBuilder::events_url)
            .given(it.data_system.map(|it| it.0), ClientBuilder::data_system)
            .given(it.events.map(|it| it.0), ClientBuilder::events)
            .given(it.http.map(|it| it.0), ClientBuilder::http)
            .given(it.cache_file, ClientBuilder::cache_file)
            .given(it.store.map(|it| it.0), ClientBuilder::store)
            .given(it.big_segments.map(|it| it.0), ClientBuilder::big_segments)
            .overrides_files(it.overrides_file.into_iter().chain(it.overrides_files))
            .given(it.application, |builder, application| {
                builder.application(application.id, application.version)
            })
            .given(it.wrapper, |builder, wrapper| {
                builder.wrapper(wrapper.name, wrapper.version)
            })
            .given(it.close_timeout, ClientBuilder::close_timeout)
            .offline(it.offline)
    }
}

#[cfg(all(test, feature = "redis"))]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_store_is_shared_if_the_database_and_the_prefix_are_the_same() {
        let settings = |(url, prefix): (&str, Option<&str>)| {
            let store = json!({"mode": "read_write", "redis": {"url": url, "prefix": prefix}});
            Settings::deserialize(json!({"store": store})).unwrap()
        };
        let plain = ("redis://127.0.0.1", None);
        let watched = ("redis+sentinel://127.0.0.1:1,127.0.0.1:2/a", None);
        for (one, other, is_shared) in [
            (plain, ("redis://app:secret@127.0.0.1:6379/0", None), true),
            (plain, (plain.0, Some("launchdarkly")), true),
            (plain, (plain.0, Some("staging")), false),
            (plain, ("redis://127.0.0.1/1", None), false),
            (plain, ("redis://127.0.0.1:6380", None), false),
            (
                watched,
                ("redis+sentinel://127.0.0.1:2,127.0.0.1:1/a", None),
                true,
            ),
            (
                watched,
                ("redis+sentinel://127.0.0.1:1,127.0.0.1:2/b", None),
                false,
            ),
        ] {
            assert_eq!(
                settings(one).shares_store_with(&settings(other)),
                is_shared,
                "{other:?}"
            );
        }
        assert!(!Settings::default().shares_store_with(&Settings::default()));
    }
}
