//! Files, the servers that serve them, and the one address at which clients find those.

use std::fs::{self, File};
use std::net::{SocketAddr, TcpListener};
use std::time::{Duration, SystemTime};

use flagkeel::sources::Files;
use flagkeel::{Client, DataSystem, Events};
use sdk_test_harness::flag_file::Watcher;
use sdk_test_harness::mock::MockService;

use crate::relay::balancer::Balancer;
use crate::relay::running::environment;
use crate::relay::{PATIENCE, Relay};
use crate::support::{Folder, KEY};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Setup {
    /// `relay --flags`, which takes no overrides.
    RelayOfFile,
    /// Relays that read the flag file and the overrides file.
    OverridesOverFile,
    /// Relays that read the overrides file, and whose service is the mock with the flag file.
    OverridesOverService,
    /// The mock with the flag file, and no relay.
    MockAlone,
}

impl Setup {
    pub(super) const ALL: [Self; 4] = [
        Self::RelayOfFile,
        Self::OverridesOverFile,
        Self::OverridesOverService,
        Self::MockAlone,
    ];

    pub(super) fn has_service(self) -> bool {
        matches!(self, Self::OverridesOverService | Self::MockAlone)
    }

    pub(super) fn has_overrides(self) -> bool {
        matches!(self, Self::OverridesOverFile | Self::OverridesOverService)
    }
}

/// Its parts are dropped in this order, so that none outlives the port that it calls.
pub(super) struct Rig {
    balancer: Option<Balancer>,
    /// The first is the one in use.
    replicas: Vec<Relay>,
    mock: Option<(MockService, Watcher)>,
    /// It never answers. Clients that wait here do not back off, as they would if refused.
    silence: TcpListener,
    folder: Folder,
    setup: Setup,
    flags: String,
    overrides: String,
}

impl Rig {
    /// `flags` and `overrides` are the files' names. Nothing is served until `start`.
    pub(super) fn new(setup: Setup, flags: &str, overrides: &str) -> Self {
        Self {
            balancer: None,
            replicas: Vec::new(),
            mock: None,
            silence: TcpListener::bind("127.0.0.1:0").unwrap(),
            folder: Folder::new(),
            setup,
            flags: flags.to_owned(),
            overrides: overrides.to_owned(),
        }
    }

    pub(super) fn start(&mut self, replicas: usize) {
        if self.setup.has_service() {
            let watcher = Watcher::open(self.folder.path(&self.flags)).unwrap();
            self.mock = Some((MockService::with_data(watcher.data().clone()), watcher));
        }
        self.replicas = (0..replicas).filter_map(|_| self.replica()).collect();
        self.balancer = Some(Balancer::before_address(self.address()));
    }

    pub(super) fn url(&self) -> &str {
        &self.balancer.as_ref().unwrap().url
    }

    pub(super) fn save_flags(&mut self, text: &str) {
        self.save(&self.flags, text);
        if let Some((mock, watcher)) = &mut self.mock {
            // The watcher reads a file once it has looked the same twice.
            let outcome = watcher.check(mock).or_else(|| watcher.check(mock));
            outcome.unwrap().unwrap();
        }
    }

    pub(super) fn save_overrides(&self, text: &str) {
        self.save(&self.overrides, text);
    }

    pub(super) fn is_overriding(&self) -> bool {
        self.folder.path(&self.overrides).exists()
    }

    pub(super) fn delete_overrides(&self) {
        fs::remove_file(self.folder.path(&self.overrides)).unwrap();
    }

    /// Cuts the clients off, until a restart or a move.
    pub(super) fn disconnect(&self) {
        self.send_to(self.silence.local_addr().unwrap());
    }

    /// Kills the replica in use, and sends the clients to a new one. Call `disconnect` first.
    pub(super) fn restart(&mut self) {
        if let Some(relay) = self.replica() {
            self.replicas[0] = relay;
        }
        self.send_to(self.address());
    }

    pub(super) fn move_to_another_replica(&mut self) {
        self.replicas.reverse();
        self.send_to(self.address());
    }

    /// A client that has just read the files for itself.
    pub(super) fn direct_reader(&self) -> Client {
        let sources = DataSystem::custom().synchronizer(Files::new(self.folder.path(&self.flags)));
        let client = Client::builder(KEY)
            .base_url(self.url())
            .events(Events::off())
            .data_system(sources)
            .overrides_file(self.folder.path(&self.overrides))
            .start()
            .unwrap();
        client.ready_blocking(PATIENCE).unwrap();
        client
    }

    /// Both files as they now stand.
    pub(super) fn files(&self) -> String {
        let text = |name| fs::read_to_string(self.folder.path(name));
        let shown = |name| Some(format!("--- {name}\n{}\n", text(name).ok()?));
        [&*self.flags, &*self.overrides]
            .into_iter()
            .filter_map(shown)
            .collect()
    }

    fn save(&self, name: &str, text: &str) {
        let path = self.folder.save("saving", text).path("saving");
        // A reader would wait for a file that was written just now to settle.
        let earlier = SystemTime::now() - Duration::from_secs(60);
        File::open(&path).unwrap().set_modified(earlier).unwrap();
        fs::rename(path, self.folder.path(name)).unwrap();
    }

    fn replica(&self) -> Option<Relay> {
        let Self { folder, flags, .. } = self;
        let environment = match self.setup {
            Setup::MockAlone => return None,
            Setup::RelayOfFile => {
                let mut command = folder.command(&format!("relay --flags {flags}"));
                return Some(Relay::spawn(&mut command).ready());
            }
            Setup::OverridesOverFile => format!(
                "[environments.default]
                sdk_key = '{KEY}'
                events.enabled = false
                data_system.synchronizers = [{{ files = {{ paths = ['{flags}'] }} }}]
                "
            ),
            Setup::OverridesOverService => environment(&self.mock.as_ref()?.0.url()),
        };
        let config = format!("{environment}overrides_file = '{}'", self.overrides);
        Some(Relay::in_folder(folder, &config).ready())
    }

    fn send_to(&self, address: SocketAddr) {
        let balancer = self.balancer.as_ref().unwrap();
        balancer.send_to_address(Some(address));
    }

    fn address(&self) -> SocketAddr {
        let mock = || self.mock.as_ref().unwrap().0.address();
        self.replicas.first().map_or_else(mock, Relay::address)
    }
}
