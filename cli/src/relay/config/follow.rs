//! Following the configuration file, its secrets and its certificate.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::file::ConfigText;
use super::secret_files::{SecretFiles, is_pipe};
use super::tls::Tls;
use super::{Config, Upstream};
use crate::relay::RelayOptions;

/// Half a save can be a good file that lacks an environment, or a key. Its callers would get 401,
/// on which most SDKs stop for good. So files count only once they have stayed the same this long.
const SETTLING: Duration = Duration::from_secs(1);

pub(in crate::relay) struct ConfigFollower {
    options: RelayOptions,
    /// The last good configuration. Settings that need a restart are as they were at the start.
    current: Config,
    needs_restart: Vec<&'static str>,
    /// The files, as they are saved now, cannot be used.
    is_refused: bool,
    /// The inputs as they were last read, and since when they have been so.
    seen: Option<(Inputs, Instant)>,
    dealt_with: Option<Inputs>,
}

/// All that a configuration is read from.
#[derive(Clone, PartialEq, Eq)]
struct Inputs {
    text: Option<String>,
    files: SecretFiles,
}

impl Inputs {
    /// `None` without a file that can be read again, which a pipe cannot.
    fn read(options: &RelayOptions, last_good: Option<&ConfigText>) -> Option<Self> {
        let path = (options.config.as_ref()).filter(|path| !is_pipe(path))?;
        let (saved, mut files) = (ConfigText::read(path).ok(), SecretFiles::default());
        for text in saved.as_deref().into_iter().chain(last_good) {
            text.add_files_to(&mut files);
        }
        let text = saved.map(|it| it.text().to_owned());
        Some(Self { text, files })
    }

    fn is_unchanged_since(&self, earlier: &Self) -> bool {
        self.text == earlier.text && self.files.is_within(&earlier.files)
    }
}

impl ConfigFollower {
    pub(in crate::relay) fn open(options: RelayOptions) -> Result<Self, String> {
        // The inputs are read before the configuration, so that a save in between counts as a
        // change.
        let dealt_with = Inputs::read(&options, None);
        let current = Config::of(&options)?;
        current.upstreams.iter().try_for_each(|it| it.check())?;
        Ok(Self {
            options,
            current,
            needs_restart: Vec::new(),
            is_refused: false,
            seen: None,
            dealt_with,
        })
    }

    pub(in crate::relay) fn current(&self) -> &Config {
        &self.current
    }

    pub(in crate::relay) fn has_file(&self) -> bool {
        self.options.config.is_some()
    }

    pub(in crate::relay) fn is_refused(&self) -> bool {
        self.is_refused
    }

    pub(in crate::relay) fn needs_restart(&self) -> &[&'static str] {
        &self.needs_restart
    }

    /// Whether anything may have changed. If a reload `is_asked` for, it does not wait for the
    /// files to settle. It blocks.
    pub(in crate::relay) fn look(&mut self, is_asked: bool) -> bool {
        let Some(inputs) = self.inputs() else {
            if is_asked {
                tracing::info!("there is no configuration file to read again");
            }
            return false;
        };
        self.seen.take_if(|(seen, _)| *seen != inputs);
        let (_, since) = self.seen.get_or_insert((inputs.clone(), Instant::now()));
        let is_old = (self.dealt_with.as_ref()).is_some_and(|it| inputs.is_unchanged_since(it));
        if !is_asked && (is_old || since.elapsed() < SETTLING) {
            return false;
        }
        let last_good = self.current.source.as_deref().map(ConfigText::text);
        let read = match inputs.files.has_pipe() {
            false => Config::of(&self.options).and_then(|config| self.checked(config)),
            true if inputs.text.as_deref() == last_good => Ok(self.with_present_secrets()),
            true => Err(
                "a secret comes from a pipe, which can be read only once; restart the \
                 relay, or keep the secret in a file"
                    .into(),
            ),
        };
        let (next, refusal) = match read {
            Ok(config) => (config, None),
            Err(why) => (self.with_present_secrets(), Some(why)),
        };
        if self.inputs().as_ref() != Some(&inputs) {
            return false;
        }
        if let Some(error) = &refusal {
            tracing::error!(
                error,
                "the configuration is refused; the last good one stays"
            );
        } else {
            self.note_restarts(&next);
        }
        self.current = Config {
            listen: self.current.listen,
            limits: self.current.limits,
            tls: (self.current.tls.take()).map(|old| next.tls.clone().unwrap_or(old)),
            ..next
        };
        self.is_refused = refusal.is_some();
        self.dealt_with = Some(inputs);
        true
    }

    fn inputs(&self) -> Option<Inputs> {
        Inputs::read(&self.options, self.current.source.as_deref())
    }

    fn checked(&self, config: Config) -> Result<Config, String> {
        let is_running = |new: &Upstream| {
            let mut running = self.current.upstreams.iter();
            running.any(|old| old.keys == new.keys && old.differs_only_in_keys(new))
        };
        let mut changed = config.upstreams.iter().filter(|it| !is_running(it));
        changed.try_for_each(|it| it.check())?;
        Ok(config)
    }

    /// The last good configuration, with each secret and the certificate that can be read now. A
    /// mistake elsewhere must not keep a revoked key in use, or let the certificate expire.
    fn with_present_secrets(&self) -> Config {
        let mut config = self.current.clone();
        config.tls = config.tls.map(Tls::renewed);
        let Some(text) = &self.current.source else {
            return config;
        };
        for place in 0..config.upstreams.len() {
            let Some(upstream) = text.renewed(&config.upstreams[place]) else {
                continue;
            };
            let mut next = config.clone();
            next.upstreams[place] = Arc::new(upstream);
            if text.each_its_own(&next.upstreams).is_ok() {
                config = self.checked(next).unwrap_or(config);
            }
        }
        config
    }

    fn note_restarts(&mut self, next: &Config) {
        let others = [
            ("listen", next.listen != self.current.listen),
            ("tls", next.tls.is_some() != self.current.tls.is_some()),
        ];
        let settings = others
            .into_iter()
            .chain(next.limits.compare(&self.current.limits));
        let changed = settings.filter_map(|(name, differs)| differs.then_some(name));
        self.needs_restart = changed.collect();
        if !self.needs_restart.is_empty() {
            let settings = self.needs_restart.join(", ");
            tracing::warn!(settings, "these changes take effect only after a restart");
        }
    }
}
