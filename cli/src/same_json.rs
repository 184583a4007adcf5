//! Comparing JSON values as flags do.

use serde_json::Value;

/// `1` and `1.0` are one number, at any depth.
pub(crate) fn is_same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_same(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            let is_in_b = |(name, a)| b.get::<String>(name).is_some_and(|b| is_same(a, b));
            a.len() == b.len() && a.iter().all(is_in_b)
        }
        _ => a == b || ((a.is_f64() || b.is_f64()) && a.as_f64() == b.as_f64()),
    }
}
