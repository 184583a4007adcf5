//! Misspelt names, which minijinja notices only when it evaluates them, or never.

use minijinja::{Template, Value};
use serde_json::{Map, Value as Json};

use super::tokens;
use super::vocabulary::{JINJA, VARIABLES};

/// Says what `template` names that does not exist.
pub(super) fn check(
    template: &Template<'_, '_>,
    config: Option<&Map<String, Json>>,
) -> Result<(), String> {
    let is_global = |name: &str| JINJA.globals().any(|(global, _)| global == name);
    for name in template.undeclared_variables(false) {
        if !VARIABLES.contains(&&*name) && !is_global(&name) {
            let known = VARIABLES.join(", ");
            return Err(format!("reads `{name}`; the variables are {known}"));
        }
    }

    let tokens = tokens::split(template.source());
    let tokens: Vec<_> = tokens.filter(|token| !token.trim().is_empty()).collect();
    let tails = || (0..tokens.len()).map(|start| &tokens[start..]);
    for tail in tails() {
        let (kind, name) = match tail {
            ["|", name, ..] => ("filter", *name),
            ["is", "not", name, ..] | ["is", name, ..] => ("test", *name),
            _ => continue,
        };
        let exists = JINJA.empty_state().perform_test(kind, &[Value::from(name)]);
        if !exists.unwrap_or(false) {
            return Err(format!("uses the {kind} `{name}`, which does not exist"));
        }
    }

    let Some(config) = config else {
        return Ok(());
    };
    let reads: Vec<_> = tails().filter_map(ConfigRead::at).collect();
    let is_optional = |read: &ConfigRead<'_>| {
        let guards =
            |guard: &ConfigRead<'_>| guard.is_guarded && read.path.starts_with(&guard.path);
        reads.iter().any(guards)
    };
    match reads
        .iter()
        .find(|read| !read.is_in(config) && !is_optional(read))
    {
        Some(read) => Err(format!(
            "reads `config.{}`, which the policy's `config` does not have",
            read.path.join(".")
        )),
        None => Ok(()),
    }
}

/// A read such as `config.tiers['gold']`, as far as its keys are written out.
struct ConfigRead<'a> {
    path: Vec<&'a str>,
    /// Whether the expression provides for the key being absent.
    is_guarded: bool,
}

impl<'a> ConfigRead<'a> {
    fn at(tokens: &[&'a str]) -> Option<Self> {
        let mut rest = tokens.strip_prefix(&["config"])?;
        let mut path = Vec::new();
        loop {
            let (key, after) = match rest {
                [_method, "(", ..] => break,
                [attribute, after @ ..] if attribute.starts_with('.') => (&attribute[1..], after),
                ["[", text, "]", after @ ..] if text.starts_with(['\'', '"']) => {
                    (text.trim_matches(['\'', '"']), after)
                }
                _ => break,
            };
            path.push(key);
            rest = after;
        }
        let is_guarded = matches!(
            rest,
            ["|", "default" | "d", ..]
                | ["is", "defined" | "undefined", ..]
                | ["is", "not", "defined" | "undefined", ..]
        );
        Some(Self { path, is_guarded })
    }

    fn is_in(&self, config: &Map<String, Json>) -> bool {
        let mut map = config;
        for key in &self.path {
            match map.get(*key) {
                Some(Json::Object(inner)) => map = inner,
                found => return found.is_some(),
            }
        }
        true
    }
}
