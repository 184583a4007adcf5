//! What to serve and where, from the command line or a file.

mod file;
mod limits;
mod mistakes;
mod tls;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

use flagkeel::{Client, ClientBuilder};
use tokio_rustls::TlsAcceptor;

use self::file::ConfigText;
pub(super) use self::limits::Limits;
use super::RelayOptions;
use crate::output::{Failure, refuse_url};
use crate::source::{KEY_VARIABLE, sdk_key};

const DEFAULT_ADDRESS: (Ipv4Addr, u16) = (Ipv4Addr::LOCALHOST, 8030);

pub(super) struct Config {
    pub(super) listen: SocketAddr,
    pub(super) tls: Option<TlsAcceptor>,
    pub(super) limits: Limits,
    pub(super) upstreams: Vec<Upstream>,
}

/// One environment, before its client has started.
pub(super) struct Upstream {
    pub(super) name: String,
    /// What callers must give. `None` lets anyone in.
    pub(super) key: Option<String>,
    supply: Supply,
    source: Option<Arc<ConfigText>>,
}

enum Supply {
    Service(Box<ClientBuilder>),
    FlagFile(PathBuf),
}

impl Upstream {
    pub(super) fn start(self) -> Result<Client, Failure> {
        let client = match self.supply {
            Supply::Service(builder) => builder.start(),
            Supply::FlagFile(path) => Client::from_file(path),
        };
        client.map_err(|why| {
            Failure::misuse(match self.source {
                Some(source) => source.place(&self.name, &why.to_string()),
                None => why.to_string(),
            })
        })
    }
}

impl Config {
    pub(super) fn of(options: RelayOptions) -> Result<Self, Failure> {
        let listen = options.listen;
        let mut config = match &options.config {
            Some(path) => {
                refuse_url("--config", path)?;
                file::read(path)
                    .map_err(|why| Failure::misuse(format_args!("{}: {why}", path.display())))?
            }
            None => Self {
                listen: DEFAULT_ADDRESS.into(),
                tls: None,
                limits: Limits::default(),
                upstreams: vec![only_upstream(options)?],
            },
        };
        config.listen = listen.unwrap_or(config.listen);
        let is_open = config.upstreams.iter().any(|each| each.key.is_none());
        if is_open && !config.listen.ip().is_loopback() {
            return Err(Failure::misuse(format_args!(
                "with no key, anyone who can reach {} could read the flags; set {KEY_VARIABLE}, \
                 or listen on a loopback address",
                config.listen
            )));
        }
        Ok(config)
    }
}

fn only_upstream(options: RelayOptions) -> Result<Upstream, Failure> {
    let key = sdk_key();
    let supply = match (options.flags, &key) {
        (Some(path), _) => Supply::FlagFile(path),
        (None, Some(key)) => {
            let mut builder = Client::builder(key);
            if let Some(url) = options.url {
                builder = builder.base_url(url);
            }
            if let Some(path) = options.cache {
                builder = builder.cache_file(path);
            }
            Supply::Service(Box::new(builder))
        }
        (None, None) => {
            return Err(Failure::misuse(format_args!(
                "the relay needs the SDK key; set {KEY_VARIABLE} to it, or give --flags or --config"
            )));
        }
    };
    let name = "default".to_owned();
    Ok(Upstream {
        name,
        key,
        supply,
        source: None,
    })
}
