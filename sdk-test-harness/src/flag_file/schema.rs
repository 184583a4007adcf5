//! Warnings from the published JSON Schema of flag files.

use std::sync::LazyLock;

use boon::{Compiler, SchemaIndex, Schemas, ValidationError};
use serde_json::Value;

use super::Warning;

static SCHEMA: LazyLock<(Schemas, SchemaIndex)> = LazyLock::new(|| {
    const NAME: &str = "urn:flag-file";
    let text = include_str!("../../../sdk/flag-file.schema.json");
    let schema = serde_json::from_str(text).expect("the schema is JSON");
    let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
    compiler
        .add_resource(NAME, schema)
        .expect("the name is a URI");
    let index = compiler
        .compile(NAME, &mut schemas)
        .expect("the schema is valid");
    (schemas, index)
});

pub(super) fn warnings(file: &Value) -> Vec<Warning> {
    let (schemas, index) = &*SCHEMA;
    let mut warnings = Vec::new();
    if let Err(error) = schemas.validate(file, *index) {
        add_causes(&error, &mut warnings);
    }
    warnings
}

fn add_causes(error: &ValidationError<'_, '_>, warnings: &mut Vec<Warning>) {
    for cause in &error.causes {
        add_causes(cause, warnings);
    }
    if error.causes.is_empty() {
        let pointer = error.instance_location.to_string();
        let mut parts = pointer.splitn(4, '/').skip(1);
        let mut name = || {
            parts
                .next()
                .unwrap_or_default()
                .replace("~1", "/")
                .replace("~0", "~")
        };
        let (section, key, within) = (name(), name(), name());
        let problem = match error.kind {
            boon::ErrorKind::Not => "this cannot mean what it seems to".into(),
            boon::ErrorKind::OneOf(_) => "give a `variation` or a `rollout`, not both".into(),
            ref kind => kind.to_string(),
        };
        let text = match &*within {
            "" => problem,
            _ => format!("at {within}: {problem}"),
        };
        warnings.push((section, key, text));
    }
}
