//! `flagkeel eval --contexts`.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};
use std::ptr;

use flagkeel::sources::ItemKind;
use flagkeel::{Client, ContextView, Detail, EvalError, FlagSet};
use serde::Serialize;
use serde_json::{Value, json};

use crate::context_file::ContextFile;
use crate::context_needs::ContextNeeds;
use crate::eval::problem;
use crate::output::{BOLD, Failure, Outcome, counted, exit_code, printable, warn};

pub(crate) struct EvalContexts<'a> {
    pub(crate) client: &'a Client,
    pub(crate) items: &'a FlagSet,
    pub(crate) is_summary: bool,
    pub(crate) is_json: bool,
}

#[derive(Serialize)]
struct Line<'a> {
    context: &'a str,
    flag: &'a str,
    #[serde(flatten)]
    detail: Detail<Value>,
}

/// How many contexts got each value.
type Tally = Vec<(Option<Value>, usize)>;

impl EvalContexts<'_> {
    /// Evaluates every flag if there is no `key`.
    pub(crate) fn run(
        &self,
        key: Option<&str>,
        mut file: ContextFile,
        out: &mut dyn Write,
    ) -> Outcome {
        let overridden = self.client.override_definitions();
        let flags = self.items.items().filter(|it| it.kind() == ItemKind::Flag);
        let mut keys = Vec::from_iter(
            flags
                .map(|it| it.key())
                .chain(overridden.keys().map(|it| &**it)),
        );
        keys.retain(|it| key.is_none_or(|key| key == *it));
        keys.sort_unstable();
        keys.dedup();
        if let (Some(key), []) = (key, &*keys) {
            return Err(Failure::Failed(problem(key, EvalError::FlagNotFound)));
        }
        let mut needs = ContextNeeds::of(&[self.items], &keys);
        let mut out = BufWriter::with_capacity(1 << 16, out);
        let (mut tallies, mut errors) = (vec![Tally::new(); keys.len()], BTreeMap::new());
        let mut contexts = 0;
        while let Some(context) = file.next()? {
            contexts += 1;
            needs.check(&context, &file);
            let view = self.client.for_context(&context);
            for (&flag, tally) in keys.iter().zip(&mut tallies) {
                let value = value_of(&view, flag);
                if value.is_none()
                    && !errors.contains_key(flag)
                    && let Some(error) = detail(&view, flag).reason.error()
                {
                    errors.insert(flag, format!("{file}: {}", problem(flag, error)));
                }
                match self.is_summary {
                    true => count(tally, value),
                    false => self.write_line(&view, flag, key.is_none(), value, &mut out)?,
                }
            }
            if !self.is_summary && file.may_block() {
                out.flush()?;
            }
        }
        if self.is_summary {
            for tally in &mut tallies {
                tally.sort_by_key(|(_, count)| Reverse(*count));
            }
            self.write_summary(keys.into_iter().zip(tallies).collect(), contexts, &mut out)?;
        }
        out.flush()?;
        needs.finish();
        errors.values().for_each(warn);
        Ok(exit_code(errors.is_empty()))
    }

    fn write_line(
        &self,
        view: &ContextView,
        flag: &str,
        names_flag: bool,
        value: Option<&Value>,
        out: &mut impl Write,
    ) -> io::Result<()> {
        let context = &*view.context().canonical_key();
        if self.is_json {
            let detail = detail(view, flag);
            serde_json::to_writer(
                &mut *out,
                &Line {
                    context,
                    flag,
                    detail,
                },
            )?;
            return writeln!(out);
        }
        write!(out, "{}\t", printable(context))?;
        if names_flag {
            write!(out, "{}\t", printable(flag))?;
        }
        writeln!(out, "{}", value.unwrap_or(&Value::Null))
    }

    fn write_summary(
        &self,
        tallies: BTreeMap<&str, Tally>,
        contexts: usize,
        out: &mut impl Write,
    ) -> io::Result<()> {
        let percent = |count: usize| 100.0 * count as f64 / contexts as f64;
        if self.is_json {
            let share = |(value, count): &(Option<Value>, usize)| json!({"value": value, "isDefault": value.is_none(), "count": count, "percent": percent(*count)});
            let flags = tallies
                .iter()
                .map(|(key, it)| (*key, Value::from_iter(it.iter().map(share))));
            return writeln!(
                out,
                "{:#}",
                json!({"contexts": contexts, "flags": Value::from_iter(flags)})
            );
        }
        let width = contexts.to_string().len();
        for (key, tally) in tallies {
            writeln!(out, "{BOLD}{}:{BOLD:#}", printable(key))?;
            for (value, count) in tally {
                let value = value.map_or("the default in code".into(), printable);
                writeln!(out, "  {:6.2}%  {count:width$}  {value}", percent(count))?;
            }
        }
        writeln!(out, "Evaluated {}", counted(contexts, "context"))
    }
}

/// `None` where a program would get the default in its code, which a value of null is not.
pub(crate) fn value_of<'a>(view: &'a ContextView, key: &str) -> Option<&'a Value> {
    static DEFAULT: Value = Value::Null;
    Some(view.json(key, &DEFAULT)).filter(|value| !ptr::eq(*value, &DEFAULT))
}

fn detail(view: &ContextView, key: &str) -> Detail<Value> {
    view.variation_detail(key, Value::Null)
}

fn count(tally: &mut Tally, value: Option<&Value>) {
    match tally.iter_mut().find(|(seen, _)| seen.as_ref() == value) {
        Some((_, count)) => *count += 1,
        None => tally.push((value.cloned(), 1)),
    }
}
