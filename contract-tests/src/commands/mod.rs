//! What a suite can ask of a client.

mod context;
mod evaluate;
mod events;
mod listeners;
mod migration;

use flagkeel::Context;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

pub(crate) use self::listeners::Listeners;
use crate::error::{Error, Result};
use crate::instance::Instance;

/// A command's parameters are in the member that has its name.
#[derive(Deserialize)]
pub(crate) struct Command {
    #[serde(rename = "command")]
    name: String,
    #[serde(flatten)]
    members: Map<String, Value>,
}

impl Command {
    /// Returns null for a command that has no answer.
    pub(crate) async fn run(self, instance: &Instance) -> Result<Value> {
        let Instance {
            client,
            caller,
            listeners,
        } = instance;
        Ok(match self.name.as_str() {
            "evaluate" => evaluate::one(client, self.parameters()?)?,
            "evaluateAll" => evaluate::all(client, self.parameters()?),
            "secureModeHash" => {
                let Subject(context) = self.parameters()?;
                json!({"result": client.secure_mode_hash(&context)})
            }
            "contextBuild" => context::build(self.parameters()?),
            "contextConvert" => context::convert(self.parameters()?),
            "contextComparison" => context::compare(self.parameters()?)?,
            "migrationVariation" => migration::variation(client, self.parameters()?),
            "migrationOperation" => migration::operation(client, caller, self.parameters()?).await,
            "dataSourceStatus" => json!(client.status()),
            "getBigSegmentStoreStatus" => {
                json!(client.big_segment_store_status().await.unwrap_or_default())
            }
            action => {
                match action {
                    "identifyEvent" => client.identify(&self.parameters::<Subject>()?.0),
                    "customEvent" => events::track(client, self.parameters()?),
                    "flushEvents" => events::start_flush(client),
                    "registerFlagChangeListener" => {
                        listeners.on_flag_change(client, caller, self.parameters()?);
                    }
                    "registerFlagValueChangeListener" => {
                        listeners.on_value_change(client, caller, self.parameters()?);
                    }
                    "unregisterListener" => listeners.unregister(self.parameters()?)?,
                    _ => {
                        return Err(Error::bad_request(format!(
                            "no command is named {action:?}"
                        )));
                    }
                }
                Value::Null
            }
        })
    }

    fn parameters<T: DeserializeOwned>(&self) -> Result<T> {
        let parameters = self.members.get(&self.name).unwrap_or(&Value::Null);
        T::deserialize(parameters)
            .map_err(|error| Error::bad_request(format!("`{}`: {error}", self.name)))
    }
}

/// The context that a command is about, given as `context` or, in the older form, as `user`.
#[derive(Deserialize)]
#[serde(try_from = "ContextOrUser")]
struct Subject(Context);

#[derive(Deserialize)]
struct ContextOrUser {
    context: Option<Context>,
    user: Option<Context>,
}

impl TryFrom<ContextOrUser> for Subject {
    type Error = &'static str;

    fn try_from(given: ContextOrUser) -> std::result::Result<Self, Self::Error> {
        let context = given.context.or(given.user);
        context.map(Self).ok_or("`context` or `user` is needed")
    }
}
