//! Building, converting and comparing contexts.

use std::fmt::Display;

use flagkeel::{AttributeRef, Context, ContextBuilder, ContextError};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::error::{Error, Result};
use crate::with::With;

/// How to build a context: from one part, or from several.
#[derive(Deserialize)]
pub(super) struct Recipe {
    single: Option<Part>,
    multi: Option<Vec<Part>>,
}

/// `contextBuild` gives `custom` and `private`; `contextComparison` gives the two lists.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Part {
    key: String,
    kind: Option<String>,
    name: Option<String>,
    anonymous: Option<bool>,
    custom: Option<Map<String, Value>>,
    private: Option<Vec<String>>,
    attributes: Option<Vec<Attribute>>,
    private_attributes: Option<Vec<PrivateAttribute>>,
}

#[derive(Deserialize)]
struct Attribute {
    name: String,
    #[serde(default)]
    value: Value,
}

#[derive(Deserialize)]
struct PrivateAttribute {
    value: String,
    literal: Option<bool>,
}

#[derive(Deserialize)]
pub(super) struct Conversion {
    input: String,
}

#[derive(Deserialize)]
pub(super) struct Comparison {
    context1: Recipe,
    context2: Recipe,
}

pub(super) fn build(recipe: Recipe) -> Value {
    outcome(recipe.build())
}

pub(super) fn convert(Conversion { input }: Conversion) -> Value {
    outcome(serde_json::from_str(&input))
}

pub(super) fn compare(Comparison { context1, context2 }: Comparison) -> Result<Value> {
    let build = |recipe: Recipe| recipe.build().map_err(Error::bad_request);
    Ok(json!({"equals": build(context1)? == build(context2)?}))
}

/// An invalid context is an answer, not a failed request.
fn outcome(context: std::result::Result<Context, impl Display>) -> Value {
    match context {
        Ok(context) => json!({"output": json!(context).to_string()}),
        Err(error) => json!({"error": error.to_string()}),
    }
}

impl Recipe {
    fn build(self) -> std::result::Result<Context, ContextError> {
        if let Some(part) = self.single {
            return part.into_builder().build();
        }
        let parts = self.multi.into_iter().flatten();
        let parts = parts.map(|part| part.into_builder().build());
        Context::multi(parts.collect::<std::result::Result<Vec<_>, _>>()?)
    }
}

impl Part {
    fn into_builder(self) -> ContextBuilder {
        let listed = self.attributes.into_iter().flatten();
        let listed = listed.map(|Attribute { name, value }| (name, value));
        let attributes = self.custom.into_iter().flatten().chain(listed);

        let listed = self.private_attributes.into_iter().flatten();
        let private = self.private.into_iter().flatten().map(AttributeRef::from);
        let private = private.chain(listed.map(AttributeRef::from));

        let builder = Context::builder(self.key)
            .with(self.kind, ContextBuilder::kind)
            .with(self.name, ContextBuilder::name)
            .with(self.anonymous, ContextBuilder::anonymous);
        let builder = attributes.fold(builder, |builder, (name, value)| builder.set(name, value));
        private.fold(builder, ContextBuilder::mark_private)
    }
}

impl From<PrivateAttribute> for AttributeRef {
    fn from(PrivateAttribute { value, literal }: PrivateAttribute) -> Self {
        match literal {
            Some(true) => Self::literal(&value),
            _ => Self::new(&value),
        }
    }
}
