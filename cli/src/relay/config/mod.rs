//! What to serve and where, from the command line or a file.

mod file;
mod follow;
mod front_ends;
mod limits;
mod mistakes;
mod secret_files;
mod tls;
mod upstream;

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use self::file::ConfigText;
pub(super) use self::follow::ConfigFollower;
pub(super) use self::front_ends::{FrontEnds, Origins};
pub(super) use self::limits::{Limits, drain_delay};
use self::tls::Tls;
pub(super) use self::upstream::Upstream;
use super::RelayOptions;
use crate::source::KEY_VARIABLE;

const DEFAULT_ADDRESS: (Ipv4Addr, u16) = (Ipv4Addr::LOCALHOST, 8030);

#[derive(Clone)]
pub(super) struct Config {
    pub(super) listen: SocketAddr,
    pub(super) tls: Option<Tls>,
    pub(super) limits: Limits,
    pub(super) drain_delay: Duration,
    pub(super) upstreams: Vec<Arc<Upstream>>,
    source: Option<Arc<ConfigText>>,
}

impl Config {
    pub(super) fn of(options: &RelayOptions) -> Result<Self, String> {
        let mut config = match &options.config {
            Some(path) => ConfigText::read(path)?.parse()?,
            None => Self {
                listen: DEFAULT_ADDRESS.into(),
                tls: None,
                limits: Limits::default(),
                drain_delay: Duration::ZERO,
                upstreams: vec![Arc::new(Upstream::of_options(options)?)],
                source: None,
            },
        };
        config.listen = options.listen.unwrap_or(config.listen);
        config.drain_delay = options.drain_delay.unwrap_or(config.drain_delay);
        let is_open = config.upstreams.iter().any(|it| it.sdk_key().is_none());
        if is_open && !config.listen.ip().is_loopback() {
            return Err(format!(
                "with no key, anyone who can reach {} could read the flags; set {KEY_VARIABLE}, \
                 or listen on a loopback address",
                config.listen
            ));
        }
        Ok(config)
    }
}
