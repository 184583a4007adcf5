//! Catching operators that were typed wrong. One that is unknown matches nothing, without a word.

use serde_json::Value;

use crate::logging;
use crate::model::OPERATORS;

/// Refuses a known operator that is spelt another way. Any other may be newer than this release,
/// in a file that was exported from the service, and so is only warned of.
pub(super) fn check(key: &str, item: &Value) -> Result<(), String> {
    let clauses = list(&item["rules"]).flat_map(|rule| list(&rule["clauses"]));
    let used = clauses.filter_map(|clause| clause["op"].as_str());
    for operator in used.filter(|operator| !OPERATORS.contains(operator)) {
        let letters = operator.replace(['_', '-', ' '], "");
        match OPERATORS
            .iter()
            .find(|known| known.eq_ignore_ascii_case(&letters))
        {
            Some(known) => return Err(format!("has the operator {operator:?}; write {known:?}")),
            None => {
                logging::warn!(?key, ?operator, known = ?OPERATORS, "an unknown operator matches nothing")
            }
        }
    }
    Ok(())
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
