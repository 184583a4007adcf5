//! The cases in a case file.

use flagkeel::Context;
use flagkeel::sources::{Document, Finding};
use serde_json::Value;

use crate::context;

const EXAMPLE: &str = "{flag: new-cart, context: {key: u-17}, expect: true}";
/// Not `name`, which is more likely a context's attribute that is indented too little.
const FIELDS: [&str; 4] = ["flag", "context", "expect", "description"];

pub(super) struct Case {
    pub(super) flag: String,
    pub(super) context: Context,
    pub(super) expect: Value,
}

/// A JSON Pointer, and what is wrong there.
type Mistake = (String, String);

/// All the cases in their order, or else every mistake.
pub(super) fn read(file: &Document) -> Result<Vec<Case>, Vec<Finding>> {
    let root = file.value()?;
    let Some(entries) = root.as_array().filter(|entries| !entries.is_empty()) else {
        let text = format!("it has no list of cases; write each as `- {EXAMPLE}`");
        return Err(file.errors([("", text)]));
    };
    let (mut cases, mut mistakes) = (Vec::new(), Vec::new());
    for (position, entry) in entries.iter().enumerate() {
        match case(entry) {
            Ok(case) => cases.push(case),
            Err((pointer, text)) => mistakes.push((format!("/{position}{pointer}"), text)),
        }
    }
    match mistakes.is_empty() {
        true => Ok(cases),
        false => Err(file.errors(mistakes)),
    }
}

fn case(entry: &Value) -> Result<Case, Mistake> {
    let mistake = |name: &str, text: String| {
        let name = name.replace('~', "~0").replace('/', "~1");
        (format!("/{name}"), text)
    };
    let Some(fields) = entry.as_object() else {
        return Err((
            String::new(),
            format!("a case must be a map, such as {EXAMPLE}"),
        ));
    };
    let is_known = |name: &str| FIELDS.contains(&name) || name.starts_with("x-");
    if let Some(name) = fields.keys().find(|name| !is_known(name)) {
        let text = format!(
            "unknown field {name:?} in a case; it may have `flag`, `context`, `expect`, \
             `description`, and fields of your own that begin with `x-`"
        );
        return Err(mistake(name, text));
    }
    let field = |name: &str| {
        let missing = || {
            mistake(
                name,
                format!("the case has no `{name}`; write it as {EXAMPLE}"),
            )
        };
        fields.get(name).ok_or_else(missing)
    };
    let flag = field("flag")?.as_str();
    let not_text = || mistake("flag", "`flag` must be one key, as text".into());
    Ok(Case {
        flag: flag.ok_or_else(not_text)?.into(),
        context: context_of(field("context")?)
            .map_err(|cause| mistake("context", format!("the context is invalid: {cause}")))?,
        expect: field("expect")?.clone(),
    })
}

/// By the rules of `--context`.
fn context_of(value: &Value) -> Result<Context, String> {
    if !value.is_object() {
        return Err("it must be a map, such as {key: u-17}".into());
    }
    context::parse(value.to_string().as_bytes(), "")
}
