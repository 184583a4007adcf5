//! One client, from start to close.

use flagkeel::{Client, NotReady};
use tokio::task::block_in_place;

use crate::callback::Caller;
use crate::commands::Listeners;
use crate::config::Config;
use crate::error::{Error, Result};

pub(crate) struct Instance {
    pub(crate) client: Client,
    pub(crate) caller: Caller,
    pub(crate) listeners: Listeners,
}

impl Instance {
    /// Starts a client and waits for its flags.
    pub(crate) async fn start(config: Config, caller: Caller) -> Result<Self> {
        let (wait, may_fail) = (config.start_wait(), config.init_can_fail());
        let builder = config.into_builder(&caller)?;
        // Starting reads the root certificates, which would hold up other clients' requests.
        let client = block_in_place(|| builder.start()).map_err(Error::bad_request)?;
        match client.ready(wait).await {
            Err(why) if !may_fail && !is_certificate_failure(&why) => Err(Error::failed(why)),
            _ => Ok(Self {
                client,
                caller,
                listeners: Listeners::default(),
            }),
        }
    }

    /// Lost events are no failure here, since suites close clients whose events they refuse.
    pub(crate) async fn close(&self) {
        if let Err(error) = self.client.close().await {
            tracing::info!(%error, "a client closed with events undelivered");
        }
    }
}

/// The official suite expects a client when it presents a certificate that must be refused, and
/// does not set `initCanFail` for that.
fn is_certificate_failure(why: &NotReady) -> bool {
    why.last_error()
        .is_some_and(|last| last.error.to_string().contains("certificate"))
}
