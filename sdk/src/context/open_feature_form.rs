//! OpenFeature's JSON form of a context.

use serde_json::{Map, Value, json};

use super::serde_form::read_context;
use super::{Context, ContextError, Problem};

impl Context {
    /// Reads the fields of an OpenFeature evaluation context, as OFREP sends them.
    ///
    /// `targetingKey` is the key, `kind` is the kind or else `user`, `privateAttributes` lists the
    /// private attributes, and other fields are attributes. With the kind `multi`, each field that
    /// is an object is a context of that kind.
    ///
    /// ```
    /// use flagkeel::{Context, serde_json};
    ///
    /// let fields = serde_json::from_str(r#"{"targetingKey": "u-17", "plan": "pro"}"#)?;
    /// let user = Context::builder("u-17").set("plan", "pro").build()?;
    /// assert_eq!(Context::from_open_feature(fields)?, user);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If a context has [no key](ContextError::is_missing_key), or a field cannot be what it names.
    pub fn from_open_feature(mut fields: Map<String, Value>) -> Result<Self, ContextError> {
        if fields.get("kind").is_some_and(|kind| kind == "multi") {
            let private_to_all = take_private(&mut fields);
            // An application's global context may have put plain fields beside the members.
            fields.retain(|name, member| name == "kind" || member.is_object());
            for member in fields.values_mut().filter_map(Value::as_object_mut) {
                settle(member, private_to_all.clone())?;
            }
        } else {
            fields.entry("kind").or_insert_with(|| "user".into());
            settle(&mut fields, Vec::new())?;
        }
        read_context(fields)
    }
}

/// Puts the key and the private attributes of one context where our form has them.
fn settle(context: &mut Map<String, Value>, mut private: Vec<Value>) -> Result<(), Problem> {
    if let Some(key) = context.remove("targetingKey").filter(|key| !key.is_null()) {
        context.insert("key".into(), key);
    }
    private.extend(take_private(context));
    // A member given as JSON may have them in our own form already.
    if let Some(Value::Object(mut meta)) = context.remove("_meta") {
        private.extend(take_private(&mut meta));
    }
    if !private.is_empty() {
        context.insert("_meta".into(), json!({"privateAttributes": private}));
    }
    match context.get("key") {
        Some(key) if key != "" => Ok(()),
        _ => Err(Problem::NoKey),
    }
}

fn take_private(fields: &mut Map<String, Value>) -> Vec<Value> {
    match fields.remove("privateAttributes") {
        None | Some(Value::Null) => Vec::new(),
        Some(Value::Array(references)) => references,
        Some(reference) => vec![reference],
    }
}
