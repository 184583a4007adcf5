//! Following the file that the SDK key came from.

use std::path::{self, Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::time::sleep;

use super::Control;
use crate::logging;
use crate::runtime::blocking;
use crate::sdk_key::SdkKey;
use crate::secret::Secret;

/// A new key counts once two reads in a row have found it, since one may catch half a save.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

pub(super) struct KeyFile {
    path: PathBuf,
    /// The key last read from the file. A key that the application sets stays until this changes.
    last_key: Result<SdkKey, String>,
    control: Weak<Control>,
}

impl KeyFile {
    /// `None` for a path that can be read only once, such as a pipe.
    pub(super) fn at(path: &Path, control: &Arc<Control>) -> Option<Self> {
        Some(Self {
            // The process may change its directory later.
            path: path::absolute(path).ok().filter(|path| path.is_file())?,
            last_key: Ok(SdkKey::clone(&control.key.load())),
            control: Arc::downgrade(control),
        })
    }

    /// Ends when the client is dropped.
    pub(super) async fn follow(mut self) -> Option<()> {
        let mut last_look = self.last_key.clone();
        loop {
            sleep(POLL_INTERVAL).await;
            let path = self.path.clone();
            let look = blocking(move || read(path)).await;
            if look == last_look && look != self.last_key {
                self.last_key = look.clone();
                match look.clone() {
                    Ok(key) => {
                        logging::info!(path = ?self.path, "the file has a new SDK key");
                        let control = self.control.upgrade()?;
                        control.set_keys(key, &control.key.load().accepted(), true);
                    }
                    Err(error) => logging::warn!(error, "the SDK key stays as it is"),
                }
            }
            last_look = look;
        }
    }
}

fn read(path: PathBuf) -> Result<SdkKey, String> {
    SdkKey::parse(&Secret::from_file(path)?.text).map_err(|error| error.to_string())
}
