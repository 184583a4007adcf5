//! The limit on how deeply the application's JSON may nest.
//!
//! Cloning, comparing, writing and even dropping a [`Value`] recurse, so one that is too deep would
//! overflow a stack and abort the process.

use std::io;

use serde::Serialize;
use serde_json::ser::Formatter;
use serde_json::{Serializer, Value};

/// How many lists and objects may lie inside one another. `serde_json` parses no more.
pub(crate) const MAX_NESTING: usize = 127;

/// Gives the value back if it is within the limit, and otherwise disposes of it.
#[inline]
pub(crate) fn if_shallow(value: Value) -> Option<Value> {
    if nests_within(&value, MAX_NESTING) {
        return Some(value);
    }
    dismantle(value);
    None
}

/// Replaces a value that is past the limit with one that is just past it. That is safe to handle,
/// and a flag that holds it is undecodable.
#[inline]
pub(crate) fn cut_short(value: Value) -> Value {
    let wrap = |inner, _| Value::Array(vec![inner]);
    if_shallow(value).unwrap_or_else(|| (0..=MAX_NESTING).fold(Value::Null, wrap))
}

/// It looks no deeper than `levels`.
pub(crate) fn nests_within(value: &Value, levels: usize) -> bool {
    let fits = |inner| nests_within(inner, levels - 1);
    match value {
        Value::Array(list) => levels > 0 && list.iter().all(fits),
        Value::Object(object) => levels > 0 && object.values().all(fits),
        _ => true,
    }
}

/// Returns `None` if JSON cannot express the value, or not within the limit.
pub(crate) fn shallow_json(value: &impl Serialize) -> Option<Value> {
    let mut trial = Serializer::with_formatter(io::sink(), LevelsLeft(MAX_NESTING));
    value.serialize(&mut trial).ok()?;
    serde_json::to_value(value).ok()
}

#[cold]
fn dismantle(value: Value) {
    let mut pending = vec![value];
    while let Some(value) = pending.pop() {
        match value {
            Value::Array(list) => pending.extend(list),
            Value::Object(object) => pending.extend(object.into_values()),
            _ => {}
        }
    }
}

/// Stops a serializer that goes too deep.
struct LevelsLeft(usize);

impl Formatter for LevelsLeft {
    fn begin_array<W: io::Write + ?Sized>(&mut self, _: &mut W) -> io::Result<()> {
        self.0 = self.0.checked_sub(1).ok_or(io::ErrorKind::InvalidData)?;
        Ok(())
    }

    fn end_array<W: io::Write + ?Sized>(&mut self, _: &mut W) -> io::Result<()> {
        self.0 += 1;
        Ok(())
    }

    fn begin_object<W: io::Write + ?Sized>(&mut self, writer: &mut W) -> io::Result<()> {
        self.begin_array(writer)
    }

    fn end_object<W: io::Write + ?Sized>(&mut self, writer: &mut W) -> io::Result<()> {
        self.end_array(writer)
    }
}
