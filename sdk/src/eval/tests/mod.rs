mod agreement;
mod clauses;
mod flags;
mod limits;
mod segments;

use serde_json::{Value, json};

use crate::context::Context;
use crate::test_support::Rig;

/// Evaluates the flag `f`, and gives its variation and reason.
fn run(data: Value, context: &Context) -> (Option<usize>, Value) {
    let detail = Rig::new(data)
        .view(context)
        .variation_detail("f", Value::Null);
    (detail.variation_index, json!(detail.reason))
}

fn run_flag(flag: Value, context: &Context) -> (Option<usize>, Value) {
    run(json!({"flags": {"f": flag}}), context)
}

fn malformed() -> (Option<usize>, Value) {
    (
        None,
        json!({"kind": "ERROR", "errorKind": "MALFORMED_FLAG"}),
    )
}
