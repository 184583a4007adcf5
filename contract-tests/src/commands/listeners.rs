//! Forwarding a client's changes to the suite.

use std::collections::HashMap;

use flagkeel::{Client, Context};
use futures_util::{Stream, StreamExt};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::task::AbortHandle;

use crate::callback::Caller;
use crate::error::{Error, Result};

/// A task for each listener, by ID. They end by themselves when the client closes.
#[derive(Default)]
pub(crate) struct Listeners(Mutex<HashMap<String, AbortHandle>>);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Listener {
    listener_id: String,
    callback_uri: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ValueListener {
    #[serde(flatten)]
    listener: Listener,
    flag_key: String,
    context: Context,
    #[serde(default)]
    default_value: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Removal {
    listener_id: String,
}

impl Listeners {
    pub(super) fn on_flag_change(&self, client: &Client, caller: &Caller, listener: Listener) {
        let notices = client.flag_changes().map(|key| json!({"flagKey": key}));
        self.forward(notices, caller.clone(), listener);
    }

    pub(super) fn on_value_change(&self, client: &Client, caller: &Caller, request: ValueListener) {
        let key = request.flag_key;
        let notices = client
            .watch_variation(&key, request.context, request.default_value)
            .map(move |change| json!({"flagKey": key, "oldValue": change.old, "newValue": change.new}));
        self.forward(notices, caller.clone(), request.listener);
    }

    pub(super) fn unregister(&self, Removal { listener_id: id }: Removal) -> Result<()> {
        let task = self.0.lock().remove(&id);
        task.map(|task| task.abort())
            .ok_or_else(|| Error::bad_request(format!("there is no listener {id:?}")))
    }

    fn forward(
        &self,
        mut notices: impl Stream<Item = Value> + Send + Unpin + 'static,
        caller: Caller,
        listener: Listener,
    ) {
        let id = listener.listener_id.clone();
        let task = tokio::spawn(async move {
            while let Some(mut notice) = notices.next().await {
                notice["listenerId"] = listener.listener_id.as_str().into();
                caller.notify(&listener.callback_uri, notice).await;
            }
        });
        if let Some(replaced) = self.0.lock().insert(id, task.abort_handle()) {
            replaced.abort();
        }
    }
}
