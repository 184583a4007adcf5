//! The two ways to name a flag that a test sets.

use serde::Serialize;
use serde_json::Value;

use crate::client::Flag;

/// Names a flag that can be set to a `V`: a key, which takes any JSON, or a [`Flag<V>`].
///
/// ```compile_fail,E0308
/// use flagkeel::{Flag, testing::TestFlags};
///
/// const PAGE_SIZE: Flag<u32> = Flag::new("page-size", || 20);
///
/// TestFlags::new().set(&PAGE_SIZE, "fifty"); // It takes only a `u32`.
/// ```
pub trait FlagKey<V> {
    /// The flag's key, and `value` as JSON.
    fn with_value(&self, value: V) -> (&str, Value);
}

impl<K: AsRef<str> + ?Sized, V: Into<Value>> FlagKey<V> for K {
    fn with_value(&self, value: V) -> (&str, Value) {
        (self.as_ref(), value.into())
    }
}

impl<V: Serialize> FlagKey<V> for Flag<V> {
    #[track_caller]
    fn with_value(&self, value: V) -> (&str, Value) {
        match serde_json::to_value(value) {
            Ok(value) => (self.key(), value),
            Err(cause) => panic!("the value for {self:?} cannot be written as JSON: {cause}"),
        }
    }
}
